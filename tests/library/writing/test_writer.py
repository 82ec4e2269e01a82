"""What is written, and what happens to a file when writing fails."""

import os
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from mutagen.flac import FLAC

from collannot_torch import CollannotError, Library
from collannot_torch.audio.identity import identify
from collannot_torch.audio.recording import read_waveform
from collannot_torch.io.files import PACKAGE
from collannot_torch.library.writing import journal
from collannot_torch.library.writing.fields import check_fields
from tests.library.material import VOCABULARY, annotation_of, make_song
from tests.library.writing.events import annotations, contents, killed_at, retag, tags_of

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links, limits and forks")


def test_a_dry_run_tells_the_truth_and_changes_nothing(library, music):
    before = contents(music)
    planned = library.write(annotations(music), dry_run=True)
    assert contents(music) == before
    assert library.undo() == []
    assert library.write(annotations(music)) == planned
    written = contents(music)
    planned = library.undo(dry_run=True)
    assert contents(music) == written
    assert library.undo() == planned


def test_unsure_labels_and_a_missing_tempo_are_not_written(library, music):
    annotation = annotation_of(music / "0.flac", bpm=0, genre={"Pop": 0.3}, mood={"Calm": 0.8, "Sad": 0.4})
    [edit] = library.write([annotation])
    assert edit.changes == [("mood", [], ["Calm"]), ("key", [], ["F#m"])]


@pytest.mark.parametrize(
    ("field", "value"),
    [("bpm", "0"), ("bpm", "0.00"), ("genre", "Unknown"), ("genre", "other"), ("genre", "<Unknown>")],
)
def test_a_placeholder_counts_as_empty(library, music, field, value):
    retag(song := music / "0.flac", **{field: value})
    library.write([annotation_of(song)])
    assert tags_of(song)[field] == {"bpm": "120", "genre": "Jazz"}[field]


def test_only_the_chosen_fields_are_written_or_overwritten(library, music):
    retag(song := music / "0.flac", genre="Salsa", bpm="91")
    library.write([annotation_of(song)], overwrite=True, fields=["BPM", "instrument"])
    assert tags_of(song) == {"genre": "Salsa", "bpm": "120", "collannot_instrument": "Piano"}
    check_fields(["key", "Instrument"], VOCABULARY)
    with pytest.raises(CollannotError, match=r"no field is called 'bmp'.*bpm, key, instrument"):
        check_fields(["genre", "bmp"], VOCABULARY)


def test_any_category_name_makes_a_valid_field(library, music):
    [edit] = library.write([annotation_of(music / "0.flac", **{"Stimmung=ö~": {"a=b": 0.9}})])
    assert FLAC(music / "0.flac")[edit.changes[0].field] == ["a=b"]


def test_only_corrections_go_into_what_the_model_takes_for_speech(library, music):
    speech = annotation_of(music / "0.flac", kind={"Speech": 0.9}, genre={"Comedy": 1}) | {
        "own": {"genre": "correction"}
    }
    song = annotation_of(music / "1.flac", kind={"Music": 0.9})
    speech["scores"]["kind"]["Music"] = 0.1
    assert [edit.note for edit in library.write([speech, song])] == ["left alone, as it sounds like speech", None]
    assert (tags_of(speech["path"]), tags_of(song["path"])) == (
        {"genre": "Comedy"},
        {"bpm": "120", "initialkey": "F#m"},
    )


def test_a_model_without_kind_writes_into_music_and_not_into_noise(library, tmp_path):
    noise = make_song(tmp_path / "noise.wav", waveform=np.random.default_rng(0).normal(0, 0.1, 48_000 * 4))
    song = make_song(tmp_path / "song.wav", waveform=read_waveform(PACKAGE / "clips" / "trio.opus", 4, 48_000))
    edits = library.write([annotation_of(noise), annotation_of(song)])
    assert [(edit.note, bool(edit.changes)) for edit in edits] == [
        ("left alone, as it sounds like noise", False),
        (None, True),
    ]


def test_a_correction_replaces_the_files_value_but_not_a_later_edit(library, music):
    retag(song := music / "0.flac", genre="Polka", mood="Sad", bpm="91")
    scores = {"genre": {"Salsa": 1}, "mood": {}, "ready_made_genre": {"Latin": 1}}
    corrected = annotation_of(song, **scores) | {"own": {"genre": "correction", "mood": "correction"}}
    library.write([corrected])
    assert tags_of(song) == {"genre": "Salsa", "bpm": "91", "initialkey": "F#m"}
    retag(song, genre="Mambo")
    assert "genre" in library.write([corrected])[0].note
    assert tags_of(song)["genre"] == "Mambo"


