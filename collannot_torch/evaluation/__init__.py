"""How well taggers agree with a label table, and whether their differences are more than chance."""

from collannot_torch.evaluation.comparison import Difference, Evaluation, compare
from collannot_torch.evaluation.runs import evaluate
from collannot_torch.labels.measures import Measures, Predicted, measure

__all__ = ["Difference", "Evaluation", "Measures", "Predicted", "compare", "evaluate", "measure"]
