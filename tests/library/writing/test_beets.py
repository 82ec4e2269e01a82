"""The plugin, driven through beets' own command."""

import pytest

from collannot_torch import Library
from collannot_torch.audio.identity import identify
from tests.library.writing.events import retag, tags_of

beets = pytest.importorskip("beets")


@pytest.fixture
def beet(tmp_path, monkeypatch, capsys, analysed):
    """Runs a command of beets in this process, with a fresh configuration, and gives its output."""
    from beets import plugins, ui

    monkeypatch.setenv("BEETSDIR", str(tmp_path))

    def run(*arguments, options="{}"):
        settings = f"plugins: [collannot]\ndirectory: {tmp_path / 'beets'}\nthreaded: no\ncollannot: {options}"
        settings += "\nimport: {duplicate_action: keep}"
        (tmp_path / "config.yaml").write_text(settings)
        monkeypatch.setattr(plugins, "_instances", [])
        plugins.BeetsPlugin.listeners.clear(), plugins.BeetsPlugin._raw_listeners.clear()
        beets.config.clear(), beets.config.read()
        ui._raw_main(list(map(str, arguments)))
        return capsys.readouterr().out

    return run


def own_tags(path):
    with Library() as library:
        return library.index.journal.own_tags(path, identify(path))


@pytest.mark.parametrize("as_singletons", [False, True])
def test_an_import_fills_beets_fields_which_survive_modify_and_are_not_the_owners(beet, music, tmp_path, as_singletons):
    retag(music / "0.flac", title="Zero", genre="Salsa", tempo="91")
    beet("import", "-A", *["-s"] * as_singletons, music)
    listed = beet("ls", "-f", "$title|$genres|$bpm|$initial_key").splitlines()
    assert sum(line.endswith("|33|Am") for line in listed) == 3
    assert "Zero|Salsa|0|Am" in listed
    beet("modify", "-y", "comments=edited")
    for path in tmp_path.glob("beets/**/*.flac"):
        tags, is_owned = tags_of(path), "Zero" in path.name
        assert (tags["comment"], tags["initialkey"]) == ("edited", "Am")
        assert own_tags(path) == ({"title": "Zero", "genre": "Salsa", "bpm": 91} if is_owned else {})
    assert "initialkey" not in tags_of(music / "1.flac")


def test_the_command_takes_a_query_pretends_and_overwrites_on_request(beet, music):
    retag(music / "0.flac", title="Zero", bpm="91")
    options = "{auto: no, fields: [bpm]}"
    beet("import", "-A", "-C", music, options=options)
    assert "33" in beet("collannot", "-p", "-f", "Zero", options=options)
    beet("collannot", "Zero", options=options)
    assert sorted(beet("ls", "-f", "$bpm", options=options).split()) == ["0", "0", "0", "91"]
    beet("collannot", "-f", "Zero", options=options)
    assert (tags_of(music / "0.flac")["bpm"], tags_of(music / "0.flac").get("initialkey")) == ("33", None)


def test_modify_keeps_what_was_written_behind_beets_back_and_clears_on_request(beet, music):
    song = music / "0.flac"
    beet("import", "-A", "-C", "-s", song, options="{auto: no}")
    with Library() as library:
        library.write(library.tag(song))
    beet("modify", "-y", "-M", "title=Edited")
    assert [tags_of(song)[name] for name in ("title", "bpm", "initialkey")] == ["Edited", "33", "Am"]
    assert beet("ls", "-f", "$bpm").split() == ["33"]
    beet("modify", "-y", "-M", "bpm=0")
    assert tags_of(song)["bpm"] == "0"
