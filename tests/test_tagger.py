import json
import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from collannot_torch import Category, CollannotError, Tagger, Vocabulary
from collannot_torch.audio.recording import read_waveform
from collannot_torch.config import load_config
from collannot_torch.errors import AudioError
from collannot_torch.extraction import FeatureFile
from collannot_torch.features.facts import KEYS
from collannot_torch.features.streams import Stacked
from collannot_torch.features.versions import VERSIONS
from collannot_torch.io.files import PACKAGE
from collannot_torch.labels.vocabulary import Value
from collannot_torch.models.header import Header, StreamShape
from tests.audio.sounds import tune, write
from tests.material import GOLDEN, KINDS, made_up_song

SONGS, SONG = GOLDEN / "songs.npz", GOLDEN / "song.flac"


def load(name):
    return Tagger.load(GOLDEN / f"{name}.safetensors", "cpu")


def linear(vocabulary):
    """An untrained tagger of the stream `beats`."""
    config = load_config("fast", ["kernel.linear=true", "kernel.statistics=mean"])
    return Tagger(Header(config, vocabulary, {"beats": StreamShape(6, 30)}, reads_audio=False)).eval()


def with_sections(config, seconds):
    return replace(config, features=replace(config.features, section_seconds=seconds))


def flat(annotation):
    return [score for category in annotation["scores"].values() for score in category.values()]


@pytest.fixture(scope="module")
def listener():
    return load("audio")


@pytest.fixture(params=KINDS)
def tagger(request):
    return load(request.param)


def test_a_saved_tagger_says_exactly_the_same(tagger, tmp_path):
    tagger.save(tmp_path / "new" / "copy.safetensors")
    copy = Tagger.load(tmp_path / "new" / "copy.safetensors", "cpu")
    assert copy.tag(SONGS) == tagger.tag(SONGS)
    assert (copy.header.config, copy.vocabulary) == (tagger.header.config, tagger.vocabulary)


def test_every_label_is_scored_and_the_chosen_keep_their_counts_in_order_of_probability(tagger):
    songs = tagger.tag([SONGS])
    assert [song["id"] for song in songs] == ["s0", "s1", "s2", "s3"]
    for song in songs:
        for category in tagger.vocabulary.categories:
            scores, labels = song["scores"][category.name], song["labels"][category.name]
            assert tuple(scores) == category.labels and all(0 <= score <= 1 for score in scores.values())
            assert category.fewest <= len(labels) <= category.most
            assert labels == sorted(labels, key=scores.get, reverse=True)


def test_a_song_scores_the_same_alone_as_in_a_batch(tagger):
    songs = list(FeatureFile(SONGS).values())
    alone = torch.cat([tagger.predict([song]).scores for song in songs])
    torch.testing.assert_close(tagger.predict(songs).scores, alone, atol=1e-4, rtol=0)


def test_a_given_category_is_closed_for_its_song_alone_in_any_spelling(tagger):
    before, after = tagger.tag(SONGS), tagger.tag(SONGS, given={"s0": {"GENRE": ["rock"], "instrument": []}})
    assert (after[0]["labels"]["genre"], after[0]["labels"]["instrument"]) == (["Rock"], [])
    assert after[0]["scores"]["genre"] == {"Jazz": 0, "Pop": 0, "Rock": 1}
    for old, new in zip(before[1:], after[1:], strict=True):
        assert new["labels"] == old["labels"] and flat(new) == pytest.approx(flat(old), abs=1e-5)


def test_a_given_label_moves_those_that_went_with_it_in_training():
    tagger = load("kernel")
    jazz, rock = (tagger.tag(SONGS, given={"s1": {"genre": [genre]}})[1] for genre in ("Jazz", "Rock"))
    assert jazz["scores"]["mood"]["calm"] > rock["scores"]["mood"]["calm"] + 0.02


@pytest.mark.parametrize(
    ("given", "message"), [({"era": ["1980s"]}, "no category 'era'; it has genre"), ({"genre": ["Ska"]}, "no label")]
)
def test_a_given_name_that_the_model_lacks_is_refused(given, message):
    with pytest.raises(CollannotError, match=message):
        load("crf").tag(SONGS, given={"s0": given})


