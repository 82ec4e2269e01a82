"""A finished tagger, and what it says of songs that it did not learn from."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from collannot_torch.inference.decision import Prediction
from collannot_torch.labels import LabelTable, group_folds
from collannot_torch.labels.measures import Measures, Predicted, measure
from collannot_torch.training.data import Corpus, Targets
from collannot_torch.training.datamodule import FEWEST_SONGS, SongDataModule
from collannot_torch.training.duan import prepare_mixtures
from collannot_torch.training.gradient import GradientTraining
from collannot_torch.training.ridge import bear_holding_out
from collannot_torch.training.run import Run

FOLDS = 3


class Trained:
    """What `fit` returns. Scores are computed when they are first asked for.

    `initial` holds the values from which the module's parameters started, if its data is cross-fitted.
    """

    def __init__(
        self, module: GradientTraining, data: SongDataModule, initial: list[Tensor] | None, best: bool
    ) -> None:
        self.tagger = module.to_tagger(data, best=best)
        self.has_valid = data.holds_out
        self._module, self._data, self._initial = module, data, initial

    @property
    def table(self) -> LabelTable:
        """The songs of `held_out`: the training songs, a fold of them for mixtures, or for a network the valid ones."""
        return self._left_out[0]

    @property
    def held_out(self) -> Prediction:
        """The prediction for each row of `table`, on the CPU, by a model that has not learnt from the row's artist."""
        return self._left_out[1]

    @cached_property
    def tested(self) -> tuple[LabelTable, Prediction]:
        """The validation songs if there are any, and else those of `held_out`, with what is said of them."""
        valid = self._data.valid
        return (valid.table, self._predict(valid)) if self.has_valid else self._left_out

    @cached_property
    def measures(self) -> Measures:
        """How right the answers of `tested` are."""
        table, (scores, chosen, values) = self.tested
        return measure(table, Predicted(scores.numpy(), chosen.numpy()), values.numpy())

    @cached_property
    def untested(self) -> set[str]:
        """The categories of which `measures` says nothing, since their labels mostly rest on one artist each."""
        targets = Targets.of(self._data.train, torch.device("cpu")).labels()
        bear = (bear_holding_out(targets, targets.groups) | self.has_valid).tolist()
        return {category for (category, _), bears in zip(targets.vocabulary.labels, bear, strict=True) if not bears}

    @cached_property
    def _left_out(self) -> tuple[LabelTable, Prediction]:
        data, config = self._data, self._module.tagger.header.config
        songs = data.valid if self._initial is None else data.train
        folds = group_folds(songs.inner_groups(), FOLDS, config.seed)
        taught = [songs.table.labelled[folds != fold].sum() for fold in np.unique(folds)]
        if not self._initial or min(taught) < FEWEST_SONGS:
            return songs.table, self._predict(songs)
        run = Run(device=self.tagger.device, alone=True)
        if config.model in ("kernel", "end-to-end"):
            return songs.table, self._cross_validate_readout(self._initial, folds, run)
        # Cross-fitted mixtures still flatter their songs, since only their last iteration leaves any out.
        original, tested = data.original.train, folds == folds.max()
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(config.seed)
            module, vectors = prepare_mixtures(SongDataModule(original.subset(~tested), seed=config.seed), config, run)
            run.fit(module, vectors, "held-out scores", config.crf.epochs(len(vectors.train.table)))
            tagger, test = module.to_tagger(vectors), original.subset(tested)
        return test.table, tagger.predict(test.songs)

    def _cross_validate_readout(self, initial: list[Tensor], folds: np.ndarray, run: Run) -> Prediction:
        """Ridge regression has left out each artist already, so only the readout is trained anew for each fold."""
        module, data, parts = self._module, self._data, []
        finished = [parameter.detach().clone() for parameter in module.trained]
        try:
            for fold in np.unique(folds):
                self._assign(initial)
                rest = data.train.subset(folds != fold)
                songs = SongDataModule(rest, batch_size=data.batch_size, reveal=data.reveal, seed=data.seed)
                run.fit(
                    module,
                    songs,
                    "held-out scores",
                    1 + module.tagger.header.config.crf.epochs(len(rest.table)) // FOLDS,
                )
                parts.append(self._predict(data.train.subset(folds == fold)))
        finally:
            self._assign(finished)
        places = np.argsort(np.argsort(folds, kind="stable"))
        return Prediction(*(torch.cat(column)[places] for column in zip(*parts, strict=True)))

    @torch.no_grad()
    def _assign(self, values: list[Tensor]) -> None:
        for parameter, value in zip(self._module.trained, values, strict=True):
            parameter.copy_(value)

    @torch.no_grad()
    def _predict(self, songs: Corpus) -> Prediction:
        parts = map(self._module.tagger.decision, self._module.outputs(songs))
        return Prediction(*(torch.cat(column).cpu() for column in zip(*parts, strict=True)))
