import struct
import sys
from pathlib import Path

import av
import numpy as np
import pytest

from collannot_torch.audio import container, decoding
from collannot_torch.audio.files import Stretch
from collannot_torch.audio.recording import read_waveform
from collannot_torch.errors import AudioError
from tests.audio.sounds import tune, write


def error_of(waveform, expected):
    assert len(waveform) == len(expected)
    return np.linalg.norm(waveform - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "channels", "tolerance"),
    [
        ("a.wav", "pcm_f32le", 16_000, 1, 1e-7),
        ("a.wav", "pcm_u8", 8_000, 2, 0.04),
        ("a.wav", "pcm_s24le", 192_000, 2, 0.002),
        ("a.wav", "pcm_f64le", 22_050, 8, 0.002),
        ("a.aiff", None, 44_100, 2, 0.002),
        ("a.flac", None, 48_000, 6, 0.002),
        ("a.m4a", None, 44_100, 2, 0.002),
        ("a.mp3", None, 48_000, 2, 0.08),
        ("a.opus", None, 48_000, 8, 0.2),
    ],
)
def test_every_form_of_a_sound_gives_its_waveform(tmp_path, name, codec, rate, channels, tolerance):
    path = write(tmp_path / name, np.tile(tune(2.5, rate), (channels, 1)), rate, codec)
    waveform = read_waveform(path)
    assert waveform.dtype == np.float32
    assert error_of(waveform, tune(2.5)) < tolerance


def test_channels_are_averaged(tmp_path):
    channels = np.stack([tune(2), tune(2, seed=1)])
    assert error_of(read_waveform(write(tmp_path / "a.wav", channels)), channels.mean(0)) < 1e-6


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_channels_of_opposite_sign_do_not_cancel(tmp_path, name):
    path = write(tmp_path / name, np.stack([tune(3), -tune(3)]))
    assert error_of(read_waveform(path), tune(3)) < 1e-3


def test_tones_above_the_new_band_do_not_fold_into_it(tmp_path):
    tone = np.sin(2 * np.pi * 10_000 * np.arange(44_100) / 44_100)
    assert np.abs(read_waveform(write(tmp_path / "a.wav", tone, 44_100))[100:-100]).max() < 1e-3


def test_impossible_samples_become_zeros_and_spoil_no_others(tmp_path):
    damaged, expected = tune(2), tune(2)
    damaged[[5, 700, 20_000]], expected[[5, 700, 20_000]] = (np.nan, -np.inf, 1e30), 0
    assert np.array_equal(read_waveform(write(tmp_path / "a.wav", damaged)), expected)


def test_rate_and_channels_may_change_within_a_file(tmp_path):
    first = Path(write(tmp_path / "a.mp3", tune(2, 22_050), 22_050))
    second = Path(write(tmp_path / "b.mp3", np.tile(tune(3, 48_000), (2, 1)), 48_000))
    first.write_bytes(first.read_bytes() + second.read_bytes())
    assert len(read_waveform(first)) / 16_000 == pytest.approx(5, abs=0.2)


@pytest.fixture
def links(tmp_path):
    """Ogg files that differ in channels, codec and rate."""
    return [
        Path(write(tmp_path / "a.opus", tune(1, 48_000), 48_000)),
        Path(write(tmp_path / "b.opus", np.tile(tune(2, 48_000, seed=1), (2, 1)), 48_000)),
        Path(write(tmp_path / "c.ogg", tune(1, 22_050, seed=2), 22_050)),
    ]


@pytest.mark.parametrize("chunk", [container.CHUNK, 7])
def test_a_chained_ogg_file_gives_all_its_links(tmp_path, monkeypatch, links, chunk):
    monkeypatch.setattr(container, "CHUNK", chunk)
    (tmp_path / "chain").write_bytes(b"".join(link.read_bytes() for link in links))
    assert error_of(read_waveform(tmp_path / "chain"), np.concatenate([read_waveform(link) for link in links])) < 0.01


def test_a_link_without_audio_is_named_unless_the_file_is_cut_off_there(tmp_path, links):
    first, second, third = (link.read_bytes() for link in links)
    (tmp_path / "chain").write_bytes(first + second[:60])
    assert np.array_equal(read_waveform(tmp_path / "chain"), read_waveform(links[0]))
    (tmp_path / "chain").write_bytes(first + second[:60] + third)
    with pytest.raises(AudioError, match="part 2 of this chained Ogg file"):
        read_waveform(tmp_path / "chain")


