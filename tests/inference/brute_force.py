"""Small problems, and their answers by listing every annotation."""

from itertools import product

import torch

from collannot_torch import Category, Potentials, Vocabulary


def vocabulary_of(*shapes):
    """A category for each `(labels, fewest, most)`."""
    return Vocabulary(
        tuple(Category(f"c{i}", tuple(map(str, range(size))), *count) for i, (size, *count) in enumerate(shapes))
    )


TABLE_1 = vocabulary_of((14, 1, 2), (12, 1, 5), (3, 1, 2), (4, 1, 2), *[(3, 1, 1)] * 5, (2, 1, 1))
SMALL = vocabulary_of((5, 1, 3), (3, 1, 1), (3, 0, 2), (1, 0, 1))
LARGE = vocabulary_of((13, 2, 6), (2, 1, 1))


def random_potentials(vocabulary, songs=8, scale=1.0, strength=None, per_song=False):
    labels = len(vocabulary)
    unary = scale * (torch.randn(songs, labels) + torch.randn(songs, 1))
    if strength is None:
        return Potentials(unary)
    upper = strength * torch.randn(*[songs] * per_song, labels, labels).triu(1)
    return Potentials(unary, upper + upper.mT)


def same_category(vocabulary):
    return torch.block_diag(*(torch.ones(len(c.labels), len(c.labels)) for c in vocabulary.categories))


def keeps_counts(vocabulary, chosen):
    counts = torch.stack([chosen[:, span].sum(1) for span in vocabulary.spans], 1)
    fewest, most = torch.tensor([(c.fewest, c.most) for c in vocabulary.categories]).T
    return ((fewest <= counts) & (counts <= most)).all(1)


def keeps_rules(vocabulary, chosen):
    has = dict(zip(vocabulary.names, chosen.T, strict=True))
    broken = [has[a] & ~has[b] for a, b in vocabulary.implies] + [has[a] & has[b] for a, b in vocabulary.excludes]
    return ~torch.stack([torch.zeros(len(chosen), dtype=torch.bool), *broken]).any(0)


def every_score(vocabulary, potentials, evidence=None):
    """All annotations `(n, labels)` and their float64 scores `(songs, n)`, -inf for those that are not allowed.

    With evidence, each category's count is allowed or else as near to allowed as the evidence lets it be.
    """
    annotations = torch.tensor(list(product([0.0, 1.0], repeat=len(vocabulary))), dtype=torch.float64)
    scores = potentials.unary.double() @ annotations.T
    if potentials.coupling is not None:
        scores = scores + ((annotations @ potentials.coupling.double()) * annotations).sum(-1) / 2
    if evidence is not None:
        contradicts = ((annotations.bool() != evidence.present[:, None]) & evidence.known[:, None]).any(2)
        scores = scores.masked_fill(contradicts, -torch.inf)
    scores = scores.masked_fill(~keeps_rules(vocabulary, annotations.bool()), -torch.inf)
    for category, span in zip(vocabulary.categories, vocabulary.spans, strict=True):
        count = annotations[:, span].sum(1)
        excess = torch.where(scores > -torch.inf, (count - count.clamp(category.fewest, category.most)).abs(), 99)
        scores = scores.masked_fill(excess > excess.amin(1, keepdim=True), -torch.inf)
    return annotations, scores


def true_marginals(vocabulary, potentials, evidence=None):
    annotations, scores = every_score(vocabulary, potentials, evidence)
    return (scores.softmax(1) @ annotations).float()


def true_best(vocabulary, potentials, evidence=None):
    annotations, scores = every_score(vocabulary, potentials, evidence)
    return annotations[scores.argmax(1)].bool()
