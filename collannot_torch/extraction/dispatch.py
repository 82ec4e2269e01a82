"""Where the work is done: on this machine or on a cluster."""

import json
from collections.abc import Generator, Iterable
from dataclasses import asdict

import torch

from collannot_torch.config import build
from collannot_torch.extraction.cores import allowed_cores
from collannot_torch.extraction.extracted import Extracted
from collannot_torch.extraction.pipeline import extract_here
from collannot_torch.features.settings import FeatureSettings


def extract(
    paths: Iterable[str],
    settings: FeatureSettings,
    *,
    device: torch.device | str | None = None,
    cluster: str | None = None,
) -> Generator[Extracted, None, None]:
    """Each file's features, or the reason why it has none, in the order of `paths`.

    Work starts with the first result asked for, and keeps a few files ahead. `device` is a GPU if there is one.
    With `cluster`, the address of a Ray cluster, its machines do the work and must see the files at the same paths.
    """
    settings = build(FeatureSettings, json.loads(json.dumps(asdict(settings))), "features")  # Checks their ranges.
    if cluster:
        from collannot_torch.extraction.cluster import extract_on_cluster

        return extract_on_cluster(paths, settings, cluster)
    return extract_here(paths, settings, device, allowed_cores())
