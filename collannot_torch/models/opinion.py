"""What every model says about a batch of songs."""

from typing import NamedTuple

from collannot_torch.inference import Potentials


class Opinion(NamedTuple):
    """The two are the same for a CRF. The papers' GMMs and votes decide by scores that are no probabilities."""

    belief: Potentials
    """Its marginals are the reported probabilities."""
    ballot: Potentials
    """Its MAP assignment is the model's own choice of labels."""
