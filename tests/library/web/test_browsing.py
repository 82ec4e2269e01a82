"""What the report and the served app share, in a real browser, with a mouse on a desktop and touches on a phone."""

import re
import sys

import pytest

from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.library import write_playlist
from tests.library.web.pages import (
    DESKTOP,
    PHONE,
    TABLE,
    TITLES,
    VOCABULARY,
    expect,
    expect_listed,
    expect_selected,
    expect_to_play,
    open_song,
    pick,
    press,
    press_button,
    row,
    seconds_played,
    seek,
    show,
)


@pytest.fixture(params=["served-desktop", "report-phone"])
def open_page(request, serve, report, visit):
    form, device = request.param.split("-")
    width = {"desktop": DESKTOP, "phone": PHONE}.get(device) or int(device)
    return lambda: visit(serve() if form == "served" else report(), width)


@pytest.fixture
def page(add, open_page):
    add(TABLE["songs"], VOCABULARY)
    page = open_page()
    expect_listed(page, *TITLES)
    return page


def test_the_panel_plays_next_is_always_a_listed_song_and_space_pauses_after_any_press(page):
    open_song(page, 2)
    press(page, "#details .hero .filled")
    expect_to_play(page, 2)
    press(page, "#skip")
    expect_to_play(page, 3)
    pick(page, "Electronic")
    expect_listed(page, 4, 7, 5)
    for following in (4, 7):
        press(page, "#skip")
        expect_to_play(page, following)
    show(page, "labels")
    press(page, page.get_by_role("button", name=re.compile("^Jazz")))
    page.keyboard.press("Space")
    expect(page.locator("audio")).to_have_js_property("paused", True)
    expect(page.locator("#chips .chip")).to_have_text(["Electronic", "Jazz"])


def test_a_filtered_and_sorted_list_is_saved_as_the_playlist_that_the_library_writes(page, library, tmp_path):
    pick(page, "Male")
    page.select_option("#order", "Artist")
    press(page, "#reverse")
    expect_listed(page, 8, 6, 4, 3)
    with page.expect_download() as download:
        press(page, "#save")
    write_playlist([library.songs()[number - 1] for number in (8, 6, 4, 3)], tmp_path / "ours.m3u8")
    assert download.value.suggested_filename == "Male.m3u8"
    assert download.value.path().read_bytes() == (tmp_path / "ours.m3u8").read_bytes()


def test_the_view_survives_reload_and_back_and_one_control_clears_it(page):
    pick(page, "Electronic")
    page.locator("#text").press_sequentially("hom")
    expect_listed(page, 4, 5)
    press(page, row(page, 5).locator(".start"))
    expect_to_play(page, 5)
    seek(page, 0.5)
    page.reload()
    expect_listed(page, 4, 5)
    expect_selected(page, 5)
    expect(page.locator("#text")).to_have_value("hom")
    expect(page.locator("#playing b")).to_have_text(TITLES[5])
    assert seconds_played(page) > 25
    page.go_back()
    expect_listed(page, 4, 7, 5)
    page.go_forward()
    press_button(page, "Clear all")
    expect_listed(page, *TITLES)
    expect(page.locator("#text")).to_be_empty()


def test_the_pages_own_words_can_be_typed_and_an_empty_list_says_why(page):
    typed = {"no vocal": [1, 7], "A minor": [2], "120-130": [3, 4, 5], "“of blue”": [1], "hell’s": [3]}
    for text, numbers in typed.items():
        page.fill("#text", text)
        expect_listed(page, *numbers)
    pick(page, "Jazz")
    expect(page.locator("#nothing")).to_contain_text("No song fits “hell’s” and also Jazz.")
    expect(page.locator("#details")).to_be_empty()
    press_button(page, "Without “hell’s”: 2 songs")
    expect_listed(page, 2, 1)
    page.fill("#text", "key:H")
    expect(page.locator("#nothing")).to_contain_text("is no key")


def test_two_genres_or_keys_mean_either_and_any_range_of_tempo_can_be_dragged_or_typed(page):
    pick(page, "Jazz")
    expect(page.locator("[aria-label=genre] .include")).to_have_text(
        ["Electronic3", "Jazz2", "Rock2", "Hip-Hop1", "R&B1"]
    )
    pick(page, "Rock")
    expect_listed(page, 2, 1, 3, 8)
    show(page, "overview")
    for key in ("A minor (8A): 1 song", "C major (8B): 1 song"):
        press(page, page.get_by_role("button", name=key).locator("text"))
    expect_listed(page, 2, 3)
    press_button(page, "Clear all")

    box = page.locator("#tempos").bounding_box()
    for bpm, act in ((85, page.mouse.down), (125, page.mouse.up)):
        page.mouse.move(box["x"] + box["width"] * (bpm - 50) / 150, box["y"] + 20, steps=2)
        act()
    expect(page.locator("#chips .chip")).to_have_text("85–125 BPM")
    expect_listed(page, 3, 4, 6)
    page.fill("#slowest", "121")
    page.fill("#fastest", "130")
    expect_listed(page, 4, 5)


