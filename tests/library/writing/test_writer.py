import json
import os
import subprocess
import sys

import numpy as np
import pytest
from mutagen.flac import FLAC

from collannot_torch import CollannotError
from tests.library.material import annotation_of, make_song

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and limits")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def annotations(folder):
    return [annotation_of(path) for path in sorted(folder.glob("*.flac"))]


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


def test_a_tempo_of_zero_counts_as_empty(library, tmp_path):
    song = make_song(tmp_path / "song.flac", tags={"BPM": "0"})
    assert ("bpm", ["0"], ["120"]) in library.write([annotation_of(song)])[0].changes


def test_any_category_name_makes_a_valid_field(library, music):
    [edit] = library.write([annotation_of(music / "0.flac", **{"Stimmung=ö~": {"a=b": 0.9}})])
    assert FLAC(music / "0.flac")[edit.changes[0].field] == ["a=b"]


def syllables(onsets):
    time = np.arange(48_000 * 12) / 48_000
    since = time - onsets[np.searchsorted(onsets, time, "right") - 1]
    return 0.3 * np.sin(2 * np.pi * 220 * time) * (since < 0.12)


@pytest.mark.parametrize(
    ("waveform", "kind"),
    [
        (lambda random: syllables(np.cumsum([0, *random.uniform(0.15, 0.5, 80)])), "speech"),
        (lambda random: random.normal(0, 0.1, 48_000 * 5), "noise"),
        (lambda random: syllables(np.arange(40) * 0.33), None),
        (lambda random: 0.3 * np.sin(2 * np.pi * 440 * np.arange(48_000 * 5) / 48_000), None),
    ],
)
def test_speech_and_noise_are_left_alone_and_sparse_music_is_not(library, tmp_path, waveform, kind):
    song = make_song(tmp_path / "song.wav", waveform=waveform(np.random.default_rng(0)))
    [edit] = library.write([annotation_of(song)])
    assert (edit.note, bool(edit.changes)) == (kind and f"left alone, as it sounds like {kind}", not kind)


def test_writing_and_undoing_need_no_new_analysis(library, music, analysed):
    before = library.tag(music)
    analysed.clear()
    assert all(edit.changes for edit in library.write(before))
    assert library.tag(music) == before
    library.undo()
    assert library.tag(music) == before
    assert not analysed


def test_undo_keeps_what_the_user_has_edited_since(library, music):
    library.write(annotations(music)[:1])
    file = FLAC(music / "0.flac")
    file.update(genre="Bebop", comment="mine")
    file.save()
    assert "genre" in library.undo()[0].note
    assert set(FLAC(music / "0.flac")) - {"encoder"} == {"genre", "comment"}
    assert FLAC(music / "0.flac")["genre"] == ["Bebop"]


def test_undo_steps_back_one_run_at_a_time_or_within_inputs(library, music):
    first, second, third, _ = annotations(music)
    for annotation in (first, second, third):
        library.write([annotation])
    undone = [*library.undo(first["path"]), *library.undo(music), *library.undo(), *library.undo()]
    assert [edit.path for edit in undone] == [first["path"], third["path"], second["path"]]


def test_undo_waits_for_a_missing_file_and_follows_a_moved_one(library, music):
    library.write(library.tag(music / "0.flac"))
    moved = (music / "0.flac").rename(music / "moved.flac")
    assert library.undo()[0].error
    assert library.undo(music)[0].path == str(moved)
    assert "bpm" not in FLAC(moved)


def test_a_missing_file_is_reported_once_bars_no_earlier_run_and_is_restored_on_its_return(library, music):
    first, second, *_ = annotations(music)
    library.write([first])
    library.write([second])
    away = (music / "1.flac").rename(music / "away")
    assert library.undo(dry_run=True)[0].error
    assert library.undo()[0].error
    assert [(edit.path, edit.error) for edit in library.undo()] == [(first["path"], None)]
    assert library.undo() == []
    away.rename(music / "1.flac")
    assert library.undo()[0].changes
    assert "bpm" not in FLAC(music / "1.flac")


@posix
def test_a_symbolic_link_stays_one(library, music, tmp_path):
    (link := tmp_path / "link.flac").symlink_to(music / "0.flac")
    library.write([annotation_of(link)])
    assert link.is_symlink()
    assert FLAC(music / "0.flac")["genre"] == ["Jazz"]


def test_read_only_and_hard_linked_files_are_refused(library, music):
    (music / "0.flac").chmod(0o444)
    (music / "other name").hardlink_to(music / "1.flac")
    before = contents(music)
    read_only, linked = library.write(annotations(music)[:2])
    assert "read-only" in read_only.error
    assert "hard links" in linked.error
    assert contents(music) == before


def test_the_missing_extra_is_named(library, monkeypatch):
    monkeypatch.setitem(sys.modules, "mutagen", None)
    with pytest.raises(CollannotError, match=r"`write` extra.*pip install mutagen"):
        library.write([])


@posix
@pytest.mark.parametrize("room", [-1000, 10], ids=["while copying", "while saving"])
def test_a_full_disk_leaves_the_file_as_it_was(library, tmp_path, room):
    import resource

    song = make_song(tmp_path / "music" / "song.wav", waveform=np.full(96_000, 0.1))
    before = contents(song.parent)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (song.stat().st_size + room, limits[1]))
    try:
        [edit] = library.write([annotation_of(song)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert edit.error == "File too large"
    assert contents(song.parent) == before


DIE_AT_THIRD_CALL = """
import json, os, sys
from collannot_torch import Library

calls = []
def watch(frame, event, argument):
    if frame.f_code.co_qualname == sys.argv[1] and event == "return":
        calls.append(event)
        if len(calls) == 3:
            os._exit(9)

library = Library()
sys.setprofile(watch)
library.write(json.loads(sys.argv[2]))
"""


@pytest.mark.parametrize("function", ["copyfile", "Tags.save", "Journal.record", "swap_in"])
def test_a_kill_harms_nothing_a_rerun_finishes_and_one_undo_covers_both(library, music, analysed, function):
    tagged, old = library.tag(music), contents(music)
    assert subprocess.run([sys.executable, "-c", DIE_AT_THIRD_CALL, function, json.dumps(tagged)]).returncode == 9
    killed = contents(music)
    analysed.clear()
    library.write(library.stream(music))
    new = contents(music)
    assert not analysed
    assert new.keys() == old.keys()
    assert all(killed[name] in (old[name], new[name]) and old[name] != new[name] for name in old)
    library.undo()
    assert all(set(FLAC(song)) <= {"encoder"} for song in music.iterdir())
