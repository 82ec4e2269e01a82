// One song: its facts, its neighbours and its scores.

import { catalogue } from "../catalogue.js";
import { button, byId, coalesced, cover, fill, html, icon, iconButton, names, playButton, set } from "../elements.js";
import { factsOf, percent } from "../notation.js";

const SCORES_FOLDED = 3;
const SOURCES = { correction: "your correction", file: "the file’s tag" };

export class Details {
  #panel = byId("details");
  #neighbours = html("section", { id: "neighbours" });
  #library;
  #player;
  #actions;
  #song;
  #unfolded = false;
  #justOpened;

  /** `actions` has `select` of an id, and in the served app `correct` of ids and `explain` of a song and a label. */
  constructor(library, player, actions) {
    [this.#library, this.#player, this.#actions] = [library, player, actions];
    // The first click on a neighbour replaces the panel, so the second lands on something else.
    const finishDoubleClick = (event) => {
      if (event.detail === 1 && event.type === "mousedown") this.#justOpened = undefined;
      if (event.detail < 2 || !this.#justOpened) return;
      event.preventDefault();
      event.stopPropagation();
      if (event.type === "mousedown") player.play(this.#justOpened);
    };
    for (const type of ["mousedown", "click"]) this.#panel.addEventListener(type, finishDoubleClick, true);
  }

  show(song) {
    if (song === this.#song) return;
    const [isAnother, hadFocus] = [song?.id !== this.#song?.id, this.#panel.contains(document.activeElement)];
    this.#song = song;
    if (!song) return void fill(this.#panel);
    const file = html("section", {}, html("h2", {}, "File"), html("p", {}, song.file), html("p", {}, song.folder));
    if (isAnother) this.#panel.scrollTop = 0;
    fill(set(this.#panel, { "--colour": song.colour }), this.#hero(song), this.#neighbours, this.#scores(song), file);
    if (hadFocus) this.#panel.querySelector("button").focus({ preventScroll: true });
    this.#neighbours.inert = isAnother;
    this.#showNeighbours();
    this.#player.showState();
  }

  #hero(song) {
    const { correct } = this.#actions;
    const play = iconButton("round filled", "play", `Play ${song.title}`, () => this.#player.playOrPause(song.id));
    const edit = correct && button("plain", () => correct([song.id]), icon("pencil"), "Correct");
    const facts = html(
      "p",
      {},
      factsOf(song).map((fact) => html("span", {}, fact)),
    );
    const controls = html("div", {}, set(play, { "data-song": song.id }), edit);
    return html("div", { class: "hero" }, cover(song), names(song), controls, facts);
  }

  #showNeighbours = coalesced(async () => {
    const song = this.#song;
    const near = song ? await this.#library.similar(song.id) : [];
    const songs = await this.#library.songs(near.map(({ id }) => id));
    if (song !== this.#song) return;
    const rows = songs.map((other, rank) => other && this.#neighbour(other, near[rank].fit));
    fill(this.#neighbours, rows.length && html("h2", {}, "Sounds like"), rows).inert = false;
    this.#player.showState();
  });

  #neighbour(song, fit) {
    const open = () => this.#actions.select((this.#justOpened = song.id));
    const likeness = html("span", { class: "fact" }, percent(fit));
    return html(
      "div",
      {},
      playButton(song, (id) => this.#player.playOrPause(id)),
      button("", open, names(song), likeness),
    );
  }

  #scores(song) {
    const sections = catalogue.categories.map(({ name, caption, labels }) => {
      const sorted = labels.toSorted((a, b) => song.scores[b.place] - song.scores[a.place]);
      const source = song.own.has(name) && html("small", { class: "own" }, SOURCES[song.own.get(name)]);
      const isTelling = (label, rank) =>
        song.labels.includes(label) || (rank < SCORES_FOLDED && song.scores[label.place] >= 0.005);
      const rows = (this.#unfolded ? sorted : sorted.filter(isTelling)).map((label) => this.#score(song, label));
      return (source || rows.length) && html("section", { "aria-label": name }, html("h2", {}, caption, source), rows);
    });
    const values = song.values.map(([name, value]) => {
      return html("div", { class: "score chosen", "--share": value }, scoreCells(name, value.toFixed(2)));
    });
    const unfold = () => {
      this.#unfolded = !this.#unfolded;
      byId("scores").replaceWith(this.#scores(song));
      byId("scores").lastChild.focus();
    };
    const more = button("more", unfold, this.#unfolded ? "Fewer scores" : "All scores");
    return html(
      "div",
      { id: "scores" },
      sections,
      values.length && html("section", {}, html("h2", {}, "values"), values),
      more,
    );
  }

  #score(song, label) {
    const score = song.scores[label.place];
    const kind = song.labels.includes(label) ? "score chosen" : "score";
    const [properties, cells] = [{ class: kind, "--share": score }, scoreCells(label.name, percent(score))];
    if (!this.#actions.explain) return html("div", properties, cells);
    const why = html("div", { class: "why" }, "Listening…");
    const ontoggle = async ({ target }) => target.open && fill(why, await this.#actions.explain(song, label));
    return html("details", { name: "why", ontoggle }, html("summary", { ...properties, title: "Why?" }, cells), why);
  }
}

const scoreCells = (name, figure) => [html("span", {}, name), html("i"), html("small", {}, figure)];
