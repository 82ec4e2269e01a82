"""The page in a real browser."""

import sys
from pathlib import Path

import numpy as np
import pytest

from collannot_torch.features.facts import KEYS
from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.library.report import write_report
from tests.library.material import VOCABULARY, annotation_of, make_song

expect = pytest.importorskip("playwright.sync_api", reason="needs Playwright").expect


def titles(page):
    return page.locator("#rows b").all_text_contents()


def stems(songs):
    return [Path(song["path"]).stem for song in songs]


def label(page, category, name):
    return page.locator(f"#labels [aria-label={category}] .label", has_text=name)


def expect_to_play(page, title):
    expect(page.locator("#playing b")).to_have_text(title)
    expect(page.locator("audio")).to_have_js_property("readyState", 4)
    expect(page.locator("#toggle")).to_have_accessible_name("Pause")


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """Half a minute of silence, which outlasts a test."""
    return make_song(tmp_path_factory.mktemp("sound") / "a.flac", waveform=np.zeros(30 * 48_000)).read_bytes()


def test_labels_filter_count_and_rank_as_search_does(add, report, visit, library):
    songs = [add(f"{number}.mp3") for number in range(30)]
    page = visit(report())
    label(page, "genre", "Jazz").locator(".include").click()
    label(page, "arousal", "Slow").locator(".exclude").click()
    kept = [song for song in songs if "Jazz" in song["labels"]["genre"] and "Slow" not in song["labels"]["arousal"]]
    expected = [stem for stem in stems(library.search("jazz -slow", None)) if stem in stems(kept)]
    assert titles(page) == expected
    expect(page.locator("#summary")).to_contain_text(f"{len(kept)} of 30 songs")
    pianos = sum("Piano" in song["labels"]["instrument"] for song in kept)
    expect(label(page, "instrument", "Piano").locator("small")).to_have_text(str(pianos))

    page.get_by_label("Remove the filter Jazz").click()
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_have_text("30 songs · 30 minutes")
    page.fill("#text", "JAZZ -arousal.slow")
    assert titles(page) == expected


def test_neighbours_and_scores_are_those_of_the_library(add, report, visit, library):
    song, *_ = [add(f"{number}.mp3") for number in range(40)]
    page = visit(report())
    nearest = library.similar(song["path"], 5)
    assert page.locator("#neighbours b").all_text_contents() == stems(nearest)
    assert page.locator("#neighbours .fact").all_text_contents() == [f"{match['fit']:.0%}" for match in nearest]
    scores = [f"{name}{score:.0%}" for own in song["scores"].values() for name, score in own.items()]
    assert sorted(page.locator(".score").all_text_contents()) == sorted(scores)
    page.locator("#neighbours button").first.click()
    expect(page.locator(".hero b")).to_have_text(stems(nearest)[0])


def test_text_finds_names_whatever_their_case_and_accents_and_the_list_sorts(add, report, visit):
    add("music/a.mp3", credits={"title": "Jóga 10", "artist": "Björk"}, bpm=90.0)
    add("music/b.mp3", credits={"title": "Jóga 9"}, bpm=140.0)
    add("music/live/c.mp3", bpm=100.0)
    page = visit(report())
    for text, found in {"BJORK joga": ["Jóga 10"], "live": ["c"], "music": [], "-joga": ["c"], "(": []}.items():
        page.fill("#text", text)
        assert titles(page) == found
    expect(page.locator("#nothing")).to_be_visible()
    page.fill("#text", "")
    page.select_option("#order", "Title")
    assert titles(page) == ["c", "Jóga 9", "Jóga 10"]
    page.select_option("#order", "Tempo")
    page.click("#reverse")
    assert titles(page) == ["Jóga 9", "c", "Jóga 10"]


def test_tempos_keys_and_the_map_pick_songs(add, report, visit):
    for place, key in enumerate(KEYS):
        add(f"{key}.mp3", key=key, bpm=20.0 + 10 * place)
    page = visit(report())
    wheel = page.locator("#keys g").evaluate_all("keys => keys.map(key => key.ariaLabel)")
    assert sorted(wheel) == sorted(f"{key}: 1 song" for key in KEYS)
    for name in ["C major: 1 song", "Bb minor: 1 song"]:
        page.get_by_role("button", name=name, exact=True).click()
    assert titles(page) == ["Bb minor", "C major"]
    spot = page.locator("#map i").bounding_box()
    page.get_by_role("button", name="under 60 BPM: 1 song").click()
    assert titles(page) == ["C major"]
    page.get_by_label("Remove the filter under 60 BPM").click()
    page.click("#row-1")
    page.mouse.click(spot["x"] + spot["width"] / 2, spot["y"] + spot["height"] / 2)
    expect(page.locator(".hero b")).to_have_text("Bb minor")


