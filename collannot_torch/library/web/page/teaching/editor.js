// The dialog that corrects the labels, tempo and key of one song or of many.

import { catalogue } from "../catalogue.js";
import { button, byId, fill, html, iconButton, notify, set } from "../elements.js";
import { KEYS, counted } from "../notation.js";
import { library } from "./server.js";

const LONGEST_PAUSE_BETWEEN_TAPS = 2000;

/** The categories that are the owner's to settle. Others follow from the BPM or the key, or are the ready-made model's. */
export const teachable = () => catalogue.categories.filter(({ isDerived, replacedBy }) => !isDerived && !replacedBy);

/** The words of a category, with those of the ready-made one that it has replaced. */
export function wordsOf(name) {
  const categories = catalogue.categories.filter((category) => [category.name, category.replacedBy].includes(name));
  return [...new Set(categories.flatMap(({ labels }) => labels.map((label) => label.name)))];
}

/** A text field that hands over its words at Enter, or when its `hand` is called. */
export function wordField(placeholder, take) {
  const input = html("input", { class: "word", placeholder, "aria-label": placeholder, maxlength: 60 });
  const hand = () => {
    const word = input.value.trim();
    input.value = "";
    if (word) take(word);
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    hand();
  };
  return Object.assign(set(input, { onkeydown }), { hand });
}

export async function correctSongs(ids, player) {
  const [first] = await library.songs(ids.slice(0, 1));
  new Editor(ids, first, player).open();
}

/** Only the fields that are touched become corrections. Each is then the same for all the songs. */
class Editor {
  #dialog = byId("editor");
  #ids;
  #first;
  #player;
  /** By field. Null takes a correction back, and a function gives each song's own value from its id. */
  #changes = new Map();

