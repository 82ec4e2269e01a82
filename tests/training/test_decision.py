from types import SimpleNamespace

import torch

from collannot_torch.training import decision


def test_no_other_threshold_has_a_better_expected_f(monkeypatch):
    monkeypatch.setattr(decision, "MACRO_WEIGHT", 0.0)
    probabilities = (2 * torch.randn(500, 6) - torch.arange(6)).sigmoid()
    job = SimpleNamespace(known=torch.ones(500, 6), watched=slice(None), base_rates=probabilities.mean(0))
    rule = SimpleNamespace()
    decision.fit_decision(rule, probabilities, job)

    def expected_f(thresholds):
        said = probabilities > thresholds
        return 2 * (probabilities * said).sum() / (said.sum() + probabilities.sum())

    assert expected_f(rule.thresholds) >= max(map(expected_f, torch.linspace(0, 1, 200))) - 1e-6
