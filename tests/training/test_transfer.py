from dataclasses import replace

import numpy as np
import pytest
import torch

from collannot_torch import Category, Tagger, Vocabulary
from collannot_torch.training import train
from tests.training.songs import collection, mean_auc, quick

NEW = collection(seed=2)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    path = tmp_path_factory.mktemp("base") / "base.safetensors"
    train(collection(), quick("fast")).save(path)
    return path


def test_a_model_is_fine_tuned_on_some_of_its_labels_and_keeps_the_others(tmp_path):
    def moods(corpus):
        return replace(corpus, table=corpus.table.with_labels(np.arange(5) >= 3))

    confused = collection()
    confused.table.present[:, 4] = np.roll(confused.table.present[:, 4], 1) & confused.table.known[:, 4]
    first = train(confused, quick("fast", "kernel.linear=true"))
    first.save(path := tmp_path / "first.safetensors")
    tagger = train(moods(collection(seed=1)), quick("fast", f"start={path}", "fine_tuning.learning_rate=0.02"))
    scores = tagger.predict(NEW.songs).scores
    assert mean_auc(moods(NEW).table, first.predict(NEW.songs).scores[:, 3:]) < 0.85
    assert mean_auc(moods(NEW).table, scores[:, 3:]) > 0.93
    assert (scores[:, :3].argmax(1) == torch.arange(48) % 3).float().mean() > 0.9
    assert tagger.was_trained_on([collection().songs[0], NEW.songs[0]]).tolist() == [True, False]


def test_new_labels_extend_a_model_whose_own_answers_stay_and_make_way_for_the_name(base, tmp_path):
    few = collection(9, seed=1)
    table = few.table.with_labels(np.arange(5) < 3)
    table = replace(table, vocabulary=Vocabulary((Category("Genre", ("Polka", "Doom", "Bop"), 1, 1),)))
    train(replace(few, table=table), quick("fast", f"start={base}")).save(tmp_path / "extended.safetensors")
    tagger = Tagger.load(tmp_path / "extended.safetensors")
    assert [category.name for category in tagger.vocabulary.categories] == ["base_genre", "mood", "Genre"]
    before, after = Tagger.load(base).predict(NEW.songs), tagger.predict(NEW.songs)
    torch.testing.assert_close((after.scores[:, :5], after.chosen[:, :5]), before[:2])
    assert (after.chosen[:, 5:].numpy() == NEW.table.present[:, :3]).mean() > 0.95
