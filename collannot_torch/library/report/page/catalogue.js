// The songs and labels that catalogue.py packed into the page.

const catalogue = JSON.parse(document.getElementById("catalogue").textContent);
const SCORE_STEPS = 2 ** 15 - 1;
const HUES = [265, 25, 165, 70, 335, 220, 130, 300, 48, 192, 0, 100];

function unpack(base64) {
  const text = atob(base64);
  const words = new Uint16Array(text.length / 2);
  for (let i = 0; i < words.length; i++) words[i] = text.charCodeAt(2 * i) | (text.charCodeAt(2 * i + 1) << 8);
  return words;
}

/** Unlike decodeURIComponent, this accepts bytes that are no text. */
const unquote = (text) => new URLSearchParams(`text=${text}`).get("text");

const steps = (path) => path.split(/[\\/]/);

const categories = catalogue.categories.map(({ name }) => ({ name, labels: [] }));
const labels = catalogue.categories
  .flatMap((category, place) => category.labels.map((name) => ({ name, category: categories[place] })))
  .map((label, place) => ({ ...label, place, total: 0, has: (song) => song.labels.includes(labels[place]) }));

const packedScores = unpack(catalogue.scores);
const packedPoints = unpack(catalogue.points);
const score = (song, label) => (packedScores[song.offset + label.place] & SCORE_STEPS) / SCORE_STEPS;

const songs = catalogue.songs.map(([folderPlace, link, title, artist, album, duration, bpm, key], place) => {
  const [folder, file, offset] = [catalogue.folders[folderPlace], unquote(link), place * labels.length];
  return {
    title: title || file.replace(/(?<=.)\.[^.]*$/s, ""),
    artist,
    album,
    duration,
    bpm,
    key,
    folder: folder.path,
    file,
    url: folder.url + link,
    offset,
    labels: labels.filter((label) => packedScores[offset + label.place] > SCORE_STEPS),
    x: packedPoints[2 * place] / SCORE_STEPS,
    y: packedPoints[2 * place + 1] / SCORE_STEPS,
  };
});

for (const song of songs) for (const label of song.labels) label.total++;
for (const label of labels.toSorted((a, b) => b.total - a.total)) label.category.labels.push(label);

/** The category that gives songs their colour. */
const leading = categories.find(({ name }) => /^genres?$/i.test(name)) ?? categories[0];
leading.labels.forEach((label, rank) => {
  const lightnessAndChroma = rank < HUES.length ? "0.66 0.16" : "0.56 0.08";
  label.colour = `oklch(${lightnessAndChroma} ${HUES[rank % HUES.length]})`;
});
for (const song of songs) {
  const own = song.labels.filter((label) => label.category === leading);
  song.lead = own.sort((a, b) => score(song, b) - score(song, a))[0];
  song.colour = song.lead?.colour ?? "oklch(0.62 0.02 280)";
}

// "Strong" or "No" says little away from its category, unless a colour shows that.
const VAGUE = /^(.{1,2}|yes|none|low|middle|medium|high|weak|strong|mixed)$/i;
for (const label of labels) {
  const isVague = VAGUE.test(label.name) || labels.some((other) => other !== label && other.name === label.name);
  label.caption = isVague && label.category !== leading ? `${label.name} ${label.category.name}` : label.name;
}

/** The songs most like one song, by `fit_to_songs` of ranking.py: one minus the root mean square difference. */
function neighbours(song, count) {
  const nearest = [];
  for (const other of songs) {
    let squares = 0;
    for (const label of labels) squares += (score(song, label) - score(other, label)) ** 2;
    const fit = 1 - Math.sqrt(squares / labels.length);
    if (other === song || fit <= nearest[count - 1]?.fit) continue;
    nearest.push({ song: other, fit });
    nearest.sort((a, b) => b.fit - a.fit).splice(count);
  }
  return nearest;
}

/** A song's labels, first those that are both probable for it and rare in the library. */
function tellingLabels(song) {
  const weight = (label) => (label === song.lead ? Infinity : score(song, label) - label.total / songs.length);
  return song.labels.toSorted((a, b) => weight(b) - weight(a));
}
