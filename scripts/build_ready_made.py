"""Rebuild both ready-made models, and the measured tables of docs/model-card.md. Needs an ffmpeg with flite."""

import argparse
import os
from dataclasses import replace
from pathlib import Path

import torch
from ready_made.card import Result, design_table, people_table, teacher_table, write_sections
from ready_made.fitting import Fitter, header_for
from ready_made.measurement import auc_by_set_alone, cal500_couplings, cross_validate
from ready_made.other_music import check_other_music
from ready_made.probes import make_probes
from ready_made.songs import read_songs

from collannot_torch.cli.console import say
from collannot_torch.config import Config, load_config
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.models.header import READY_MADE

CARD = Path(__file__).parents[1] / "docs" / "model-card.md"


def settings_for(configs: list[Config]) -> FeatureSettings:
    """One analysis serves all the models and the teachers."""
    sets = [name for config in configs for name in config.features.sets] + ["key", "musicnn"]
    return replace(configs[0].features, sets=tuple(dict.fromkeys(sets)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("COLLANNOT_DATA")
    parser.add_argument("--data", type=Path, default=data, required=not data, help="the research data sets")
    parser.add_argument("--features", type=Path, help="a folder with 4q.npz, emotify.npz and gtzan.npz, if extracted")
    parser.add_argument("--music", type=Path, nargs="+", help="folders of whole songs on which to check the models")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)

    configs = [load_config(name) for name in ("default", "fast")]
    settings = settings_for(configs)
    songs = read_songs(arguments.data, settings, arguments.features)
    probes = make_probes(songs.paths, settings)
    priors = [None, cal500_couplings(arguments.data)]
    taggers, results = {}, {}
    for config in configs:
        torch.manual_seed(config.seed)
        fitter = Fitter(header_for(config), songs, probes)
        taggers[config.name] = fitter.tagger()
        taggers[config.name].save(path := READY_MADE / f"{config.name}.safetensors")
        say(f"Wrote {path}")
        plain, with_cal500 = cross_validate(fitter.header, songs, probes, priors)
        results[config.name] = Result(plain, with_cal500, auc_by_set_alone(fitter))

    tables = {"people": people_table, "teachers": teacher_table, "design": design_table}
    write_sections(CARD, {name: tabulate(songs, results) for name, tabulate in tables.items()})
    if arguments.music:
        write_sections(CARD, check_other_music(arguments.music, settings, taggers))
    say(f"Wrote {CARD}")


if __name__ == "__main__":
    main()
