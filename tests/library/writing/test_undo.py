"""Undo follows the song, and never guesses."""

import os
import shutil
import signal
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path
from random import Random

import pytest

from collannot_torch import Library
from collannot_torch.library import database
from collannot_torch.library.writing import tracing
from tests.library.material import annotation_of
from tests.library.writing.events import annotations, contents, killed_at, retag, swap, tags_of
from tests.library.writing.tagged_files import bare

GENRES = ["Salsa", "Polka", "Ska", "Dub"]


@pytest.fixture
def owned(music):
    """The folder of four songs, each with a genre of its owner's."""
    for number, genre in enumerate(GENRES):
        retag(music / f"{number}.flac", genre=genre)
    return music


@pytest.fixture
def twins(music):
    """Two files with the same audio, whose bytes become the same when their genres are overwritten."""
    first, second = music / "0.flac", shutil.copyfile(music / "0.flac", music / "1.flac")
    retag(first, genre="Salsa"), retag(second, genre="Polka")
    return first, second


def genres(*paths):
    return [tags_of(path).get("genre") for path in paths]


def test_what_the_owner_has_edited_since_is_kept_and_the_old_value_named(library, owned):
    library.write(annotations(owned)[:1], overwrite=True)
    retag(owned / "0.flac", genre="Bebop", comment="mine")
    assert library.undo()[0].note == "kept what was edited since: genre (it had genre Salsa)"
    assert tags_of(owned / "0.flac") == {"genre": "Bebop", "comment": "mine"}


def test_undo_steps_back_one_run_at_a_time_or_within_inputs(library, music):
    first, second, third, _ = annotations(music)
    for annotation in (first, second, third):
        library.write([annotation])
    undone = [*library.undo(first["path"]), *library.undo(music), *library.undo(), *library.undo()]
    assert [edit.path for edit in undone] == [first["path"], third["path"], second["path"]]


@pytest.mark.parametrize("named", [False, True])
def test_swapped_names_get_their_own_bytes_back(library, owned, named):
    before = contents(owned)
    library.write(annotations(owned), overwrite=True)
    swap(owned / "0.flac", owned / "1.flac")
    assert [edit.error for edit in library.undo([owned] * named)] == [None] * 4
    assert contents(owned) == before | {"0.flac": before["1.flac"], "1.flac": before["0.flac"]}


@pytest.mark.parametrize("copy_first", [False, True])
def test_a_copy_and_its_original_are_each_restored_when_named(library, owned, tmp_path, copy_first):
    before = contents(owned)
    library.write(annotations(owned), overwrite=True)
    written, copy = contents(owned), shutil.copytree(owned, tmp_path / "drive")
    first, second = (copy, owned) if copy_first else (owned, copy)
    library.undo(first)
    assert (contents(first), contents(second)) == (before, written)
    library.undo(second)
    assert contents(second) == before
    assert library.undo() == library.undo([owned, copy]) == []


def test_each_of_many_copies_is_read_a_few_times_and_not_once_for_every_other(library, owned, monkeypatch):
    for number in range(4, 24):
        retag(shutil.copyfile(owned / "0.flac", owned / f"{number}.flac"), genre=f"Own {number}")
    before, read, digest = contents(owned), [], tracing.digest
    monkeypatch.setattr(tracing, "digest", lambda content: read.append(content) or digest(content))
    library.write(annotations(owned), overwrite=True)
    assert len(before) <= len(read) <= 4 * len(before)
    library.undo()
    assert contents(owned) == before


@pytest.mark.parametrize("fields", [None, ["genre"]])
def test_a_retitled_file_is_found_in_another_folder_of_the_run(library, owned, fields):
    writer = library.writer(overwrite=True, fields=fields, inputs=[owned.parent])
    writer.write(annotation_of(owned / "0.flac"))
    (folder := owned.with_name("Artist")).mkdir()
    retag(moved := (owned / "0.flac").rename(folder / "Title.flac"), as_new_file=True, title="Title")
    assert [(edit.path, edit.error) for edit in library.undo()] == [(str(moved), None)]
    assert tags_of(moved) == {"genre": "Salsa", "title": "Title"}