def test_ogg_streams_that_play_together_are_no_chain(tmp_path):
    with av.open(tmp_path / "a.ogg", "w") as container:
        streams = [container.add_stream("flac", 16_000, layout="mono") for _ in range(2)]
        for seed, stream in enumerate(streams):
            frame = av.AudioFrame.from_ndarray(tune(1, seed=seed)[None], "flt", "mono")
            frame.sample_rate, frame.pts = 16_000, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    assert error_of(read_waveform(tmp_path / "a.ogg"), tune(1)) < 1e-3


@pytest.mark.parametrize("name", ["a.mp3", "a.flac", "a.wav", "a.opus"])
def test_a_file_that_is_cut_short_gives_its_beginning(tmp_path, name):
    path = Path(write(tmp_path / name, tune(4)))
    whole = read_waveform(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    part = read_waveform(path)
    assert 16_000 < len(part) < len(whole)
    assert np.array_equal(part[:16_000], whole[:16_000])


@pytest.mark.parametrize(("name", "hole"), [("a.mp3", 400), ("a.flac", 400), ("a.opus", 100_000)])
def test_decoding_goes_on_after_damage(tmp_path, name, hole):
    path = Path(write(tmp_path / name, tune(6)))
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2] + bytes(hole) + data[len(data) // 2 :])
    assert len(read_waveform(path)) / 16_000 > 4.5


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse these names")
@pytest.mark.parametrize("name", ["concat:a|b.flac", "02 ♫ %d.mp3", "-", "not text \udcff.wav"])
def test_a_name_says_nothing_about_how_to_read_a_file(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path(write(tmp_path / "a.m4a", tune(1))).rename(name)
    assert error_of(read_waveform(name), tune(1)) < 1e-3


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mp3", b"", "empty"),
        ("a.flac", b"<html>404 Not Found</html>", "no audio|not audio"),
        ("a.m4a", np.random.default_rng(0).bytes(50_000), "not audio"),
        ("a.mp3", bytes(50_000), "no audio|not audio"),
        ("a.mp3", b"ffconcat version 1.0\nfile song.wav\n", "not audio"),
        ("a.m3u8", b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nsong.wav\n#EXT-X-ENDLIST\n", "not audio"),
    ],
    ids=["empty", "web page", "noise", "zeros", "concat playlist", "stream playlist"],
)
def test_what_is_not_audio_is_refused_and_never_followed(tmp_path, monkeypatch, name, content, cause):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "song.wav", tune(1))
    Path(name).write_bytes(content)
    with pytest.raises(AudioError, match=cause):
        read_waveform(name)


def test_a_file_past_the_length_limit_is_refused_before_its_first_block(tmp_path):
    path, rate, samples = tmp_path / "a.au", 10, 10 * 3600 * (decoding.LONGEST_HOURS + 1)
    path.write_bytes(struct.pack(">4s5I", b".snd", 24, samples, 2, rate, 1) + bytes(samples))
    with pytest.raises(AudioError, match="limit of 24 hours"):
        next(decoding.decode(path))


def test_only_the_first_seconds_can_be_read(tmp_path):
    assert np.array_equal(read_waveform(write(tmp_path / "a.wav", tune(4)), seconds=1.5), tune(1.5))


@pytest.mark.parametrize(
    ("name", "codec"), [("a.wav", None), ("a.flac", None), ("a.mp3", None), ("a.opus", None), ("a.m4a", "aac")]
)
def test_a_stretch_is_that_part_of_the_whole_and_what_precedes_it_is_not_decoded(tmp_path, monkeypatch, name, codec):
    path = write(tmp_path / name, tune(12, 48_000), 48_000, codec)
    whole, seen, gather = read_waveform(path, rate=48_000), [], decoding._gather
    monkeypatch.setattr(decoding, "_gather", lambda frames: gather(seen.append(f.samples) or f for f in frames))
    assert error_of(read_waveform(Stretch(path, 8.25, 10), rate=48_000), whole[396_000:480_000]) < 0.01
    assert sum(seen) < 5 * 48_000
    with pytest.raises(AudioError, match=r"ends at 12\.\d s, before the stretch"):
        read_waveform(Stretch(path, 20))


def test_for_playing_the_channels_stay_apart(tmp_path):
    channels = np.stack([tune(3), tune(3, seed=1)])
    blocks = decoding.decode(Stretch(write(tmp_path / "a.wav", channels), 1, 2), stereo=True)
    assert np.array_equal(np.concatenate(list(blocks)), channels.T[16_000:32_000])
