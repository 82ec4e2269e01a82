import math
from pathlib import Path

import numpy as np
import pytest
import torch
from torchaudio.functional import resample

from collannot_torch import Tagger
from collannot_torch.audio.recording import read_waveform
from collannot_torch.config import load_config
from collannot_torch.errors import CollannotError
from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.singing import TEXTURE, SingingDetector
from collannot_torch.features.streams import Steps, collate
from collannot_torch.features.summary import summarise
from collannot_torch.io.files import PACKAGE
from collannot_torch.models.header import READY_MADE, read_header
from collannot_torch.models.vetoes import excess
from scripts.ready_made import sounds
from scripts.ready_made.card import calibration_error
from scripts.ready_made.clips import Clip
from scripts.ready_made.models import OVERRIDES, kept_without
from scripts.ready_made.tables import VOCABULARY, targets_of
from tests.audio.sounds import write

CLIPS = PACKAGE / "clips"
GAMES = Path("/usr/share/games")


@pytest.fixture(params=OVERRIDES)
def tagger(request):
    if request.param == "default":
        request.getfixturevalue("musicnn_weights")
    return Tagger.load(request.param, "cpu")


def row_for(*words):
    clip = Clip("song", "artist", 0, frozenset(words))
    return targets_of(clip, {"song": dict.fromkeys(("msd_tags", "mtt_tags"), torch.full((1, 50), -3.0))})


@pytest.mark.parametrize("name", OVERRIDES)
def test_a_model_is_small_linear_and_built_from_todays_config_and_vocabulary(name):
    path = READY_MADE / f"{name}.safetensors"
    header = read_header(path)
    assert path.stat().st_size < 1_400_000
    assert (header.settings, header.vocabulary) == (load_config(name, OVERRIDES[name]).features, VOCABULARY)
    assert header.config.kernel.linear
    assert all(stream.startswith(("texture_", "msd_", "mtt_")) for stream in header.layout)


@pytest.mark.parametrize(
    ("word", "label"),
    [
        ("hip-hop", "genre.Hip-Hop"),
        ("rap", "genre.Hip-Hop"),
        ("rnb", "genre.R&B"),
        ("dnb", "style.Drum & Bass"),
        ("drum and bass", "style.Drum & Bass"),
        ("chill", "mood.Calm"),
        ("instrumental", "vocal.Instrumental"),
        ("AcousticGuitar", "instrument.Acoustic Guitar"),
    ],
)
def test_everyday_words_find_their_label(word, label):
    assert [VOCABULARY.names[place] for place in VOCABULARY.search(word)] == [label]


def test_the_example_clips_are_described_as_what_they_imitate(tagger):
    club, nocturne, trio = (song["labels"] for song in tagger.tag(CLIPS))
    assert [song["genre"][0] for song in (club, nocturne, trio)] == ["Electronic", "Classical", "Jazz"]
    assert [song["vocal"] for song in (club, nocturne, trio)] == [["Instrumental"]] * 3
    assert {"Synthesizer", "Drums"} <= set(club["instrument"])
    assert "Calm" in nocturne["mood"]
    assert "Piano" in nocturne["instrument"]


@pytest.mark.parametrize("name", OVERRIDES)
def test_answers_never_contradict_each_other_whatever_the_features(name):
    tagger = Tagger.load(name, "cpu")
    scalings = dict(zip(tagger.header.layout, (own.standardise for own in tagger.model.statistics), strict=True))
    songs = [
        {name: s.mean + 3 * torch.randn(1, len(s.mean)) / s.scale.clamp(min=1e-3) for name, s in scalings.items()}
        for _ in range(100)
    ]
    music = [song for song in tagger.annotate(songs, [{"bpm": 130.0, "key": "C major"}] * 100) if "bpm" in song]
    assert len(music) > 50
    for labels, scores in ((song["labels"], song["scores"]) for song in music):
        assert (labels["kind"], labels["tempo"], labels["tonality"]) == (["Music"], ["Fast"], ["Major"])
        assert labels["vocal"] == ["Instrumental"] or "Instrumental" not in labels["vocal"]
        assert "Metal" not in labels["style"] or "Rock" in labels["genre"]
        assert scores["style"]["House"] <= scores["genre"]["Electronic"] + 1e-6


def test_a_known_genre_moves_the_other_categories(tagger):
    song = tagger.listen(read_waveform(CLIPS / "trio.opus", 10))
    rock, classical = tagger.annotate([song] * 2, [{"genre": ["Rock"]}, {"genre": ["Classical"]}])
    assert rock["scores"]["instrument"]["Electric Guitar"] > 1.2 * classical["scores"]["instrument"]["Electric Guitar"]


def test_a_quiet_mp3_scores_as_its_original_does(tagger, tmp_path):
    waveform = read_waveform(CLIPS / "nocturne.opus", 10)
    quiet = resample(torch.from_numpy(waveform / 4), 16_000, 48_000, lowpass_filter_width=64).numpy()
    original, copy = tagger.tag([waveform, write(tmp_path / "copy.mp3", quiet, 48_000)])
    for category in ("kind", "genre", "mood", "vocal", "instrument"):
        assert copy["scores"][category] == pytest.approx(original["scores"][category], abs=0.1)


