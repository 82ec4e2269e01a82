// One song: its facts, its neighbours and its scores.

const NEIGHBOURS = 5;
const SCORES_UNFOLDED = 3;

class Details {
  #panel = byId("details");
  #actions;
  #unfolded = false;

  /** `actions` has `select` of a song, and `play` of a song and those that follow it. */
  constructor(actions) {
    this.#actions = actions;
  }

  show(song) {
    const near = neighbours(song, NEIGHBOURS);
    const hadFocus = this.#panel.contains(document.activeElement);
    const queue = [song, ...near.map((neighbour) => neighbour.song)];
    const onclick = () => this.#actions.play(song, queue);
    const play = html("button", { class: "round filled", "aria-label": `Play ${song.title}`, onclick }, icon("play"));
    const facts = [song.bpm && `${song.bpm} BPM`, longKey(song.key), clock(song.duration)].filter(Boolean);
    const factLine = html("p", {}, ...facts.map((fact) => html("span", {}, fact)));
    const rows = near.map((neighbour) => this.#neighbour(neighbour));
    set(this.#panel, { "--colour": song.colour }).replaceChildren(
      html("div", { class: "hero" }, cover(song), names(song), play, factLine),
      html("section", { id: "neighbours" }, ...(near.length ? [html("h2", {}, "Sounds like"), ...rows] : [])),
      this.#scores(song),
      html("section", {}, html("h2", {}, "File"), html("p", {}, song.file), html("p", {}, song.folder)),
    );
    this.#panel.scrollTop = 0;
    if (hadFocus) play.focus();
  }

  #neighbour({ song, fit }) {
    const onclick = () => this.#actions.select(song);
    return html("button", { onclick }, cover(song), names(song), html("span", { class: "fact" }, percent(fit)));
  }

  #scores(song) {
    const sections = categories.map((category) => {
      const sorted = category.labels.toSorted((a, b) => score(song, b) - score(song, a));
      const rows = sorted.map((label, rank) => {
        const kind = label.has(song) ? "chosen" : rank < SCORES_UNFOLDED ? "near" : "far";
        const cells = [html("span", {}, label.name), html("i"), html("small", {}, percent(score(song, label)))];
        return html("div", { class: `score ${kind}`, "--share": score(song, label) }, ...cells);
      });
      return html("section", {}, html("h2", {}, category.name), ...rows);
    });
    const more = html("button", { class: "more", onclick: () => unfold(!this.#unfolded) });
    const unfold = (open) => {
      this.#unfolded = open;
      set(more, { "aria-expanded": open }).textContent = open ? "Fewer scores" : "All scores";
    };
    unfold(this.#unfolded);
    return html("div", { id: "scores" }, ...sections, more);
  }
}
