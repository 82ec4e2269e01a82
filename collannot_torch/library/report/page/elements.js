// Small pieces that several views use. Names only ever become text nodes and attribute values, never markup.

const byId = (id) => document.getElementById(id);

/** `onclick` and the like listen, `--name` sets a style variable, and the rest are attributes. */
function set(node, properties) {
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) node[name] = value;
    else if (name.startsWith("--")) node.style.setProperty(name, value ?? "");
    else node.setAttribute(name, value);
  }
  return node;
}

const maker =
  (namespace) =>
  (tag, properties = {}, ...children) => {
    const node = set(document.createElementNS(namespace, tag), properties);
    node.append(...children);
    return node;
  };
const html = maker(document.body.namespaceURI);
const svg = maker(byId("keys").namespaceURI);
const icon = (name) => svg("svg", { class: "icon" }, svg("use", { href: `#${name}` }));

const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const longKey = (key) => key.replace("#", "♯").replace("b", "♭");
const shortKey = (key) => longKey(key).replace(" major", "").replace(" minor", "m");
const polar = (radius, turns) => [radius * Math.sin(2 * Math.PI * turns), -radius * Math.cos(2 * Math.PI * turns)];

function clock(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const padded = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(rest)}`;
}

/** One ray for each label, as long as its score, so that alike songs look alike. */
function cover(song) {
  const rays = labels.map((label) => {
    const turns = label.place / labels.length;
    return `M${polar(21, turns)}L${polar(21.5 + 22 * score(song, label), turns)}`;
  });
  const path = svg("path", { d: rays.join(""), "stroke-width": Math.min(6, 130 / labels.length) });
  return svg("svg", { class: "cover", viewBox: "-50 -50 100 100", "--colour": song.colour }, path);
}

function names(song) {
  const byline = [song.artist, song.album].filter(Boolean).join(" · ") || steps(song.folder).at(-1);
  return html("span", { class: "names" }, html("b", {}, song.title), html("small", {}, byline));
}

/** Make the buttons of a group one stop for Tab, with the arrow keys moving among them. */
function rove(group, buttons) {
  const enter = (chosen) => buttons.forEach((button) => (button.tabIndex = button === chosen ? 0 : -1));
  enter(buttons[0]);
  group.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
    if (!step) return;
    const visible = buttons.filter((button) => button.checkVisibility());
    const next = visible.at((visible.indexOf(event.target) + step) % visible.length);
    event.preventDefault();
    enter(next);
    next.focus();
  });
}
