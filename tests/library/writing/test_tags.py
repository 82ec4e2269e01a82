"""What ends up in each format. FFmpeg is the judge of what mutagen wrote."""

import av
import mutagen
import numpy as np
import pytest
from mutagen import id3
from mutagen.flac import FLAC, Picture
from mutagen.mp4 import MP4, MP4Cover

from collannot_torch.audio.recording import read_waveform
from tests.library.material import annotation_of, make_song

ENDINGS = [".mp3", ".flac", ".ogg", ".opus", ".m4a", ".wav", ".aiff"]
OWN = {"title": "Jóga", "comment": "keep"}


def seen_by_ffmpeg(path):
    with av.open(path) as container:
        tags = container.metadata | container.streams.audio[0].metadata
        return {name.lower(): value for name, value in tags.items()}


@pytest.mark.parametrize("ending", ENDINGS)
def test_fields_are_written_where_players_look_and_can_be_undone(library, tmp_path, ending):
    song = make_song(tmp_path / f"song{ending}", tags=OWN)
    song.chmod(0o640)
    before, audio, mode = seen_by_ffmpeg(song), read_waveform(song), song.stat().st_mode

    [edit] = library.write([annotation_of(song)])
    assert edit.error is None
    tags = seen_by_ffmpeg(song)
    assert before.items() <= tags.items()
    assert (tags["genre"], tags["collannot_instrument"]) == ("Jazz", "Piano")
    assert (tags.get("tkey") or tags["initialkey"]) == "F#m"
    assert (tags.get("tmoo") or tags["mood"]).startswith("Calm")
    assert (tags.get("tbpm") or tags.get("bpm") or str(mutagen.File(song)["tmpo"][0])) == "120"
    assert np.array_equal(read_waveform(song), audio)
    assert song.stat().st_mode == mode
    assert not library.write([annotation_of(song)], overwrite=True)[0].changes

    assert library.undo()[0].error is None
    assert seen_by_ffmpeg(song) == before
    assert np.array_equal(read_waveform(song), audio)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_value_is_replaced_only_on_request(library, tmp_path, ending):
    options = {"write_id3v2": "1"} if ending == ".aiff" else {}
    song = make_song(tmp_path / f"song{ending}", tags={"genre": "Metal"}, options=options)
    [edit] = library.write([annotation_of(song)])
    assert [change.field for change in edit.changes] == ["mood", "COLLANNOT_INSTRUMENT", "bpm", "key"]
    [edit] = library.write([annotation_of(song)], overwrite=True)
    assert [(change.field, change.new) for change in edit.changes] == [("genre", ["Jazz"])]
    library.undo()
    assert seen_by_ffmpeg(song)["genre"] == "Metal"


@pytest.mark.parametrize("version", [3, 4])
def test_id3_keeps_its_version_and_every_other_frame(library, tmp_path, version):
    song = make_song(tmp_path / "song.mp3")
    frames = [
        id3.TPE1(encoding=1, text=["AC/DC", "Björk"]),
        id3.TCON(encoding=1 if version == 3 else 3, text=["(17)", "Pop"]),
        id3.TSOP(encoding=0, text="Bjork"),
        id3.TYER(encoding=0, text="1997"),
        id3.COMM(encoding=0, lang="eng", text="a long comment, which ID3v1 has no room for"),
        id3.APIC(encoding=0, mime="image/png", data=b"\x89PNG\r\n\x1a\n picture"),
    ]
    tags = id3.ID3()
    for frame in frames:
        tags.add(frame)
    tags.save(song, v2_version=version, v23_sep=None)
    v1 = b"TAG" + b"Another title".ljust(124, b"\0") + b"\x09"
    song.write_bytes(song.read_bytes() + v1)

    assert library.write([annotation_of(song)], overwrite=True)[0].changes
    assert ("TMOO" if version == 4 else "TXXX:MOOD") in id3.ID3(song)
    library.undo()
    after = id3.ID3(song, translate=False, load_v1=False)
    assert after.version == (2, version, 0)
    assert sorted(map(repr, after.values())) == sorted(map(repr, tags.values()))
    assert song.read_bytes().endswith(v1)


def test_cover_art_and_several_values_stay_in_flac_and_m4a(library, tmp_path):
    art = b"\x89PNG\r\n\x1a\n picture"
    flac, m4a = FLAC(make_song(tmp_path / "song.flac")), MP4(make_song(tmp_path / "song.m4a"))
    picture = Picture()
    picture.mime, picture.data = "image/png", art
    flac.add_picture(picture)
    flac["artist"] = m4a["©ART"] = ["One", "Two"]
    m4a["covr"] = [MP4Cover(art, MP4Cover.FORMAT_PNG)]
    flac.save(), m4a.save()
    assert all(edit.changes for edit in library.write(map(annotation_of, (flac.filename, m4a.filename))))
    flac, m4a = FLAC(flac.filename), MP4(m4a.filename)
    assert flac.pictures[0].data == m4a["covr"][0] == art
    assert flac["artist"] == m4a["©ART"] == ["One", "Two"]


