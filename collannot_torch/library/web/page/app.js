// What the report and the served app share: the library's view, the player, and the keys that work everywhere.
//
// Both give a `library` that has:
//   find(queries, order, reverse)   the ids of the songs that fit all the queries, with a `hint` if there is one
//   songs(ids), similar(id)         whole songs, and the `id` and `fit` of those most like one
//   playlist(ids)                   the text of an M3U file
//   orders, whyUnplayable           the orders that it knows, and what to say of a song that does not play

import { address } from "./address.js";
import { LibraryView } from "./browsing/view.js";
import { byId, isTaken, notify, set } from "./elements.js";
import { sentence } from "./notation.js";
import { Player } from "./player.js";

export class App {
  /** By name. A view may have `enter()`, `refresh()` for when the library has changed, and `obey(event)`, which says whether it has used a key. */
  views = new Map();
  #view;

  /** `tools` may have `correct(ids)` and `explain(song, label)`. */
  constructor(library, tools = {}) {
    const actions = { open: (id) => this.browsing.open(id), begin: () => this.browsing.playSelected() };
    this.player = new Player(library, actions);
    this.browsing = new LibraryView(library, this.player, tools);
    this.views.set("library", this.browsing);
    addEventListener("unhandledrejection", (event) => notify(sentence(event.reason.message), "warning"));
  }

  start() {
    address.addEventListener("change", () => this.#follow());
    document.onkeydown = (event) => this.#obey(event);
    // Firefox presses a focused button when Space comes up, whatever was done when it went down.
    document.onkeyup = (event) => void (event.key === " " && !isTaken(event) && event.preventDefault());
    for (const tab of document.querySelectorAll("nav button")) {
      tab.onclick = () => address.go({ [tab.name]: tab.value });
    }
    this.#follow();
    this.player.restore();
  }

  #follow() {
    if (!this.views.has(address.view)) address.note({ view: "library" });
    if (!document.querySelector(`#panes [value="${CSS.escape(address.pane)}"]`)) address.note({ pane: "songs" });
    set(document.body, { "data-view": address.view, "data-pane": address.pane });
    for (const tab of document.querySelectorAll("nav button")) {
      set(tab, { "aria-current": tab.value === address[tab.name] });
    }
    for (const name of this.views.keys()) byId(name).inert = name !== address.view;
    const [before, view] = [this.#view, this.views.get(address.view)];
    this.#view = view;
    this.browsing.follow();
    if (view !== before) view.enter?.();
  }

  #obey(event) {
    if (isTaken(event)) return;
    if (event.key === " ") this.player.toggle();
    else if (event.key === "/") this.browsing.beginSearch();
    else if (!this.#view.obey?.(event)) return;
    event.preventDefault();
  }
}
