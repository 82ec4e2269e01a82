"""Rebuild the ready-made models and their detector of singing. Needs FluidSynth, and an ffmpeg with libflite."""

import argparse
import os
from pathlib import Path

from ready_made.card import cross_validate, write_card
from ready_made.clips import Clip, read_clips
from ready_made.models import OVERRIDES, Material, means
from ready_made.tables import VOCABULARY, targets_of, write_table
from ready_made.variants import choose_instrumentals, combine, make_variants
from safetensors.torch import save_file

from collannot_torch.config import load_config
from collannot_torch.errors import AudioError
from collannot_torch.extraction import FeatureFile, extract
from collannot_torch.features import singing
from collannot_torch.features.streams import Song
from collannot_torch.io.progress import track
from collannot_torch.labels import read_labels
from collannot_torch.models.header import READY_MADE

CARD = Path(__file__).parents[1] / "docs" / "model-card.md"
SOUNDFONT = Path("/usr/share/sounds/sf2/FluidR3_GM.sf2")


def analyse(clips: list[Clip], files: list[FeatureFile]) -> dict[str, Song]:
    """The clips' mean features, from the files that hold them and otherwise from the audio."""
    features = {clip.path: means(file[clip.path]) for file in files for clip in clips if clip.path in file}
    missing = [clip.path for clip in clips if clip.path not in features]
    for file in track(extract(missing, load_config("default").features), "Analysing", len(missing)):
        if file.error:
            raise AudioError(f"{file.path}: {file.error}")
        features[file.path] = means(file.song)
    return features


def gather(data: Path, work: Path, soundfont: Path, files: list[FeatureFile]) -> Material:
    """Make the further clips and the label table in the folder `work`."""
    clips = read_clips(data)
    features = analyse(clips, files)
    instrumentals = choose_instrumentals(clips, [targets_of(clip, features)["vocal.Instrumental"] for clip in clips])
    made = make_variants(clips, instrumentals, work / "clips", soundfont)
    features |= analyse(made, files)
    combined = dict(combine(clips + made, features))
    features |= {clip.path: song for clip, song in combined.items()}
    clips += [*made, *combined]
    write_table(work / "labels.csv", clips, features)
    return Material(clips, read_labels(work / "labels.csv", VOCABULARY, check_files=False), features)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("COLLANNOT_DATA")
    parser.add_argument("work", type=Path, help="a folder for the made clips and the table, which later runs reuse")
    parser.add_argument("--data", type=Path, default=data, required=not data, help="the research data sets")
    parser.add_argument("--soundfont", type=Path, default=SOUNDFONT, help="a General MIDI soundfont")
    parser.add_argument(
        "--features", type=FeatureFile, nargs="+", default=[], help="features that are extracted already"
    )
    parser.add_argument("--models", nargs="+", choices=OVERRIDES, default=list(OVERRIDES))
    job = parser.add_mutually_exclusive_group()
    job.add_argument("--measure", action="store_true", help="also cross-validate, and update the model card")
    job.add_argument(
        "--without",
        nargs="+",
        metavar="SET[:FOLD]",
        help="for each of these, such as ishkur:0 or 4q+emotify, write models that lack it into the work folder",
    )
    arguments = parser.parse_args()
    if arguments.measure and arguments.models != list(OVERRIDES):
        parser.error("the model card compares both models")

    material = gather(arguments.data, arguments.work, arguments.soundfont, arguments.features)
    if not arguments.without:
        save_file(material.singing_weights(), singing.WEIGHTS)
        print(f"Wrote {singing.WEIGHTS}")
    for part in arguments.without or [None]:
        data_sets, _, fold = (part or "").partition(":")
        words = set(data_sets.split("+"))
        left_out = {clip for clip in material.clips if words & clip.words and fold in ("", str(clip.fold))}
        if part and not left_out:
            parser.error(f"no clip belongs to {part}")
        for name in arguments.models:
            stem = arguments.work / f"{name}-without-{part.replace(':', '-')}" if part else READY_MADE / name
            material.train(name, left_out).save(path := stem.with_suffix(".safetensors"))
            print(f"Wrote {path}")
    if arguments.measure:
        write_card(CARD, [cross_validate(material, name) for name in OVERRIDES])
        print(f"Wrote {CARD}")


if __name__ == "__main__":
    main()