@pytest.mark.parametrize("slope", [0, 0.7])
def test_noise_is_noise_and_gets_nothing_else(tagger, slope):
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=160_000))
    noise = np.fft.irfft(spectrum / (100 + np.arange(len(spectrum))) ** slope)
    (said,) = tagger.tag([noise / abs(noise).max()])
    assert {category: labels for category, labels in said["labels"].items() if labels} == {"kind": ["Noise"]}
    assert not {"bpm", "key", "values"} & said.keys()


def test_instrumental_game_music_is_no_pop_and_has_no_singer(tagger):
    songs = [GAMES / "wesnoth/1.16/data/core/music/knalgan_theme.ogg", GAMES / "singularity/music/Aberrations.ogg"]
    if not all(song.exists() for song in songs):
        pytest.skip("needs Debian's wesnoth-1.16-music and singularity-music")
    orchestral, electronic = (song["labels"] for song in tagger.tag(songs))
    assert orchestral["vocal"] == electronic["vocal"] == ["Instrumental"]
    assert "Pop" not in orchestral["genre"]
    assert electronic["genre"][0] == "Electronic"


def test_the_excess_is_the_top_quarters_lead_over_the_mean_whatever_the_padding():
    rows = [[5, 9, 9, 9, 9], [-1, 7, -3, -8, 9], [-2, -6, -9, 9, 9], [0, 4, 0, 6, 0]]
    sections = Steps(torch.tensor(rows).float()[..., None], torch.tensor([1, 4, 3, 5]))
    assert excess(sections, -1).tolist() == pytest.approx([0, 7 - 1, 0, 5 - 2], abs=1e-6)


def test_one_sung_section_of_four_gives_a_singer_from_sections_summary_and_program(tmp_path):
    tagger, detector = Tagger.load("fast", "cpu"), SingingDetector()
    heard = tagger.listen(read_waveform(CLIPS / "trio.opus", 10))
    band = torch.cat([heard[name] for name in TEXTURE], 1)
    towards_singing = detector.weight / detector.scale / detector.weight.square().sum()
    rows = torch.cat([band, band + (6 - heard["singing_logit"]) * towards_singing, band, band])
    song = dict(zip(TEXTURE, rows.split([heard[name].shape[1] for name in TEXTURE], 1), strict=True))
    means = {name: steps.mean(0, keepdim=True) for name, steps in song.items()}
    whole = song | {"singing_logit": detector(collate([song]))["singing_logit"].values[0]}
    summary = {name: torch.from_numpy(steps) for name, steps in summarise(whole).items()}

    assert tagger.annotate([means])[0]["labels"]["vocal"] == ["Instrumental"]
    assert tagger.annotate([summary])[0]["labels"]["vocal"] in (["Male"], ["Female"], ["Male", "Female"])
    scores, place = tagger.score(collate([song])), VOCABULARY.place("vocal.Instrumental")
    assert torch.allclose(tagger.score(collate([summary])), scores, atol=1e-4)
    reasons = [tagger.explain(features)[place] for features in (summary, means)]
    assert reasons[0]["probability"] == pytest.approx(scores[0, place].item(), abs=1e-4)
    assert reasons[0]["audio"] < reasons[1]["audio"] - 3
    tagger.export(tmp_path / "fast.pt2")
    streams = {name: tuple(collate([song])[name]) for name in tagger.header.layout}
    assert torch.allclose(torch.export.load(tmp_path / "fast.pt2").module()(streams), scores, atol=1e-4)


def test_singing_needs_the_texture_before_it():
    with pytest.raises(CollannotError, match="texture"):
        FeatureExtractor(FeatureSettings(("singing", "texture")))


def test_a_data_set_denies_only_the_labels_that_it_gives():
    jazz = row_for("music", "4q", "4q.has.genre", "4q.jazz")
    assert (jazz["genre.Jazz"], jazz["genre.Blues"]) == (1, 0)
    assert 0 < jazz["genre.Classical"] < 0.5
    assert math.isnan(row_for("music", "4q", "4q.has.genre", "4q.electronic")["style.House"])
    assert math.isnan(row_for("speech")["genre.Hip-Hop"])


def test_a_row_keeps_the_vocabularys_rules():
    row = row_for("music", "4q", "4q.has.genre", "4q.jazz", "4q.happy", "4q.sad", "ishkur.house")
    assert row["genre.Electronic"] == 1
    assert row["mood.Happy"] + row["mood.Sad"] <= 1


def test_leaving_out_a_clip_leaves_out_its_artist_and_all_that_was_made_from_either():
    song, sibling, other = (Clip(path, artist, 0, frozenset()) for path, artist in ("1a", "2a", "3b"))
    mixture = Clip("4", "b", 0, frozenset(), sources=(other, sibling))
    assert kept_without([song, sibling, other, mixture], {song}) == [False, False, True, False]


def test_the_voice_comes_out_of_a_karaoke_song_without_its_band():
    times = np.arange(32_000) / 16_000
    voice, band = np.sin(2 * np.pi * 440 * times), np.random.default_rng(0).normal(size=len(times))
    alone = sounds.voice_alone(voice + 0.7 * band, band)[: len(times)]
    assert np.std(alone - voice) < 0.05 * np.std(voice)


def test_the_calibration_error_is_the_mean_gap_between_probability_and_frequency():
    sure, unsure = (np.full(10, 0.95), np.arange(10) < 5), (np.full(30, 0.25), np.arange(30) < 9)
    assert calibration_error([sure, unsure]) == pytest.approx((10 * 0.45 + 30 * 0.05) / 40)
