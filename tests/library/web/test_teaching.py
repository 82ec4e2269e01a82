"""What only the served app does, in a real browser."""

import re
import shutil

import numpy as np
import pytest

from collannot_torch import Library
from collannot_torch.audio.recording import read_waveform
from collannot_torch.inference.decision import pushes
from collannot_torch.io.files import PACKAGE
from tests.library.material import make_song
from tests.library.shelves import MODEL, shelve_clusters
from tests.library.web.pages import (
    DESKTOP,
    PHONE,
    TABLE,
    VOCABULARY,
    expect,
    expect_listed,
    expect_to_play,
    open_song,
    press,
    press_button,
    row,
    seconds_played,
    seek,
)


def corrections(library):
    return {(item["file_id"], item["field"]): item["value"] for item in library.corrections()}


def save(page, songs):
    press_button(page, "Save")
    expect(page.locator("#notice")).to_contain_text(f"Corrected {songs}.")
    press_button(page, "Close")


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_a_song_or_a_selection_is_corrected_and_only_in_the_fields_that_were_touched(add, library, serve, visit, width):
    add(TABLE["songs"], VOCABULARY)
    page = visit(serve(), width)
    open_song(page, 2)
    for name in ("Correct", "Double"):
        press_button(page, name)
    page.get_by_role("combobox", name="Key").select_option("F# minor")
    press(page, page.locator("#editor").get_by_role("button", name="Jazz"))
    page.get_by_label("Add to genre").fill("<i>Torch</i> song")
    save(page, "1 song")
    own = {(2, "bpm"): 144, (2, "key"): "F# minor", (2, "genre"): ["<i>Torch</i> song"]}
    assert corrections(library) == own
    expect(page.locator("#details .hero p")).to_contain_text("144 BPM")

    page.fill("#text", "rock or torch")
    expect_listed(page, 2, 3, 8)
    press(page, "#tick")
    for number in (3, 8):
        press(page, row(page, number).locator(".names"))
    press(page, page.locator("#selection").get_by_text("Correct"))
    press_button(page, "Halve")
    page.get_by_label("Add a category of your own").fill("occasion")
    page.keyboard.press("Enter")
    page.keyboard.type("Driving\n")
    save(page, "2 songs")
    assert corrections(library) == own | {(3, "bpm"): 60, (3, "occasion"): ["Driving"], (8, "occasion"): ["Driving"]}


def test_a_tempo_is_tapped_a_wrong_one_is_refused_and_a_correction_is_taken_back(add, library, serve, visit):
    add(TABLE["songs"], VOCABULARY)
    library.correct(1, {"key": "C"})
    page = visit(serve())
    expect(page.locator("#details .hero p")).to_contain_text("C major")
    page.keyboard.press("e")
    page.get_by_role("spinbutton").fill("5")
    press_button(page, "Save")
    expect(page.locator("#editor [role=alert]")).to_contain_text("from 20 to 999")
    box, tools = page.get_by_role("button", name="Tap").bounding_box(), page.context.new_cdp_session(page)
    now = page.evaluate("Date.now() / 1000")
    for beat in range(4):
        for kind in ("mousePressed", "mouseReleased"):
            event = {"type": kind, "x": box["x"] + 9, "y": box["y"] + 9, "button": "left", "clickCount": 1}
            tools.send("Input.dispatchMouseEvent", event | {"timestamp": now + beat * 60 / 96})
    press_button(page, "Take back")
    save(page, "1 song")
    assert corrections(library) == {(1, "bpm"): 96}


def test_doubts_are_settled_and_the_review_teaches_by_single_keys(serve, visit, tmp_path):
    shelve_clusters(tmp_path)
    page = visit(serve())
    press_button(page, "Doubts")
    expect(page.locator(".doubt")).to_contain_text(["Keep the genreWubIt sounds likeZork"])
    press(page, page.get_by_role("button", name="It sounds like"))
    expect(page.locator(".settled")).to_have_text("Zork")

    press_button(page, "Review")
    title, answers, given = page.locator("#question:not([inert]) .hero b"), page.locator(".answers span"), {}
    for keys in ["s", "1", "z", "Shift+Digit1 Digit2", *["2"] * 9]:
        song, words = title.text_content(), answers.all_text_contents()
        given[int(song) + 1, "genre"] = {"2": words[1:2], "Shift+Digit1 Digit2": words[:2]}.get(keys)
        for key in keys.split():
            page.keyboard.press(key)
        expect(title).not_to_have_text(song)
    expect(page.locator("#answered")).to_have_text("10 answers")
    expect(page.locator("#right b")).to_be_visible()
    with Library() as library:
        assert corrections(library) == {(1, "genre"): ["Zork"]} | {song: said for song, said in given.items() if said}
        [lesson] = library.lessons()
        assert abs(int(page.text_content("#right b")[:-1]) - 100 * lesson["categories"]["genre"]["right"]) <= 0.5
        press_button(page, "Go back to the ready-made model")
        expect(page.locator("#notice")).to_contain_text("corrections are kept")
        assert library.own_model is None


