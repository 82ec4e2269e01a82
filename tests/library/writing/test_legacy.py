"""Writes that an index of format 1 recorded by path are undone by song."""

import shutil
from pathlib import Path

import mediafile
import pytest

from collannot_torch import Library
from tests.library.test_database import released  # noqa: F401
from tests.library.writing.events import swap

pytestmark = pytest.mark.usefixtures("released")
FIRST, SECOND = Path("music/1.opus"), Path("music/2.mp3")


def values(*paths):
    return [(file.genre, file.bpm) for file in map(mediafile.MediaFile, paths)]


def test_names_that_were_swapped_before_the_migration_get_their_own_values():
    swap(FIRST, SECOND)
    with Library() as library:
        assert [edit.error for edit in library.undo()] == [None] * 3
    assert values(SECOND, FIRST) == [("Salsa", None), (None, 177)]


def test_a_retitled_and_renamed_file_and_its_copy_are_restored():
    file = mediafile.MediaFile(renamed := SECOND.rename("music/New.mp3"))
    file.title = "New"
    file.save()
    copy = shutil.copy(renamed, "copy.mp3")
    with Library() as library:
        assert [edit.error for edit in [*library.undo(), *library.undo(copy)]] == [None] * 4
    assert values(renamed, copy) == [(None, 177)] * 2
