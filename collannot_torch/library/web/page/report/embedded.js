// The library as report.py packed it into the page.

import { SCORE_STEPS, catalogue, holds, unpack } from "../catalogue.js";
import { Parser, fold } from "./query.js";

const SIMILAR_SONGS = 5;

/** Unlike decodeURIComponent, this accepts bytes that are no text. */
const unquote = (text) => new URLSearchParams(`text=${text}`).get("text");

export class EmbeddedLibrary {
  whyUnplayable = "it has moved, or this browser lacks its format.";
  #contents;
  #parser;
  #scores;
  #songs = new Map();
  #remembered = new Map();

  constructor(contents) {
    catalogue.load(contents.catalogue);
    this.#contents = contents;
    this.#parser = new Parser(catalogue.labels, contents.tables);
    this.#scores = unpack(contents.scores, Uint16Array);
    this.orders = ["fit", ...Object.keys(contents.orders)];
  }

  async find(queries, order, reverse) {
    let fit;
    try {
      fit = this.#evaluate({ all: queries.map((query) => this.#parser.parse(query)) });
    } catch (error) {
      if (error instanceof SyntaxError) return Object.assign([], { hint: error.message });
      throw error;
    }
    const packed = this.#contents.orders[order];
    const all = packed
      ? this.#remember(`order ${order}`, () => unpack(packed, Uint32Array))
      : catalogue.ids.map((_, row) => row);
    const rows = all.filter((row) => fit.isTrue[row]);
    if (order === "fit" && queries.length) rows.sort((a, b) => fit.probability[b] - fit.probability[a] || a - b);
    return (reverse ? rows.reverse() : rows).map((row) => catalogue.ids[row]);
  }

