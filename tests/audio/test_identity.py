import shutil
from pathlib import Path

import av
import mediafile
import numpy as np
import pytest
import taglib
from mutagen.apev2 import APEv2
from mutagen.id3 import APIC, ID3

from collannot_torch.audio.identity import identify
from collannot_torch.errors import AudioError
from tests.audio.sounds import tune, write

FORMATS = {"mp3": None, "flac": None, "opus": None, "m4a": "aac", "wav": "pcm_s16le", "aiff": None, "wv": "wavpack"}
COVER = b"\xff\xd8\xff\xe0\0\x10JFIF\0" + np.random.default_rng(0).bytes(1_500_000)


def as_beets_does(path):
    file = mediafile.MediaFile(path)
    file.update({"title": "Süß" * 500, "genres": ["Salsa", "Son"], "bpm": 91, "images": [mediafile.Image(COVER)]})
    file.save()


def as_taglib_does(path):
    with taglib.File(path, save_on_exit=True) as file:
        file.tags = {"ARTIST": ["Somebody"], "MUSICBRAINZ_TRACKID": ["0" * 36]}


def as_ffmpeg_does(path):
    original = shutil.move(path, path.with_stem("original"))
    with av.open(original) as source, av.open(path, "w") as copy:
        copy.metadata["title"] = "Remuxed"
        stream = copy.add_stream_from_template(source.streams.audio[0])
        for packet in source.demux(audio=0):
            if packet.size:
                packet.stream = stream
                copy.mux(packet)


@pytest.mark.parametrize(("ending", "codec"), FORMATS.items())
def test_tags_and_cover_art_do_not_count_and_a_moment_of_the_audio_does(tmp_path, ending, codec):
    samples = tune(3, 48_000)
    path = Path(write(tmp_path / f"a.{ending}", samples, 48_000, codec))
    identity = identify(path)
    for retag in (as_ffmpeg_does, as_beets_does, as_taglib_does, lambda path: mediafile.MediaFile(path).delete()):
        before = path.read_bytes()
        retag(path)
        assert path.read_bytes() != before
        assert identify(path) == identity
    samples[70_000:71_000] = 0
    assert identify(write(path, samples, 48_000, codec)) != identity


@pytest.mark.parametrize(("ending", "codec"), [("mp3", None), ("flac", None), ("aac", "aac")])
def test_tag_blocks_stacked_at_either_end_do_not_count(tmp_path, ending, codec):
    path = Path(write(tmp_path / f"a.{ending}", tune(2), codec=codec))
    path.write_bytes(audio := path.read_bytes()[:-7])  # A last frame that is cut short runs into what follows.
    identity = identify(path)
    id3, ape = ID3(), APEv2()
    id3.add(APIC(data=COVER))
    ape["Genre"] = "Salsa"
    for tag, name in ((id3, "id3"), (ape, "ape")):
        (tmp_path / name).touch()
        tag.save(tmp_path / name)
    id3v2, apev2 = (tmp_path / "id3").read_bytes(), (tmp_path / "ape").read_bytes()
    id3v1, lyrics = b"TAG" + b"Title".ljust(125, b"\0"), b"LYRICSBEGINLYR00002la000021LYRICS200"
    appended = b"ID3\4\0\x10\0\0\0\2" + b"\0\0" + b"3DI\4\0\x10\0\0\0\2"
    for before, after in [(id3v2 * 2, id3v1), (b"", apev2), (id3v2, apev2 + lyrics + id3v1), (b"", appended + id3v1)]:
        path.write_bytes(before + audio + after)
        assert identify(path) == identity


def test_the_same_samples_at_another_rate_are_another_song(tmp_path):
    assert identify(write(tmp_path / "a.wav", tune(1), 16_000)) != identify(write(tmp_path / "b.wav", tune(1), 8000))


def test_every_link_of_a_chained_ogg_file_counts(tmp_path):
    first, second, third = (Path(write(tmp_path / "a.ogg", tune(1, seed=seed))).read_bytes() for seed in range(3))
    (tmp_path / "a.ogg").write_bytes(first + second)
    (tmp_path / "b.ogg").write_bytes(first + third)
    assert identify(tmp_path / "a.ogg") != identify(tmp_path / "b.ogg")


@pytest.mark.parametrize("content", [b"404", b"ID3\4\0\0\x7f\x7f\x7f\x7f", b"TAG" + bytes(125)])
def test_a_file_without_audio_has_no_identity(tmp_path, content):
    (tmp_path / "a.mp3").write_bytes(content)
    with pytest.raises(AudioError):
        identify(tmp_path / "a.mp3")