def test_what_id3v1_says_counts_as_filled_and_stays_visible(library, tmp_path):
    song = make_song(tmp_path / "song.mp3", options={"id3v2_version": "0"})
    song.write_bytes(song.read_bytes() + b"TAG" + b"J\xf3ga".ljust(124, b"\0") + b"\x09")
    assert library.write([annotation_of(song)])[0].changes
    tags = id3.ID3(song, load_v1=False)
    assert (tags["TIT2"].text, tags["TCON"].genres, tags["TBPM"].text) == (["Jóga"], ["Metal"], ["120"])


@pytest.mark.parametrize(("name", "options"), [("song.mp3", {"id3v2_version": "0"}), ("song.wav", {})])
def test_a_file_without_tags_gets_its_bytes_back(library, tmp_path, name, options):
    song = make_song(tmp_path / name, options=options)
    before = song.read_bytes()
    assert library.write([annotation_of(song)])[0].changes
    library.undo()
    assert song.read_bytes() == before


def test_the_format_is_told_from_the_content(library, tmp_path):
    song = make_song(tmp_path / "song.m4a").rename(tmp_path / "song.mp3")
    library.write([annotation_of(song)])
    assert song.read_bytes()[4:8] == b"ftyp"
    assert seen_by_ffmpeg(song)["genre"] == "Jazz"


def id3v22(folder):
    song = make_song(folder / "song.mp3", options={"id3v2_version": "0"})
    song.write_bytes(b"ID3\2\0\0\0\0\0\x0aTT2\0\0\4\0Old" + song.read_bytes())
    return song


def cut_short(folder):
    song = make_song(folder / "song.wav")
    song.write_bytes(song.read_bytes()[:-20_000])
    return song


def latin_1_comment(folder):
    song = make_song(folder / "song.flac", tags={"artist": "Bj?rk"})
    song.write_bytes(song.read_bytes().replace(b"Bj?rk", b"Bj\xf6rk"))
    return song


def latin_1_genre(folder):
    song = make_song(folder / "song.flac", tags={"genre": "M?sica"})
    song.write_bytes(song.read_bytes().replace(b"M?sica", b"M\xfasica"))
    return song


def with_id3_frames(folder, *frames):
    song = make_song(folder / "song.mp3", options={"id3v2_version": "0"})
    body = b"".join(name + len(data).to_bytes(4) + bytes(2) + data for name, data in frames)
    song.write_bytes(b"ID3\3\0\0" + len(body).to_bytes(4) + body + song.read_bytes())
    return song


def two_ratings(folder):
    return with_id3_frames(folder, (b"POPM", b"me\0\x80"), (b"POPM", b"me\0\x10"))


def unparsable_cue_points(folder):
    return with_id3_frames(folder, (b"GEOB", b"\7type\0\0Markers\0data"))


def undecodable_id3_genre(folder):
    return with_id3_frames(folder, (b"TCON", b"\3M\xfasica"))


def test_empty_repeated_and_unknown_id3_frames_are_no_reason_to_refuse(library, tmp_path):
    frames = [(b"TCOP", b"\0"), (b"WXXX", b"\0\0"), (b"XABC", b"mine"), *[(b"PRIV", b"me\0data")] * 2]
    song = with_id3_frames(tmp_path, *frames)
    assert library.write([annotation_of(song)])[0].changes
    assert b"mine" in song.read_bytes()
    assert b"me\0data" in song.read_bytes()


def windows_media(folder):
    return make_song(folder / "song.wma")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (id3v22, "ID3v2.2"),
        (cut_short, "malformed"),
        (latin_1_comment, "malformed"),
        (latin_1_genre, "malformed"),
        (undecodable_id3_genre, "malformed"),
        (two_ratings, "POPM"),
        (unparsable_cue_points, "GEOB"),
        (windows_media, "only to MP3"),
    ],
)
def test_a_file_that_writing_would_harm_is_left_alone(library, tmp_path, make, message):
    song = make(tmp_path / "music")
    before = song.read_bytes()
    assert message in library.write([annotation_of(song)])[0].error
    assert song.read_bytes() == before
    assert list(song.parent.iterdir()) == [song]
