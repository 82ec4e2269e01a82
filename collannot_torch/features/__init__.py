"""Waveforms to streams of features: batched, differentiable modules."""