def test_what_we_wrote_never_passes_for_the_owners_even_without_the_index(analysed, music, tmp_path):
    retag(song := music / "0.flac", mood="Sad", title="Mine")
    with Library() as library:
        library.write([annotation_of(song)])
    for file in tmp_path.glob("index*"):
        file.unlink()
    retag(moved := song.rename(music / "moved.flac"), genre="Jazz; Bebop", initialkey="Gbm")
    with Library() as library:
        assert library.index.journal.own_tags(moved, identify(moved)) == {
            "title": "Mine",
            "mood": "Sad",
            "genre": "Bebop",
        }
        library.undo()
        retag(moved, bpm="120")
        assert library.index.journal.own_tags(moved, identify(moved))["bpm"] == 120


def test_writing_and_undoing_need_no_new_analysis(library, music, analysed):
    before = library.tag(music)
    analysed.clear()
    assert all(edit.changes for edit in library.write(before))
    assert library.tag(music) == before
    library.undo()
    assert library.tag(music) == before
    assert not analysed


@posix
def test_a_symbolic_link_stays_one_and_a_file_keeps_its_permissions(library, music, tmp_path):
    (link := tmp_path / "link.flac").symlink_to(song := music / "0.flac")
    song.chmod(0o640)
    library.write([annotation_of(link)])
    assert (link.is_symlink(), tags_of(song)["genre"], song.stat().st_mode & 0o777) == (True, "Jazz", 0o640)


@contextmanager
def as_outside_linux(monkeypatch):
    """Python has no calls for extended attributes there."""
    with monkeypatch.context() as patch:
        patch.delattr(os, "listxattr", raising=False)
        yield


def test_extended_attributes_stay_on_every_system(library, music, monkeypatch):
    first, second, *_ = annotations(music)
    try:
        for song in (first, second):
            os.setxattr(song["path"], "user.colour", b"red")
    except (AttributeError, OSError):
        pytest.skip("needs extended attributes")
    library.write([first])
    with as_outside_linux(monkeypatch):
        library.write([second])
    for path in (first["path"], second["path"]):
        assert (tags_of(path)["genre"], os.getxattr(path, "user.colour")) == ("Jazz", b"red")


def test_read_only_and_hard_linked_files_are_refused(library, music):
    (music / "0.flac").chmod(0o444)
    (music / "other name").hardlink_to(music / "1.flac")
    before = contents(music)
    read_only, linked = library.write(annotations(music)[:2])
    assert "read-only" in read_only.error
    assert "hard links" in linked.error
    assert contents(music) == before


@posix
def test_a_full_disk_leaves_the_file_as_it_was(library, tmp_path):
    import resource

    song = make_song(tmp_path / "music" / "song.wav")
    library.write([annotation_of(make_song(tmp_path / "other" / "first.flac"))])  # Opens the index and the undo record.
    before, limits = contents(song.parent), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (song.stat().st_size + 10, limits[1]))
    try:
        [edit] = library.write([annotation_of(song)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert edit.error == "File too large"
    assert contents(song.parent) == before


@posix
@pytest.mark.parametrize("function", ["spliced", "Journal.add_write", "_made_alike", "swap_in"])
def test_a_kill_harms_nothing_a_rerun_finishes_and_one_undo_covers_both(music, function):
    old = contents(music)
    assert killed_at(function, 3, lambda library: library.write(annotations(music)))
    killed = contents(music)
    with Library() as library:
        library.write(annotations(music))
        new = contents(music)
        assert new.keys() == old.keys()
        assert all(killed[name] in (old[name], new[name]) and old[name] != new[name] for name in old)
        library.undo()
    assert contents(music) == old


@posix
@pytest.mark.parametrize("edited", [False, True])
def test_a_copy_in_place_that_was_killed_half_way_is_finished_unless_the_file_was_edited(tmp_path, monkeypatch, edited):
    song = make_song(tmp_path / "music" / "song.flac")
    original = song.read_bytes()
    with as_outside_linux(monkeypatch):
        assert killed_at("_overwrite", 1, lambda library: library.write([annotation_of(song)]), event="call")
    [draft] = song.parent.glob("*.draft")
    with song.open("rb+") as file:
        file.write(b"edited" if edited else draft.read_bytes()[:8192])
    left = song.read_bytes()
    with Library() as library:
        library.undo()
    assert (song.read_bytes(), draft.exists()) == (left if edited else original, edited)


def test_a_run_that_waits_for_another_says_so(library, music, monkeypatch, caplog):
    monkeypatch.setattr(journal, "QUIET_WAIT_SECONDS", 0)
    waiting = threading.Event()
    monkeypatch.setattr(journal.logger, "filters", [lambda record: waiting.set() or True])
    thread = threading.Thread(target=library.write, args=[annotations(music)[:1]])
    with journal.Journal(library.path).turn():
        thread.start()
        assert waiting.wait(60)
        assert not tags_of(music / "0.flac")
    thread.join()
    assert tags_of(music / "0.flac")
    assert "Waiting for another run" in caplog.text


def test_writing_needs_no_tag_library(library, music, monkeypatch):
    monkeypatch.setitem(sys.modules, "mutagen", None)
    assert library.write(annotations(music)[:1])[0].changes
