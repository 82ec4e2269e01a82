// The spread of tempo and of key. Both are also filters.

import { address } from "../address.js";
import { catalogue } from "../catalogue.js";
import { byId, fill, html, polar, rove, set, svg } from "../elements.js";
import { KEYS, counted } from "../notation.js";
import { setTempoRange, tempoRange } from "./filters.js";

const [SLOWEST, FASTEST, BAR] = [50, 200, 5];
const TICKS = [60, 90, 120, 150, 180];
const along = (bpm) => Math.max(0, Math.min(1, (bpm - SLOWEST) / (FASTEST - SLOWEST)));

/** Dragging across the bars picks a range, and so does typing its ends. */
export class TempoChart {
  #chart = byId("tempos");
  #ends = [byId("slowest"), byId("fastest")];
  #bars = Array.from({ length: (FASTEST - SLOWEST) / BAR }, () => html("i"));
  #anchor;

  constructor() {
    const ticks = TICKS.map((bpm) => html("small", { "--at": along(bpm) }, String(bpm)));
    set(fill(this.#chart, this.#bars, ticks), {
      onpointerdown: (event) => {
        this.#anchor = this.#tempoAt(event);
        this.#chart.setPointerCapture(event.pointerId);
      },
      onpointermove: (event) => void (this.#anchor && this.#showRange(this.#dragged(event))),
      onpointerup: (event) => void (this.#anchor && setTempoRange(...this.#dragged(event))),
      onlostpointercapture: () => {
        this.#anchor = undefined;
        this.#showRange(tempoRange());
      },
    });
    for (const end of this.#ends) {
      end.oninput = () => setTempoRange(...this.#ends.map(({ value }) => value.replace(/\D/g, "")), "tempo");
    }
  }

  show(ids) {
    const counts = this.#bars.map(() => 0);
    for (const id of ids) {
      const bpm = Math.round(catalogue.bpm[catalogue.rows[id]]);
      if (bpm) counts[Math.max(0, Math.min(counts.length - 1, Math.floor((bpm - SLOWEST) / BAR)))]++;
    }
    const most = Math.max(...counts, 1);
    this.#bars.forEach((bar, place) => set(bar, { "--level": counts[place] / most }));
    this.#chart.parentNode.hidden = !catalogue.bpm.some(Boolean);
    if (!this.#anchor) this.#showRange(tempoRange());
  }

  #tempoAt({ clientX }) {
    const { left, width } = this.#chart.getBoundingClientRect();
    return Math.round(SLOWEST + (FASTEST - SLOWEST) * Math.max(0, Math.min(1, (clientX - left) / width)));
  }

  /** A click takes a bar's width to either side. The edges stand for all that is slower or faster. */
  #dragged(event) {
    const [from, to] = [this.#anchor, this.#tempoAt(event)].sort((a, b) => a - b);
    const [low, high] = to - from < 2 ? [from - BAR, from + BAR] : [from, to];
    return [low > SLOWEST ? low : "", high < FASTEST ? high : ""];
  }

  #showRange([low, high] = ["", ""]) {
    [this.#ends[0].value, this.#ends[1].value] = [low, high];
    set(this.#chart, { class: low || high ? "ranged" : "", "--from": along(low || 0), "--to": along(high || FASTEST) });
  }
}

/** The circle of fifths, with each minor key inside its relative major. */
export class KeyChart {
  #segments = new Map(KEYS.map((key) => [key, keySegment(key)]));

  constructor() {
    const segments = [...this.#segments.values()];
    rove(fill(byId("keys"), segments), segments);
  }

  show(ids) {
    const counts = KEYS.map(() => 0);
    for (const id of ids) {
      const key = catalogue.keys[catalogue.rows[id]];
      if (key) counts[key.place]++;
    }
    const most = Math.max(...counts, 1);
    for (const [key, segment] of this.#segments) {
      set(segment, { "--level": counts[key.place] / most, "aria-pressed": address.filters.includes(key.term) });
      fill(segment.firstChild, `${key.caption} (${key.camelot}): ${counted(counts[key.place], "song")}`);
    }
    const fullest = KEYS.find((key) => counts[key.place] === most);
    fill(byId("commonest"), fullest && `most in ${fullest.caption}`);
    byId("keys").parentNode.hidden = !catalogue.keys.some(Boolean);
  }
}

function keySegment({ isMinor, fifths, short, term }) {
  const [inner, outer] = isMinor ? [34, 67] : [67, 98];
  const [from, to] = [(fifths - 0.5) / 12, (fifths + 0.5) / 12];
  const arc = (radius, clockwise, end) => `A${radius},${radius} 0 0 ${clockwise} ${polar(radius, end)}`;
  const d = `M${polar(outer, from)}${arc(outer, 1, to)}L${polar(inner, to)}${arc(inner, 0, from)}Z`;
  const [x, y] = polar((inner + outer) / 2 + 1, fifths / 12);
  const onclick = () => address.toggle(term);
  const onkeydown = (event) => void (event.key === "Enter" && onclick());
  return svg(
    "g",
    { role: "button", onclick, onkeydown },
    svg("title"),
    svg("path", { d }),
    svg("text", { x, y }, short),
  );
}
