// Joins the views to the query and to each other.

const query = new Query();
let shown = songs;
let selected;

const labelPanel = new LabelPanel(toggle);
const charts = [tempoChart(toggle), keyChart(toggle)];
const map = new SongMap(open);
const list = new SongList({ select, open, play: playFromList });
const details = new Details({ select, play: (song, queue) => player.play(song, queue) });
const player = new Player({ open, started: (song) => list.markPlaying(song), begin: () => playFromList(selected) });

function toggle(filter, wanted) {
  query.toggle(filter, wanted);
  refresh();
}

function select(song) {
  if (song !== selected) details.show(song);
  selected = song;
  list.select(song);
  map.mark(song);
}

function open(song) {
  select(song);
  showView("details");
}

function playFromList(song) {
  if (!song) return;
  select(song);
  player.play(song, shown);
}

/** A narrow window has room for one view. A wide one shows them all, whichever this names. */
function showView(name) {
  document.body.dataset.view = name;
  for (const tab of document.querySelectorAll("nav button")) set(tab, { "aria-current": tab.value === name });
}

function refresh() {
  shown = query.run();
  labelPanel.show(shown, query.filters);
  for (const chart of charts) chart.show(query);
  map.show(shown);
  list.show(shown);
  if (shown.length) select(shown[0]);
  byId("chips").replaceChildren(...[...query.filters].map(chip));
  byId("summary").textContent = summary();
  byId("nothing").hidden = shown.length > 0;
}

function chip([filter, wanted]) {
  const text = wanted ? filter.caption : `not ${filter.caption}`;
  const onclick = () => {
    toggle(filter, wanted);
    (byId("chips").firstChild ?? byId("list")).focus();
  };
  const properties = { class: wanted ? "" : "unwanted", "aria-label": `Remove the filter ${text}`, onclick };
  return html("button", { ...properties, "--colour": filter.colour }, text, icon("cross"));
}

function summary() {
  const minutes = shown.reduce((sum, song) => sum + song.duration, 0) / 60;
  const artists = new Set(shown.map((song) => song.artist).filter(Boolean)).size;
  const part = shown.length < songs.length ? `${shown.length.toLocaleString("en")} of ` : "";
  const time = minutes < 120 ? counted(Math.ceil(minutes), "minute") : counted(Math.round(minutes / 60), "hour");
  const facts = [part + counted(songs.length, "song"), artists && counted(artists, "artist"), minutes && time];
  return facts.filter(Boolean).join(" · ");
}

function obeyShortcut(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const isTyping = event.target === byId("text");
  if (event.key === "/" && !isTyping) {
    byId("text").select();
    byId("text").focus();
  } else if (isTyping && ["Enter", "ArrowDown"].includes(event.key) && !event.isComposing) {
    showView("songs");
    byId("list").focus();
  } else if (event.key === " " && !isTyping && !event.target.closest("button, select, [role=button]")) {
    player.toggle();
  } else return;
  event.preventDefault();
}

document.title = byId("title").textContent = catalogue.title;
document.onkeydown = obeyShortcut;
document.body.classList.toggle("empty", !songs.length);
for (const tab of document.querySelectorAll("nav button")) tab.onclick = () => showView(tab.value);
byId("nothing").textContent = songs.length
  ? "No song fits all of that."
  : "No songs yet. Run “collannot tag” on your music, and then write this report again.";
byId("text").oninput = ({ target }) => {
  query.type(target.value);
  showView("songs");
  refresh();
};
byId("order").append(...Object.keys(ORDERS).map((name) => html("option", {}, name)));
byId("order").onchange = ({ target }) => {
  query.order = target.value;
  refresh();
};
byId("reverse").onclick = () => {
  query.reversed = !query.reversed;
  set(byId("reverse"), { "aria-pressed": query.reversed });
  refresh();
};
showView("songs");
refresh();
