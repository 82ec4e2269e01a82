"""The app and the report on up to 100,000 made-up songs in Chromium."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from benchmarks.teaching import GENRES, SONGS, song_at
from benchmarks.timing import Bench, Row
from collannot_torch import Library
from collannot_torch.audio.files import Stamp
from collannot_torch.features.facts import KEYS
from collannot_torch.library.index import Entry

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

# The summary is the last thing that the page changes, after the list, the counts and the charts.
STOPWATCH = """window.shown = () => new Promise(done => {
    const painted = () => requestAnimationFrame(() => setTimeout(() => done(performance.now() / 1000)));
    new MutationObserver((changes, observer) => {
        if (changes.some(({ target }) => target.id === "summary")) painted(observer.disconnect());
    }).observe(document, { childList: true, subtree: true });
});
window.firstScreen = shown();"""
FILTER = """async step => {
    const [start, end, field] = [performance.now() / 1000, shown(), document.getElementById("text")];
    if (step.startsWith("#")) document.querySelector(step).click();
    else field.dispatchEvent(new Event("input"), (field.value = step));
    return (await end) - start;
}"""
STEPS = ("song 12", "jazz -fast", "120-130 A minor", "", "#labels .include", "#labels section:nth-child(4) .include")


def fill(library: Library, folder: Path, count: int) -> None:
    """Index empty files with random scores of the ready-made labels. 60% have a genre of their own."""
    index, model_file, random = library.index, library.model_file, np.random.default_rng(0)
    vocabulary = model_file.vocabulary
    model = index.add_model(model_file.identity, model_file.path, vocabulary, model_file.modified_ns)
    with index.database.transaction():
        for number in range(count):
            path = song_at(folder, number)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            tags = {"title": path.stem[3:], "album": path.parent.name, "artist": path.parents[1].name}
            tags |= {"genre": GENRES[number // 40 % len(GENRES)]} if number // 10 % 5 < 3 else {}
            song = index.song_with(number.to_bytes(16))
            index.put_file(Stamp.of(path), 0, {Entry(song): tags})
            drawn = iter(random.random(len(vocabulary)).tolist())
            scores = {c.name: {label: next(drawn) for label in c.labels} for c in vocabulary.categories}
            labels = {category: [max(own, key=own.__getitem__)] for category, own in scores.items()}
            facts = {"duration": 200.0, "bpm": random.normal(120, 25), "key": KEYS[number % 24]}
            values = dict.fromkeys(vocabulary.value_names, 0.5)
            index.add_results(model, {song: {"labels": labels, "scores": scores, "values": values, **facts}})


def times(page: Page, address: str) -> tuple[float, float]:
    """Seconds until the first screen is drawn, and until the slowest of several filters is, each the best of three."""
    first, filters = [], []
    for _ in range(3):
        page.goto("about:blank")
        page.goto(address)
        first.append(page.evaluate("firstScreen"))
        page.wait_for_selector("#neighbours button")
        filters.append([page.evaluate(FILTER, step) for step in STEPS])
    return min(first), float(np.min(filters, 0).max())


def measure(folder: Path, count: int) -> dict[str, float]:
    report = folder / "report.html"
    with Library(folder / "index.sqlite") as library:
        fill(library, folder / "music", count)
        library.report(report)
    command = [sys.executable, "-m", "collannot_torch", "serve", "--port", "0", "--index", library.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE).new_page()
            page.add_init_script(STOPWATCH)
            forms = {"the app": server.stdout.readline().strip(), "a report": report.as_uri()}
            measured = {name: times(page, address) for name, address in forms.items()}
        finally:
            server.terminate()
    steps = ("The first screen of", "The slowest filter of")
    return {f"{step} {form}": time for form, own in measured.items() for step, time in zip(steps, own, strict=True)}


def run(bench: Bench) -> Iterator[Row]:
    tenth, whole = (measure(bench.scratch.resolve() / str(count), count) for count in (SONGS // 10, SONGS))
    for step, seconds in whole.items():
        yield Row(f"{step}, {SONGS:,} songs", "a tenth of them", seconds, tenth[step])
