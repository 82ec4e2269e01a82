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

/** How many folders deep all songs' paths are the same, and so not worth searching. */
const sharedDepth = catalogue.folders
  .map(({ path }) => steps(path))
  .reduce((depth, own, _, [first]) => {
    const parting = first.findIndex((step, place) => step !== own[place]);
    return Math.min(depth, parting < 0 ? first.length : parting);
  }, Infinity);

function searchedText(song) {
  song.text ??= fold(
    [song.title, song.artist, song.album, ...steps(song.folder).slice(sharedDepth), song.file].join("\n"),
  );
  return song.text;
}

/** A typed word is found in a song's names, or names one of its labels: `hip-hop`, `guitar`, `rhythm.strong`. */
function wordFilter(word) {
  const plain = (text) => fold(text).replace(/[\s_-]/g, "");
  const parts = (name) => name.split(/(?<=\p{Ll})(?=\p{Lu})|[^\p{L}\p{N}]+/u);
  const spellings = ({ name, category }) => [name, `${category.name}.${name}`, ...parts(name)].map(plain);
  const named = labels.filter((label) => spellings(label).includes(plain(word)));
  return { named, has: (song) => named.some((label) => label.has(song)) || searchedText(song).includes(word) };
}

/**
 * A filter is anything with `has(song)`: a label, a typed word, a key or a range of tempos.
 * A song must pass all of them, except that one is enough among those with the same `oneOf`.
 */
class Query {
  /** For each filter in use, true if it is wanted and false if it is left out. */
  filters = new Map();
  order = "Best fit";
  reversed = false;
  #words = [];
  #sorted = {};

  toggle(filter, wanted) {
    if (this.filters.get(filter) === wanted) this.filters.delete(filter);
    else this.filters.set(filter, wanted);
  }

  type(text) {
    const words = fold(text)
      .split(/\s+/)
      .filter((word) => word && word !== "-");
    this.#words = words.map((word) => [wordFilter(word.replace(/^-/, "")), !word.startsWith("-")]);
  }

  /** The songs that pass the filters, apart from those whose `oneOf` is `ignored`. */
  matching(ignored) {
    let found = (this.#sorted[this.order] ??= songs.toSorted(ORDERS[this.order]));
    for (const [key, group] of Map.groupBy(this.#terms, ([filter]) => filter.oneOf ?? filter)) {
      if (key !== ignored)
        found = found.filter((song) => group.some(([filter, wanted]) => filter.has(song) === wanted));
    }
    return found;
  }

  run() {
    const found = this.order === "Best fit" ? ranked(this.matching(), this.#terms) : this.matching();
    return this.reversed ? found.toReversed() : found;
  }

  get #terms() {
    return [...this.filters, ...this.#words];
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
