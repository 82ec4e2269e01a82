// The listed songs. Only the rows in view exist, so its length costs nothing.

import { isSettled } from "../catalogue.js";
import { byId, coalesced, fill, html, iconButton, names, playButton, set } from "../elements.js";
import { clock } from "../notation.js";

const ROW_HEIGHT = 56;
const SPARE_ROWS = 6;
const LABELS_IN_ROW = 4;

/** Not the words that follow from the BPM and key beside them, nor the kind that nearly all songs are. */
function isWorthAPill(label) {
  const { isDerived, replacedBy, isMinor, labels } = label.category;
  return !isDerived && !replacedBy && !(isMinor && label === labels[0]);
}

export class SongList {
  shown = [];
  /** The id of the song in the panel. */
  current;
  /** The ids of the selected songs, when there are several or they are being ticked. */
  ticked;
  #list = byId("list");
  #rows = new Map();
  #library;
  #player;
  #actions;
  #anchor;

  /** `actions` has `select`, `open` and `play` of an id, and `ticked` for when `ticked` has changed. */
  constructor(library, player, actions) {
    [this.#library, this.#player, this.#actions] = [library, player, actions];
    set(this.#list, { "--row": `${ROW_HEIGHT}px`, onscroll: this.draw, onkeydown: (event) => this.#obey(event) });
    new ResizeObserver(this.draw).observe(this.#list);
  }

  get selection() {
    return this.ticked ? [...this.ticked] : [this.current].filter(Boolean);
  }

  /** Songs that are no longer listed leave the selection, so that nothing unseen is acted on. */
  show(shown) {
    this.shown = shown;
    byId("rows").style.height = `${shown.length * ROW_HEIGHT}px`;
    if (this.ticked) this.tick(shown.filter((id) => this.ticked.has(id)));
  }

  /** Without `ids`, go back to selecting one song at a time. */
  tick(ids) {
    this.ticked = ids && new Set(ids);
    this.#list.classList.toggle("ticking", Boolean(ids));
    this.#actions.ticked();
    this.draw();
  }

  reveal(id) {
    const top = this.shown.indexOf(id) * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.#list;
    if (top >= 0) this.#list.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_HEIGHT - clientHeight));
  }

  draw = coalesced(async () => {
    const { scrollTop, clientHeight } = this.#list;
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const ids = [...this.shown.slice(first, Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS)];
    const songs = (await this.#library.songs(ids)).filter(Boolean);
    const rows = new Map(songs.map((song) => [song, this.#rows.get(song) ?? this.#row(song)]));
    for (const [song, row] of this.#rows) if (!rows.has(song)) row.remove();
    this.#rows = rows;
    this.#list.removeAttribute("aria-activedescendant");
    songs.forEach((song, at) => {
      const [row, there] = [rows.get(song), byId("rows").children[at] ?? null];
      // A row that is put back where it was would lose the click that is under way on it.
      if (row !== there) byId("rows").insertBefore(row, there);
      set(row, { "--place": first + at, "aria-posinset": first + at + 1, "aria-setsize": this.shown.length });
      set(row, { "aria-selected": this.ticked?.has(song.id) ?? song.id === this.current });
      set(row, { "aria-current": song.id === this.#player.song?.id });
      if (song.id === this.current) set(this.#list, { "aria-activedescendant": row.id });
    });
    this.#player.showState();
  });

  /** Shift selects a stretch. Ctrl, ⌘ and any click while songs are being ticked add or remove one. */
  #choose(id, { shiftKey, ctrlKey, metaKey, type }) {
    if (shiftKey) {
      const ends = [this.#anchor ?? this.current, id].map((end) => Math.max(0, this.shown.indexOf(end)));
      this.#anchor = this.shown[ends[0]];
      this.tick(this.shown.slice(Math.min(...ends), Math.max(...ends) + 1));
    } else {
      this.#anchor = undefined;
      const others = this.selection.filter((other) => other !== id && (this.ticked || this.shown.includes(other)));
      if (type === "click" && (ctrlKey || metaKey || this.ticked)) {
        this.tick(this.ticked?.has(id) ? others : [...others, id]);
      }
    }
    this.#actions.select(id);
  }

  #obey(event) {
    const place = this.shown.indexOf(this.current);
    const page = Math.floor(this.#list.clientHeight / ROW_HEIGHT);
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
    const next = this.shown[Math.max(0, Math.min(this.shown.length - 1, place + steps[event.key]))];
    if (next) this.#choose(next, event);
    else if (event.key === "Enter" && this.current) this.#actions.play(this.current);
    else if (event.key === "a" && (event.ctrlKey || event.metaKey)) this.tick(this.shown);
    else if (event.key === "Escape") this.tick();
    else return;
    event.preventDefault();
  }

  #row(song) {
    const { id } = song;
    const pill = (label) =>
      html("span", { class: isSettled(song, label) ? "own" : "", "--colour": label.colour }, label.caption);
    const onclick = (event) => {
      this.#choose(id, event);
      if (event.pointerType === "touch" && !this.ticked) this.#actions.play(id);
    };
    const ondblclick = ({ target }) => void (!target.closest("button") && !this.ticked && this.#actions.play(id));
    const open = (event) => {
      event.stopPropagation();
      this.#actions.open(id);
    };
    return fill(
      html("div", { id: `song-${id}`, role: "option", onclick, ondblclick }),
      set(
        playButton(song, () => this.#player.playOrPause(id)),
        { tabindex: -1 },
      ),
      names(song),
      html("span", { class: "pills" }, song.labels.filter(isWorthAPill).slice(0, LABELS_IN_ROW).map(pill)),
      html("span", { class: "fact bpm" }, song.bpm && String(Math.round(song.bpm))),
      html("span", { class: "fact key", title: song.key?.camelot ?? "" }, song.key?.short),
      html("span", { class: "fact length" }, clock(Math.round(song.duration))),
      set(iconButton("open", "onward", `Details of ${song.title}`, open), { tabindex: -1 }),
    );
  }
}
