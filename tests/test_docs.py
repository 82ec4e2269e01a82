"""The manual's examples run, page by page and in order, in a folder of made-up music. Its links lead somewhere."""

import os
import re
import shlex
import shutil
import webbrowser
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import yaml

from collannot_torch import extraction, training
from collannot_torch.audio.recording import read_waveform
from collannot_torch.config import Config, load_config
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.labels import read_labels
from tests.audio.sounds import write
from tests.material import made_up_song, write_table

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(?:collannot|python scripts/run\.py(?! test)) (.*?)(?: [|>] .*)?$", re.MULTILINE)


def examples(page):
    """Each `(line, Python source or a command's arguments)`. Of a pipe, only collannot's part is run."""
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        line = text.count("\n", 0, block.start()) + 1
        if block[1] == "python":
            yield line, block[2]
        elif block[1] == "sh":
            commands = COMMAND.findall(block[2].replace("\\\n", " "))
            yield from ((line, shlex.split(command, comments=True)) for command in commands)


def stock(home):
    """The files that the examples name."""
    names = ["so-what.flac", "teardrop.mp3", *(f"{number}.flac" for number in range(10))]
    rows = [
        {
            "path": Path(made_up_song(home / "Music" / name, seed)).relative_to(home),
            "artist": f"band {seed // 2}",
            "fold": seed // 6,
            "genre": ("Jazz", "Pop", "Punk")[seed % 3],
            "vocal": ("Male", "Female")[seed % 2],
            "arousal": ("Weak", "Strong")[seed % 3 > 0],
        }
        for seed, name in enumerate(names)
    ]
    table = read_labels(write_table(home / "labels.csv", rows))
    write_table(home / "known.csv", [{"path": "Music/so-what.flac", "genre": "Jazz"}])
    write(home / "mix.mp3", np.concatenate([read_waveform(song) for song in table.songs[:3]]))
    shutil.copy(home / "Music/teardrop.mp3", home / "song.mp3")

    config = load_config("duan-collective-crf", ["gmm.components=1", "gmm.iterations=1", "crf.steps=3"])
    songs = extraction.extract(table.songs, config.features)
    extraction.write_features(home / "features.npz", songs, config.features)
    training.train(training.load_songs(table, None, home / "features.npz"), config).save(home / "mine.safetensors")

    write_table(home / "ids.csv", [{"id": f"song{number}", "genre": row["genre"]} for number, row in enumerate(rows)])
    np.savez(home / "embeddings.npz", **{f"song{number}": np.eye(12)[number, None] for number in range(12)})


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    """Holds the stocked `original` of the home folder, and a cache that the pages share."""
    folder = tmp_path_factory.mktemp("docs").resolve()
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("COLLANNOT_CACHE", str(folder / "cache"))
        stock(folder / "home")
    shutil.copytree(folder / "home", folder / "original")
    return folder


@pytest.fixture
def home(scratch, collannot, musicnn_weights, monkeypatch):
    """Always the same path, since features are stored under their files' paths."""
    shutil.rmtree(scratch / "home")
    monkeypatch.chdir(shutil.copytree(scratch / "original", scratch / "home"))
    for variable, folder in {"HOME": "home", "USERPROFILE": "home", "COLLANNOT_CACHE": "cache"}.items():
        monkeypatch.setenv(variable, str(scratch / folder))
    monkeypatch.setattr(webbrowser, "open", lambda *_: True)


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_the_examples_run(page, home, collannot):
    names = {"__name__": "__main__"}
    for line, example in examples(page):
        assert not re.search(r"--cluster|cluster=", str(example)), f"line {line}: a cluster goes in a text block"
        if isinstance(example, str):
            exec(compile("\n" * line + example, page, "exec"), names)
        else:
            status, _, messages = collannot(*map(os.path.expanduser, example))
            assert status == 0, f"line {line}: collannot {shlex.join(example)}\n{messages}"


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    assert not broken


def test_the_table_of_settings_has_every_setting_and_its_default():
    defaults = {}
    for name, value in asdict(Config("", FeatureSettings(("",)), "")).items():
        defaults |= (
            {f"{name}.{key}": own for key, own in value.items()} if isinstance(value, dict) and value else {name: value}
        )
    del defaults["name"]
    table = prose(ROOT / "docs/training.md").partition("| Setting | Default |")[2].partition("\n\n")[0]
    listed = {name: yaml.safe_load(cell) for name, cell in re.findall(r"^\| `(.+?)` \|(.*?)\|", table, re.MULTILINE)}
    expected = {name: list(value) if isinstance(value, tuple) else value for name, value in defaults.items()}
    assert listed == expected | {"features.sets": None, "model": None}
