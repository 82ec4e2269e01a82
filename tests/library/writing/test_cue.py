"""Cue sheets as ripping programs write them."""

import numpy as np
import pytest
from mutagen.flac import FLAC, CueSheet, CueSheetTrack, CueSheetTrackIndex

from collannot_torch.library.writing.cue import CueSheets, Track, parse
from tests.library.material import annotation_of, make_song
from tests.library.writing.events import retag, tags_of

SHEET = """REM GENRE "Hard Rock"
REM DATE 1973
PERFORMER "Band"
TITLE "Album"
FILE "{file}" WAVE
  TRACK 01 AUDIO
    TITLE "{title}"
    INDEX 01 00:00:00
  TRACK 02 AUDIO
    TITLE "The "Second""
    PERFORMER Guest
    INDEX 00 00:00:15
    INDEX 01 00:00:30
  TRACK 03 MODE1/2352
    INDEX 01 00:00:40
"""


def sheet(file="album.flac", title="First"):
    return SHEET.format(file=file, title=title)


@pytest.fixture
def album(tmp_path):
    return make_song(tmp_path / "album.flac")


def starts(path):
    return [track.start for track in CueSheets().tracks(path)]


def test_tracks_have_their_times_and_the_albums_tags():
    shared = {"album": "Album", "album_artist": "Band", "genre": "Hard Rock", "year": 1973}
    assert parse(sheet()) == {
        "album.flac": [
            Track(1, 0, 0.4, shared | {"title": "First", "artist": "Band"}),
            Track(2, 0.4, None, shared | {"title": 'The "Second"', "artist": "Guest"}),
        ]
    }


def test_a_track_belongs_to_the_file_in_which_it_starts():
    text = (
        "file a.wav wave\rtrack 1 audio\rindex 1 0:0:0\rtrack 2 audio\rindex 0 3:0:0\rfile b c.wav wave\rindex 1 0:0:0"
    )
    assert {name: [track.number for track in tracks] for name, tracks in parse(text).items()} == {
        "a.wav": [1],
        "b c.wav": [2],
    }


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("other.cue", "ALBUM.FLAC"),
        ("other.CUE", r"C:\Rips\album.wav"),
        ("album.cue", "CDImage.wav"),
        ("album.flac.cue", "Range.wav"),
    ],
)
def test_a_sheet_is_found_under_the_names_that_rips_have(album, name, file):
    stranger = make_song(album.with_name("stranger.flac"))
    album.with_name(name).write_text(sheet(file), newline="\r\n")
    assert (starts(album), starts(stranger)) == ([0, 0.4], [])


@pytest.mark.parametrize(
    ("title", "encoding"),
    [
        ("Café Müller", "cp1252"),
        ("Группа крови на рукаве", "cp1251"),
        ("さくらの花が咲く頃に", "cp932"),
        ("Jóga", "utf-8-sig"),
        ("Jóga", "utf-16"),
    ],
)
def test_a_sheets_encoding_is_recognised(album, title, encoding):
    album.with_suffix(".cue").write_bytes(sheet(title=title).encode(encoding))
    assert CueSheets().tracks(album)[0].tags["title"] == title


@pytest.mark.parametrize(
    "data", [sheet().replace("00:00:30", "04:00:00").encode(), np.random.default_rng(0).bytes(999)]
)
def test_a_sheet_that_does_not_fit_its_file_divides_nothing(album, data):
    album.with_suffix(".cue").write_bytes(data)
    assert starts(album) == []


def add_cue_block(album):
    block, file = CueSheet(None), FLAC(album)
    for number, start in ((1, 0), (2, 19_200), (255, 28_800)):
        block.tracks.append(CueSheetTrack(number, start, b""))
        block.tracks[-1].indexes = [CueSheetTrackIndex(1, 0)] * (number < 255)
    block.compact_disc = False
    file.metadata_blocks.append(block)
    file.save()


@pytest.mark.parametrize(
    "add",
    [
        lambda album: album.with_suffix(".cue").write_text(sheet()),
        lambda album: retag(album, cuesheet=sheet("CDImage.wav")),
        add_cue_block,
    ],
    ids=["beside", "comment", "block"],
)
def test_an_album_in_one_file_gets_no_tempo_or_key(library, album, add):
    add(album)
    assert starts(album) == [0, pytest.approx(0.4)]
    before = tags_of(album)
    assert "several tracks" in library.write([annotation_of(album)])[0].note
    assert tags_of(album) == before