  async songs(ids) {
    for (const id of ids) if (!this.#songs.has(id)) this.#songs.set(id, this.#song(id));
    return ids.map((id) => this.#songs.get(id));
  }

  /** By the cosine between the vectors that `similar` compares. */
  async similar(id) {
    const vectors = this.#remember("vectors", () => unpack(this.#contents.vectors, Int16Array));
    const [own, size, nearest] = [catalogue.rows[id], vectors.length / catalogue.ids.length, []];
    for (let row = 0; row < catalogue.ids.length; row++) {
      let product = 0;
      for (let axis = 0; axis < size; axis++) product += vectors[own * size + axis] * vectors[row * size + axis];
      const fit = product && (1 + product / (2 ** 15 - 1) ** 2) / 2;
      if (row === own || fit <= (nearest[SIMILAR_SONGS - 1]?.fit ?? 0)) continue;
      nearest.push({ id: catalogue.ids[row], fit });
      nearest.sort((a, b) => b.fit - a.fit).splice(SIMILAR_SONGS);
    }
    return nearest;
  }

  /** A path that no line could hold is given as its `file:` address. */
  async playlist(ids) {
    const entry = ({ title, artist, duration, start, end, path, sources }) => [
      `#EXTINF:${Math.round(duration)},${(artist ? `${artist} - ${title}` : title).replace(/\s+/g, " ")}`,
      end ? [`#EXTVLCOPT:start-time=${start.toFixed(3)}`, `#EXTVLCOPT:stop-time=${end.toFixed(3)}`] : [],
      /[\p{Cc}\p{Zl}\p{Zp}\ufffd]|\s$/u.test(path) ? sources.at(-1) : path,
    ];
    return ["#EXTM3U", ...ids.map((id) => entry(this.#song(id))).flat(2), ""].join("\n");
  }

  #song(id) {
    const [row, { texts, numbers, tracks, own, home }] = [catalogue.rows[id], this.#contents];
    const { url, ...place } = this.#place(row);
    const [start, end] = tracks[row] ?? [];
    return catalogue.song(id, {
      ...place,
      start,
      end,
      title: texts.title[row],
      artist: texts.artist[row],
      album: texts.album[row],
      scores: catalogue.labels.map((label) => this.#scoring(label)(row)),
      values: numbers
        .slice(1)
        .map(([name]) => [name, this.#numbers(name)[row]])
        .filter(([, value]) => !isNaN(value)),
      own: new Map(this.#contents.owners[own[row]]),
      // A page that was written above its songs still finds them when both move, or when it moves alone.
      sources: url.startsWith(home) ? [`./${url.slice(home.length)}`, url] : [url],
    });
  }

  #place(row) {
    const [folderPlace, link] = this.#contents.files[row];
    const [url, start] = this.#contents.folders[folderPlace];
    const file = unquote(link);
    return { url: url + link, folder: start.slice(0, -1), file, path: start + file };
  }

  /** As `evaluate` of ranking.py: for each row, whether the query holds, and how probable it is that it truly does. */
  #evaluate(query) {
    const count = catalogue.ids.length;
    const [isTrue, probability] = [new Uint8Array(count), new Float64Array(count)];
    const each = (work) => catalogue.ids.forEach((_, row) => work(row));
    if (query.all) {
      isTrue.fill(1);
      probability.fill(1);
    }
    for (const part of query.all ?? query.either ?? (query.not ? [query.not] : [])) {
      const fit = this.#evaluate(part);
      each((row) => {
        const [isSo, chance] = [fit.isTrue[row], fit.probability[row]];
        isTrue[row] = query.not ? !isSo : query.all ? isTrue[row] & isSo : isTrue[row] | isSo;
        probability[row] = query.not
          ? 1 - chance
          : query.all
            ? probability[row] * chance
            : Math.max(probability[row], chance);
      });
    }
    for (const place of query.labels ?? []) {
      const [label, scoreOf] = [catalogue.labels[place], this.#scoring(catalogue.labels[place])];
      for (const row of label.rows) isTrue[row] = 1;
      each((row) => (probability[row] = Math.max(probability[row], scoreOf(row))));
    }
    const test = this.#test(query);
    if (test) each((row) => (isTrue[row] = probability[row] = Number(test(row))));
    return { isTrue, probability };
  }

  /** The function of a row that gives a label's probability. The owner's own words are certain. */
  #scoring({ place, rows }) {
    const [column, width] = [catalogue.heard.indexOf(place), catalogue.heard.length];
    return column < 0 ? (row) => Number(holds(rows, row)) : (row) => this.#scores[row * width + column] / SCORE_STEPS;
  }

  /** For a condition that is simply true or false of a song, the function of a row that says which. */
  #test({ field, text, whole, low, high, keys, corrected }) {
    if (keys) return (row) => keys.includes(catalogue.keys[row]);
    if (corrected) return (row) => this.#contents.owners[this.#contents.own[row]].some(([, by]) => by === "correction");
    if (text !== undefined) {
      const texts = this.#folded(field);
      return (row) => (whole ? texts[row] === text : texts[row].includes(text));
    }
    const numbers = field && this.#numbers(field);
    return field && ((row) => low <= numbers[row] && numbers[row] <= high);
  }

  #folded(field) {
    const { texts, sharedDepth } = this.#contents;
    const names = (row) => [
      ...Object.values(texts).map((column) => column[row]),
      this.#place(row).path.split(/[\\/]/).slice(sharedDepth).join("/"),
    ];
    const textOf = { names: (row) => names(row).join("\n"), path: (row) => this.#place(row).path }[field];
    return this.#remember(`text ${field}`, () =>
      Array.from(catalogue.ids, (_, row) => fold(textOf?.(row) ?? texts[field][row])),
    );
  }

  #numbers(field) {
    const rounded = { bpm: catalogue.bpm, duration: catalogue.durations }[field];
    const make = () =>
      rounded?.map((number) => (number ? Math.round(number) : NaN)) ??
      unpack(new Map(this.#contents.numbers).get(field), Float64Array);
    return this.#remember(`number ${field}`, make);
  }

  #remember(name, make) {
    if (!this.#remembered.has(name)) this.#remembered.set(name, make());
    return this.#remembered.get(name);
  }
}
