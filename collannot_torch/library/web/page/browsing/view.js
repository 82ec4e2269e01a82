// The library's view: it lists the songs that the address asks for, and keeps its panels in step.

import { address } from "../address.js";
import { catalogue } from "../catalogue.js";
import { button, byId, coalesced, fill, html, set } from "../elements.js";
import { counted, numeral, sentence } from "../notation.js";
import { KeyChart, TempoChart } from "./charts.js";
import { Details } from "./details.js";
import { conditions, showChips } from "./filters.js";
import { LabelPanel } from "./labels.js";
import { SongList } from "./list.js";
import { SongMap } from "./map.js";

const ORDERS = {
  fit: "Best fit",
  title: "Title",
  artist: "Artist",
  album: "Album",
  year: "Year",
  bpm: "Tempo",
  key: "Key",
  duration: "Length",
  mix: "For mixing",
};

export class LibraryView {
  #library;
  #player;
  #tools;
  #labels = new LabelPanel();
  #tempos = new TempoChart();
  #keys = new KeyChart();
  #map;
  #details;
  /** The question that the list answers, and the revision of the library that answered it. */
  #listed = {};

  constructor(library, player, tools) {
    [this.#library, this.#player, this.#tools] = [library, player, tools];
    const [select, open] = [(id) => this.#select(id), (id) => this.open(id)];
    const actions = { select, open, play: (id) => player.play(id), ticked: () => this.#showSelection() };
    this.list = new SongList(library, player, actions);
    this.#map = new SongMap(library, open);
    this.#details = new Details(library, player, { select, ...tools });
    player.addEventListener("song", ({ detail }) => this.#followPlayer(detail));
    this.#connectControls();
    this.enter();
  }

  #connectControls() {
    byId("text").oninput = ({ target }) => address.go({ text: target.value, view: "library", pane: "songs" }, "typing");
    byId("text").onkeydown = ({ key, isComposing }) => {
      if (["Enter", "ArrowDown"].includes(key) && !isComposing) byId("list").focus();
    };
    fill(
      byId("order"),
      this.#library.orders.map((value) => html("option", { value }, ORDERS[value])),
    );
    byId("order").onchange = ({ target }) => address.go({ order: target.value });
    byId("reverse").onclick = () => address.go({ reverse: address.reverse ? "" : "yes" });
    byId("tick").onclick = () => this.list.tick(this.list.ticked ? undefined : []);
    byId("save").onclick = () => this.#savePlaylist();
  }

  /** The ids that a playlist or a write is for: the ticked songs if there are any, and else all that are listed. */
  get scope() {
    const { shown, ticked } = this.list;
    return [...(ticked?.size ? shown.filter((id) => ticked.has(id)) : shown)];
  }

  enter() {
    this.#player.list = () => this.list.shown;
  }

  obey({ key }) {
    const isCorrecting = key === "e" && this.#tools.correct && this.list.selection.length;
    if (isCorrecting) this.#tools.correct(this.list.selection);
    return isCorrecting;
  }

  beginSearch() {
    byId("text").focus();
    byId("text").select();
  }

  playSelected() {
    if (this.list.current) this.#player.play(this.list.current);
  }

  /** Select a song, and bring its panel forward where the window has no room for it beside the list. */
  open(id) {
    const isBeside = matchMedia("(width >= 760px)").matches;
    address.go({ view: "library", pane: isBeside ? address.pane : "details" });
    this.#select(id);
  }

  /** Catch up with the address and with the library. */
  follow() {
    if (!this.#library.orders.includes(address.order)) address.note({ order: "fit" });
    if (byId("text").value !== address.text) byId("text").value = address.text;
    byId("order").value = address.order;
    set(byId("reverse"), { "aria-pressed": Boolean(address.reverse) });
    showChips();
    return this.#refresh();
  }

  #refresh = coalesced(async () => {
    const [asked, before] = [conditions(), this.#listed];
    const question = JSON.stringify([address.text, address.filters, address.order, address.reverse]);
    const { revision } = catalogue;
    if (question === before.question && revision === before.revision) return;
    const queries = (ignored) => asked.filter((other) => other !== ignored).map(({ query }) => query);
    const shown = await this.#library.find(queries(), address.order, Boolean(address.reverse));
    this.#listed = { question, revision };
    this.#showList(shown, question !== before.question);

    // What would be listed without each condition: for the counts of its own panel, and as a way out of an empty list.
    const widen = async (condition) => {
      const others = queries(condition);
      return [condition, others.length ? await this.#library.find(others) : catalogue.ids];
    };
    const widening = asked.filter(({ group }) => !shown.length || isPanel(group)).map(widen);
    const [, ...widened] = await Promise.all([this.list.draw(), ...widening]);
    const wider = new Map(widened);
    const without = (group) => wider.get(asked.find((condition) => condition.group === group)) ?? shown;
    this.#labels.show(shown, without);
    this.#tempos.show(without("bpm"));
    this.#keys.show(without("key"));
    this.#map.show(shown);
    fill(byId("nothing"), !shown.length && whyNothing(shown.hint, wider));
    fill(byId("summary"), summary(shown));
  });

  /** The song that the user chose is selected whenever it is listed. While it is not, another stands in. */
  #showList(shown, isNewQuestion) {
    document.body.classList.toggle("empty", !catalogue.ids.length);
    byId("save").disabled = !shown.length;
    this.list.show(shown);
    if (!isNewQuestion && catalogue.has(this.list.current)) return void this.#showSong();
    this.list.current = [Number(address.song), this.#player.song?.id, shown[0]].find((id) => shown.includes(id));
    byId("list").scrollTop = 0;
    this.list.reveal(this.list.current);
    this.#showSong();
  }

  #select(id) {
    this.list.current = id;
    this.list.reveal(id);
    this.list.draw();
    this.#showSong();
    address.note({ song: String(id) });
  }

  #showSong = coalesced(async () => {
    const [song] = this.list.current ? await this.#library.songs([this.list.current]) : [];
    this.#details.show(song);
    this.#map.mark(song);
  });

  /** The selection goes along with the music, unless the user has moved it elsewhere since. */
  #followPlayer({ before, asked }) {
    const { id } = this.#player.song;
    const wasAlong = before && before.id === this.list.current;
    if (address.view === "library" && (asked || wasAlong) && this.list.shown.includes(id)) this.#select(id);
    else this.list.draw();
  }

