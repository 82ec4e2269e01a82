"""The songs that are never trained on: they calibrate the model, and say how good it is."""

import numpy as np
import torch
from torch import Tensor

from collannot_torch.labels.measures import Predicted, measure
from collannot_torch.models.decision import Decision
from collannot_torch.models.end_to_end import EndToEnd
from collannot_torch.models.header import Header
from collannot_torch.training.decision import fit_decision
from collannot_torch.training.job import Job

CALIBRATION_PENALTY = 10.0
"""On the squared corrections, beside the loss summed over songs and labels. It matters only for a handful of songs."""


class HeldOut:
    def __init__(self, job: Job) -> None:
        self.job, self.corpus = job, job.corpus.subset(job.watched.cpu().numpy())
        self.present, self.known = job.present[job.watched], job.known[job.watched]
        self.decision = Decision(Header(job.config, job.vocabulary, job.layout, reads_audio=False)).to(job.run.device)

    def logits(self, model: EndToEnd) -> Tensor:
        return torch.cat([model.logits(batch) for batch in self.corpus.batches(self.job.layout, self.job.run.device)])

    def calibrate(self, model: EndToEnd) -> Tensor:
        """Give the head the temperature and the offset that suit these songs best, and return their new logits.

        All labels share the two numbers, so that they can overfit neither these songs nor the thresholds set on them.
        """
        logits = self.logits(model)
        centre, corrections = logits.mean(0), logits.new_zeros(2, requires_grad=True)
        optimiser = torch.optim.LBFGS([corrections], max_iter=8, line_search_fn="strong_wolfe")

        def corrected(values: Tensor) -> Tensor:
            return centre + (values - centre) * corrections[0].exp() + corrections[1]

        def objective() -> Tensor:
            penalty = CALIBRATION_PENALTY * corrections.square().sum() / self.known.sum()
            loss = self.loss(model, corrected(logits)) + penalty
            (corrections.grad,) = torch.autograd.grad(loss, corrections)
            return loss.detach()

        optimiser.step(objective)
        model.head.weight.mul_(corrections[0].exp())
        model.head.bias.copy_(corrected(model.head.bias))
        return corrected(logits)

    def loss(self, model: EndToEnd, logits: Tensor) -> Tensor:
        return model.crf.loss(logits, self.present, self.known)

    def scores(self, model: EndToEnd, logits: Tensor) -> dict[str, float]:
        """The loss per label, then F and AUC in percent, overall and for each category."""
        probabilities = model.crf(logits).sigmoid()
        fit_decision(self.decision, probabilities, self.known, self.job.base_rates)
        chosen = self.decision.for_expected_f(probabilities)
        measures = measure(self.corpus.table, Predicted(probabilities.cpu().numpy(), chosen.cpu().numpy()))
        scores = {"loss": float(self.loss(model, logits)), "F": measures.f, "AUC": measures.auc}
        for category, labels in measures.by_label.items():
            scores[f"F of {category}"] = measures.by_category[category].f
            if defined := [label.auc for label in labels.values() if not np.isnan(label.auc)]:
                scores[f"AUC of {category}"] = float(np.mean(defined))
        return scores
