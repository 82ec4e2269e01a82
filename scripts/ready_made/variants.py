"""Make the clips that the data sets lack: treated copies, voices over instrumentals, MIDI, speech and noise."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.random import Generator, default_rng

from collannot_torch.audio.recording import read_waveform
from collannot_torch.features.streams import Song
from collannot_torch.io.progress import track

from . import midi, sounds
from .clips import FOLDS, TABLES, Clip, as_word
from .sounds import cut, equalise, level, reverberate, vary_speed
from .tables import SUNG

COPIES = {"4q": 0.6, "emotify": 0.35, "gtzan": 0.3, "ishkur": 0.6, "soundtracks": 0.4, "mir1k": 1, "speech": 6}
"""Treated copies for each clip of a data set."""

PIECES = {"solo": 50, "chamber": 40, "combo": 50, "rock": 30, "electronic": 30, "trap": 30, "drums": 12}
MIXED, SUNG_ALONE, RAPPED, TALKS, NOISES, EFFECTS = 360, 40, 60, 50, 80, 30
INSTRUMENTALS, MIXED_SECONDS = 70, 15

Make = Callable[[Generator], np.ndarray]


def make_variants(clips: list[Clip], instrumentals: list[Clip], folder: Path, soundfont: Path) -> list[Clip]:
    """Write the files that `folder` does not hold yet. A clip's sound follows from its name."""
    folder.mkdir(parents=True, exist_ok=True)
    pieces = list(_pieces(soundfont))
    played = _write(pieces, folder)
    bands = [clip for clip in played if not clip.words & {"made.noise", "made.trap"}][::3]
    beats = [clip for clip in played if "made.trap" in clip.words]
    recipes = [*_copies(clips), *_voices(clips, instrumentals + bands), *_raps(clips, beats), *_not_music()]
    return played + _write(recipes, folder)


def choose_instrumentals(clips: list[Clip], probabilities: list[float]) -> list[Clip]:
    """Up to `INSTRUMENTALS` clips of each data set that very probably have no singer."""
    chosen = []
    for name in TABLES:
        own = [clip for clip, p in zip(clips, probabilities, strict=True) if name in clip.words and p > 0.9]
        chosen += [own[place] for place in _chance(name).permutation(len(own))[:INSTRUMENTALS]]
    return chosen


def combine(clips: list[Clip], features: dict[str, Song]) -> Iterator[tuple[Clip, Song]]:
    """Rows that need no audio of their own, because the models read only the mean of a song's features."""

    def blend(clip: Clip, other: Clip, share: float) -> Song:
        return {name: own.lerp(features[other.path][name], share) for name, own in features[clip.path].items()}

    by_path = {clip.path: clip for clip in clips}
    for clip in clips:
        if clip.words & SUNG:  # A song whose other sections are the band alone.
            band = clip.sources[0] if clip.sources else by_path[_backing(clip)]
            words = frozenset(
                {"made", "made.sung", "made.in_part", *(f"made.in_part.{w}" for w in clip.words & set(TABLES))}
            )
            share = _chance(Path(clip.path).name).uniform(0.3, 0.7)
            part = replace(clip, path=f"{clip.path} in part", words=words, sources=(clip, *clip.sources))
            yield part, blend(clip, band, share)
        if "made.copy" in clip.words:  # The opposite of its treatment: longer if it was cut, cleaner if it was encoded.
            yield replace(clip, path=f"{clip.path} reversed"), blend(clip, clip.original, 2)


def _write(recipes: Sequence[tuple[Clip, Make]], folder: Path) -> list[Clip]:
    made = []
    for clip, make in track(recipes, "Making clips", len(recipes)):
        if not (path := folder / clip.path).exists():
            sounds.write(draft := path.with_stem("unfinished"), make(_chance(clip.path)), _chance(clip.path))
            draft.replace(path)
        made.append(replace(clip, path=str(path.resolve())))
    return made


def _chance(name: str) -> Generator:
    return default_rng(zlib.crc32(name.encode()))


def _clip(name: str, words: Sequence[str], *sources: Clip) -> Clip:
    """Recordings have been through a codec already, so fewer of their variants get another."""
    chance = _chance(f"codec of {name}")
    ending = chance.choice(list(sounds.CODECS), p=(0.5, 0.3, 0.05, 0.15) if sources else (0.4, 0.15, 0.05, 0.4))
    artist, fold = (sources[0].artist, sources[0].fold) if sources else (name, int(chance.integers(FOLDS)))
    said = frozenset({"made", *(as_word(f"made.{word}") for word in words)})
    return Clip(f"{name}.{ending}", artist, fold, said, sources=sources)


