// Every label with its share of the shown songs: the library's make-up, and the way to filter it.

const LABELS_UNFOLDED = 8;

class LabelPanel {
  #rows = new Map();

  constructor(toggle) {
    const panel = byId("labels");
    panel.append(...categories.map((category) => this.#section(category, toggle)));
    rove(panel, [...panel.querySelectorAll(".include, .more")]);
  }

  show(shown, filters) {
    const counts = labels.map(() => 0);
    for (const song of shown) for (const label of song.labels) counts[label.place]++;
    for (const [label, row] of this.#rows) {
      const [include, exclude] = row.children;
      const count = counts[label.place];
      set(row, { "--share": count / (shown.length || 1) }).classList.toggle("absent", !count);
      set(include, { "aria-pressed": filters.get(label) === true }).lastChild.textContent = count.toLocaleString("en");
      set(exclude, { "aria-pressed": filters.get(label) === false });
    }
    const stripe = (label) =>
      html("i", { title: label.name, "--colour": label.colour, "--count": counts[label.place] });
    byId("blend").replaceChildren(...leading.labels.filter((label) => counts[label.place]).map(stripe));
  }

  #section(category, toggle) {
    const rows = category.labels.map((label) => this.#row(label, toggle));
    const section = html("section", { "aria-label": category.name }, html("h2", {}, category.name), ...rows);
    if (rows.length <= LABELS_UNFOLDED + 1) return section;
    const rare = rows.slice(LABELS_UNFOLDED);
    const more = html("button", { class: "more", onclick: () => unfold(rare[0].hidden) });
    const unfold = (open) => {
      for (const row of rare) row.hidden = !open;
      set(more, { "aria-expanded": open }).textContent = open ? "Fewer" : `${rare.length} more`;
    };
    unfold(false);
    section.append(more);
    return section;
  }

  #row(label, toggle) {
    const include = html(
      "button",
      {
        class: "include",
        "aria-keyshortcuts": "-",
        onclick: () => toggle(label, true),
        onkeydown: (event) => void (event.key === "-" && !event.ctrlKey && !event.metaKey && toggle(label, false)),
      },
      html("span", {}, label.name),
      html("small"),
    );
    const title = `Leave out ${label.caption}`;
    const exclude = html("button", { class: "exclude", title, tabindex: -1, onclick: () => toggle(label, false) });
    exclude.append(icon("minus"));
    const row = html("div", { class: "label", "--colour": label.colour }, include, exclude);
    this.#rows.set(label, row);
    return row;
  }
}
