// The labels, and the columns that catalogue.py packs with a row for each song: enough to count and chart any list.

import { KEYS } from "./notation.js";

export const SCORE_STEPS = 2 ** 16 - 1;
export const GREY = "oklch(0.62 0.02 280)";
const HUES = [265, 25, 165, 70, 335, 220, 130, 300, 48, 192, 0, 100];
const VAGUE = /^(.{1,2}|yes|none|low|middle|medium|high|weak|strong|mixed)$/i;

/** A label keeps the colour that it first got, while songs are added and corrected. */
const colours = new Map();

export function unpack(base64, Numbers) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
  return new Numbers(bytes.buffer);
}

class Catalogue {
  load(packed) {
    [this.revision, this.writable] = [packed.revision, packed.writable];
    this.ids = unpack(packed.ids, Uint32Array);
    this.rows = new Int32Array(this.ids.reduce((most, id) => Math.max(most, id), 0) + 1).fill(-1);
    this.ids.forEach((id, row) => (this.rows[id] = row));
    this.artists = unpack(packed.artists, Uint32Array);
    this.durations = unpack(packed.durations, Float32Array);
    this.bpm = unpack(packed.bpm, Float32Array);
    this.points = unpack(packed.points, Uint16Array);
    const keys = packed.keyNames.map((name) => KEYS.find((key) => key.name === name));
    this.keys = Array.from(unpack(packed.keys, Uint8Array), (place) => keys[place]);
    this.#loadLabels(packed);
    this.leads = Array.from(unpack(packed.leads, Int16Array), (place) => this.labels[place]);
    this.axes = packed.axes
      .map((place) => this.labels[place])
      .map((label) => (label.category.replacedBy ? label.name : label.caption));
  }

  #loadLabels(packed) {
    const [chosen, offsets] = [unpack(packed.chosen, Uint32Array), unpack(packed.offsets, Uint32Array)];
    this.categories = packed.categories.map((category) => ({ ...category, labels: [] }));
    this.leading = this.categories[packed.leading];
    this.labels = packed.categories
      .flatMap(({ labels }, at) => labels.map((name) => ({ name, category: this.categories[at] })))
      .map((label, place) => {
        const rows = chosen.subarray(offsets[place], offsets[place + 1]);
        return { ...label, place, rows, total: rows.length, term: termOf(label) };
      });
    this.categories.sort((a, b) => (b === this.leading) - (a === this.leading) || a.isMinor - b.isMinor);
    this.heard = packed.heard;
    const namesakes = Map.groupBy(this.labels, ({ name, category }) => !category.replacedBy && name);
    for (const label of this.labels.toSorted((a, b) => b.total - a.total)) {
      const { name, category } = label;
      category.labels.push(label);
      // "Strong" or "No" says little away from its category, unless a colour shows that.
      const isVague =
        category !== this.leading && (category.replacedBy || VAGUE.test(name) || namesakes.get(name).length > 1);
      label.caption = isVague ? `${name} (${category.caption})` : name;
      if (category === this.leading && label.total) label.colour = colourOf(name);
    }
  }

  has(id) {
    return this.rows[id] >= 0;
  }

  /** For each of some labels, how many of the songs have it. */
  count(ids, labels = this.labels) {
    const isAmong = new Uint8Array(this.ids.length);
    for (let at = 0; at < ids.length; at++) isAmong[this.rows[ids[at]]] = 1;
    const countOf = ({ rows }) => {
      let count = 0;
      for (let at = 0; at < rows.length; at++) count += isAmong[rows[at]];
      return count;
    };
    return new Map(labels.map((label) => [label, countOf(label)]));
  }

  /** A whole song, from its row and from `rest`, which has its names, its scores and where to hear it. */
  song(id, rest) {
    const row = this.rows[id];
    const lead = this.leads[row];
    const labels = this.labels.filter(({ rows }) => holds(rows, row));
    // Those that are both probable for the song and rare in the library tell the most.
    const weight = (label) => (label === lead ? Infinity : rest.scores[label.place] - label.total / this.ids.length);
    return {
      ...rest,
      id,
      title: rest.title || rest.file.replace(/(?<=.)\.[^.]*$/s, ""),
      duration: this.durations[row],
      bpm: this.bpm[row],
      key: this.keys[row],
      rays: this.heard.map((place) => rest.scores[place]),
      labels: labels.sort((a, b) => weight(b) - weight(a)),
      colour: lead?.colour ?? GREY,
    };
  }
}

/** Whether the owner has ruled a label in or out. A tag that the model does not know leaves its own labels open. */
export const isSettled = (song, { category, place }) =>
  song.own.has(category.name) && Number.isInteger(song.scores[place]);

/** Whether ascending numbers hold one. */
export function holds(numbers, wanted) {
  let [low, high] = [0, numbers.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (numbers[middle] < wanted) low = middle + 1;
    else high = middle;
  }
  return numbers[low] === wanted;
}

/** The label in the query language, which passes over quotation marks in a label's spelling. */
const termOf = ({ category, name }) => `"${`${category.name}.${name}`.replace(/["“”]/g, "'")}"`;

function colourOf(name) {
  const lightnessAndChroma = colours.size < HUES.length ? "0.66 0.16" : "0.56 0.08";
  if (!colours.has(name)) colours.set(name, `oklch(${lightnessAndChroma} ${HUES[colours.size % HUES.length]})`);
  return colours.get(name);
}

export const catalogue = new Catalogue();
