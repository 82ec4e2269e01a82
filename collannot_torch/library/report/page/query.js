// Which songs are shown, and in what order.

const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const collator = new Intl.Collator(undefined, { numeric: true, sensitivity: "base" });

/** A key's place on the circle of fifths: C major and A minor are 0, G major and E minor are 1. */
function fifths(key) {
  const sharps = "FCGDAEB".indexOf(key[0]) - 1 + ({ "#": 7, b: -7 }[key[1]] ?? 0);
  return (sharps - (key.endsWith("minor") ? 3 : 0) + 24) % 12;
}

const byText = (field) => (a, b) => !a[field] - !b[field] || collator.compare(a[field], b[field]);
const byNumber = (number) => (a, b) => number(a) - number(b);
const ORDERS = {
  "Best fit": () => 0,
  Title: byText("title"),
  Artist: byText("artist"),
  Album: byText("album"),
  Tempo: byNumber((song) => song.bpm),
  Key: byNumber((song) => (song.key ? 2 * fifths(song.key) + song.key.endsWith("minor") : Infinity)),
  Length: byNumber((song) => song.duration),
};

/** How much of every song's folder is the same, and so not worth searching. */
const sharedLength = catalogue.folders.reduce((length, { path }) => {
  while (!path.startsWith(catalogue.folders[0].path.slice(0, length))) length--;
  return length;
}, catalogue.folders[0]?.path.length);

function searchedText(song) {
  const folder = song.folder.slice(song.folder.slice(0, sharedLength).search(/[^\\/]*$/));
  return (song.text ??= fold([song.title, song.artist, song.album, folder, song.file].join("\n")));
}

/** A typed word is found in a song's names, or is one of its labels or a part of one: `guitar`, `ElectricGuitar`. */
function wordFilter(word) {
  const spellings = ({ name }) => [name, ...name.split(/(?<=\p{Ll})(?=\p{Lu})|[^\p{L}\p{N}]+/u)].map(fold);
  const named = labels.filter((label) => spellings(label).includes(word));
  return { named, has: (song) => named.some((label) => label.has(song)) || searchedText(song).includes(word) };
}

/**
 * A filter is anything with `has(song)`: a label, a typed word, a key or a range of tempos.
 * A song must pass all of them, except that one is enough among those with the same `oneOf`.
 */
class Query {
  /** For each filter in use, true if it is wanted and false if it is left out. */
  filters = new Map();
  text = "";
  order = "Best fit";
  reversed = false;
  #sorted = {};

  toggle(filter, wanted) {
    if (this.filters.get(filter) === wanted) this.filters.delete(filter);
    else this.filters.set(filter, wanted);
  }

  run() {
    const terms = [...this.filters, ...this.#words()];
    let found = (this.#sorted[this.order] ??= songs.toSorted(ORDERS[this.order]));
    for (const group of Map.groupBy(terms, ([filter]) => filter.oneOf ?? filter).values()) {
      found = found.filter((song) => group.some(([filter, wanted]) => filter.has(song) === wanted));
    }
    if (this.order === "Best fit") found = ranked(found, terms);
    return this.reversed ? found.toReversed() : found;
  }

  #words() {
    const words = fold(this.text).split(/\s+/).filter((word) => word && word !== "-");
    return words.map((word) => [wordFilter(word.replace(/^-/, "")), !word.startsWith("-")]);
  }
}

/** In the order of `fit_to_words` of ranking.py: the probability that every wanted label and no other applies. */
function ranked(found, terms) {
  const fits = new Float64Array(found.length).fill(1);
  for (const [filter, wanted] of terms) {
    const named = filter.category ? [filter] : filter.named;
    if (!named?.length) continue;
    found.forEach((song, place) => {
      const probability = named.reduce((most, label) => Math.max(most, score(song, label)), 0);
      fits[place] *= wanted ? probability : 1 - probability;
    });
  }
  return [...found.keys()].sort((a, b) => fits[b] - fits[a]).map((place) => found[place]);
}