def _pieces(soundfont: Path) -> Iterator[tuple[Clip, Make]]:
    bands = [band for band, count in PIECES.items() for _ in range(count)]
    pieces = [midi.compose(band, default_rng(number)) for number, band in enumerate(bands)]
    pieces += [midi.effect(default_rng(number)) for number in range(EFFECTS)]
    rendered = cache(lambda: midi.render(pieces, soundfont))

    def play(number: int, chance: Generator) -> np.ndarray:
        sound = reverberate(rendered()[number], chance.uniform(0.4, 2), chance.uniform(-25, -6), chance)
        return np.tanh(level(equalise(sound, 3, chance), chance.uniform(-20, -4)))

    for number, piece in enumerate(pieces):
        yield _clip(f"midi-{number}", ["midi", *piece.words]), partial(play, number)


def _copies(clips: list[Clip]) -> Iterator[tuple[Clip, Make]]:
    def treat(clip: Clip, chance: Generator) -> np.ndarray:
        sound = read_waveform(clip.path)
        # Short clips are looped to the length of long ones, and long ones are cut as short as any.
        short = len(sound) < 18 * sounds.SAMPLE_RATE
        seconds = chance.choice((7, 14, 30)) if short else chance.uniform(6, 18)
        if "speech" in clip.words:
            return _in_a_room(cut(sound, seconds, chance), chance)
        sound = equalise(cut(vary_speed(sound, 6, chance), seconds, chance), 2.5, chance)
        if chance.random() < 0.25:
            sound = reverberate(sound, chance.uniform(0.3, 1), chance.uniform(-20, -10), chance)
        return np.tanh(level(sound, chance.uniform(-24, -6)))

    for name, share in COPIES.items():
        own = [clip for clip in clips if name in clip.words]
        for number, place in enumerate(np.resize(_chance(name).permutation(len(own)), round(share * len(own)))):
            yield _clip(f"copy-{name}-{number}", ["copy"], own[place]), partial(treat, own[place])


def _voices(clips: list[Clip], instrumentals: list[Clip]) -> Iterator[tuple[Clip, Make]]:
    """Karaoke singers alone, and over other music of their own fold, which then differs only in the singer."""

    def sing(song: Clip, chance: Generator) -> np.ndarray:
        voice = sounds.voice_alone(read_waveform(song.path), read_waveform(_backing(song)))
        voice = equalise(cut(vary_speed(voice, 10, chance), MIXED_SECONDS, chance), 3, chance)
        return reverberate(voice, chance.uniform(0.6, 2), chance.uniform(-22, -7), chance)

    def accompany(band: Clip, song: Clip, chance: Generator) -> np.ndarray:
        backing = cut(read_waveform(band.path), MIXED_SECONDS, chance)
        return level(backing) + level(sing(song, chance), chance.uniform(-6, 1))

    songs = [clip for clip in clips if clip.words & {"mir1k.male", "mir1k.female"}]
    for number in range(MIXED + SUNG_ALONE):
        song, chance = songs[number % len(songs)], default_rng(number)
        singer = "male" if "mir1k.male" in song.words else "female"
        if number < MIXED:
            band = chance.choice([clip for clip in instrumentals if clip.fold == song.fold])
            yield _clip(f"sung-{number}", ["sung", singer], band, song), partial(accompany, band, song)
        else:
            yield _clip(f"voice-{number}", ["voice", singer], song), partial(sing, song)


def _raps(clips: list[Clip], beats: list[Clip]) -> Iterator[tuple[Clip, Make]]:
    """The data's hip-hop is old. Its voices, without their bass, go over slow beats with rolling hi-hats."""

    def rap(song: Clip, beat: Clip, chance: Generator) -> np.ndarray:
        voice = cut(vary_speed(read_waveform(song.path), 12, chance), MIXED_SECONDS, chance)
        backing = cut(read_waveform(beat.path), MIXED_SECONDS, chance)
        return (
            level(sounds.band_pass(voice, 250, 5000), chance.uniform(-3, 2))
            + level(backing)
            + sounds.sub_bass(len(voice), chance)
        )

    songs = [clip for clip in clips if "4q.rap" in clip.words and not clip.words & {"4q.pop/rock", "4q.electronic"}]
    for number in range(RAPPED):
        song, beat = songs[number % len(songs)], beats[number % len(beats)]
        yield _clip(f"rap-{number}", ["rap"], song), partial(rap, song, beat)


def _not_music() -> Iterator[tuple[Clip, Make]]:
    for number in range(TALKS):
        yield _clip(f"talk-{number}", ["speech"]), lambda chance: _in_a_room(sounds.talk(chance), chance)
    for number in range(NOISES):
        yield _clip(f"noise-{number}", ["noise"]), sounds.noise


def _backing(karaoke: Clip) -> str:
    return karaoke.path.removesuffix("-sung.opus") + "-backing.opus"


def _in_a_room(speech: np.ndarray, chance: Generator) -> np.ndarray:
    speech = equalise(vary_speed(speech, 15, chance), 5, chance)
    speech = reverberate(speech, chance.uniform(0.2, 1), chance.uniform(-35, -3), chance)
    return level(speech) + level(sounds.coloured_noise(len(speech), chance), chance.uniform(-55, -12))
