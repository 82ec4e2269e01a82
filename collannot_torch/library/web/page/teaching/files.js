// Work on the files themselves: tagging a folder, writing tags into them and undoing that, and how such jobs are going.

import { catalogue } from "../catalogue.js";
import { button, byId, fill, html, notify, set } from "../elements.js";
import { counted, numeral } from "../notation.js";
import { library, request, splitPath } from "./server.js";

const jobRows = new Map();

export function showJobs() {
  for (const { name, running, description, done, total, stoppable } of library.jobs.values()) {
    if (!running) {
      jobRows.get(name)?.remove();
      jobRows.delete(name);
      continue;
    }
    if (!jobRows.has(name)) {
      const stop = stoppable && button("more", () => request(`/jobs/${name}`, { method: "DELETE" }), "Stop");
      jobRows.set(name, byId("jobs").appendChild(html("div", {}, html("span"), html("progress"), stop)));
    }
    const [text, bar] = jobRows.get(name).children;
    fill(text, total ? `${description}: ${numeral(done)} of ${numeral(total)}` : `${description}…`);
    if (total) bar.value = done / total;
    else bar.removeAttribute("value");
  }
}

export class FilesView {
  #browsing;
  #outcome = html("div", { id: "added" });

  constructor(browsing) {
    this.#browsing = browsing;
    const hint = "Only songs that are new to the library are listened to, and no file is changed.";
    byId("adding").append(this.#folderForm(), html("p", {}, hint), this.#outcome);
    const welcome = "Name a folder of music. Its songs appear here as they are tagged, and no file is changed.";
    const command = html("small", {}, "The command ", html("code", {}, "collannot tag FOLDER"), " does the same.");
    fill(byId("welcome"), html("h2", {}, "Begin with your music"), html("p", {}, welcome), this.#folderForm(), command);
    byId("writing").onchange = () => fill(byId("edits"));
    byId("writing").onsubmit = (event) => {
      event.preventDefault();
      const fields = [...byId("fields").querySelectorAll(":checked")].map(({ value }) => value);
      this.#preview("write", { ids: browsing.scope, fields, overwrite: byId("overwrite").checked });
    };
    byId("undo").onclick = () => this.#preview("undo", {});
  }

  async enter() {
    fill(byId("edits"));
    await this.#browsing.follow();
    this.refresh();
  }

  refresh() {
    const count = this.#browsing.scope.length;
    const which = this.#browsing.list.ticked?.size ? "selected" : "listed";
    fill(
      byId("scope"),
      `This is for the ${counted(count, "song")} ${which} in the library. You see every change before it is made.`,
    );
    const ticks = new Map([...byId("fields").querySelectorAll("input")].map(({ value, checked }) => [value, checked]));
    const field = (value) => {
      const checked = ticks.get(value) ?? ["genre", "mood", "bpm", "key"].includes(value);
      return html("label", { class: "chip" }, html("input", { type: "checkbox", value, checked }), value);
    };
    fill(byId("fields"), catalogue.writable.map(field));
    byId("writing").hidden = !catalogue.ids.length;
  }

  #folderForm() {
    const input = html("input", { class: "grow", placeholder: "~/Music", "aria-label": "Folder", required: true });
    const onsubmit = (event) => {
      event.preventDefault();
      this.#tag(input.value.trim());
    };
    return html(
      "form",
      { class: "bar", onsubmit },
      input,
      html("button", { class: "plain strong" }, "Tag this folder"),
    );
  }

  async #tag(folder) {
    fill(this.#outcome);
    const { result, error } = await library.run("tag", { folder });
    if (error) throw new Error(error);
    const outcomes = ["tagged", "unchanged", "moved", "gone", "failed"].filter((name) => result.tally[name]);
    const text = outcomes.map((name) => `${numeral(result.tally[name])} ${name}`).join(", ") || "No audio files";
    notify(`${folder}: ${text}.`, result.failures.length ? "warning" : "");
    fill(this.#outcome, html("b", {}, `${text}.`), editTable(result.failures));
  }

  /** Show what a job would change, with the button that lets it. */
  async #preview(name, parameters) {
    const [verb, done] = name === "undo" ? ["Restore", "restored"] : ["Write", "written"];
    const run = async (more) => {
      byId("writing").inert = true;
      const job = await library.run(name, { ...parameters, ...more }).finally(() => (byId("writing").inert = false));
      if (job.error) throw new Error(job.error);
      show(job.result, more.dry_run);
    };
    const show = ({ changed, failed, edits, more }, isPlan) => {
      const failures = failed ? `, and ${numeral(failed)} cannot be` : "";
      const text = `${counted(changed, "file")} ${isPlan ? "would be " : ""}${done}${failures}.`;
      const confirm = button("plain strong", () => run({ dry_run: false }), `${verb} ${counted(changed, "file")}`);
      // Undoing stays with one write for as long as any of its files fails.
      const setAside = button("plain", () => run({ dry_run: false, skip_failed: true }), "Set these aside");
      const action = isPlan && changed ? confirm : name === "undo" && failed && setAside;
      const top = html("div", { class: "bar" }, html("b", { class: "grow" }, text), action);
      fill(byId("edits"), top, editTable(edits), more && html("p", {}, `There are ${numeral(more)} more.`));
    };
    await run({ dry_run: true });
  }
}

function editTable(edits) {
  const change = ([field, old, fresh]) =>
    html(
      "div",
      {},
      html("small", {}, field),
      old.length && html("del", {}, old.join("; ")),
      html("ins", {}, fresh.join("; ") || "–"),
    );
  const row = ({ path, changes = [], note, error }) =>
    html(
      "tr",
      {},
      set(html("th", {}, splitPath(path).file), { title: path }),
      html(
        "td",
        {},
        changes.map(change),
        note && html("small", {}, note),
        error && html("span", { class: "down" }, error),
      ),
    );
  return edits.length && html("table", { class: "edits" }, html("tbody", {}, edits.map(row)));
}