def test_an_empty_library_gets_a_folder_whose_songs_are_heard_compared_written_and_restored(serve, visit, tmp_path):
    tune = np.resize(read_waveform(PACKAGE / "clips/club.opus", rate=48_000), 24 * 48_000)
    flac = make_song(tmp_path / "music/tune.flac", waveform=tune)
    make_song(tmp_path / "music/tune.wma", waveform=tune)
    (tmp_path / "music/broken.mp3").write_text("no audio")
    original = shutil.copy(flac, tmp_path / "original")
    page = visit(serve(MODEL))
    folder = page.locator("#welcome input")
    for path, outcome in (("nowhere", "There is no folder"), ("music", "2 tagged, 1 failed")):
        folder.fill(str(tmp_path / path))
        folder.press("Enter")
        expect(page.locator("#notice")).to_contain_text(outcome)

    press(page, "#rows .start >> nth=0")
    expect_to_play(page, "tune")
    with Library(model=MODEL) as library:
        song, reasons = library.songs()[0], library.explain(1)
        genre, [first, second] = song["labels"]["genre"][0], library.model_file.tagger.timeline(flac, 10)[:2]
    lane = page.locator("#lanes div").first.locator("i")
    expect(lane.first).to_have_attribute("title", re.compile(f"{genre} {first['scores']['genre'][genre]:.0%}"))
    press(page, lane.nth(1))
    assert seconds_played(page) >= second["start"]
    press(page, "#details [aria-label=genre] summary >> nth=0")
    [reason] = (reason for reason in reasons if reason["label"] == f"genre.{genre}")
    expect(page.locator("details[open] .why span")).to_have_text([cause for cause, _ in pushes(reason, reasons)])

    press_button(page, "Duplicates")
    expect(page.locator(".copy b")).to_have_text(["tune.flacbest copy", "tune.wma"])
    seek(page, 0.5)
    press_button(page, "Play tune.wma")
    expect(page.locator(".copy:has(.sounding) b")).to_have_text("tune.wma")
    expect_to_play(page, "tune")
    assert seconds_played(page) > 11

    press_button(page, "Files")
    press_button(page, "Preview")
    expect(page.locator("#edits")).to_contain_text("1 file would be written, and 1 cannot be.")
    assert flac.read_bytes() == original.read_bytes()
    press_button(page, "Write 1 file")
    expect(page.locator("#edits")).to_contain_text("1 file written")
    assert f"BPM={round(song['bpm'])}".encode() in flac.read_bytes()
    for name in ("Undo the last write…", "Restore 1 file"):
        press_button(page, name)
    expect(page.locator("#edits")).to_contain_text("1 file restored")
    assert flac.read_bytes() == original.read_bytes()
    for name in ("Preview", "Write 1 file"):
        press_button(page, name)
    expect(page.locator("#edits")).to_contain_text("1 file written")
    flac.unlink()
    for name in ("Undo the last write…", "Set these aside"):
        press_button(page, name)
    expect(page.locator("#edits")).to_contain_text("set aside")


def test_a_bookmark_from_an_earlier_run_opens_once_the_new_address_has_been_visited(add, serve, visit):
    add(TABLE["songs"], VOCABULARY)
    address = serve()
    bookmark = f"{address.partition('=')[0]}=earlier#text=jazz"
    page = visit(bookmark)
    expect(page.locator("body")).to_contain_text("lacks the right token")
    page.goto(address)
    expect(page.locator("#summary")).to_contain_text("8 songs")
    page.goto(bookmark)
    expect_listed(page, 2, 1)
