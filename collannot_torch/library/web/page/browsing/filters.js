// The filters in use: as queries for the library, and as chips above the list.

import { address } from "../address.js";
import { catalogue } from "../catalogue.js";
import { button, byId, fill, icon, set } from "../elements.js";
import { KEYS } from "../notation.js";

const TEMPO_TERM = /^bpm:(\d*)\.\.(\d*)$/;

/** The ends of the tempo filter, each as digits or empty. */
export const tempoRange = () => address.filters.map((term) => term.match(TEMPO_TERM)?.slice(1)).find(Boolean);

export function setTempoRange(low, high, gesture) {
  const others = address.filters.filter((term) => !TEMPO_TERM.test(term));
  address.go({ filters: low || high ? [...others, `bpm:${low}..${high}`] : others }, gesture);
}

/** A filter's `caption`, and its `group`: the category, "key" or "bpm" within which one filter is enough. */
function describe(term) {
  if (term.startsWith("-")) return { term, group: term, caption: `not ${describe(term.slice(1)).caption}` };
  const label = catalogue.labels.find((other) => other.term === term);
  if (label) return { term, group: label.category, caption: label.caption, colour: label.colour };
  const key = KEYS.find((other) => other.term === term);
  if (key) return { term, group: "key", caption: key.caption };
  const [isTempo, low, high] = term.match(TEMPO_TERM) ?? [];
  const range = low && high ? `${low}–${high}` : low ? `from ${low}` : `up to ${high}`;
  return isTempo ? { term, group: "bpm", caption: `${range} BPM` } : { term, group: term, caption: term };
}

/** What a song must fit to be listed: the typed text, and each group of filters. */
export function conditions() {
  const groups = [...Map.groupBy(address.filters.map(describe), ({ group }) => group)].map(([group, filters]) => {
    const terms = filters.map(({ term }) => term);
    return {
      group,
      query: terms.join(" or "),
      caption: filters.map(({ caption }) => caption).join(" or "),
      drop: () => address.go({ filters: address.filters.filter((term) => !terms.includes(term)) }),
    };
  });
  const typed = { query: address.text, caption: `“${address.text.trim()}”`, drop: () => address.go({ text: "" }) };
  return address.text.trim() ? [typed, ...groups] : groups;
}

export function showChips() {
  const chip = ({ term, caption, colour }) => {
    const remove = () => {
      address.toggle(term);
      (byId("chips").querySelector("button") ?? byId("list")).focus();
    };
    const properties = { "aria-label": `Remove the filter ${caption}`, "--colour": colour };
    return set(button(term.startsWith("-") ? "chip unwanted" : "chip", remove, caption, icon("cross")), properties);
  };
  const clear = button("more", () => address.go({ text: "", filters: [], order: "fit", reverse: "" }), "Clear all");
  const isUsual = !address.text && !address.filters.length;
  fill(byId("chips"), address.filters.map(describe).map(chip), !isUsual && clear);
}
