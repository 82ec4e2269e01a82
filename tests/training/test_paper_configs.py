import numpy as np
import pytest
import torch

from collannot_torch import Tagger
from collannot_torch.audio.recording import read_waveform
from collannot_torch.training import load_songs, train
from tests.training.songs import PAPER_CONFIGS, collection, mean_auc, quick, tunes


@pytest.mark.parametrize("name", PAPER_CONFIGS)
def test_each_config_learns_and_its_file_tags_new_songs_within_the_counts(name, tmp_path):
    new, tagger = collection(24, seed=1), train(collection(), quick(name))
    tagger.save(tmp_path / "model.safetensors")
    np.savez(tmp_path / "new.npz", **{n: song["features"] for n, song in zip(new.table.songs, new.songs, strict=True)})
    annotations = Tagger.load(tmp_path / "model.safetensors").tag(tmp_path / "new.npz")
    scores = torch.tensor([[p for own in song["scores"].values() for p in own.values()] for song in annotations])
    torch.testing.assert_close(scores, tagger.predict(new.songs).scores)
    assert mean_auc(new.table, scores) > 0.9
    genres = [genre for song in annotations for genre in song["labels"]["genre"]]
    assert (np.array(genres) == ["folk", "metal", "jazz"] * 8).mean() > 0.9
    assert ("collective" in name) == any(len(v) for key, v in tagger.state_dict().items() if key.endswith("edges"))


@pytest.mark.parametrize("name", ["duan-gmm", "sordo-hybrid"])
def test_trained_on_audio_it_scores_a_file_as_it_does_its_waveform(name, tmp_path):
    table = tunes(tmp_path)
    config = quick(name)
    tagger = train(load_songs(table, config.features), config).cpu()
    (annotation,) = tagger.tag(table.songs[0])
    assert annotation["labels"]["genre"] == ["folk"]
    scores = torch.tensor([p for own in annotation["scores"].values() for p in own.values()])
    torch.testing.assert_close(tagger(torch.tensor(read_waveform(table.songs[0]))[None])[0], scores, atol=1e-4, rtol=0)


def test_with_musicnn_among_the_features_its_tags_replace_sordos_own_classifiers(musicnn_weights, tmp_path):
    table = tunes(tmp_path, 6)
    config = quick("sordo-hybrid", "features.sets=[sordo, musicnn]")
    corpus = load_songs(table, config.features)
    model = train(corpus, config).model.cpu()
    tags = [torch.cat([song["msd_tags"], song["mtt_tags"]], 1).sigmoid().mean(0) for song in corpus.songs]
    assert model.placement.classifiers is None
    assert len(model.placement.projection.mean) == corpus.songs[0]["descriptors"].shape[1] + 100
    torch.testing.assert_close(model.semantic, torch.stack(tags))
