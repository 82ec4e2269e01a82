// The songs as dots, along the two directions in which their scores differ most.

const MAP_MARGIN = 18;
const MAP_REACH = 14;

class SongMap {
  #frame = byId("map");
  #canvas = this.#frame.firstElementChild;
  #marker = html("i", { hidden: "" });
  #shown = [];

  constructor(open) {
    const ends = catalogue.axes.flat().map((place, end) => {
      return html("small", { class: ["west", "east", "south", "north"][end] }, labels[place].caption);
    });
    this.#frame.append(...ends, this.#marker);
    const hint = byId("pointed").textContent;
    this.#canvas.onpointermove = (event) => (byId("pointed").textContent = this.#songAt(event)?.title ?? hint);
    this.#canvas.onpointerleave = () => (byId("pointed").textContent = hint);
    this.#canvas.onclick = (event) => {
      const song = this.#songAt(event);
      if (song) open(song);
    };
    set(this.#frame, { "--margin": `${MAP_MARGIN}px` });
    new ResizeObserver(() => this.show(this.#shown)).observe(this.#frame);
  }

  show(shown) {
    this.#shown = shown;
    const { clientWidth: width, clientHeight: height } = this.#frame;
    Object.assign(this.#canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = this.#canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const place = this.#placing();
    const draw = (dots, colourOf) => {
      const radius = Math.max(0.7, Math.min(4, 0.25 * Math.sqrt((width * height) / dots.length)));
      for (const [colour, group] of Map.groupBy(dots, colourOf)) {
        pen.fillStyle = colour;
        for (const song of group) {
          const [x, y] = place(song);
          // Squares are many times quicker, and dots this small look the same.
          if (radius < 1.5) pen.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
          else pen.fill(new Path2D(`M${x - radius},${y}a${radius},${radius} 0 1 0 0,-0.01`));
        }
      }
    };
    if (shown.length < songs.length) draw(songs, () => "#8883");
    pen.globalAlpha = 0.8;
    draw(shown, (song) => song.colour);
  }

  mark(song) {
    set(this.#marker, { "--x": song.x, "--y": 1 - song.y, "--colour": song.colour }).hidden = false;
  }

  #placing() {
    const [width, height] = [this.#frame.clientWidth, this.#frame.clientHeight].map((size) => size - 2 * MAP_MARGIN);
    return (song) => [MAP_MARGIN + song.x * width, MAP_MARGIN + (1 - song.y) * height];
  }

  #songAt({ offsetX, offsetY }) {
    const place = this.#placing();
    let [nearest, least] = [undefined, MAP_REACH ** 2];
    for (const song of this.#shown) {
      const [x, y] = place(song);
      const squared = (x - offsetX) ** 2 + (y - offsetY) ** 2;
      if (squared < least) [nearest, least] = [song, squared];
    }
    return nearest;
  }
}
