// What is shown lives in the address, so that it can be reloaded, bookmarked and gone back to.

import { coalesced } from "./elements.js";

/** Browsers refuse to change the address as often as a held key repeats. */
const SECONDS_BETWEEN_NOTES = 0.2;
const USUAL = { view: "library", pane: "songs", text: "", order: "fit", reverse: "", song: "" };

class Address extends EventTarget {
  /** The terms of the query language that were picked by clicking. */
  filters = [];

  constructor() {
    super();
    this.#read();
    addEventListener("popstate", () => {
      this.#read();
      this.dispatchEvent(new Event("change"));
    });
  }

  /** Make a step that Back takes back. Steps with the same `gesture`, such as typing, count as one. */
  go(changes, gesture) {
    const before = this.#written();
    Object.assign(this, changes);
    if (this.#written() === before) return;
    history[gesture && history.state === gesture ? "replaceState" : "pushState"](gesture, "", this.#written());
    this.dispatchEvent(new Event("change"));
  }

  /** Note something that is already on show, without a step. */
  note(changes) {
    Object.assign(this, changes).#rewrite();
  }

  #rewrite = coalesced(async () => {
    history.replaceState(history.state, "", this.#written());
    await new Promise((resolve) => setTimeout(resolve, 1000 * SECONDS_BETWEEN_NOTES));
  });

  /** Add a filter in place of its `rivals`, or remove it if it is there. */
  toggle(term, rivals = []) {
    const others = this.filters.filter((other) => other !== term && !rivals.includes(other));
    this.go({ filters: this.filters.includes(term) ? others : [...others, term] });
  }

  #read() {
    const given = new URLSearchParams(location.hash.slice(1));
    for (const [name, usual] of Object.entries(USUAL)) this[name] = given.get(name) ?? usual;
    this.filters = given.getAll("filter");
  }

  #written() {
    const unusual = Object.keys(USUAL).filter((name) => this[name] !== USUAL[name]);
    const pairs = [...unusual.map((name) => [name, this[name]]), ...this.filters.map((term) => ["filter", term])];
    return `#${new URLSearchParams(pairs)}`;
  }
}

export const address = new Address();
