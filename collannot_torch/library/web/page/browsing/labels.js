// Every label with its share of the listed songs: the library's make-up, and the way to filter it.

import { address } from "../address.js";
import { catalogue } from "../catalogue.js";
import { button, byId, fill, html, iconButton, rove, set } from "../elements.js";
import { numeral } from "../notation.js";

const LABELS_UNFOLDED = 8;
const MOST_STRIPES = 40;

export class LabelPanel {
  #panel = byId("labels");
  #labels;
  #rows = new Map();
  #unfolded = new Set();

  /** `without(group)` gives the songs that would be listed without that group's filters. */
  show(shown, without) {
    if (this.#labels !== catalogue.labels) this.#build();
    const among = catalogue.count(shown);
    for (const category of catalogue.categories) {
      // A category ignores its own filters, so that it still shows what picking another label would add.
      const ids = without(category);
      const counts = ids === shown ? among : catalogue.count(ids, category.labels);
      for (const label of category.labels) this.#showRow(label, counts.get(label), ids.length);
    }
    const stripe = (label) =>
      among.get(label) && html("i", { title: label.name, "--colour": label.colour, "--count": among.get(label) });
    fill(byId("blend"), catalogue.leading?.labels.map(stripe).filter(Boolean).slice(0, MOST_STRIPES));
  }

  #showRow(label, count, total) {
    const row = set(this.#rows.get(label), { "--share": count / (total || 1) });
    const [include, exclude] = row.children;
    row.classList.toggle("absent", !count);
    fill(include.lastChild, numeral(count));
    set(include, { "aria-pressed": address.filters.includes(label.term) });
    set(exclude, { "aria-pressed": address.filters.includes(`-${label.term}`) });
  }

  #build() {
    this.#labels = catalogue.labels;
    this.#rows = new Map(catalogue.labels.map((label) => [label, labelRow(label)]));
    fill(
      this.#panel,
      catalogue.categories.map((category) => this.#section(category)),
    );
    rove(this.#panel, [...this.#panel.querySelectorAll(".include, .more")]);
  }

  #section({ name, caption, labels }) {
    const rows = labels.map((label) => this.#rows.get(label));
    const section = html("section", { "aria-label": name }, html("h2", {}, caption), rows);
    if (rows.length <= LABELS_UNFOLDED + 1) return section;
    const rare = rows.slice(LABELS_UNFOLDED);
    const more = button("more", () => unfold(rare[0].hidden));
    const unfold = (open) => {
      this.#unfolded[open ? "add" : "delete"](name);
      for (const row of rare) row.hidden = !open;
      fill(set(more, { "aria-expanded": open }), open ? "Fewer" : `${rare.length} more`);
    };
    unfold(this.#unfolded.has(name));
    section.append(more);
    return section;
  }
}

function labelRow({ name, caption, term, colour }) {
  const leaveOut = () => address.toggle(`-${term}`, [term]);
  const include = button("include", () => address.toggle(term, [`-${term}`]), html("span", {}, name), html("small"));
  const onkeydown = (event) => void (event.key === "-" && !event.ctrlKey && !event.metaKey && leaveOut());
  return html(
    "div",
    { class: "label", "--colour": colour },
    set(include, { "aria-keyshortcuts": "-", onkeydown }),
    set(iconButton("exclude", "minus", `Leave out ${caption}`, leaveOut), { tabindex: -1 }),
  );
}
