// Plays a song, and then those that follow it in a list as that list is by then.

import { catalogue } from "./catalogue.js";
import { button, byId, cover, fill, icon, names, notify, set } from "./elements.js";
import { clock } from "./notation.js";

const MOST_FAILURES_IN_A_ROW = 25;

/** Sends `song` when another song is put on, with the one before and whether the user asked for it as `detail`. */
export class Player extends EventTarget {
  song;
  /** Gives the ids of the songs to go through. */
  list = () => [];
  #audio = document.querySelector("audio");
  #library;
  #actions;
  #sources = [];
  #from = 0;
  #direction = 1;
  #failures = 0;
  #wanted;
  /** Whether the song was put on only to wait. `audio.paused` cannot tell, as a failure also sets it. */
  #isPaused = true;

  /** `actions` has `open` of an id, and `begin` for when nothing has been played yet. */
  constructor(library, actions) {
    super();
    [this.#library, this.#actions] = [library, actions];
    const audio = this.#audio;
    byId("toggle").onclick = () => this.toggle();
    byId("back").onclick = () => this.#step(-1, true);
    byId("skip").onclick = () => this.#step(1, true);
    byId("position").oninput = ({ target }) => (this.time = target.valueAsNumber);
    byId("position").onkeydown = (event) => {
      const seconds = { ArrowLeft: -5, ArrowRight: 5 }[event.key];
      if (!seconds) return;
      event.preventDefault();
      this.jump(seconds);
    };
    byId("volume").oninput = ({ target }) => (audio.volume = target.value);
    audio.onended = () => this.#step(1, false);
    audio.onplay = audio.onpause = audio.onemptied = () => this.showState();
    audio.ontimeupdate = () => this.#advance();
    audio.onvolumechange = () => set(byId("volume"), { "--share": audio.volume });
    audio.onerror = () => (this.#sources.length ? this.#load() : this.#giveUp());
    navigator.mediaSession.setActionHandler("previoustrack", () => this.#step(-1, true));
    navigator.mediaSession.setActionHandler("nexttrack", () => this.#step(1, true));
    addEventListener("pagehide", () => sessionStorage.setItem(location.pathname, `${this.song?.id} ${this.time}`));
  }

  /** Seconds into the song. A track of a cue sheet may begin later in its file, at its `start`. */
  get time() {
    return Math.max(0, this.#audio.currentTime - (this.song?.start ?? 0));
  }

  set time(seconds) {
    if (this.song) this.#audio.currentTime = (this.song.start ?? 0) + seconds;
  }

  jump(seconds) {
    this.time = Math.max(0, this.time + seconds);
  }

  /** After a reload, put the song back on where it was, paused. */
  restore() {
    const [id, from] = (sessionStorage.getItem(location.pathname) ?? "").split(" ").map(Number);
    if (catalogue.has(id) && !this.#wanted) this.play(id, { from, paused: true, asked: false });
  }

  async play(id, { list = this.list, from = 0, paused = false, asked = true, direction = 1 } = {}) {
    [this.#wanted, this.list] = [id, list];
    const [song] = await this.#library.songs([id]);
    if (!song || this.#wanted !== id) return;
    const detail = { before: this.song, asked };
    [this.song, this.#sources, this.#from, this.#direction] = [song, [...song.sources], from, direction];
    if (asked) this.#failures = 0;
    fill(
      byId("playing"),
      button("", () => this.#actions.open(id), cover(song), names(song)),
    );
    navigator.mediaSession.metadata = new MediaMetadata({ title: song.title, artist: song.artist, album: song.album });
    this.#isPaused = paused;
    this.#load();
    this.dispatchEvent(new CustomEvent("song", { detail }));
  }

  /** Play a song, or pause and resume it if it is the one that is on. */
  playOrPause(id, options) {
    if (id === this.song?.id) this.toggle();
    else this.play(id, options);
  }

  toggle() {
    if (!this.song) this.#actions.begin();
    else if (this.#audio.error) this.play(this.song.id);
    else if (this.#audio.paused) this.#resume();
    else this.#audio.pause();
  }

  /** Every button that stands for a song, by its `data-song`, shows whether that song is sounding. */
  showState() {
    const sounding = this.#audio.paused ? undefined : this.song.id;
    fill(set(byId("toggle"), { "aria-label": sounding ? "Pause" : "Play" }), icon(sounding ? "pause" : "play"));
    for (const control of document.querySelectorAll("[data-song]")) {
      const isSounding = Number(control.dataset.song) === sounding;
      control.classList.toggle("sounding", isSounding);
      set(control.querySelector("use"), { href: isSounding ? "#pause" : "#play" });
    }
  }

  /** From a song that is not listed, either direction leads to the first that is. */
  #step(direction, asked) {
    const ids = this.list();
    const place = ids.indexOf(this.#wanted);
    const id = ids[place < 0 ? 0 : place + direction];
    if (id) this.play(id, { asked, direction });
  }

  #load() {
    this.#audio.src = this.#sources.shift();
    this.time = this.#from;
    this.#advance();
    if (!this.#isPaused) this.#resume();
  }

  #giveUp() {
    this.#audio.pause();
    if (/sink|renderer/i.test(this.#audio.error.message)) {
      notify("The browser finds no device to play sound on.", "warning");
    } else if (++this.#failures >= MOST_FAILURES_IN_A_ROW) {
      notify(`Stopped after ${this.#failures} songs that cannot be played. Is their drive connected?`, "warning");
    } else if (!this.#isPaused) {
      notify(`Cannot play ${this.song.file}: ${this.#library.whyUnplayable}`, "warning");
      this.#step(this.#direction, false);
    }
  }

  /** A file's failure also arrives as an `error` event, and any other refusal leaves the player paused. */
  #resume() {
    this.#isPaused = false;
    this.#audio.play().catch(() => this.showState());
  }

  #advance() {
    const { duration, end } = this.song;
    const time = Math.min(this.time, duration);
    if (time > this.#from) this.#failures = 0;
    set(byId("position"), { max: duration, "aria-valuetext": clock(time), "--share": time / duration }).value = time;
    fill(byId("elapsed"), clock(time));
    fill(byId("length"), clock(Math.round(duration)));
    if (end && this.#audio.currentTime >= end && !this.#audio.paused) {
      this.#audio.pause();
      this.#step(1, false);
    }
  }
}
