// Making elements, and small pieces that several views use. Names only ever become text, never markup.

export const byId = (id) => document.getElementById(id);

/** `onclick` and the like listen, `--name` sets a style variable, and the rest are attributes. */
export function set(node, properties) {
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) node[name] = value;
    else if (name.startsWith("--")) node.style.setProperty(name, value ?? "");
    else if (typeof value === "boolean" && !name.startsWith("aria-")) node.toggleAttribute(name, value);
    else node.setAttribute(name, value);
  }
  return node;
}

/** Replace a node's children. Lists are spread, and whatever is false or empty is left out. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

const maker =
  (namespace) =>
  (tag, properties = {}, ...children) =>
    fill(set(document.createElementNS(namespace, tag), properties), children);
export const html = maker(document.body.namespaceURI);
export const svg = maker(byId("keys").namespaceURI);

export const icon = (name) => svg("svg", { class: "icon" }, svg("use", { href: `#${name}` }));
export const button = (kind, onclick, ...children) =>
  html("button", { type: "button", class: kind, onclick }, children);
export const iconButton = (kind, name, title, onclick) =>
  set(button(kind, onclick, icon(name)), { title, "aria-label": title });

export const polar = (radius, turns) => [
  radius * Math.sin(2 * Math.PI * turns),
  -radius * Math.cos(2 * Math.PI * turns),
];

/** A song's cover art, over one ray for each label, as long as its score, so that alike songs look alike. */
export function cover(song) {
  const rays = song.rays.map((score, place) => {
    const turns = place / song.rays.length;
    return `M${polar(21, turns)}L${polar(21.5 + 22 * score, turns)}`;
  });
  const path = svg("path", { d: rays.join(""), "stroke-width": Math.min(6, 130 / rays.length) });
  const art =
    song.art && html("img", { src: song.art, alt: "", loading: "lazy", onerror: ({ target }) => target.remove() });
  return html(
    "span",
    { class: "cover", "--colour": song.colour },
    svg("svg", { viewBox: "-50 -50 100 100" }, path),
    art,
  );
}

export function names(song) {
  const byline = [song.artist, song.album].filter(Boolean).join(" · ") || song.folder.split(/[\\/]/).at(-1);
  return html("span", { class: "names" }, html("b", {}, song.title), html("small", {}, byline));
}

/** A cover that plays its song when it is pressed. */
export function playButton(song, play) {
  const onclick = (event) => {
    event.stopPropagation();
    play(song.id);
  };
  const properties = { "aria-label": `Play ${song.title}`, "data-song": song.id };
  return set(button("start", onclick, cover(song), icon("play")), properties);
}

/** Make the buttons of a group one stop for Tab, with the arrow keys moving among them. */
export function rove(group, buttons) {
  const enter = (chosen) => buttons.forEach((other) => (other.tabIndex = other === chosen ? 0 : -1));
  enter(buttons[0]);
  group.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
    if (!step) return;
    const visible = buttons.filter((other) => other.checkVisibility());
    const next = visible.at((visible.indexOf(event.target) + step) % visible.length);
    event.preventDefault();
    enter(next);
    next.focus();
  };
}

/** Whether a key press belongs to a field, a dialog or the browser, and so is no shortcut. */
export function isTaken({ ctrlKey, metaKey, altKey, target, key }) {
  const isInField =
    target.matches("dialog, dialog *, input:not([type=range])") || (target.matches("select") && key !== " ");
  return ctrlKey || metaKey || altKey || isInField;
}

const NOTICE_SECONDS = 8;
let noticeTimer;

/** Show a message in place of the last one, until it is closed or some seconds pass. */
export function notify(text, kind = "") {
  const close = () => fill(byId("notice"));
  fill(set(byId("notice"), { class: kind }), html("span", {}, text), iconButton("round", "cross", "Close", close));
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(close, 1000 * NOTICE_SECONDS);
}

/** A function that runs `work` once at a time. All the calls that arrive meanwhile share one further run. */
export function coalesced(work) {
  let [running, waiting] = [Promise.resolve(), undefined];
  const run = () => {
    waiting = undefined;
    return (running = work());
  };
  return () => (waiting ??= running.then(run, run));
}
