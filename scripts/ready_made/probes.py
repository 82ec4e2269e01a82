"""Sounds that show a model what to ignore: songs through other codecs, and speech and noise. They need ffmpeg."""

import random
import subprocess
import tempfile
from dataclasses import dataclass
from itertools import cycle

from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.streams import Song
from collannot_torch.io.progress import track

from .songs import analyse

COPIES = 180
TREATMENTS = (
    ("opus", "-b:a 24k"),
    ("mp3", "-ar 44100 -b:a 48k"),
    ("opus", "-b:a 16k"),
    ("flac", "-ar 22050 -af adelay=7,volume=-12dB -sample_fmt s16"),
    ("opus", "-b:a 24k -af adelay=13"),
    ("m4a", "-ar 44100 -b:a 64k"),
)

TALKS, NOISES, TONES = 64, 18, 6
VOICES = ("awb", "rms", "slt", "kal16")
COLOURS = ("white", "pink", "brown", "blue", "violet", "velvet")
SENTENCES = (
    "Good evening, and thank you for joining us.",
    "The harbour stayed closed on Tuesday, because of the storm.",
    "Why would anybody build a bridge there?",
    "Well, I asked my neighbour, and she did not know either.",
    "Chapter seven. The letter arrived long after he had given up hope.",
    "Prices rose by three per cent, which is more than was expected.",
    "No. Honestly, I think that you should try again.",
    "Stir the sauce gently, then leave it for twenty minutes.",
    "We shall come back to that question after a short break.",
    "Most of these animals hunt at night, and sleep through the heat of the day.",
)


Recipe = tuple[str, list[str]]
"""A file name's ending, and the arguments with which ffmpeg makes the file."""


@dataclass(frozen=True)
class Probes:
    copies: dict[str, Song]
    """By the path of their original."""
    non_music: list[Song]


def make_probes(paths: list[str], settings: FeatureSettings) -> Probes:
    chance = random.Random(0)
    originals = chance.sample(paths, COPIES)
    recipes = [(end, ["-i", path, *options.split()]) for path, (end, options) in zip(originals, cycle(TREATMENTS))]
    recipes += [_talk(VOICES[number % len(VOICES)], chance) for number in range(TALKS)]
    recipes += [_noise(COLOURS[number % len(COLOURS)], chance) for number in range(NOISES)]
    recipes += [("flac", ["-filter_complex", f"sine={round(50 * 2.3**number)}:d=10"]) for number in range(TONES)]
    songs = render(recipes, settings)
    return Probes(dict(zip(originals, songs[:COPIES], strict=True)), songs[COPIES:])


def render(recipes: list[Recipe], settings: FeatureSettings) -> list[Song]:
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{number}.{ending}" for number, (ending, _) in enumerate(recipes)]
        for file, (_, options) in track(zip(files, recipes, strict=True), "Encoding", len(files)):
            subprocess.run(["ffmpeg", "-v", "error", "-nostdin", *options, "-bitexact", file], check=True)
        return analyse(files, settings)


def _talk(voice: str, chance: random.Random) -> Recipe:
    """A synthetic voice at some pitch and pace, through some microphone, in some room."""
    draw = chance.uniform
    graph = (
        f"flite=voice={voice}:text='{' '.join(chance.sample(SENTENCES, 5))}',"
        f"asetrate={round(16_000 * draw(0.85, 1.3))},aresample=16000,atempo={draw(0.8, 1.25):.2f},"
        f"bass=g={draw(-10, 6):.0f},treble=g={draw(-6, 12):.0f},"
        f"aecho=1:0.5:{draw(7, 25):.0f}|{draw(30, 70):.0f}:{draw(0.01, 0.4):.2f}|{draw(0.01, 0.2):.2f}[voice];"
        f"anoisesrc=r=16000:c=pink:a={10 ** draw(-3.5, -1.6):.4f}:seed={chance.randrange(9999)}[room];"
        "[voice][room]amix=duration=first"
    )
    return chance.choice(("flac", "mp3")), ["-filter_complex", graph]


def _noise(colour: str, chance: random.Random) -> Recipe:
    graph = (
        f"anoisesrc=r=44100:c={colour}:a=0.3:d={chance.randrange(8, 30)}:seed={chance.randrange(9999)},"
        f"lowpass={chance.choice((1500, 6000, 20_000))}"
    )
    return "flac", ["-filter_complex", graph]
