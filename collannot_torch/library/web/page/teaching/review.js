// The queue of songs whose answers would teach the most, and what learning has made of the answers.

import { GREY, catalogue } from "../catalogue.js";
import { button, byId, coalesced, fill, html, names, notify, playButton, set, svg } from "../elements.js";
import { counted, factsOf, numeral, percent, sentence } from "../notation.js";
import { teachable, wordField, wordsOf } from "./editor.js";
import { call, library } from "./server.js";

const ANSWERS_BETWEEN_LESSONS = 10;
/** S, W and Z have other uses. */
const ANSWER_KEYS = [..."1234567890QERTYUIOPADFGHJKLXCVBNM"];
/** The start of a song is seldom typical of it. */
const startOf = (song) => (song.duration > 60 ? song.duration / 3 : 0);

export class ReviewView {
  #player;
  #category;
  /** The `song` that is asked about, its `choices`, and the words `held` for an answer of several. */
  #question;
  #queue = [];
  #answers = [];
  #skipped = [];
  #unlearnt = 0;
  #isSaving = false;

  constructor(player) {
    this.#player = player;
    byId("category").onchange = ({ target }) => {
      [this.#category, this.#queue, this.#skipped] = [target.value, [], []];
      target.blur();
      this.#askNext();
      this.#showLessons();
    };
    byId("unanswer").onclick = () => this.#undo();
    byId("learn").onclick = () => this.#learn();
  }

  enter() {
    const choices = teachable().map(({ name }) => name);
    if (!choices.includes(this.#category)) this.#category = catalogue.leading?.name;
    fill(
      byId("category"),
      choices.map((name) => html("option", { value: name, selected: name === this.#category }, name)),
    );
    this.#queue = [];
    this.#askNext();
    this.#showLessons();
  }

  obey({ code, key, shiftKey, repeat, target }) {
    const digit = code.match(/^(?:Digit|Numpad)(\d)$/)?.[1];
    const word = this.#question?.choices[ANSWER_KEYS.indexOf(digit ?? key.toUpperCase())];
    if (repeat) return false;
    if (word) this.#choose(word, shiftKey);
    else if (key === "Enter" && this.#question?.held.size && !target.closest("#asking button")) this.#answer([]);
    else if (key.toLowerCase() === "s") this.#skip();
    else if (key.toLowerCase() === "z") this.#undo();
    else if (key.toLowerCase() === "w") byId("question").querySelector(".word")?.focus();
    else if (key === "ArrowRight" || key === "ArrowLeft") this.#player.jump(key === "ArrowRight" ? 10 : -10);
    else return false;
    return true;
  }

  /** Until the next question is up no answer is taken, so that a second key press cannot answer for an unheard song. */
  #take() {
    const question = this.#question;
    this.#question = undefined;
    byId("question").inert = true;
    return question;
  }

  #askNext = coalesced(async () => {
    this.#take();
    const category = this.#category;
    if (category && !this.#queue.length) {
      const questions = await call("review", { category, skip: this.#skipped });
      const songs = await library.songs(questions.map(({ id }) => id));
      if (category !== this.#category) return;
      this.#queue = questions
        .map(({ choices }, at) => ({
          song: songs[at],
          category,
          choices: [...new Set([...choices, ...wordsOf(category)])],
        }))
        .filter(({ song }) => song);
    }
    if (this.#queue.length) this.#ask(this.#queue.shift());
    else fill(byId("question"), html("p", { class: "blank" }, "No song is left to ask about."));
  });

  #ask(question) {
    const { song, choices } = (this.#question = { ...question, held: new Set() });
    const choice = (word, rank) => {
      const key = ANSWER_KEYS[rank] && html("kbd", {}, ANSWER_KEYS[rank]);
      const colour = catalogue.leading.labels.find((label) => label.name === word)?.colour;
      const control = button("answer", ({ shiftKey }) => this.#choose(word, shiftKey), key, html("span", {}, word));
      return set(control, { value: word, "--colour": colour ?? GREY, "aria-pressed": false });
    };
    const facts = html(
      "p",
      {},
      factsOf(song).map((fact) => html("span", {}, fact)),
    );
    fill(
      set(byId("question"), { inert: false, "--colour": song.colour }),
      html(
        "div",
        { class: "hero" },
        playButton(song, (id) => this.#player.playOrPause(id)),
        names(song),
        facts,
      ),
      html("div", { class: "answers" }, choices.map(choice)),
      html(
        "div",
        { class: "bar" },
        wordField("A word of your own", (word) => this.#answer([word])),
        button("plain", () => this.#skip(), html("kbd", {}, "S"), "Skip"),
        html("small", { class: "grow keys" }, "Hold Shift to give several words. ← and → move through the song."),
      ),
    );
    if (!byId("review").inert) this.#player.play(song.id, { list: () => [song.id], from: startOf(song) });
  }

  #choose(word, isOneOfSeveral) {
    if (!isOneOfSeveral) return this.#answer([word]);
    const { held } = this.#question;
    if (!held.delete(word)) held.add(word);
    for (const control of byId("question").querySelectorAll(".answer")) {
      set(control, { "aria-pressed": held.has(control.value) });
    }
  }

  async #answer(words) {
    const question = this.#take();
    if (!question) return;
    await this.#tell(question, [...new Set([...question.held, ...words])]);
    this.#answers.push(question);
    this.#count(1);
    // The questions that are waiting do not offer a new word yet.
    if (words.some((word) => !question.choices.includes(word))) this.#queue = [];
    this.#askNext();
    if (this.#unlearnt >= ANSWERS_BETWEEN_LESSONS && !byId("learn").disabled) this.#learn();
  }

  #skip() {
    const question = this.#take();
    if (!question) return;
    this.#skipped.push(question.song.id);
    this.#askNext();
  }

  async #undo() {
    if (!this.#answers.length || this.#isSaving) return;
    const [question, waiting] = [this.#answers.pop(), this.#take()];
    if (waiting) this.#queue.unshift(waiting);
    await this.#tell(question, null);
    this.#count(-1);
    this.#ask(question);
  }

  /** An answer that cannot be kept is reported, and its question is asked again. */
  async #tell(question, words) {
    this.#isSaving = true;
    try {
      await library.correct([{ ids: [question.song.id], values: { [question.category]: words } }]);
    } catch (error) {
      this.#ask(question);
      throw error;
    } finally {
      this.#isSaving = false;
    }
  }

  #count(more) {
    this.#unlearnt += more;
    byId("unanswer").disabled = !this.#answers.length;
    fill(byId("answered"), counted(this.#answers.length, "answer"));
  }

  async #learn() {
    [this.#unlearnt, byId("learn").disabled] = [0, true];
    try {
      const { error } = await library.run("learn");
      if (error) return fill(byId("lesson"), html("p", { class: "blank" }, sentence(error)));
      this.#queue = [];
      await this.#showLessons();
    } finally {
      byId("learn").disabled = false;
    }
  }

  async #showLessons() {
    const { lessons, isInUse } = await call("lessons");
    const own = lessons.map((lesson) => lesson.categories[this.#category]).filter(Boolean);
    const forget = async () => {
      const { error } = await library.run("forget");
      if (error) throw new Error(error);
      notify("The ready-made model tags the library again. Your corrections are kept.");
      this.#showLessons();
    };
    const advice = `Answer a few songs for each word. Learning then runs by itself after every ${ANSWERS_BETWEEN_LESSONS} answers, from them and from your files’ own tags.`;
    fill(
      byId("lesson"),
      own.length && isInUse ? [accuracy(own), wordTable(own.at(-1).words)] : html("p", { class: "blank" }, advice),
      isInUse && button("more", forget, "Go back to the ready-made model"),
    );
  }
}

function accuracy(lessons) {
  const rights = lessons.map(({ right }) => right).filter((right) => right !== null);
  const from = `from ${counted(lessons.at(-1).songs, "song")}`;
  if (!rights.length) return html("p", { class: "blank" }, `It has learnt ${from}, which are too few to test it on.`);
  const change = Math.round(100 * rights.at(-1)) - Math.round(100 * (rights.at(-2) ?? rights.at(-1)));
  const points = rights.map((right, at) => [30 + (260 * (at + 1)) / (rights.length + 0.2), 95 - 90 * right]);
  const level = (share) => [
    svg("path", { d: `M30,${95 - 90 * share}H300` }),
    svg("text", { x: 26, y: 95 - 90 * share }, percent(share)),
  ];
  return [
    html(
      "p",
      { id: "right" },
      html("b", {}, percent(rights.at(-1))),
      change && html("span", { class: change > 0 ? "up" : "down" }, `${change > 0 ? "▲" : "▼"} ${Math.abs(change)}`),
      html("small", {}, `right on artists that it has not met, ${from}`),
    ),
    svg(
      "svg",
      { id: "curve", viewBox: "0 0 300 100", role: "img", "aria-label": rights.map(percent).join(", ") },
      [0, 0.5, 1].map(level),
      svg("polyline", { points: points.join(" ") }),
      points.map(([cx, cy]) => svg("circle", { cx, cy, r: 2.5 })),
    ),
  ];
}

function wordTable(words) {
  const row = ([word, { examples, recall, needs_more }]) =>
    html(
      "tr",
      {},
      html("th", {}, word, needs_more && html("small", { class: "own" }, "needs more")),
      html("td", {}, numeral(examples)),
      html("td", {}, recall === null ? "–" : percent(recall)),
    );
  const head = html(
    "tr",
    {},
    ["Word", "Examples", "Found"].map((name) => html("th", {}, name)),
  );
  return html("table", {}, html("thead", {}, head), html("tbody", {}, Object.entries(words).map(row)));
}
