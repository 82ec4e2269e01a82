// The library as the server gives it, and the jobs that run there. calls.py has the other end of each call.

import { catalogue, unpack } from "../catalogue.js";
import { coalesced } from "../elements.js";

const MOST_REMEMBERED = 2000;
const POLL_SECONDS = { busy: 0.5, idle: 3 };
/** While a job changes the library, the page is drawn anew only this often, and never under a pressed button. */
const SECONDS_BETWEEN_LOADS = 2;

const token = new URLSearchParams(location.search).get("token");

export async function request(path, options) {
  const response = await fetch(`${path}?token=${token}`, options).catch(() => {
    throw new Error("The server does not answer. Run “collannot serve” again, and open the address that it prints.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export const call = (name, parameters = {}) =>
  request(`/calls/${name}`, { method: "POST", body: JSON.stringify(parameters) });

/** Sends `change` when the songs or their labels have changed, here or by a command, and `jobs` as those go on. */
class ServedLibrary extends EventTarget {
  orders = ["fit", "title", "artist", "album", "year", "bpm", "key", "duration", "mix"];
  whyUnplayable = "it is missing or damaged.";
  /** The latest job of each name. */
  jobs = new Map();
  #songs = new Map();
  #timer;
  #loaded = 0;

  /** A bookmark holds the token of an earlier run. refused.html finds the present one here. */
  async open() {
    localStorage.setItem("token", token);
    await this.#load();
    this.#watch();
    document.addEventListener("visibilitychange", () => this.#watch());
  }

  async find(queries, order, reverse) {
    const { revision, hint, ...found } = await call("find", { queries, order, reverse });
    const ids = unpack(found.ids, Uint32Array);
    // Songs that are newer than the catalogue are listed once the next poll has brought it up to date.
    return Object.assign(revision === catalogue.revision ? ids : ids.filter((id) => catalogue.has(id)), { hint });
  }

  async songs(ids) {
    if (this.#songs.size > MOST_REMEMBERED) this.#songs = new Map();
    const known = this.#songs;
    const missing = ids.filter((id) => !known.has(id));
    for (const match of missing.length ? await call("songs", { ids: missing }) : []) {
      if (catalogue.has(match.file_id) && !known.has(match.file_id)) known.set(match.file_id, songOf(match));
    }
    return ids.map((id) => known.get(id));
  }

  similar(id) {
    return call("similar", { id });
  }

  playlist(ids) {
    return call("playlist", { ids });
  }

  /** Each correction has `ids` and `values`. They are on the disk when this resolves. */
  async correct(corrections) {
    await call("correct", { corrections });
    this.#load();
  }

  /** Run a job, and resolve to its `result` or `error`. One without parameters that is already running is joined. */
  async run(name, parameters) {
    await this.#poll();
    if (parameters || !this.jobs.get(name)?.running) await call(name, parameters);
    await this.#poll();
    while (this.jobs.get(name).running) {
      await new Promise((resolve) => this.addEventListener("jobs", resolve, { once: true }));
    }
    return request(`/jobs/${name}`);
  }

  #load = coalesced(async () => {
    const packed = await call("catalogue");
    if (packed.revision === catalogue.revision) return;
    catalogue.load(packed);
    [this.#songs, this.#loaded] = [new Map(), performance.now()];
    this.dispatchEvent(new Event("change"));
  });

  /** Losing the server is reported by the next thing that the user asks for, and not every few seconds. */
  #watch() {
    this.#poll().catch(() => {});
  }

  #poll = coalesced(async () => {
    clearTimeout(this.#timer);
    const start = performance.now();
    try {
      const { revision, jobs } = await request("/status");
      const isEarly = start - this.#loaded < 1000 * SECONDS_BETWEEN_LOADS || document.querySelector(":active");
      if (revision !== catalogue.revision && !(isEarly && jobs.some((job) => job.running))) await this.#load();
      this.jobs = new Map(jobs.map((job) => [job.name, job]));
      this.dispatchEvent(new Event("jobs"));
    } finally {
      const isBusy = [...this.jobs.values()].some((job) => job.running);
      // Reading a large library again takes a while, and should leave most of the time to the job.
      const pause = Math.max(1000 * POLL_SECONDS[isBusy ? "busy" : "idle"], 4 * (performance.now() - start));
      if (isBusy || !document.hidden) this.#timer = setTimeout(() => this.#watch(), pause);
    }
  });
}

export function splitPath(path) {
  const [, folder, file] = path.match(/^(.*?)[\\/]?([^\\/]*)$/s);
  return { folder, file };
}

function songOf({ file_id: id, path, title, artist, album, scores, values = {}, own = {} }) {
  return catalogue.song(id, {
    ...splitPath(path),
    title,
    artist,
    album,
    scores: catalogue.labels.map(({ category, name }) => scores[category.name]?.[name] ?? 0),
    values: Object.entries(values),
    own: new Map(Object.entries(own)),
    sources: [`/audio/${id}?token=${token}`],
    art: `/cover/${id}?token=${token}`,
  });
}

export const library = new ServedLibrary();
