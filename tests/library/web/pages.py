"""What the tests of the page say about it."""

import json
from pathlib import Path

import pytest

from collannot_torch.labels.vocabulary import Vocabulary

expect = pytest.importorskip("playwright.sync_api", reason="needs Playwright").expect
expect.set_options(timeout=60_000)

TABLE = json.loads((Path(__file__).parents[1] / "query_cases.json").read_text("utf-8"))
VOCABULARY = Vocabulary.from_dict(TABLE["vocabulary"])
TITLES = {song["id"]: song.get("title", "white label 01") for song in TABLE["songs"]}
DESKTOP, PHONE = 1280, 390


def is_phone(page):
    return page.viewport_size["width"] == PHONE


def press(page, target):
    """A tap on a phone, and a click elsewhere. Both land on whatever lies uppermost in the target's middle."""
    target = page.locator(target) if isinstance(target, str) else target
    target.tap() if is_phone(page) else target.click()


def press_button(page, name):
    press(page, page.get_by_role("button", name=name, exact=True))


def show(page, pane):
    if page.locator(f"#panes [value={pane}]").is_visible():
        press(page, f"#panes [value={pane}]")


def row(page, number):
    return page.locator("#rows [role=option]", has=page.get_by_text(TITLES[number], exact=True))


def open_song(page, number):
    press(page, row(page, number).locator(".open" if is_phone(page) else ".names"))
    expect(page.locator("#details .hero b")).to_have_text(TITLES[number])


def pick(page, label, control=".include"):
    show(page, "labels")
    press(page, page.locator(".label", has=page.get_by_text(label, exact=True)).locator(control))
    show(page, "songs")


def expect_listed(page, *numbers):
    expect(page.locator("#rows b")).to_have_text([TITLES[number] for number in numbers])


def expect_selected(page, number):
    expect(page.locator("#rows [aria-selected=true] b")).to_have_text(TITLES[number])
    expect(page.locator("#details .hero b")).to_have_text(TITLES[number])


def expect_to_play(page, song):
    expect(page.locator("#playing b")).to_have_text(TITLES.get(song, song))
    expect(page.locator("audio")).to_have_js_property("readyState", 4)
    expect(page.locator("audio")).to_have_js_property("paused", False)


def seek(page, share):
    bar = page.locator("#position")
    position = {"x": share * bar.bounding_box()["width"], "y": 10}
    bar.tap(position=position) if is_phone(page) else bar.click(position=position)


def seconds_played(page):
    return page.locator("audio").evaluate("audio => audio.currentTime")
