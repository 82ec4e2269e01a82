// The query language of search/query.py, for a page without a server. One table of cases tests both.
//
// A query becomes a tree of { all }, { either }, { not }, { labels }, { keys }, { corrected }, { field, text, whole }
// and { field, low, high }.

import { KEYS } from "../notation.js";

const TEXT_FIELDS = new Map(["artist", "album", "title", "path"].map((name) => [name, name])).set(
  "albumartist",
  "album_artist",
);
const NUMBER_FIELDS = new Map(["bpm", "year", "duration"].map((name) => [name, name])).set("length", "duration");
const [MOST_NESTING, LONGEST_NAME] = [20, 4];
const NEGATIONS = ["no", "not", "without"];
const ABSENCES = ["no", "none", "instrumental"];

const TOKEN =
  /\)|(?<signs>[-^]*)(?:(?<group>\()|(?:(?<field>[^\s:()"']+):(?<whole>=?))?(?:"(?<double>[^"]*)"?|'(?<single>.*?)(?:'(?![\p{L}\p{N}_])|$)|(?<bare>[^\s()]*))(?<tilde>~?))/gu;
const NUMBER = String.raw`-?(?:\d+(?::\d\d){0,2}(?:\.\d+)?|\.\d+)`;
const RANGE = new RegExp(String.raw`^(?:(${NUMBER})?(?:\.\.|(?<=\d)-)(${NUMBER})?|([<>]=?)?(${NUMBER}))$`);
const BARE_KEY = /^([a-g]([#b]| sharp| flat)? (major|minor)|[a-g][#b]m|\d\d?[ab])~?$/;
const BARE_RANGE = /^(?:(\d+(?:-|\.\.)\d+)(?: ?bpm)?|(\d+) ?bpm)$/;
const SIGNS = { "’": "'", "‘": "'", "“": '"', "”": '"', "–": "-", "—": "-", "♯": "#", "♭": "b" };

export const fold = (text) =>
  text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase()
    .replace(/[’‘“”–—♯♭]/g, (sign) => SIGNS[sign]);

/** What the spellings of one label share, for text that is folded. */
function spelling(text) {
  const plain = text
    .trim()
    .replaceAll("ß", "ss")
    .replaceAll("ς", "σ")
    .replace(/&|\band\b/g, "n");
  const keepIfSignificant = (signs, at) => {
    const [before, after] = [plain[at - 1], plain[at + signs.length]];
    const isSign = signs.includes("-") && !(before && after);
    return isSign || (/\d/.test(before) && /\d/.test(after)) ? signs.trim() || " " : "";
  };
  return plain.replace(/[\s_\-‐-―'’‘`".!/]+/g, keepIfSignificant) || plain;
}

function tokensOf(text) {
  return [...text.matchAll(TOKEN)].flatMap(({ 0: all, groups: { signs = "", group, field = "", ...rest } }) => {
    const [negated, phrase] = [signs.length % 2 === 1, rest.double ?? rest.single];
    if (all === ")" || group) return { text: all.at(-1), operator: all.at(-1), negated };
    const value = ((rest.bare || phrase || "") + rest.tilde).trim().replace(/\s+/g, " ");
    const operator = !phrase && !field && ["or", ","].includes(value) && "or";
    const isWord = !phrase && !field && !operator;
    return value || field ? { text: value, operator, negated, field, whole: Boolean(rest.whole), isWord } : [];
  });
}

export class Parser {
  #labels;
  #wholes;
  #parts;
  #categories;
  #values;

  /** `tables` has the names of labels, of their words, of categories and of values, each by its spelling. */
  constructor(labels, tables) {
    this.#labels = labels;
    [this.#wholes, this.#parts, this.#categories, this.#values] = tables.map((pairs) => new Map(pairs));
  }

  parse(text) {
    return this.#alternatives(tokensOf(fold(text)), 0);
  }

  #alternatives(tokens, depth) {
    if (depth > MOST_NESTING) throw new SyntaxError(`a query can have at most ${MOST_NESTING} levels of parentheses`);
    const groups = [[]];
    while (tokens.length) {
      if (tokens[0].isWord) {
        groups.at(-1).push(this.#words(tokens));
        continue;
      }
      const token = tokens.shift();
      if (token.operator === ")" && depth) break;
      if (token.operator === "or") groups.push([]);
      else if (token.operator !== ")") {
        const term = token.operator ? this.#alternatives(tokens, depth + 1) : this.#quotedOrField(token);
        groups.at(-1).push({ term, negated: token.negated });
      }
    }
    const either = groups.filter((group) => group.length).map(sideBySide);
    return either.length ? { either } : { all: [] };
  }

  #words(tokens) {
    const [{ text, negated }, second] = tokens;
    const [term, length] = this.#longestName(tokens);
    if (NEGATIONS.includes(text) && length < 2 && second && !second.negated) {
      const [denied, rest] = this.#longestName(tokens.slice(1));
      if (denied) {
        tokens.splice(0, rest + 1);
        return { term: denied, negated: !negated };
      }
    }
    const words = textOf(tokens.splice(0, length || 1));
    return { term: term ?? inNames(words), negated, words };
  }

  #longestName(tokens) {
    for (let length = Math.min(tokens.length, LONGEST_NAME); length; length--) {
      const run = tokens.slice(0, length);
      const term = run.every((token, at) => token.isWord && !(at && token.negated)) && this.#named(textOf(run));
      if (term) return [term, length];
    }
    return [undefined, 0];
  }

  #named(words) {
    if (this.#wholes.has(spelling(words))) return { labels: this.#wholes.get(spelling(words)) };
    const own = this.#categories.get(spelling(words)) ?? this.#categories.get(spelling(words.replace(/s$/, "")));
    if (own) return { labels: own.filter((place) => !ABSENCES.includes(fold(this.#labels[place].name))) };
    if (BARE_KEY.test(words) && parseKey(words)) return keysOf(words);
    const [, range, single] = words.match(BARE_RANGE) ?? [];
    const bounds = (range ?? single) && rangeOf("bpm", range ?? single);
    if (bounds) return bounds.low >= 1000 ? { ...bounds, field: "year" } : bounds;
    return this.#parts.has(spelling(words)) ? { labels: this.#parts.get(spelling(words)) } : undefined;
  }

  #quotedOrField({ field: typed, text, whole }) {
    const field = typed.replaceAll("_", "");
    if (!field) return this.#named(text) ?? inNames(text);
    if (TEXT_FIELDS.has(field)) return { field: TEXT_FIELDS.get(field), text, whole: whole || !text };
    if (field === "key") return text ? keysOf(text) : { keys: [undefined] };
    if (field === "is" && text === "corrected") return { corrected: true };
    const number = NUMBER_FIELDS.get(field) ?? this.#values.get(spelling(field));
    if (number) return text ? rangeOf(number, text) : { not: { field: number, low: -Infinity, high: Infinity } };
    const own = this.#categories.get(spelling(field));
    if (!own) return inNames(`${typed}:${text}`);
    if (!text) return { not: { labels: own } };
    const among = (table, prefix) => table.get(spelling(prefix + text)) ?? [];
    const meant = [
      ...among(this.#wholes, `ready_made_${field}.`).filter((place) => among(this.#wholes, "").includes(place)),
      ...among(this.#wholes, `${field}.`),
      // Players know no styles, so people look for one among the genres.
      ...(field === "genre" ? among(this.#wholes, "style.") : []),
    ];
    const labels = meant.length ? meant : among(this.#parts, `${field}.`);
    if (!labels.length) throw new SyntaxError(`${typed} has no label called “${text}”`);
    return { labels };
  }
}

const textOf = (tokens) => tokens.map(({ text }) => text).join(" ");
const inNames = (text) => ({ field: "names", text });

/** A word that names a label is also looked for as text beside one that does not, as in `daft punk`. */
function sideBySide(terms) {
  const isBesideText = terms.some(({ term, negated, words }) => term.text && words && !negated);
  const part = ({ term, negated, words }) =>
    negated ? { not: term } : isBesideText && words && !term.text ? { either: [term, inNames(words)] } : term;
  return { all: terms.map(part) };
}

/** A key by its name, in Camelot notation (`8a`) or in Open Key notation (`1m`). */
function parseKey(text) {
  const plain = text.replace(/~$/, "").trim();
  const keyAt = (fifths, isMinor) => KEYS[((fifths + 24) % 12) + 12 * isMinor];
  const [, letter, accidental = "", mode] =
    plain.match(/^([a-g]) ?(#|b|-?sharp|-?flat)? ?(m|min|minor|maj|major)?$/) ?? [];
  if (letter) {
    const isMinor = ["m", "min", "minor"].includes(mode);
    const shift = /#|sharp/.test(accidental) ? 7 : accidental ? -7 : 0;
    return keyAt("fcgdaeb".indexOf(letter) - 1 + shift - 3 * isMinor, isMinor);
  }
  const [, hour, side] = plain.match(/^0?([1-9]|1[0-2])([abdm])$/) ?? [];
  return hour && keyAt(hour - ("dm".includes(side) ? 1 : 8), "am".includes(side));
}

function keysOf(text) {
  const key = parseKey(text);
  if (!key) throw new SyntaxError(`“${text}” is no key; keys are written like Am, F#, 'Bb minor' or 8A`);
  const isCompatible = ({ fifths, isMinor }) =>
    fifths === key.fifths || (isMinor === key.isMinor && [1, 11].includes(Math.abs(fifths - key.fifths)));
  return { keys: text.endsWith("~") ? KEYS.filter(isCompatible) : [key] };
}

function rangeOf(field, text) {
  const [, from, to, comparison, single] = text.match(RANGE) ?? [];
  if (!(from ?? to ?? single)) {
    throw new SyntaxError(`${field} takes a number or a range such as 1..2, 1.. or <2, and not “${text}”`);
  }
  const secondsOf = (time) => time.split(":").reduce((sum, part) => 60 * sum + Number(part), 0);
  if (!single) {
    const ends = [from ? secondsOf(from) : -Infinity, to ? secondsOf(to) : Infinity].sort((a, b) => a - b);
    return { field, low: ends[0], high: ends[1] };
  }
  const number = secondsOf(single);
  const margin = comparison ? (comparison.endsWith("=") ? 0 : -1e-9) : NUMBER_FIELDS.has(field) ? 0 : 0.05;
  const [low, high] = [
    comparison?.[0] === "<" ? -Infinity : number - margin,
    comparison?.[0] === ">" ? Infinity : number + margin,
  ];
  return { field, low, high };
}