  constructor(ids, first, player) {
    [this.#ids, this.#first, this.#player] = [ids, first, player];
  }

  open() {
    const [{ id, title }, count] = [this.#first, this.#ids.length];
    const counts = catalogue.count(this.#ids);
    const categories = teachable();
    const sections = categories.map((category) => this.#category(category, counts));
    const another = wordField("Add a category of your own", (name) => {
      const section = this.#category({ name, labels: [] });
      another.before(section);
      section.querySelector("input").focus();
    });
    const play = iconButton("round filled", "play", `Play ${title}`, () => this.#player.playOrPause(id));
    const save = button("plain strong", () => this.#save(save), "Save");
    fill(
      this.#dialog,
      html(
        "div",
        { class: "bar" },
        set(play, { "data-song": id }),
        html("b", {}, count > 1 ? counted(count, "song") : title),
      ),
      html("div", { class: "fields" }, html("div", { class: "pair" }, this.#tempo(), this.#key()), sections, another),
      html(
        "div",
        { class: "bar" },
        html("span", { class: "grow", role: "alert" }),
        button("plain", () => this.#dialog.close(), "Cancel"),
        save,
      ),
    ).showModal();
    this.#player.showState();
  }

  /** `controls` is given the function that records a change of this field. */
  #field(name, heading, controls) {
    const note = html("small");
    const change = (value) => {
      this.#changes.set(name, value);
      fill(note, value === null ? "your correction will be taken back" : "changed");
      section.classList.toggle("withdrawn", value === null);
    };
    const mayBeCorrected = this.#ids.length > 1 || this.#first.own.get(name) === "correction";
    const takeBack = mayBeCorrected && button("more", () => change(null), "Take back");
    const top = html("div", { class: "bar" }, html("h2", {}, heading), set(note, { class: "grow own" }), takeBack);
    const section = html(
      "section",
      { "aria-label": heading },
      top,
      html("div", { class: "choices" }, controls(change)),
    );
    return section;
  }

  #category({ name, labels, most = Infinity }, counts) {
    const chosen = new Set(labels.filter((label) => counts.get(label) === this.#ids.length).map((label) => label.name));
    return this.#field(name, name, (change) => {
      const chips = new Map();
      const toggle = (word) => {
        if (!chosen.delete(word)) {
          if (most === 1) chosen.clear();
          chosen.add(word);
        }
        for (const [other, control] of chips) set(control, { "aria-pressed": chosen.has(other) });
        change([...chosen]);
      };
      const chip = (word, colour, pressed) => {
        chips.set(
          word,
          set(
            button("chip", () => toggle(word), word),
            { "--colour": colour, "aria-pressed": pressed },
          ),
        );
        return chips.get(word);
      };
      const own = wordField(`Add to ${name}`, (typed) => {
        const word = [...chips.keys()].find((other) => other.toLowerCase() === typed.toLowerCase()) ?? typed;
        if (!chips.has(word)) own.before(chip(word));
        if (!chosen.has(word)) toggle(word);
      });
      const offer = (word) => {
        const label = labels.find((other) => other.name === word);
        return chip(word, label?.colour, chosen.has(word) || (counts?.get(label) ? "mixed" : false));
      };
      return [wordsOf(name).sort(new Intl.Collator().compare).map(offer), set(own, { placeholder: "Add a word" })];
    });
  }

  /** What all the songs have in a column of the catalogue, or undefined if they differ. */
  #common(column) {
    const [first, ...others] = new Set(this.#ids.map((id) => column[catalogue.rows[id]] || ""));
    return others.length ? undefined : first;
  }

  #tempo() {
    return this.#field("bpm", "BPM", (change) => {
      const common = this.#common(catalogue.bpm);
      const input = html("input", { type: "number", step: "any", "aria-label": "BPM" });
      const enter = (bpm) => change((input.value = Math.round(10 * bpm) / 10));
      set(input, { placeholder: common === undefined ? "various" : "none" }).value = common
        ? Math.round(10 * common) / 10
        : "";
      input.oninput = () => change(input.value ? input.valueAsNumber : []);
      let factor = 1;
      const scale = (by) => {
        if (input.value) return enter(by * input.valueAsNumber);
        if (common !== undefined) return;
        input.placeholder = `each × ${(factor *= by)}`;
        change((id) => Math.round(factor * catalogue.bpm[catalogue.rows[id]]) || undefined);
      };
      let taps = [];
      const tap = ({ timeStamp }) => {
        taps = timeStamp - taps.at(-1) < LONGEST_PAUSE_BETWEEN_TAPS ? [...taps, timeStamp] : [timeStamp];
        if (taps.length > 2) enter(Math.round((60_000 * (taps.length - 1)) / (timeStamp - taps[0])));
      };
      return [
        input,
        button("plain", () => scale(0.5), "Halve"),
        button("plain", () => scale(2), "Double"),
        button("plain", tap, "Tap"),
      ];
    });
  }

  #key() {
    return this.#field("key", "Key", (change) => {
      const common = this.#common(catalogue.keys);
      const keys = KEYS.toSorted((a, b) => a.caption.localeCompare(b.caption));
      const select = html(
        "select",
        { "aria-label": "Key", onchange: () => change(select.value || []) },
        common === undefined && html("option", { disabled: true, selected: true }, "various"),
        html("option", { value: "" }, "none"),
        keys.map((key) =>
          html("option", { value: key.name, selected: key === common }, `${key.caption} (${key.camelot})`),
        ),
      );
      return select;
    });
  }

  async #save(control) {
    for (const field of this.#dialog.querySelectorAll(".word")) field.hand();
    const valuesOf = (id) => {
      const values = [...this.#changes].map(([name, value]) => [name, value instanceof Function ? value(id) : value]);
      return JSON.stringify(Object.fromEntries(values));
    };
    const groups = [...Map.groupBy(this.#ids, valuesOf)].filter(([values]) => values !== "{}");
    control.disabled = true;
    try {
      await library.correct(groups.map(([values, ids]) => ({ ids, values: JSON.parse(values) })));
      this.#dialog.close();
      if (groups.length) notify(`Corrected ${counted(groups.flatMap(([, ids]) => ids).length, "song")}.`);
    } catch (error) {
      fill(this.#dialog.querySelector("[role=alert]"), error.message);
    }
    control.disabled = false;
  }
}
