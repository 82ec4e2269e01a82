from dataclasses import replace

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.training import load_songs, train
from tests.training.songs import mean_auc, quick, tunes


@pytest.mark.filterwarnings("error")
def test_the_log_has_scores_matrices_a_map_and_clips_whatever_the_labels_are_called(tmp_path):
    awkward = Vocabulary((Category("genre", ("$x_", "演歌", "a\tb"), 1, 1), Category("mood", ("calm", "dark"), 0, 2)))
    table = replace(tunes(tmp_path), vocabulary=awkward, splits=np.array(["train"] * 12 + ["valid"] * 6))
    config = quick("duan-collective-crf")
    corpus = load_songs(table, config.features)
    tagger = train(corpus, config, run_folder=tmp_path / "runs")

    (folder,) = (tmp_path / "runs").iterdir()
    events, valid = EventAccumulator(str(folder)).Reload(), corpus.subset(range(12, 18))
    assert {"held out/F of genre", "train/loss", "valid/loss"} <= set(events.Tags()["scalars"])
    expected = 100 * mean_auc(valid.table, tagger.predict(valid.songs).scores)
    for name in ("valid/AUC", "held out/AUC"):
        assert events.Scalars(name)[-1].value == pytest.approx(expected, abs=0.01)
    assert b"gmm.components" in events.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    assert events.Tags()["images"] == ["labels/NormMI", "labels/coupling"]
    assert len(events.Tags()["audio"]) == 4
    (metadata,) = folder.rglob("metadata.tsv")
    header, *rows = (line.split("\t") for line in metadata.read_text("utf-8").splitlines())
    assert header == ["song", "genre", "mood"]
    assert [row[:2] for row in rows[:3]] == [["12.wav", "$x_"], ["13.wav", "演歌"], ["14.wav", "a b"]]
    assert len(rows) == 6
