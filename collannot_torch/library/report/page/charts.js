// Tempo and key. Each bar or segment is also a filter.

const TEMPO = { slowest: 50, step: 10, bins: 15 };

function tempoBin(song) {
  if (!song.bpm) return undefined;
  return Math.max(0, Math.min(TEMPO.bins - 1, Math.floor((song.bpm - TEMPO.slowest) / TEMPO.step)));
}

/** Songs sorted into numbered bins, each with a button. `--level` is its count as a share of the largest. */
class Bins {
  constructor(group, binOf, bins, toggle) {
    this.binOf = binOf;
    group.parentNode.hidden = songs.every((song) => binOf(song) === undefined);
    this.note = group.parentNode.querySelector("figcaption small");
    this.bins = bins.map((bin, place) => ({ ...bin, oneOf: this, has: (song) => binOf(song) === place }));
    for (const bin of this.bins) set(bin.button, { onclick: () => toggle(bin, true) });
    const buttons = bins.map((bin) => bin.button);
    group.append(...buttons);
    rove(group, buttons);
  }

  /** The chart ignores its own filters, so that it still shows what picking another bin would add. */
  show(query) {
    const binned = Map.groupBy(query.matching(this), this.binOf);
    const counts = this.bins.map((_, place) => binned.get(place)?.length ?? 0);
    const most = Math.max(...counts, 1);
    this.bins.forEach((bin, place) => {
      set(bin.button, { "--level": counts[place] / most, "aria-pressed": query.filters.has(bin) });
      const description = `${bin.caption}: ${counted(counts[place], "song")}`;
      set(bin.button, { "aria-label": description, title: description });
    });
    const fullest = this.bins[counts.indexOf(most)];
    this.note.textContent = fullest ? `top: ${fullest.caption}` : "";
  }
}

function tempoChart(toggle) {
  const bins = Array.from({ length: TEMPO.bins }, (_, place) => {
    const [from, to] = [place, place + 1].map((edge) => TEMPO.slowest + TEMPO.step * edge);
    const range = place === 0 ? `under ${to}` : place === TEMPO.bins - 1 ? `from ${from}` : `${from}–${to - 1}`;
    return { caption: `${range} BPM`, button: html("button", { "data-tick": place % 3 === 1 ? from : "" }) };
  });
  return new Bins(byId("tempos"), tempoBin, bins, toggle);
}

/** The circle of fifths, with each minor key inside its relative major. */
function keyChart(toggle) {
  const majors = "C G D A E B F# Db Ab Eb Bb F".split(" ");
  const minors = "A E B F# C# G# Eb Bb F C G D".split(" ");
  const keys = [...majors.map((note) => `${note} major`), ...minors.map((note) => `${note} minor`)];
  const keyBin = ({ key }) => (key ? fifths(key) + 12 * key.endsWith("minor") : undefined);
  const bins = keys.map((key, place) => {
    const [inner, outer] = place < 12 ? [67, 98] : [34, 67];
    const [from, to] = [(place - 0.5) / 12, (place + 0.5) / 12];
    const arc = (radius, clockwise, end) => `A${radius},${radius} 0 0 ${clockwise} ${polar(radius, end)}`;
    const d = `M${polar(outer, from)}${arc(outer, 1, to)}L${polar(inner, to)}${arc(inner, 0, from)}Z`;
    const [x, y] = polar((inner + outer) / 2 + 1, place / 12);
    const button = svg("g", { role: "button" }, svg("path", { d }), svg("text", { x, y }, shortKey(key)));
    button.onkeydown = (event) => void (["Enter", " "].includes(event.key) && button.onclick());
    return { caption: key, button };
  });
  return new Bins(byId("keys"), keyBin, bins, toggle);
}
