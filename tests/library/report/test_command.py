import sys
from pathlib import Path

import pytest

from collannot_torch.cli import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs `collannot report`; gives its status and messages."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["collannot", "report", *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, capsys.readouterr().err

    return run


def test_folders_choose_the_songs_and_deleted_files_are_left_out(run, add):
    for name in ["jazz/kept", "jazz/deleted", "jazz 2/beside", "elsewhere/linked"]:
        add(f"{name}.mp3")
    Path("jazz/deleted.mp3").unlink()
    Path("jazz/untagged.mp3").touch()
    Path("jazz/link.mp3").symlink_to("../elsewhere/linked.mp3")
    assert run() == (0, "Wrote report.html with 3 songs.\n")
    assert run("jazz", "-o", "jazz.html") == (0, "Wrote jazz.html with 2 songs.\n")
    page = Path("jazz.html").read_text("utf-8")
    assert ["kept.mp3" in page, "linked.mp3" in page, "beside.mp3" in page] == [True, True, False]


def test_a_folder_without_tagged_songs_gets_an_empty_page_and_advice(run, add):
    add("a.mp3")
    Path("new").mkdir()
    status, messages = run("new")
    assert status == 0
    assert "0 songs" in messages
    assert "collannot tag" in messages


def test_open_hands_the_page_to_the_browser(run, add, monkeypatch):
    add("a.mp3")
    monkeypatch.setattr("webbrowser.open", (opened := []).append)
    run("--open", "-o", "my #1.html")
    assert opened == [Path("my #1.html").resolve().as_uri()]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["typo"], "typo"),
        (["-o", "music/0.flac"], "is not text"),
        (["-o", "index.sqlite"], "is an input"),
        (["--index", "other.sqlite"], "collannot tag"),
        ([], "up to 3 songs, not 4"),
    ],
)
def test_a_wrong_call_writes_nothing(run, library, music, monkeypatch, arguments, message):
    library.tag(music)
    monkeypatch.setattr("collannot_torch.library.report.selection.MOST_SONGS", 3)
    status, messages = run(*arguments)
    assert status == 2
    assert message in messages
    assert not Path("report.html").exists()
