"""One quick run on real data, which holds the figures of docs/results.md in place."""

from collannot_torch.config import load_config
from collannot_torch.labels import read_labels
from collannot_torch.labels.measures import Predicted, measure
from collannot_torch.training import load_songs, train


def test_default_keeps_its_accuracy_on_a_fold_of_cal500(data):
    """It scores 69.0, 52.8 and 80.7. The margins leave room for another machine's rounding."""
    table = read_labels(data / "cal500" / "labels.csv")
    corpus, tested = load_songs(table, None, data / "cal500" / "features.npz"), table.folds == 0
    tagger, test = train(corpus.subset(~tested), load_config("default")), corpus.subset(tested)
    scores, chosen, _ = tagger.predict(test.songs)
    measures = measure(test.table, Predicted(scores.numpy(), chosen.numpy()))
    assert measures.f > 68.5 and measures.macro_f > 51.8 and measures.auc > 80.4