def test_the_keyboard_filters_chooses_and_plays(add, report, visit, sound):
    for name in ["one a", "one b", "two"]:
        Path(add(f"{name}.flac")["path"]).write_bytes(sound)
    page = visit(report())
    page.keyboard.type("/one")
    for key in ["Enter", "ArrowDown", "Enter"]:
        page.keyboard.press(key)
    expect_to_play(page, "one b")
    page.keyboard.press("Space")
    expect(page.locator("audio")).to_have_js_property("paused", True)
    for key in ["/", "Backspace", "Tab", "ArrowDown", "-"]:
        page.keyboard.press(key)
    expect(page.locator("#chips")).to_have_text(f"not {page.locator('.include span').nth(1).text_content()}")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that takes any name")
def test_odd_names_stay_text_and_play(add, report, visit, sound):
    markup = "</script><!--<script><img src=x>&amp;$script"
    vocabulary = Vocabulary((Category(markup, (markup, "__proto__"), 0, 2),))
    names = ["#1 50%25?x=+&", "<b>'\"", "a:b\\c", "new\nline\t", "caf\udce9", "日本語 🎵", " .x "]
    for name in names:
        Path(add(f"{name}/{name}.flac", vocabulary, {"artist": markup})["path"]).write_bytes(sound)
    page = visit(report())
    shown = [name.replace("\udce9", "\ufffd") for name in sorted(names)]
    assert titles(page) == shown
    assert page.locator("#rows small").all_text_contents() == [markup] * len(names)
    assert sorted(page.locator(".include span").all_text_contents()) == [markup, "__proto__"]
    assert page.locator("img").count() == 0
    for place, title in enumerate(shown):
        page.click("#skip" if place else "#toggle")
        expect_to_play(page, title)


@pytest.mark.parametrize(("old", "new"), [("stick", "other"), ("stick/report.html", "report.html")])
def test_songs_play_after_the_page_moves_with_them_or_alone(add, report, visit, sound, tmp_path, old, new):
    Path(add("stick/music/a.flac")["path"]).write_bytes(sound)
    report("stick/report.html")
    (tmp_path / old).rename(tmp_path / new)
    page = visit(next(tmp_path.rglob("report.html")))
    page.click("#row-0 .start")
    expect_to_play(page, "a")


def test_playing_goes_on_to_the_next_song_and_names_one_that_fails(add, report, visit):
    make_song(Path(add("a.flac")["path"]), waveform=np.zeros(4800))
    add("b.flac")
    page = visit(report())
    page.click("#toggle")
    expect(page.get_by_role("alert")).to_contain_text("Cannot play b.flac")
    expect(page.locator("#toggle")).to_have_accessible_name("Play")


def test_a_long_list_keeps_few_rows_and_reaches_its_end(visit, tmp_path):
    vocabulary = Vocabulary((Category("genre", ("Jazz",), 1, 1),))
    songs = (annotation_of(tmp_path / f"{number}.mp3", genre={"Jazz": number / 20_000}) for number in range(20_000))
    write_report(songs, vocabulary, tmp_path / "report.html", "Many")
    page = visit(tmp_path / "report.html")
    page.press("#list", "End")
    expect(page.locator("#row-19999")).to_be_in_viewport(ratio=0.9)
    assert titles(page) == [str(number) for number in range(20_000)][-len(titles(page)) :]
    assert len(titles(page)) < 30


def test_a_phone_shows_one_view_at_a_time_and_nothing_overflows(add, report, visit):
    add(f"{'W' * 200}.mp3", credits={"artist": "W" * 200})
    page = visit(report(), width=340)
    page.click("#row-0 b")
    expect(page.locator("#details")).to_be_visible()
    for view in ["labels", "overview", "details", "songs"]:
        page.click(f"nav [value={view}]")
        expect(page.locator(".view:visible")).to_have_id(view)
        assert page.locator(f"html, #{view}").evaluate_all("all => all.every(e => e.scrollWidth <= e.clientWidth)")


def test_an_empty_page_says_what_to_do_in_light_and_dark(visit, tmp_path):
    write_report([], VOCABULARY, tmp_path / "report.html", "Nothing")
    page = visit(tmp_path / "report.html")
    expect(page.locator("#nothing")).to_contain_text("collannot tag")
    for scheme, is_light in [("dark", False), ("light", True)]:
        page.emulate_media(color_scheme=scheme)
        red = page.evaluate(r"Number(getComputedStyle(document.body).backgroundColor.match(/\d+/))")
        assert (red > 128) == is_light