@pytest.mark.parametrize("open_page", ["served-1000", "report-phone"], indirect=True)
def test_a_double_click_plays_a_row_or_a_similar_song(page, library):
    row(page, 4).locator(".names").dblclick()
    expect_to_play(page, 4)
    expect_selected(page, 4)
    show(page, "details")
    nearest = library.similar(4, 5)
    expect(page.locator("#neighbours b")).to_have_text([TITLES[song["file_id"]] for song in nearest])
    expect(page.locator("#neighbours .fact")).to_have_text([f"{song['fit']:.0%}" for song in nearest])
    page.locator("#neighbours b").nth(1).dblclick(delay=60)
    expect_to_play(page, nearest[1]["file_id"])
    expect_selected(page, nearest[1]["file_id"])


@pytest.mark.parametrize("open_page", ["served-phone", "report-desktop"], indirect=True)
def test_three_filters_and_a_songs_tempo_and_key_are_all_in_sight(page):
    for label in ("Electric Guitar", "Hard Rock"):
        pick(page, label)
    pick(page, "Instrumental", ".exclude")
    expect_listed(page, 3)
    expect(row(page, 3).locator(".bpm, .key")).to_have_text(["120", "C"])
    parts = page.locator("#chips button, #rows .bpm, #rows .key").all()
    assert len(parts) == 6
    for part in parts:
        expect(part).to_be_in_viewport(ratio=0.99)
    assert page.locator("html, .pane").evaluate_all("all => all.every(e => e.scrollWidth <= e.clientWidth)")


def test_the_selection_stays_through_a_search_and_a_sort_and_follows_the_music_past_a_missing_file(page, tmp_path):
    open_song(page, 4)
    show(page, "songs")
    page.select_option("#order", "Title")
    expect_listed(page, 4, 8, 2, 3, 5, 6, 1, 7)
    for text, numbers in {"jazz": [2, 1], "male": [4, 8, 3, 6]}.items():
        page.fill("#text", text)
        expect_listed(page, *numbers)
    expect_selected(page, 4)

    (tmp_path / "music/h/bop.mp3").unlink()
    press(page, "#toggle")
    expect_to_play(page, 4)
    seek(page, 0.995)
    expect_to_play(page, 3)
    expect_selected(page, 3)
    expect(page.locator("#notice")).to_contain_text("Cannot play bop.mp3")
    press_button(page, "Close")
    expect(page.locator("#notice")).to_be_empty()


@pytest.mark.parametrize("open_page", ["report-desktop"], indirect=True)
def test_the_keyboard_and_the_map_choose_and_play(page):
    spot = page.locator("#map i").bounding_box()
    page.keyboard.type("/rock")
    expect_listed(page, 3, 8)
    for key in ["Enter", "ArrowDown", "Enter"]:
        page.keyboard.press(key)
    expect_to_play(page, 8)
    press_button(page, "Clear all")
    expect_listed(page, *TITLES)
    page.mouse.click(spot["x"] + spot["width"] / 2, spot["y"] + spot["height"] / 2)
    expect_selected(page, 1)
    page.locator(".include").first.press("-")
    expect(page.locator("#chips .chip")).to_have_text("not Electronic")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that takes any name")
def test_odd_names_stay_text_and_play(add, open_page):
    markup = "</script><!--<script><img src=x>&amp;$script"
    vocabulary = Vocabulary((Category(markup, (markup, "__proto__", 'Русский 12"'), 0, 3),))
    names = sorted(["#1 50%25?x=+&", "<b>'\"", "a:b", "new\nline\t", "caf\udce9", "日本語 🎵"])
    scores = [{markup: {label: 0.9}} for label in vocabulary.categories[0].labels] * 2
    add(
        [{"path": f"{n}/{n}.flac", "artist": markup, "scores": s} for n, s in zip(names, scores, strict=True)],
        vocabulary,
    )
    page = open_page()
    expect(page.locator("#rows small")).to_have_text([markup] * len(names))
    assert page.locator("img[src=x]").count() == 0
    for place, name in enumerate(names):
        press(page, "#skip" if place else "#toggle")
        expect_to_play(page, re.compile(re.escape(name.strip()).replace("\udce9", ".")))
    for count, label in enumerate(vocabulary.categories[0].labels, 1):
        pick(page, label)
        expect(page.locator("#rows b")).to_have_count(2 * count)
