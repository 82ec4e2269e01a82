"""Training sets so small that holding out an artist, or a song, takes a label away."""

import numpy as np
import pytest
import torch

from collannot_torch import Category, Vocabulary
from collannot_torch.config import load_config
from collannot_torch.features.streams import Stacked
from collannot_torch.labels import LabelTable
from collannot_torch.labels.vocabulary import Value
from collannot_torch.training import Corpus, train

CONFIG = load_config("fast", ["crf.steps=30"])


def corpus(genres, artists, points):
    present = np.eye(max(genres) + 1, dtype=bool)[genres]
    vocabulary = Vocabulary((Category("genre", tuple("abcde"[: present.shape[1]]), 1, 1),))
    table = LabelTable(tuple(map(str, range(len(genres)))), False, vocabulary, present, present | True, artists)
    return Corpus(table, [{"point": torch.tensor(point[None], dtype=torch.float32)} for point in points])


def clusters(genres, artists, seed):
    centres = np.eye(max(genres) + 1)[genres]
    return corpus(genres, artists, np.random.default_rng(seed).normal(centres, 0.1))


@pytest.mark.parametrize(
    ("genres", "artists", "message"),
    [
        ([0, 1], [0, 1], "one song each"),
        ([0, 1, 0], [0, 1, 2], "one song each"),
        ([0, 1, 2, 3, 4], [0, 1, 2, 3, 4], "one song each"),
        ([0, 1, 2, 3, 4] * 4, [0, 1, 2, 3, 4] * 4, "one artist each"),
        ([0] * 6 + [1] * 6, [0] * 6 + [1, 2, 3, 4, 5, 6], "one artist each"),
    ],
)
def test_a_label_of_one_artist_or_song_is_learnt_and_not_its_opposite(genres, artists, message, caplog):
    tagger = train(clusters(genres, np.array(artists), 0), CONFIG)
    new = clusters(genres, np.array(artists), 1)
    assert (tagger.predict(new.songs).chosen.numpy() == new.table.present).mean() > 0.9
    assert message in " ".join(caplog.messages)


def test_labels_of_several_artists_bring_no_message(caplog):
    train(clusters([0, 1] * 3, np.arange(6), 0), CONFIG)
    assert not " ".join(caplog.messages)


def test_held_out_scores_that_contradict_the_labels_are_not_turned_round(caplog):
    """Every song is as far from all others, so leaving it out only makes its own label rarer."""
    songs = corpus([0, 1] * 4, np.arange(8), np.eye(8))
    scores = train(songs, CONFIG).predict(songs.songs).scores.numpy()
    assert ((scores > 0.5) == songs.table.present).all() and abs(scores - 0.5).max() < 0.25
    assert "little but a guess" in " ".join(caplog.messages)


def test_neither_a_category_nor_a_value_is_turned_round_beside_one_that_can_be_heard(caplog):
    heard, unheard = np.arange(16) % 2, np.arange(16) // 2 % 2
    present = np.column_stack([heard, unheard]).astype(bool)
    categories = (Category("heard", ("a",), 0, 1), Category("unheard", ("b",), 0, 1))
    vocabulary, values = Vocabulary(categories, values=(Value("depth", 0, 1),)), np.float32(unheard[:, None])
    table = LabelTable(
        tuple(map(str, range(16))), False, vocabulary, present, present | True, np.arange(16), values=values
    )
    songs = Stacked({"song": np.eye(16), "sound": heard[:, None]})
    scores, _, said = train(Corpus(table, songs), CONFIG).predict(songs)
    for column in (scores[:, 1], said[:, 0]):
        assert column[unheard == 1].mean() > column[unheard == 0].mean()
    assert "told apart in unheard, depth, so" in " ".join(caplog.messages)
