// The shown songs. Only the rows in view exist, so its length costs nothing.

const ROW_HEIGHT = 56;
const SPARE_ROWS = 4;
const LABELS_IN_ROW = 4;

class SongList {
  #list = byId("list");
  #rows = new Map();
  #shown = [];
  #actions;
  #selected;
  #playing;

  /** `actions` has `select`, `open` and `play`, each of a song. */
  constructor(actions) {
    this.#actions = actions;
    set(this.#list, { "--row": `${ROW_HEIGHT}px`, onscroll: () => this.#draw(), onkeydown: (key) => this.#obey(key) });
    new ResizeObserver(() => this.#draw()).observe(this.#list);
  }

  show(shown) {
    this.#shown = shown;
    this.#rows.clear();
    set(byId("rows"), { "--count": shown.length }).replaceChildren();
    this.#list.scrollTop = 0;
    this.#draw();
  }

  select(song) {
    this.#selected = song;
    const top = this.#shown.indexOf(song) * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.#list;
    if (top >= 0) this.#list.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_HEIGHT - clientHeight));
    this.#draw();
  }

  markPlaying(song) {
    this.#playing = song;
    this.#draw();
  }

  #obey(event) {
    const place = this.#shown.indexOf(this.#selected);
    const page = Math.floor(this.#list.clientHeight / ROW_HEIGHT);
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
    if (event.key === "Enter" && place >= 0) this.#actions.play(this.#selected);
    if (!(event.key in steps) || !this.#shown.length) return;
    event.preventDefault();
    this.#actions.select(this.#shown[Math.max(0, Math.min(this.#shown.length - 1, place + steps[event.key]))]);
  }

  #draw() {
    const { scrollTop, clientHeight } = this.#list;
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const end = Math.min(this.#shown.length, Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS);
    for (const [place, row] of this.#rows) {
      if (place >= first && place < end) continue;
      row.remove();
      this.#rows.delete(place);
    }
    this.#list.removeAttribute("aria-activedescendant");
    for (let place = end - 1; place >= first; place--) {
      if (!this.#rows.has(place)) {
        this.#rows.set(place, byId("rows").insertBefore(this.#row(place), this.#rows.get(place + 1) ?? null));
      }
      const [row, song] = [this.#rows.get(place), this.#shown[place]];
      set(row, { "aria-selected": song === this.#selected, "aria-current": song === this.#playing });
      if (song === this.#selected) set(this.#list, { "aria-activedescendant": row.id });
    }
  }

  #row(place) {
    const song = this.#shown[place];
    const pill = (label) => html("span", { "--colour": label.colour }, label.caption);
    const play = (event) => {
      event.stopPropagation();
      this.#actions.play(song);
    };
    return html(
      "div",
      {
        id: `row-${place}`,
        role: "option",
        "aria-posinset": place + 1,
        "aria-setsize": this.#shown.length,
        "--place": place,
        onclick: () => this.#actions.open(song),
        ondblclick: play,
      },
      html("span", { class: "start", title: "Play", onclick: play }, cover(song), icon("play")),
      names(song),
      html("span", { class: "pills" }, ...tellingLabels(song).slice(0, LABELS_IN_ROW).map(pill)),
      html("span", { class: "fact bpm" }, song.bpm || ""),
      html("span", { class: "fact key" }, shortKey(song.key)),
      html("span", { class: "fact" }, clock(song.duration)),
    );
  }
}
