import math
from pathlib import Path

import numpy as np
import pytest
import torch
from torchaudio.functional import resample

from collannot_torch import Tagger
from collannot_torch.audio.recording import read_waveform
from collannot_torch.config import load_config
from collannot_torch.io.files import PACKAGE
from collannot_torch.labels import load_vocabulary
from collannot_torch.models.header import READY_MADE, read_header
from scripts.ready_made.evidence import CONFLICTS, QUESTIONS, VOCABULARY
from scripts.ready_made.regression import Regression
from scripts.ready_made.songs import words_of
from tests.audio.sounds import write

NAMES = ("default", "fast")
CLIPS = PACKAGE / "clips"
GAMES = Path("/usr/share/games")


@pytest.fixture(params=NAMES)
def tagger(request):
    if request.param == "default":
        request.getfixturevalue("musicnn_weights")
    return Tagger.load(request.param, "cpu")


def scores_of(tagger, waveform):
    with torch.no_grad():
        scores = tagger(torch.as_tensor(waveform, dtype=torch.float32)[None])[0]
    return dict(zip(tagger.vocabulary.names, scores.tolist(), strict=True))


def answer(label, data_set, **row):
    question = next(question for question in QUESTIONS if VOCABULARY.names[question.label] == label)
    return question.answer(words_of(data_set, row))


@pytest.mark.parametrize("name", NAMES)
def test_a_model_is_small_and_built_from_todays_config_and_evidence(name):
    path = READY_MADE / f"{name}.safetensors"
    header = read_header(path)
    assert path.stat().st_size < 1_400_000
    assert (header.settings, header.vocabulary, header.conflicts) == (load_config(name).features, VOCABULARY, CONFLICTS)


def test_the_vocabulary_has_table_1s_categories_but_production_and_the_card_measures_each_label():
    expected = [category.name for category in load_vocabulary("duan2008").categories if category.name != "production"]
    assert [category.name for category in VOCABULARY.categories] == expected
    card = (PACKAGE.parent / "docs" / "model-card.md").read_text(encoding="utf-8")
    assert all("| {} {} ".format(*VOCABULARY.labels[question.label]) in card for question in QUESTIONS)


def test_the_example_clips_are_described_as_what_they_imitate(tagger):
    club, nocturne, trio = (song["labels"] for song in tagger.tag(CLIPS))
    assert (club["genre"][0], club["vocal"], club["tempo"]) == ("Electronica", ["No"], ["Fast"])
    assert ("Jazz" in trio["genre"], trio["vocal"], trio["affective"]) == (True, ["No"], ["Positive"])
    assert (nocturne["genre"], nocturne["vocal"], nocturne["arousal"]) == (["Classical"], ["No"], ["Weak"])
    assert "AcousticPiano" in nocturne["instrument"]


@pytest.mark.parametrize("name", NAMES)
def test_any_features_get_an_answer_in_every_category_and_no_singer_on_an_instrumental(name):
    tagger = Tagger.load(name, "cpu")
    scalings = [summary.standardise for summary in tagger.model.summaries]
    streams = dict(zip(tagger.header.layout, scalings, strict=True))
    songs = [
        {name: s.mean + 3 * torch.randn(1, len(s.mean)) / s.scale.clamp(min=1e-3) for name, s in streams.items()}
        for _ in range(200)
    ]
    scores, chosen = tagger.predict(songs)
    for category, span in zip(VOCABULARY.categories, VOCABULARY.spans, strict=True):
        assert 1 <= chosen[:, span].sum(1).min() <= chosen[:, span].sum(1).max() <= category.most
    male, female, nobody = (VOCABULARY.find("vocal", label) for label in ("Male", "Female", "No"))
    assert chosen[:, [male, female, nobody]].any(0).all()
    assert not (chosen[:, nobody] & (chosen[:, male] | chosen[:, female])).any()
    assert (scores[:, nobody] + scores[:, male]).max() < 1.05


def test_a_quiet_mp3_scores_as_its_original_does(tagger, tmp_path):
    waveform = read_waveform(CLIPS / "nocturne.opus", 10)
    quiet = resample(torch.from_numpy(waveform / 4), 16_000, 48_000, lowpass_filter_width=64).numpy()
    copy = read_waveform(write(tmp_path / "copy.mp3", quiet, 48_000))
    assert scores_of(tagger, copy) == pytest.approx(scores_of(tagger, waveform), abs=0.1)


@pytest.mark.parametrize("slope", [0, 0.7])
def test_noise_gets_no_confident_genre(tagger, slope):
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=160_000))
    scores = scores_of(tagger, np.fft.irfft(spectrum / (100 + np.arange(len(spectrum))) ** slope))
    assert max(score for name, score in scores.items() if name.startswith("genre.")) < 0.5


@pytest.mark.parametrize(
    "song", ["wesnoth/1.16/data/core/music/knalgan_theme.ogg", "singularity/music/Aberrations.ogg"]
)
def test_instrumental_game_music_is_no_pop_and_has_no_male_singer(tagger, song, tmp_path):
    if not (GAMES / song).exists():
        pytest.skip("needs Debian's wesnoth-1.16-music and singularity-music")
    (described,) = tagger.tag(write(tmp_path / "start.wav", read_waveform(GAMES / song, 90)))
    assert "Pop" not in described["labels"]["genre"]
    assert "Male" not in described["labels"]["vocal"]


def test_pop_rock_says_nothing_of_pop_or_rock_alone():
    for label in ("genre.Pop", "genre.RockRoll", "genre.HardRock", "genre.Metal"):
        assert math.isnan(answer(label, "4q", genre="Jazz;Pop/Rock"))
        assert answer(label, "4q", genre="Jazz") == 0
    assert answer("genre.Pop", "emotify", genre="pop") == 1


def test_a_data_set_does_not_deny_a_label_that_it_never_gives():
    assert math.isnan(answer("genre.Classical", "4q", genre="Jazz"))
    assert math.isnan(answer("genre.Jazz", "4q", genre=""))
    assert math.isnan(answer("tonality.Major", "gtzan", genre="blues", key="A minor"))


def test_the_regression_learns_neither_a_data_sets_mark_nor_a_codecs():
    sets, truth = torch.arange(400) % 2, torch.randn(400)
    music, mark, fragile = truth + 0.3 * torch.randn(400), sets + 0.1 * torch.randn(400), truth
    songs = torch.stack([music, mark, fragile], 1)
    shifts = torch.tensor([0, 0, 5.0]) * torch.randn(100, 1)
    regression = Regression(songs, torch.ones(3), shifts, sets, artists=torch.arange(400))
    fitted, _ = regression.fit((truth + 3 * sets)[:, None], torch.tensor(1.0))
    of_music, of_mark, of_fragile = fitted.weight[:, 0].tolist()
    assert (of_music, of_fragile) == pytest.approx((1 / 1.09, 0), abs=0.1)
    assert abs(of_mark) < 0.5  # Ordinary least squares would give it nearly 3.