def test_a_later_hard_link_stays_one_and_is_restored_too(library, owned, tmp_path):
    before = contents(owned)
    library.write(annotations(owned), overwrite=True)
    (link := tmp_path / "link.flac").hardlink_to(owned / "0.flac")
    library.undo()
    assert contents(owned) == before
    assert link.samefile(owned / "0.flac")


def test_deleting_the_index_loses_no_overwritten_tag(owned, tmp_path):
    before = contents(owned)
    with Library() as library:
        library.write(annotations(owned), overwrite=True)
    for file in [*tmp_path.glob("index*"), *tmp_path.glob("*.sqlite*")]:
        file.unlink(missing_ok=True)
    with Library() as library:
        library.undo()
    assert contents(owned) == before


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("trouble", ["gone", "read-only"])
def test_a_failed_undo_stays_with_its_run_until_told_to_skip(library, music, tmp_path, named, trouble):
    first, second, *_ = annotations(music)
    library.write([first]), library.write([second])
    song, inputs = music / "1.flac", [music] * named
    song.rename(tmp_path / "away") if trouble == "gone" else song.chmod(0o444)
    for _ in range(2):
        [edit] = library.undo(inputs)
        assert (edit.path, trouble in edit.error) == (str(song), True)
    assert "set aside" in library.undo(inputs, skip_failed=True)[0].note
    assert [edit.path for edit in library.undo(inputs)] == [first["path"]]
    assert library.undo(inputs) == []
    (tmp_path / "away").rename(song) if trouble == "gone" else song.chmod(0o644)
    assert library.undo(inputs)[0].changes
    assert not tags_of(song)


def test_the_command_says_how_to_get_past_a_deleted_file(collannot, library, owned):
    first, second, *_ = annotations(owned)
    library.write([first], overwrite=True), library.write([second], overwrite=True)
    (owned / "1.flac").unlink()
    status, _, messages = collannot("tag", "--undo")
    assert (status, "it had genre Polka" in messages, "--undo --skip-failed once" in messages) == (1, True, True)
    assert (collannot("tag", "--undo", "--skip-failed")[0], genres(first["path"])) == (0, ["Jazz"])
    assert (collannot("tag", "--undo")[0], genres(first["path"])) == (0, ["Salsa"])


def test_an_undo_that_is_stopped_while_the_index_is_locked_leaves_its_run_to_the_next(library, music, monkeypatch):
    first, second, *_ = library.tag(music)
    library.write([first]), library.write([second])
    with closing(sqlite3.connect(library.path)) as other, monkeypatch.context() as patch:
        other.execute("BEGIN IMMEDIATE")
        patch.setattr(database, "SILENT_SECONDS", 0)
        patch.setattr(database.logger, "filters", [lambda _: signal.default_int_handler(signal.SIGINT, None)])
        with pytest.raises(KeyboardInterrupt):
            library.undo()
    assert [edit.path for edit in library.undo()] == [second["path"]]


def test_another_song_under_the_old_name_gets_nothing(library, owned):
    library.write(annotations(owned)[:1], overwrite=True)
    retag(owned / "1.flac", **tags_of(owned / "0.flac"))
    (owned / "1.flac").replace(owned / "0.flac")
    before = contents(owned)
    assert "(it had genre Salsa)" in library.undo()[0].error
    assert contents(owned) == before


def test_files_that_became_identical_get_their_own_values_back_after_a_swap(library, twins):
    library.write(map(annotation_of, twins), overwrite=True)
    swap(*twins)
    library.undo()
    assert genres(*twins) == ["Polka", "Salsa"]


def test_where_nothing_tells_two_files_apart_nothing_changes_until_their_names_do(library, twins, music):
    library.write(map(annotation_of, twins), overwrite=True)
    copies = [shutil.copyfile(path, music / name) for path, name in zip(twins, ("a.flac", "b.flac"), strict=True)]
    for path in twins:
        path.unlink()
    edits = library.undo(music)
    assert ["cannot tell" in edit.error for edit in edits if edit.path.endswith(("a.flac", "b.flac"))] == [True] * 2
    assert genres(*copies) == ["Jazz"] * 2
    for copy, path in zip(copies, twins, strict=True):
        copy.rename(path)
    library.undo(music)
    assert genres(*twins) == ["Salsa", "Polka"]