  #showSelection() {
    const { ticked } = this.list;
    const { correct } = this.#tools;
    set(byId("tick"), { "aria-pressed": Boolean(ticked) });
    fill(
      byId("selection"),
      ticked && [
        html("b", {}, `${numeral(ticked.size)} selected`),
        button("more", () => this.list.tick(this.list.shown), "Select all"),
        correct &&
          set(
            button("plain", () => correct([...ticked]), "Correct"),
            { disabled: !ticked.size },
          ),
        button("plain", () => this.list.tick(), "Done"),
      ],
    );
  }

  async #savePlaylist() {
    const name =
      conditions()
        .map(({ caption }) => caption.replace(/[“”]/g, ""))
        .join(", ") || document.title;
    const href = URL.createObjectURL(new Blob([await this.#library.playlist(this.scope)], { type: "audio/x-mpegurl" }));
    html("a", { href, download: `${name}.m3u8` }).click();
    URL.revokeObjectURL(href);
  }
}

const isPanel = (group) => ["bpm", "key", ...catalogue.categories].includes(group);

function whyNothing(hint, wider) {
  const captions = [...wider.keys()].map(({ caption }) => caption);
  const way = ([{ caption, drop }, ids]) =>
    ids.length && button("plain", drop, `Without ${caption}: ${counted(ids.length, "song")}`);
  return [
    html("p", {}, `No song fits ${captions.join(" and also ")}.`),
    hint && html("p", {}, sentence(hint)),
    [...wider].map(way),
  ];
}

function summary(shown) {
  const isHeard = new Uint8Array(catalogue.ids.length + 1).fill(1, 0, 1); // Artist 0 stands for none.
  let [seconds, artists] = [0, 0];
  for (const id of shown) {
    const row = catalogue.rows[id];
    seconds += catalogue.durations[row];
    artists += 1 - isHeard[catalogue.artists[row]];
    isHeard[catalogue.artists[row]] = 1;
  }
  const part = shown.length < catalogue.ids.length ? `${numeral(shown.length)} of ` : "";
  const time =
    seconds < 7200 ? counted(Math.ceil(seconds / 60), "minute") : counted(Math.round(seconds / 3600), "hour");
  const facts = [part + counted(catalogue.ids.length, "song"), artists && counted(artists, "artist"), seconds && time];
  return facts.filter(Boolean).join(" · ");
}
