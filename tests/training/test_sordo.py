from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from collannot_torch.config import load_config
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.training import Corpus, train
from tests.training.songs import collection, label_table, mean_auc, quick

STREAMS = {"pca": "descriptors", "timbre": "mfcc_gaussian", "tempo": "bpm", "semantic": "semantic"}


def four_parts(telling, count=90):
    """Only the part `telling` shows the genre."""
    table = label_table(count)
    genre = {part: torch.arange(count) % 3 if part == telling else torch.randint(3, (count,)) for part in STREAMS}
    code = {part: torch.eye(3)[genre[part]] + 0.1 * torch.randn(count, 3) for part in STREAMS}
    code["timbre"] = torch.cat([code["timbre"], torch.eye(3).flatten().expand(count, -1)], 1)
    code["tempo"] = (90 + 20 * genre["tempo"] + torch.randn(count))[:, None]
    # So many that the semantic stream's own columns get lost in the PCA.
    code["pca"] = code["pca"].repeat(1, 20)
    return Corpus(table, [{STREAMS[part]: code[part][row, None] for part in STREAMS} for row in range(count)])


def test_the_whole_method_is_scikit_learns_scaling_pca_and_neighbours():
    table = label_table(120)
    free = Vocabulary((Category("tags", tuple("abcde"), 0, 5),))
    table = replace(table, vocabulary=free, known=np.ones_like(table.known))
    vectors = torch.randn(150, 12) @ torch.randn(12, 12) * torch.logspace(-2, 2, 12)
    songs = [{"features": torch.cat([vector, torch.ones(1)])[None]} for vector in vectors]
    peer = make_pipeline(MinMaxScaler(), PCA(0.75), KNeighborsRegressor(18))
    votes = 18 * peer.fit(vectors[:120].numpy(), table.present.astype(float)).predict(vectors[120:].numpy())
    chosen = train(Corpus(table, songs[:120]), load_config("sordo-knn")).predict(songs[120:]).chosen
    np.testing.assert_array_equal(chosen, votes > 3.5)


@pytest.mark.parametrize("telling", STREAMS)
def test_the_hybrid_leans_on_the_part_that_tells_the_labels(telling, caplog):
    tagger, new = train(four_parts(telling), quick("sordo-hybrid")), four_parts(telling, 30)
    said = " ".join(caplog.messages).removeprefix("The hybrid distance uses ")
    shares = {part: int(share.rstrip("%")) for part, share in map(str.split, said.split(", "))}
    assert list(shares) == list(STREAMS)
    assert shares[telling] > 50
    assert (tagger.predict(new.songs).chosen[:, :3].numpy() == new.table.present[:, :3]).mean() > 0.95


@pytest.mark.parametrize(
    ("streams", "used", "lacking"),
    [("[descriptors]", "pca 100%;", "timbre, tempo, semantic"), ("[descriptors, bpm]", ", tempo ", "timbre, semantic")],
)
def test_with_the_users_own_features_the_hybrid_says_which_parts_it_uses(streams, used, lacking, caplog):
    train(four_parts("pca"), quick("sordo-hybrid", f"streams={streams}"))
    said = " ".join(caplog.messages)
    assert used in said
    assert f"the features do not supply {lacking}" in said


def test_a_part_that_is_the_same_for_all_songs_gets_no_weight(caplog):
    corpus = four_parts("pca")
    corpus = replace(corpus, songs=[song | {"bpm": torch.tensor([[120.0]])} for song in corpus.songs])
    assert train(corpus, quick("sordo-hybrid")).predict(corpus.songs).scores.isfinite().all()
    assert "tempo 0%" in " ".join(caplog.messages)


@pytest.mark.parametrize(("signal", "lowest", "highest"), [(2.0, 0.95, 1), (0.0, 0, 0.65)])
def test_without_a_backbone_the_classifiers_are_cross_fitted_on_the_labels(signal, lowest, highest):
    corpus = replace(collection(90, signal=signal), settings=FeatureSettings(("sordo",)))
    model = train(corpus, quick("sordo-hybrid")).model
    assert lowest < mean_auc(corpus.table, model.semantic.cpu()) <= highest
