// What the library finds by looking through all its songs: doubtful tags, and copies of one recording.

import { catalogue } from "../catalogue.js";
import { button, byId, fill, html, icon, iconButton, names, playButton, set } from "../elements.js";
import { clock, counted, sentence } from "../notation.js";
import { correctSongs } from "./editor.js";
import { library } from "./server.js";

const FINDINGS_AT_A_TIME = 40;

/** A view that runs the job of its name when it is first entered. A subclass gives `idsOf`, `card` and `nothing`. */
class FindingsView {
  #name;
  #place;
  #hasLooked = false;

  constructor(name, player) {
    [this.#name, this.player, this.#place] = [name, player, byId(name).querySelector(".findings")];
    byId(name).querySelector(".again").onclick = () => this.#look();
  }

  enter() {
    if (!this.#hasLooked) this.#look();
  }

  async #look() {
    const say = (text) => fill(this.#place, html("p", { class: "blank" }, text));
    this.#hasLooked = true;
    say("Looking through the library…");
    const { result, error } = catalogue.ids.length ? await library.run(this.#name) : { error: "Add some music first." };
    if (error || !result.length) return say(sentence(error ?? this.nothing));
    fill(this.#place);
    await this.#append(result);
  }

  async #append(findings) {
    const [now, later] = [findings.slice(0, FINDINGS_AT_A_TIME), findings.slice(FINDINGS_AT_A_TIME)];
    const ids = now.flatMap(this.idsOf);
    const songs = new Map((await library.songs(ids)).filter(Boolean).map((song) => [song.id, song]));
    const whole = now.filter((finding) => this.idsOf(finding).every((id) => songs.has(id)));
    this.#place.append(...whole.map((finding) => this.card(finding, songs)));
    const more = button("plain", () => this.#append(later, more.remove()), `${later.length} more`);
    if (later.length) this.#place.append(more);
  }
}

export class DoubtsView extends FindingsView {
  nothing = "No tag is in doubt.";

  constructor(player) {
    super("doubts", player);
  }

  idsOf = ({ file_id: id }) => [id];

  card({ file_id: id, category, said, heard }, songs) {
    const song = songs.get(id);
    const verdict = html("div", { class: "verdict" });
    const settle = async (words) => {
      await library.correct([{ ids: [id], values: { [category]: words } }]);
      fill(verdict, html("span", { class: "settled" }, icon("check"), words.join(", ")), button("more", ask, "Change"));
    };
    const option = (heading, words) =>
      button("answer", () => settle(words), html("small", {}, heading), html("span", {}, words.join(", ") || "none"));
    const other = iconButton("round", "pencil", "Something else", () => correctSongs([id], this.player));
    const ask = () => fill(verdict, option(`Keep the ${category}`, said), option("It sounds like", heard), other);
    const play = () => this.player.playOrPause(id, { list: () => [id] });
    return html("article", { class: "card doubt" }, playButton(song, play), names(song), ask());
  }
}

export class DuplicatesView extends FindingsView {
  nothing = "No recording is in the library twice.";

  constructor(player) {
    super("duplicates", player);
  }

  idsOf = ({ copies }) => copies.map((copy) => copy.file_id);

  card(group, songs) {
    const ids = this.idsOf(group);
    // Another copy carries on from the same moment, so that the two can be compared.
    const play = (id) => {
      const from =
        ids.includes(this.player.song?.id) && this.player.time < songs.get(id).duration ? this.player.time : 0;
      this.player.playOrPause(id, { list: () => [id], from });
    };
    const copy = ({ file_id: id, codec, kbps, size }, rank) => {
      const song = songs.get(id);
      const facts = [
        codec,
        kbps && `${Math.round(kbps)} kbit/s`,
        clock(Math.round(song.duration)),
        `${(size / 1e6).toFixed(1)} MB`,
      ];
      const heading = html("b", {}, song.file, !rank && html("small", { class: "best" }, "best copy"));
      const about = html(
        "div",
        {},
        heading,
        html("p", {}, facts.filter(Boolean).join(" · ")),
        html("small", {}, song.folder),
      );
      return html("div", { class: "copy" }, set(playButton(song, play), { "aria-label": `Play ${song.file}` }), about);
    };
    const top = html("div", { class: "bar" }, names(songs.get(ids[0])), html("small", {}, counted(ids.length, "file")));
    return html("article", { class: "card" }, top, html("div", { class: "copies" }, group.copies.map(copy)));
  }
}