@pytest.mark.parametrize("original_stays", [False, True])
def test_an_unwritten_copy_keeps_its_own_equal_value(library, twins, music, original_stays):
    retag(twins[1], bpm="120")
    library.write(map(annotation_of, twins), fields=["bpm"])
    if not original_stays:
        twins[0].unlink()
    library.undo(music)
    assert tags_of(twins[1]) == {"genre": "Polka", "bpm": "120"}


@pytest.mark.skipif(os.name != "posix", reason="needs forks")
@pytest.mark.parametrize("seed", range(6))
def test_no_value_of_the_owners_is_lost_or_lands_in_another_file(tmp_path, seed):
    """Whatever happens, undoing all gives each file its owner's latest values, unless it is reported as in doubt."""
    random, serial, music = Random(seed), count(), tmp_path.resolve() / "music"
    expected, originals = {}, {}

    def new_path():
        (folder := music / random.choice("ab")).mkdir(parents=True, exist_ok=True)
        return folder / f"{next(serial)}.flac"

    def own_values(share):
        values = {"genre": "Own {}", "mood": "Mine {}", "bpm": "30{}", "title": "Title {}"}
        return {name: value.format(next(serial)) for name, value in values.items() if random.random() < share}

    for pitch in (200, 200, 250, 300):
        (path := new_path()).write_bytes(bare(".flac", pitch))
        retag(path, **own_values(0.6), album=f"Album {next(serial)}")
        expected[path], originals[path] = tags_of(path), path.read_bytes()

    def write(library, paths, draw):
        songs = [annotation_of(path, 60 + draw % 100, genre={f"Ours {draw}": 1}, vocal={"Male": 1}) for path in paths]
        library.write(songs, overwrite=draw % 3 > 0)

    for _ in range(24):
        first, second = random.sample(sorted(expected), 2)
        paths, draw = random.sample(sorted(expected), random.randint(1, len(expected))), random.randrange(1000)
        inputs = random.choice([[], [music], [first], [first.parent]])
        work = random.choice([lambda at: write(at, paths, draw)] * 3 + [lambda at: at.undo(inputs)] * 2)  # noqa: B023
        match random.choice(["run", "run", "run", "kill", "edit", "move", "copy", "swap", "forget"]):
            case "run":
                with Library() as library:
                    work(library)
            case "kill":
                killed_at(random.choice(["Journal.place", "_made_alike", "swap_in"]), random.randint(1, 2), work)
            case "edit":
                retag(first, random.random() < 0.5, **(values := own_values(0.4)))
                expected[first], originals[first] = expected[first] | values, None
            case "move" | "copy" as event:
                target = random.choice([shutil.copy, shutil.copy2] + [os.link] * (event == "move"))
                target(first, path := new_path())
                expected[path], originals[path] = expected[first], originals[first]
                if event == "move":
                    first.unlink(), expected.pop(first)
            case "swap":
                swap(first, second)
                for table in (expected, originals):
                    table[first], table[second] = table[second], table[first]
            case "forget":
                for file in tmp_path.glob("index.sqlite*"):
                    file.unlink()
    in_doubt = set()
    with Library() as library:
        while edits := library.undo(music, skip_failed=True):
            in_doubt |= {Path(edit.path) for edit in edits if "cannot tell" in (edit.note or "")}
            assert in_doubt or not [edit for edit in edits if "set aside" in (edit.note or "")]
    assert set(music.glob("*/*")) == expected.keys()
    assert len(in_doubt) < len(expected) / 2
    for path, values in expected.items():
        if path in in_doubt:
            assert {value for value in tags_of(path).values() if value.startswith(("Own", "Mine"))} <= {
                *values.values()
            }
        else:
            assert tags_of(path) == values
            assert originals[path] in (None, path.read_bytes())
