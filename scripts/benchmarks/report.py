"""The report on made-up songs in Chromium, beside the plainest page that shows the same: a table."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from benchmarks.timing import Bench, Row, best_time
from collannot_torch.labels import load_vocabulary
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.library import Match
from collannot_torch.library.report import write_report

SONGS = 20_000
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PAINTED = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
TYPE = "(input, text) => { input.value = text; input.dispatchEvent(new Event('input')); }"
TABLE = """<!doctype html><input id=text><table style="table-layout: fixed; width: 100%">{rows}</table><script>
text.oninput = () => document.querySelectorAll("tr").forEach(row => row.hidden = !row.textContent.includes(text.value))
</script>"""


def made_up(vocabulary: Vocabulary, folder: Path) -> Iterator[Match]:
    random = np.random.default_rng(0)
    for number in range(SONGS):
        scores = {c.name: {label: random.random() for label in c.labels} for c in vocabulary.categories}
        labels = {category: [max(own, key=own.__getitem__)] for category, own in scores.items()}
        artist, album, title = f"Artist {number // 50}", f"Album {number // 10}", f"Song {number}"
        song = Match(path=str(folder / artist / album / f"{title}.mp3"), title=title, artist=artist, album=album)
        yield song | Match(labels=labels, scores=scores, duration=200.0, bpm=random.uniform(60, 180), key="A minor")


def table_row(song: Match) -> str:
    labels = " ".join(label for chosen in song["labels"].values() for label in chosen)
    return f"<tr><td>{song['title']}<td>{song['artist']}<td>{song['album']}<td>{labels}"


def times(page: Page, path: Path) -> tuple[float, float]:
    """Seconds until the next frame is drawn: after opening the page, and after typing a word or clearing it."""

    def visit() -> None:
        page.goto(path.as_uri())
        page.evaluate(PAINTED)

    def type_and_clear() -> None:
        for text in ("Jazz", ""):
            page.eval_on_selector("#text", TYPE, text)
            page.evaluate(PAINTED)

    return best_time(visit), best_time(type_and_clear) / 2


def run(bench: Bench) -> Iterator[Row]:
    vocabulary, report, table = load_vocabulary("duan2008"), bench.scratch / "report.html", bench.scratch / "table.html"
    songs = list(made_up(vocabulary, bench.scratch))
    write_report(songs, vocabulary, report, "Music")
    table.write_text(TABLE.format(rows="".join(map(table_row, songs))))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE).new_page()
        ours, theirs = times(page, report), times(page, table)
    note = f"{len(vocabulary)} labels; {report.stat().st_size / 1e6:.1f} MB"
    for work, seconds, peer_seconds in zip(("opening", "filtering"), ours, theirs, strict=True):
        yield Row(f"{work} a report, {SONGS:,} songs", "an HTML table", seconds, peer_seconds, note)
