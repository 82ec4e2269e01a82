"""The commands around the library, as a user calls them."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from mutagen.flac import FLAC

from collannot_torch.cli import main
from collannot_torch.cli.formats import Format, render
from collannot_torch.cli.output import emit
from tests.library.material import VOCABULARY, FakeModel, annotation_of, make_song, use_fake_model


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs a command beside `music/a.flac` and `music/b.flac`; gives its status, output and messages."""
    use_fake_model(monkeypatch)
    monkeypatch.chdir(tmp_path)
    make_song(tmp_path / "music" / "a.flac", 300)
    make_song(tmp_path / "music" / "b.flac", 400, tags={"title": "B\x1b[2J", "genre": "Metal"})

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["collannot", *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return run


def test_a_broken_file_costs_one_message_and_the_status(run):
    Path("music/broken.mp3").touch()
    status, output, messages = run("tag", "music", "--format", "jsonl")
    lines = [json.loads(line) for line in output.splitlines()]
    assert status == 1
    assert [Path(line["path"]) for line in lines] == sorted(Path("music").iterdir())
    assert lines[2].keys() == {"path", "error"}
    assert messages.count("broken.mp3") == 1
    assert messages.endswith("2 tagged, 0 unchanged, 1 failed.\n")
    assert run("tag", "music")[2].endswith("0 tagged, 2 unchanged, 1 failed.\n")


def test_the_table_lists_facts_and_chosen_labels_and_spells_out_control_codes():
    song = annotation_of("a\x1b[2J\n.mp3", genre={"Jazz": 0.914}, instrument={}) | {"duration": 3725.0}
    [text] = render([song], Format.table, VOCABULARY, [])
    assert text == "a\\x1b[2J\\n.mp3  (1:02:05, 120 BPM, F# minor)\n  genre       Jazz 91%\n  instrument  -\n"


def test_csv_holds_exact_scores_and_no_formulas(run):
    Path("music/a.flac").rename("=1+1.flac")
    scores = json.loads(run("tag", "=1+1.flac", "--format", "jsonl")[1])["scores"]
    assert run("tag", "=1+1.flac", "--beats", "-o", "out.csv")[:2] == (0, "")
    [row] = csv.DictReader(io.StringIO(Path("out.csv").read_text("utf-8")))
    assert (row["path"], row["beats"], float(row["genre.Jazz"])) == ("'=1+1.flac", "0.125;0.5", scores["genre"]["Jazz"])


@pytest.mark.parametrize("target", ["music/a.flac", "music/b.flac", "given.csv", "index.sqlite"])
def test_results_never_replace_an_input_a_song_or_the_index(run, target):
    run("tag", "music")
    Path("given.csv").write_text("path,genre\nmusic/a.flac,Jazz\n")
    before = Path(target).read_bytes()
    assert run("tag", "music/a.flac", "--given", "given.csv", "-o", target)[0] == 2
    assert Path(target).read_bytes() == before


@pytest.mark.parametrize(
    ("name", "text"),
    [("labels.csv", "path,genre\na.flac,Salsa\n"), ("mine.m3u", "#EXTM3U\na.flac\n"), ("log.jsonl", '{"path": "a"}\n')],
)
def test_results_replace_only_what_a_command_wrote_and_nobody_edited(run, name, text):
    Path(name).write_text(text)
    assert run("tag", "music", "-o", name)[0] == 2
    assert Path(name).read_text() == text
    Path(name).write_text("")
    assert run("tag", "music/a.flac", "-o", name)[0] == run("tag", "music", "-o", name)[0] == 0
    Path(name).write_text(Path(name).read_text().replace("b.flac", "mine.flac"))
    assert run("tag", "music", "-o", name)[0] == (0 if name == "log.jsonl" else 2)


def test_a_run_that_fails_midway_leaves_the_earlier_output_whole(tmp_path):
    def records():
        yield "new"
        raise OSError(28, "No space left on device")

    (tmp_path / "out").mkdir()
    emit(["old"], output := tmp_path / "out" / "results.txt")
    output.chmod(0o600)
    with pytest.raises(OSError, match="No space"):
        emit(records(), output)
    assert [path.read_text() for path in output.parent.iterdir()] == ["old\n"]
    emit(["new"], output)
    assert (output.read_text(), output.stat().st_mode & 0o777) == ("new\n", 0o600)


def test_what_a_library_prints_is_not_among_the_results(capsys):
    emit((print("A worker died") or "result" for _ in range(1)), None)
    assert tuple(capsys.readouterr()) == ("result\n", "A worker died\n")


def test_writing_goes_on_when_the_reader_of_the_pipe_has_left(run, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        status, _, messages = run("tag", "music", "--write", "--fields", "bpm", "--bpm-range", "90..180")
    assert (status, messages.splitlines()[-1]) == (0, "2 written, 0 left alone, 0 failed.")
    assert (FLAC("music/b.flac")["bpm"], FLAC("music/b.flac").get("initialkey")) == (["133"], None)


def test_csv_has_columns_for_tracks_only_if_there_are_any(run):
    _, output, messages = run("tag", "music", "--format", "csv")
    assert output.startswith("path,duration,bpm,key,genre,")
    assert messages == "2 tagged, 0 unchanged, 0 failed.\n"
    tracks = "TRACK 01 AUDIO\nINDEX 01 00:00:00\nTRACK 02 AUDIO\nINDEX 01 00:00:30\n"
    Path("music/b.cue").write_text(f'FILE "b.flac" WAVE\n{tracks}')
    rows = csv.DictReader(io.StringIO(run("tag", "music", "--format", "csv")[1]))
    assert [(row["track"], row["start"]) for row in rows] == [("", ""), ("1", "0.0"), ("2", "0.4")]


@pytest.mark.parametrize(
    "arguments",
    [
        ["--write"],
        ["music", "--overwrite"],
        ["music", "--write", "--undo"],
        ["x.npz", "--write"],
        ["nowhere"],
        ["music", "--fields", "bpm"],
        ["music", "--write", "--fields", "colour"],
        ["music", "--bpm-range", "180..90"],
        ["music", "--bpm-range", "fast"],
        ["music", "--index", "new", "-o", "new"],
    ],
)
def test_a_wrong_call_has_status_2(run, arguments):
    Path("x.npz").touch()
    status, output, messages = run("tag", *arguments)
    assert (status, output) == (2, "")
    assert messages.startswith("error: ")


def test_dry_run_write_and_undo(run):
    output = run("tag", "music", "--write", "--dry-run", "--overwrite")[1]
    assert "(empty) → Am" in output
    assert "Metal → " in output
    assert "bpm" not in FLAC("music/a.flac")
    assert run("tag", "music", "--write")[2].endswith("2 written, 0 left alone, 0 failed.\n")
    assert FLAC("music/a.flac")["bpm"] == ["33"]
    assert run("tag", "--undo")[2] == "2 restored, 0 left alone, 0 failed.\n"
    assert run("tag", "--undo")[2] == "Nothing to undo.\n"


@pytest.mark.parametrize("output", ["nowhere/undone.csv", "music"])
def test_nothing_is_undone_if_the_output_cannot_be_written(run, output):
    run("tag", "music", "--write")
    assert run("tag", "--undo", "-o", output)[0] == 2
    assert "bpm" in FLAC("music/a.flac")


def test_a_pipe_gets_utf_8_whatever_the_code_page(monkeypatch):
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252", newline=""))
    emit(["Jóga 夜.mp3"], None)
    assert pipe.buffer.getvalue().decode() == "Jóga 夜.mp3\n"


def test_a_negated_word_is_no_option(run):
    run("tag", "music")
    status, output, _ = run("search", "-slow", "-n", "1", "--format", "jsonl")
    match = json.loads(output)
    assert (status, match["fit"]) == (0, 1 - match["scores"]["arousal"]["Slow"])


def test_similar_prints_a_table_or_writes_a_playlist(run):
    run("tag", "music")
    assert "b.flac  (B\\x1b[2J)  33 BPM" in run("similar", "music/a.flac")[1]
    run("similar", "music/a.flac", "-o", "list.m3u8")
    assert Path("list.m3u8").read_text("utf-8").splitlines()[::2] == ["#EXTM3U", str(Path("music/b.flac").resolve())]


def test_the_example_clips_stay_out_of_the_index(run, monkeypatch, tmp_path):
    Path("music").rename("clips")
    monkeypatch.setattr(sys.modules["collannot_torch.cli.tag"], "PACKAGE", tmp_path)
    assert run("tag")[2].endswith("2 tagged, 0 unchanged, 0 failed.\n")
    assert not Path("index.sqlite").exists()


def test_a_timeline_heads_each_section_with_its_times(run, monkeypatch):
    def timeline(path, seconds):
        return [annotation_of(path) | {"start": start, "end": start + seconds} for start in (0, seconds)]

    monkeypatch.setattr(FakeModel, "tagger", SimpleNamespace(vocabulary=VOCABULARY, timeline=timeline), raising=False)
    assert "\n0:45 to 1:30  (120 BPM, F# minor)\n" in run("timeline", "music/a.flac", "--seconds", "45")[1]


def test_searching_imports_no_torch(run):
    run("tag", "music")
    for command in (["search", "jazz"], ["similar", "music/a.flac"]):
        call = [sys.executable, "-X", "importtime", "-m", "collannot_torch", *command]
        assert " torch\n" not in subprocess.run(call, capture_output=True, text=True, check=True).stderr


@pytest.mark.parametrize(("listed", "told"), [("music/a.flac", False), ("elsewhere/a.flac", True)])
def test_known_labels_that_fit_no_input_are_pointed_out(run, listed, told):
    Path("given.csv").write_text(f"path,genre\n{listed},Jazz\n")
    assert ("--given had no effect" in run("tag", "music", "--given", "given.csv")[2]) == told
