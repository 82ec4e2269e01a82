// The songs as dots, along the two directions in which their scores differ most.

import { GREY, SCORE_STEPS, catalogue } from "../catalogue.js";
import { byId, coalesced, fill, html, set } from "../elements.js";

const MAP_MARGIN = 18;
const MAP_REACH = 14;
/** Of more songs an even sample is drawn, which looks the same. */
const MOST_DOTS = 2500;
const SIDES = ["west", "east", "south", "north"];

/** A song's place from the top left, with both axes from 0 to 1. */
function pointOf(id) {
  const at = 2 * catalogue.rows[id];
  return [catalogue.points[at] / SCORE_STEPS, 1 - catalogue.points[at + 1] / SCORE_STEPS];
}

export class SongMap {
  #frame = byId("map");
  #canvas = this.#frame.firstElementChild;
  #ends = SIDES.map((side) => html("small", { class: side }));
  #marker = html("i", { hidden: true });
  #shown = [];
  #pointed;
  #size = { width: 0, height: 0 };

  constructor(library, open) {
    set(this.#frame, { "--margin": `${MAP_MARGIN}px` }).append(...this.#ends, this.#marker);
    const hint = byId("pointed").textContent;
    const name = coalesced(async () => {
      const [song] = this.#pointed ? await library.songs([this.#pointed]) : [];
      fill(byId("pointed"), song?.title ?? hint);
    });
    this.#canvas.onpointermove = this.#canvas.onpointerleave = (event) => {
      this.#pointed = event.type === "pointermove" && this.#songAt(event);
      name();
    };
    this.#canvas.onclick = (event) => {
      const id = this.#songAt(event);
      if (id) open(id);
    };
    new ResizeObserver(([{ contentRect }]) => {
      const { width, height } = (this.#size = contentRect);
      Object.assign(this.#canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
      if (catalogue.ids) this.show(this.#shown);
    }).observe(this.#frame);
  }

  show(shown) {
    this.#shown = shown;
    this.#ends.forEach((end, side) => fill(end, catalogue.axes[side]));
    const [{ width, height }, pen] = [this.#size, this.#canvas.getContext("2d")];
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    const place = this.#placing();
    const draw = (ids, colourOf) => {
      const length = Math.min(ids.length, MOST_DOTS);
      const dots = Array.from({ length }, (_, at) => ids[Math.floor((at * ids.length) / length)]);
      const radius = Math.max(1, Math.min(4, 0.25 * Math.sqrt((width * height) / dots.length)));
      for (const [colour, group] of Map.groupBy(dots, colourOf)) {
        pen.fillStyle = colour;
        for (const [x, y] of group.map(place)) {
          // Squares are many times quicker, and dots this small look the same.
          if (radius < 1.5) pen.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
          else pen.fill(new Path2D(`M${x - radius},${y}a${radius},${radius} 0 1 0 0,-0.01`));
        }
      }
    };
    if (shown.length < catalogue.ids.length) draw(catalogue.ids, () => "#8883");
    pen.globalAlpha = 0.8;
    draw(shown, (id) => catalogue.leads[catalogue.rows[id]]?.colour ?? GREY);
  }

  mark(song) {
    const [x, y] = song ? pointOf(song.id) : [];
    set(this.#marker, { hidden: !song, "--x": x, "--y": y, "--colour": song?.colour });
  }

  #placing() {
    const [width, height] = [this.#size.width, this.#size.height].map((size) => size - 2 * MAP_MARGIN);
    return (id) => {
      const [x, y] = pointOf(id);
      return [MAP_MARGIN + x * width, MAP_MARGIN + y * height];
    };
  }

  #songAt({ offsetX, offsetY }) {
    const place = this.#placing();
    let [nearest, least] = [undefined, MAP_REACH ** 2];
    for (const id of this.#shown) {
      const [x, y] = place(id);
      const squared = (x - offsetX) ** 2 + (y - offsetY) ** 2;
      if (squared < least) [nearest, least] = [id, squared];
    }
    return nearest;
  }
}
