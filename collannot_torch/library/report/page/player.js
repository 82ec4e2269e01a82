// Plays a song's file, and then the songs that followed it when it was started.

class Player {
  #audio = document.querySelector("audio");
  #queue = [];
  #song;
  #sources = [];
  #actions;

  /** `actions` has `started` and `open`, each of a song, and `begin` for when nothing has played yet. */
  constructor(actions) {
    this.#actions = actions;
    const audio = this.#audio;
    byId("toggle").onclick = () => this.toggle();
    byId("back").onclick = () => this.#step(-1);
    byId("skip").onclick = audio.onended = () => this.#step(1);
    byId("position").oninput = ({ target }) => (audio.currentTime = target.value);
    byId("volume").oninput = ({ target }) => (audio.volume = target.value);
    audio.onplay = audio.onpause = audio.onemptied = () => this.#showState();
    audio.ontimeupdate = audio.ondurationchange = () => this.#showTime();
    audio.onvolumechange = () => set(byId("volume"), { "--share": audio.volume });
    audio.onerror = () => this.#tryNextSource();
    navigator.mediaSession.setActionHandler("previoustrack", () => this.#step(-1));
    navigator.mediaSession.setActionHandler("nexttrack", () => this.#step(1));
  }

  play(song, queue) {
    [this.#song, this.#queue] = [song, queue];
    // A page that was written above its songs still finds them when both move, or when it moves alone.
    const isBelow = song.url.startsWith(catalogue.home);
    this.#sources = isBelow ? [`./${song.url.slice(catalogue.home.length)}`, song.url] : [song.url];
    byId("trouble").textContent = "";
    const button = html("button", { onclick: () => this.#actions.open(song) }, cover(song), names(song));
    byId("playing").replaceChildren(button);
    navigator.mediaSession.metadata = new MediaMetadata({ title: song.title, artist: song.artist, album: song.album });
    this.#tryNextSource();
    this.#showTime();
    this.#actions.started(song);
  }

  toggle() {
    if (!this.#song) this.#actions.begin();
    else if (this.#audio.error) this.play(this.#song, this.#queue);
    else if (this.#audio.paused) this.#resume();
    else this.#audio.pause();
  }

  #step(by) {
    const song = this.#queue[this.#queue.indexOf(this.#song) + by];
    if (song) this.play(song, this.#queue);
  }

  #tryNextSource() {
    if (this.#sources.length) {
      this.#audio.src = this.#sources.shift();
      this.#resume();
    } else {
      this.#audio.pause();
      byId("trouble").textContent = `Cannot play ${this.#song.file}: it has moved, or this browser lacks its format.`;
    }
  }

  /** A file's failure also arrives as an `error` event, and any other refusal leaves the player paused. */
  #resume() {
    this.#audio.play().catch(() => this.#showState());
  }

  #showState() {
    const { paused } = this.#audio;
    set(byId("toggle"), { "aria-label": paused ? "Play" : "Pause" }).replaceChildren(icon(paused ? "play" : "pause"));
  }

  #showTime() {
    const { currentTime, duration } = this.#audio;
    const length = Number.isFinite(duration) ? duration : this.#song.duration;
    set(byId("position"), { max: Math.floor(length), "aria-valuetext": clock(currentTime) }).value = currentTime;
    set(byId("position"), { "--share": currentTime / (length || 1) });
    byId("elapsed").textContent = clock(currentTime);
    byId("length").textContent = clock(Math.round(length));
  }
}
