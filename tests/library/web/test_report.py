from pathlib import Path

import pytest

from tests.library.shelves import shelve
from tests.library.web.pages import TABLE, TITLES, VOCABULARY, expect, expect_to_play, seconds_played

ANSWERS = """queries => queries.reduce(async (earlier, query) => {
    const [answers, field] = [await earlier, document.getElementById("text")];
    field.value = query;
    field.dispatchEvent(new Event("input"));
    await new Promise(resolve => setTimeout(resolve));
    const titles = [...document.querySelectorAll("#rows b")].map(title => title.textContent);
    return [...answers, document.querySelectorAll("#nothing p").length > 1 ? "error" : titles];
}, [])"""


def test_the_page_answers_every_query_of_the_table_that_tests_the_library(library, report, visit, tmp_path):
    shelve(library, tmp_path.resolve(), TABLE["songs"], VOCABULARY)
    library.correct(tmp_path / "music/g", {"bpm": 174})
    queries = [case["query"] for case in TABLE["cases"]]
    expected = ["error" if "error" in case else [TITLES[id] for id in case["ids"]] for case in TABLE["cases"]]
    answers = visit(report(), 390).evaluate(ANSWERS, queries)
    assert dict(zip(queries, answers, strict=True)) == dict(zip(queries, expected, strict=True))


@pytest.mark.parametrize(("old", "new"), [("stick", "other"), ("stick/report.html", "report.html")])
def test_songs_play_after_the_page_moves_with_them_or_alone(add, report, visit, tmp_path, old, new):
    add([{"path": "stick/music/a.flac"}])
    report("stick/report.html")
    (tmp_path / old).rename(tmp_path / new)
    page = visit(next(tmp_path.rglob("report.html")).as_uri())
    page.click("#rows .start")
    expect_to_play(page, "a")


def test_a_track_of_a_cue_sheet_plays_its_own_stretch(album, report, visit):
    page = visit(report())
    page.click("#rows .start >> nth=1")
    expect_to_play(page, "Two")
    page.click("#skip")
    expect_to_play(page, "Three")
    assert 20 <= seconds_played(page) < 40
    expect(page.locator("#length")).to_have_text("0:20")


def test_a_long_list_keeps_few_rows_and_reaches_its_end(library, report, visit, tmp_path):
    shelve(library, tmp_path.resolve(), [{"path": f"{number:03}.mp3"} for number in range(500)])
    page = visit(report())
    page.press("#list", "End")
    expect(page.locator("#rows b").last).to_have_text("499")
    expect(page.locator("#rows b").last).to_be_in_viewport()
    assert page.locator("#rows b").count() < 30


def test_folders_choose_the_songs_and_deleted_files_are_left_out(collannot, add):
    add([{"path": f"{name}.mp3"} for name in ["jazz/kept", "jazz/deleted", "jazz 2/beside", "elsewhere/linked"]])
    Path("jazz/deleted.mp3").unlink()
    Path("jazz/untagged.mp3").touch()
    Path("jazz/link.mp3").symlink_to("../elsewhere/linked.mp3")
    assert collannot("report")[2].endswith("Wrote report.html with 3 songs.\n")
    assert collannot("report", "jazz")[2].endswith("Wrote report.html with 2 songs.\n")
    page = Path("report.html").read_text("utf-8")
    assert ["kept.mp3" in page, "linked.mp3" in page, "beside.mp3" in page] == [True, True, False]


def test_a_folder_without_tagged_songs_gets_a_page_that_says_what_to_do(collannot, add, visit, monkeypatch):
    add([{"path": "a.mp3"}])
    Path("new").mkdir()
    monkeypatch.setattr("webbrowser.open", (opened := []).append)
    status, _, messages = collannot("report", "new", "--open", "-o", "my #1.html")
    assert (status, "0 songs" in messages, "collannot tag" in messages) == (0, True, True)
    page = visit(*opened)
    expect(page.get_by_text("collannot tag FOLDER")).to_be_visible()
    for scheme, is_light in [("dark", False), ("light", True)]:
        page.emulate_media(color_scheme=scheme)
        red = page.evaluate(r"Number(getComputedStyle(document.body).backgroundColor.match(/\d+/))")
        assert (red > 128) == is_light


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["typo"], "typo"),
        (["-o", "music/0.flac"], "was not written by collannot"),
        (["-o", "index.sqlite"], "is an input"),
        (["--index", "other.sqlite"], "tag a folder"),
        ([], "up to 3 songs, not 4"),
    ],
)
def test_a_wrong_call_writes_nothing(collannot, library, music, monkeypatch, arguments, message):
    library.tag(music)
    monkeypatch.setattr("collannot_torch.library.web.catalogue.MOST_SONGS", 3)
    status, _, messages = collannot("report", *arguments)
    assert (status, message in messages) == (2, True)
    assert not Path("report.html").exists()