@pytest.mark.parametrize("given", [None, {"genre": ["Rock"]}])
def test_reasons_add_up_to_the_probability_that_tagging_reports(tagger, given):
    reasons = tagger.explain(FeatureFile(SONGS)["s1"], given)
    song = tagger.tag(SONGS, given={"s1": given or {}})[1]
    assert [reason["probability"] for reason in reasons] == pytest.approx(flat(song), abs=1e-4)
    for reason, (category, label) in zip(reasons, tagger.vocabulary.labels, strict=True):
        log_odds = reason["usual"] + reason["audio"] + sum(reason["others"].values()) + reason["counts"]
        assert 1 / (1 + math.exp(-log_odds)) == pytest.approx(reason["probability"], abs=1e-4)
        assert reason["chosen"] == (label in song["labels"][category])


def test_what_the_audio_says_does_not_depend_on_what_is_given_and_the_pushes_do():
    tagger, song = load("kernel"), FeatureFile(SONGS)["s1"]
    calm = tagger.vocabulary.find("mood", "calm")
    jazz, rock = (tagger.explain(song, {"genre": [genre]})[calm] for genre in ("Jazz", "Rock"))
    assert (jazz["usual"], jazz["audio"]) == (rock["usual"], rock["audio"])
    assert jazz["others"]["genre.Jazz"] > 0 > rock["others"]["genre.Jazz"]


def test_waveforms_score_as_their_file_does_at_any_length_and_padding_and_get_gradients(listener, tmp_path):
    short = Tagger(replace(listener.header, config=with_sections(listener.header.config, 3)), listener.model).eval()
    long = np.concatenate([np.zeros(9000), read_waveform(SONG), tune(7) / 2, np.zeros(5000)])
    files = [write(tmp_path / "long.flac", long), SONG]
    samples = [read_waveform(file) for file in files]
    waveforms = pad_sequence([*map(torch.tensor, samples)], batch_first=True, padding_value=1).requires_grad_()
    scores = short(waveforms, torch.tensor([*map(len, samples)]))
    for own, file, array in zip(scores.tolist(), short.tag(files), short.tag(samples), strict=True):
        assert own == pytest.approx(flat(file), abs=1e-4) and own == pytest.approx(flat(array), abs=1e-4)
        assert (file["bpm"], file["duration"]) == pytest.approx((array["bpm"], array["duration"]))
    scores[:, 0].sum().backward()
    assert waveforms.grad.isfinite().all() and waveforms.grad.any(1).all()
    assert not waveforms.grad[1, len(samples[1]) :].any()


def test_a_silent_array_gets_an_error_and_one_that_is_not_mono_floats_is_refused(listener):
    assert listener.tag([SONG, torch.zeros(16_000)])[1] == {"id": "1", "error": "the audio is silent"}
    for wrong in (np.ones((2, 16_000)), np.ones(16_000, np.int16), np.full(16_000, np.nan)):
        with pytest.raises(CollannotError, match="a waveform is mono"):
            listener.tag(wrong)


def test_features_of_another_version_are_never_fed_to_a_model(listener, monkeypatch):
    monkeypatch.setitem(VERSIONS, "texture", 2)
    with pytest.raises(CollannotError, match="version 1 of the texture features, and this release computes version 2"):
        listener.tag(SONG)


def test_a_summary_gives_the_songs_answer_exactly_where_the_header_says_so():
    songs = list(FeatureFile(SONGS).values())
    means = Stacked({name: torch.stack([song[name].mean(0) for song in songs]) for name in songs[0]})
    assert not any(load(kind).header.summaries_suffice for kind in KINDS)
    tagger = linear(load("kernel").vocabulary)
    assert tagger.header.summaries_suffice
    torch.testing.assert_close(tagger.predict(means), tagger.predict(songs))


def test_words_follow_the_reported_bpm_and_key_and_what_is_not_music_gets_nothing_else():
    categories = (
        Category("kind", ("Music", "Speech"), 1, 1),
        Category("genre", ("Jazz", "Pop"), 1, 1),
        Category("tempo", ("Slow", "Fast"), 0, 1, follows="bpm", bounds=(100,)),
        Category("tonality", ("Major", "Minor"), 0, 1, follows="key"),
    )
    tagger = linear(Vocabulary(categories, values=(Value("energy", 0, 1),), prerequisite="kind.Music"))
    song = {"beats": torch.zeros(1, 6), "bpm": torch.tensor([[130.0]]), "key_scores": torch.eye(24)[21:22]}
    given = [{"genre": ["Jazz"]}, {"kind": ["Music"], "bpm": 65, "key": "C major"}, {"kind": ["Speech"]}]
    heard, corrected, speech = tagger.annotate([song] * 3, given)
    for said, expected in ((heard, (130, "A minor", "Fast", "Minor")), (corrected, (65, "C major", "Slow", "Major"))):
        assert (said["bpm"], said["key"], *said["labels"]["tempo"], *said["labels"]["tonality"]) == expected
        assert 0 <= said["values"]["energy"] <= 1
    assert speech.keys() == {"labels", "scores"}
    assert speech["labels"] == {"kind": ["Speech"], "genre": [], "tempo": [], "tonality": []}


