// What the model heard in one song: its labels over time, and why it gave each.

import { address } from "../address.js";
import { catalogue, isSettled } from "../catalogue.js";
import { byId, coalesced, fill, html, set } from "../elements.js";
import { clock, percent } from "../notation.js";
import { call } from "./server.js";

const LANES = 3;
/** Songs that are only skipped through are not worth listening to again. */
const SECONDS_BEFORE_LISTENING = 1;

/** Under the seek bar, a lane each for the song's leading label and for those that come and go the most. */
export class Timeline {
  #lanes = html("div", { id: "lanes" });
  #player;
  #timer;

  constructor(player) {
    this.#player = player;
    byId("progress").append(this.#lanes);
    player.addEventListener("song", () => {
      fill(this.#lanes);
      clearTimeout(this.#timer);
      // In a review, the model's opinion would sway the answer.
      if (address.view !== "review") this.#timer = setTimeout(this.#show, 1000 * SECONDS_BEFORE_LISTENING);
    });
  }

  #show = coalesced(async () => {
    const { song } = this.#player;
    const sections = await call("timeline", { id: song.id }).catch((error) => error);
    if (song !== this.#player.song) return;
    if (sections instanceof Error) return fill(this.#lanes, html("small", { class: "trouble" }, sections.message));
    const scoresOf = ({ category, name }) => sections.map(({ scores }) => scores[category.name]?.[name] ?? 0);
    const spread = (label) => Math.max(...scoresOf(label)) - Math.min(...scoresOf(label));
    const heard = catalogue.labels.filter(({ category, name }) => {
      return (
        !category.isDerived &&
        !category.replacedBy &&
        sections.some(({ labels }) => labels[category.name]?.includes(name))
      );
    });
    const lead = song.labels.find((label) => heard.includes(label));
    const weight = (label) => (label === lead ? 2 : spread(label));
    const lane = (label) => {
      const cell = (score, at) => {
        const { start, end } = sections[at];
        const title = `${label.caption} ${percent(score)}, ${clock(start)}–${clock(end)}`;
        const place = { "--from": start / song.duration, "--to": Math.min(1, end / song.duration), "--share": score };
        return html("i", { title, ...place, onclick: () => (this.#player.time = start) });
      };
      return [
        html("small", {}, label.caption),
        set(html("div", {}, scoresOf(label).map(cell)), { "--colour": label.colour }),
      ];
    };
    fill(
      this.#lanes,
      heard
        .sort((a, b) => weight(b) - weight(a))
        .slice(0, LANES)
        .map(lane),
    );
  });
}

/** A cause may name a label with its category, as in `not mood.Calm`. */
function plainly(cause) {
  const [, not = "", name] = cause.match(/^(not )?(.*)$/s);
  return not + (catalogue.labels.find((label) => `${label.category.name}.${label.name}` === name)?.caption ?? name);
}

/** The pushes for and against a label, as bars to the right and to the left. */
export async function explain(song, label) {
  const { category, name } = label;
  if (isSettled(song, label)) {
    return song.own.get(category.name) === "file"
      ? "The file’s own tag settles this."
      : "Your correction settles this.";
  }
  if (category.isDerived) return "This follows from the song’s BPM or key.";
  const pushes = await call("explain", { id: song.id, label: `${category.name}.${name}` }).catch((error) => error);
  if (pushes instanceof Error) return pushes.message;
  const longest = Math.max(1, ...pushes.map(([, push]) => Math.abs(push)));
  return pushes.map(([cause, push]) => {
    const figure = html("small", { title: "log-odds" }, `${push < 0 ? "−" : "+"}${Math.abs(push).toFixed(1)}`);
    const properties = { class: push < 0 ? "down" : "up", "--share": Math.abs(push) / longest };
    return html("div", properties, html("span", { title: cause }, plainly(cause)), html("i"), figure);
  });
}