def test_files_are_tagged_in_order_with_their_facts_and_a_bad_one_stops_nothing(listener, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "music/c.flac", tune(4))
    (tmp_path / "music/a.mp3").touch()
    given = {tmp_path / "music/c.flac": {"genre": ["Rock"]}}
    bad, good, named = listener.tag(["music", SONG], given=given, beats=True)
    assert bad.keys() == {"path", "error"} and named["path"] == str(SONG)
    assert (good["duration"], good["scores"]["genre"]["Rock"]) == (pytest.approx(4), 1)
    assert good["bpm"] == pytest.approx(120, rel=0.04)
    assert np.median(np.diff(good["beats"])) == pytest.approx(0.5, abs=0.03)
    with pytest.raises(AudioError, match=r"a\.mp3: the file is empty"):
        listener.explain("music/a.mp3")


def test_a_timeline_follows_a_change_of_style(listener, tmp_path):
    halves = [read_waveform(made_up_song(tmp_path / f"{seed}.flac", seed)) for seed in (0, 2)]
    sections = listener.timeline(write(tmp_path / "mix.flac", np.concatenate(halves)), seconds=3)
    assert [section[edge] for section in sections for edge in ("start", "end")] == pytest.approx([0, 3, 3, 6], abs=0.01)
    assert [section["labels"]["genre"] for section in sections] == [["Jazz"], ["Rock"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda beats: {"beats": beats[:, :5]}, "5 values per step in 'beats', but the model was trained on 6"),
        (lambda beats: {"beats": beats.index_fill(0, torch.tensor(3), torch.nan)}, "'beats' holds NaN"),
        (lambda beats: {"beats": beats[:0]}, r"has the shape \(0, 6\)"),
        (lambda beats: {"beats": beats[0]}, r"has the shape \(6,\)"),
    ],
)
def test_features_that_do_not_fit_the_model_are_refused(change, message):
    song = FeatureFile(SONGS)["s0"]
    with pytest.raises(CollannotError, match=message):
        load("kernel").predict([song | change(song["beats"])])


def test_other_streams_or_audio_for_a_model_of_given_features_are_refused(tmp_path):
    np.savez(tmp_path / "other.npz", a=np.ones((30, 6)))
    with pytest.raises(CollannotError, match=r"needs the streams beats, .*; the features have features"):
        load("kernel").tag(tmp_path / "other.npz")
    with pytest.raises(CollannotError, match="trained on given features"):
        load("kernel").tag(SONG)


WATCHED = """
import json, sys
from collannot_torch import Tagger

unpickled = []
sys.addaudithook(lambda event, names: event == "pickle.find_class" and unpickled.append(names))
songs = [song for model in sys.argv[2:] for song in Tagger.load(model).tag(sys.argv[1])]
print(json.dumps([len(songs), unpickled, sorted({name.partition(".")[0] for name in sys.modules})]))
"""


def test_loading_and_tagging_run_no_pickle_and_import_nothing_of_training():
    models = [GOLDEN / f"{kind}.safetensors" for kind in KINDS]
    result = subprocess.run([sys.executable, "-c", WATCHED, SONGS, *models], capture_output=True, check=True)
    tagged, unpickled, modules = json.loads(result.stdout)
    assert (tagged, unpickled, result.stderr) == (4 * len(KINDS), [], b"")
    assert not {"pytorch_lightning", "lightning_fabric", "torchmetrics", "tensorboard", "matplotlib"} & set(modules)


def test_the_learnt_tempo_and_key_reach_the_annotation():
    (song,) = Tagger.load("fast", "cpu").tag(PACKAGE / "clips" / "trio.opus", beats=True)
    assert song["key"] in KEYS and np.median(np.diff(song["beats"])) == pytest.approx(60 / song["bpm"], rel=0.05)
