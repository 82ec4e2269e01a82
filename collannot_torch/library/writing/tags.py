"""A file's fields, wherever its blocks of tags keep them and whatever they call them."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from collannot_torch.audio.files import open_audio
from collannot_torch.errors import AudioError
from collannot_torch.io.text import printable
from collannot_torch.library.writing.code_pages import can_be_copied, readable
from collannot_torch.library.writing.fields import (
    FILLERS,
    STANDARD_NAMES,
    Change,
    Fields,
    field_of_entry,
    holds,
    is_placeholder,
    parts,
    tempo_in,
)
from collannot_torch.library.writing.formats.blocks import Block, Container, Content, Splice, common_name
from collannot_torch.library.writing.formats.chunks import Chunked
from collannot_torch.library.writing.formats.id3 import Ape, Mpeg, genre_names
from collannot_torch.library.writing.formats.mp4 import Items, Mp4
from collannot_torch.library.writing.formats.xiph import Flac, Ogg

OwnTags = dict[str, str | int | float]
"""Those that a song has of `title`, `artist`, `album`, `album_artist`, `year`, `genre`, `mood`, `bpm` and `key`."""

LONGEST_TAG = 200

_CONTAINERS = {"mp3": Mpeg, "wav": Chunked, "aiff": Chunked, "flac": Flac, "ogg": Ogg, "mov": Mp4}
_CREDITS = {"title": "TITLE", "artist": "ARTIST", "album": "ALBUM", "album_artist": "ALBUMARTIST"}
_NO_CREDIT = re.compile(r"unknown( (artist|album|title|track))?", re.IGNORECASE)


class Place(NamedTuple):
    """One entry's part in the change of a field."""

    field: str
    block: str
    name: str
    old: list[str]
    new: list[str]


@contextmanager
def open_tags(path: Path) -> Iterator["Tags"]:
    """The tags of any audio file. What the system refuses in the block is not put down to reading this file."""
    with open_audio(path):
        pass
    with path.open("rb") as file:
        yield Tags(Content(file))


class Tags:
    """Changes are made in memory, and `splices` says how to store them."""

    def __init__(self, content: Content) -> None:
        from collannot_torch.audio.container import audio_stream, open_container

        self.content = content
        content.file.seek(0)
        with open_container(content.file) as media:
            # The format is told from the content, since endings are often wrong.
            format = media.format.name.split(",")[0]
            self._in_ffmpeg = {common_name(n): v for n, v in (audio_stream(media).metadata | media.metadata).items()}
            self._streams, self.duration = len(media.streams), (media.duration or 0) / 1e6
            chapters = media.chapters() if format == "flac" else []
            self.chapter_starts = [float(chapter["start"] * (chapter["time_base"] or 0)) for chapter in chapters]
        self._container: Container | None = None
        self._refusal = "tags can be written only to MP3, FLAC, Ogg, Opus, M4A, WAV and AIFF"
        try:
            self._container = _CONTAINERS[format](content) if format in _CONTAINERS else None
        except AudioError as error:
            self._refusal = str(error)
        self._blocks: dict[str, Block] = {}
        counts: Counter[str] = Counter()
        for block in self._container.blocks if self._container else []:
            counts[block.kind] += 1
            self._blocks[f"{block.kind} {counts[block.kind]}"] = block
        self._out_of_reach: dict[str, list[str]] = {}
        within_reach = self.fields()
        for name, value in self._in_ffmpeg.items():
            if (field := field_of_entry(name, [value])) and field not in within_reach and _meant(field, name, [value]):
                self._out_of_reach[field] = [value]

    def fields(self) -> dict[str, list[str]]:
        """The values of each field that has any, from the block that players prefer. Placeholders do not count."""
        fields = dict(self._out_of_reach)
        for field, key, name in self._places():
            if field not in fields and (values := _meant(field, name, self._blocks[key].get(name))):
                fields[field] = values
        return fields

    def text(self, common: str) -> str:
        """The values under a name as Vorbis comments spell it, from the first block that has any."""
        for block in self._blocks.values():
            values = (value for entry in block.entries if common_name(entry.name) == common for value in entry.values)
            if text := "; ".join(dict.fromkeys(filter(None, map(readable, values)))):
                return text
        return readable(self._in_ffmpeg.get(common, ""))

    def own(self, fields: Fields) -> OwnTags:
        return tidy({name: self.text(common) for name, common in _CREDITS.items()}, self.text("DATE"), fields)

    def checksums(self) -> set[int]:
        """A number for each text. Of two files with the same audio, an edited one still has most of its own."""
        entries = (entry for block in self._blocks.values() for entry in block.entries)
        return {
            zlib.crc32(ascii((common_name(e.name), value)).encode()) for e in entries for value in e.values if value
        }

    def change_to(self, field: str, values: list[str]) -> Change | None:
        """What giving a field these values would change. None if the file says that already, and nothing else."""
        held = [(self._blocks[key], name) for found, key, name in self._places() if found == field]
        placeholders = dict.fromkeys(value for block, name in held for value in block.get(name) if value.strip())
        old = self.fields().get(field) or list(placeholders)
        said = [(_meant(field, name, block.get(name)), block.adapted(name, values)) for block, name in held]
        is_consistent = all(not meant or parts(field, meant) == parts(field, new or values) for meant, new in said)
        return None if is_consistent and holds({field: old}, field, values) else Change(field, old, values)

    def set(self, field: str, values: list[str]) -> list[Place]:
        """Give a field its values under its standard name, and wherever else the file has it."""
        main = self._main()
        if field in self._out_of_reach:
            raise AudioError(f"its {field} is in a kind of tag that cannot be changed")
        if not any(entry.values for entry in main.entries) and not main.changed and not isinstance(main, Items):
            self._copy_what_it_hides(main)
        held = [(key, name) for found, key, name in self._places() if found == field]
        standard, main_key = STANDARD_NAMES.get(field, field), next(iter(self._blocks))
        usual = main.name_for(standard)
        # Programs differ in the letter case of names, and some keep the mood of ID3v2.3 where ID3v2.4 does.
        if not any(key == main_key and name.upper() in (usual.upper(), "TMOO") for key, name in held):
            held.insert(0, (main_key, usual))
        places = []
        for key, name in held:
            block = self._blocks[key]
            places.append(Place(field, key, name, block.get(name), block.adapted(name, values)))
            block.set(name, places[-1].new)
        return places

    def revert(self, change: Change, places: Iterable[Place] | None) -> bool:
        """Take back a change wherever the file still holds it. False if the field has been edited since.

        Without `places`, the change is one that was made only under the field's standard name.
        """
        field, main_key = change.field, next(iter(self._blocks), "")
        was_held, standard = holds(self.fields(), field, change.new), STANDARD_NAMES.get(field, field)
        recorded = {(place.block, place.name.upper()): place for place in places or () if place.field == field}
        vacated = {
            key: old
            for _, key, name, old, new in recorded.values()
            if new and key in self._blocks and not self._blocks[key].get(name)
        }
        for found, key, name in list(self._places()):
            # Another program may have moved or copied the new value to a further name.
            is_ours = places is not None or (key, common_name(name)) == (main_key, standard)
            if found == field and (key, name.upper()) not in recorded and is_ours:
                recorded[key, name.upper()] = Place(field, key, name, vacated.pop(key, []), change.new)
        for _, key, name, old, new in recorded.values():
            if block := self._blocks.get(key):
                now = block.get(name)
                if parts(field, new) in (parts(field, now), parts(field, _meant(field, name, now))) and (
                    now or was_held
                ):
                    block.set(name, old)
        old = _meant(field, "", change.old)
        if was_held and change.old and (places is None or (old and field not in self.fields())):
            self._main().set(self._main().name_for(standard), change.old)
        return was_held or holds(self.fields(), field, old)

    def splices(self) -> list[Splice]:
        changed = self._container and any(block.changed for block in self._blocks.values())
        return sorted(self._container.splices(), key=lambda splice: splice[:2]) if self._container and changed else []

    def without_first_block(self) -> list[Splice]:
        return [Splice(self._main().start, self._main().end, b"")]

    def check_kept_in(self, edited: "Tags") -> None:
        """A second opinion: FFmpeg must find in the edited file every stream and other tag that it found before."""
        texts = {"", *map(readable, edited._in_ffmpeg.values())}
        for name, value in self._in_ffmpeg.items():
            if readable(value) not in texts and not field_of_entry(name, [value]):
                raise AudioError(
                    f"its blocks of tags disagree or are malformed, and writing would hide its {name.lower()}"
                )
        if edited._streams != self._streams or edited.fields().keys() != self.fields().keys():
            raise AudioError("the file is malformed, and writing would hide its cover art or some of its tags")

    def _main(self) -> Block:
        if not self._container:
            raise AudioError(self._refusal)
        return self._container.blocks[0]

    def _places(self) -> Iterator[tuple[str, str, str]]:
        """The field, block and name of each entry that holds a field. In a block, standard names come first."""
        for key, block in self._blocks.items():
            found = {}
            for name, values, _ in block.entries:
                if field := field_of_entry(common_name(name), values):
                    found[name.upper()] = field, key, name
            yield from sorted(found.values(), key=lambda place: common_name(place[2]) != STANDARD_NAMES.get(place[0]))

    def _copy_what_it_hides(self, main: Block) -> None:
        """Players show only one block. Once the one that they prefer has any text, it must have all of the others'."""
        for block in list(self._blocks.values())[1:]:
            for name, values, _ in block.entries:
                if isinstance(block, Ape) and not values:
                    raise AudioError(f"a new {main.kind} tag would hide `{printable(name)}` in its APEv2 tag")
                texts = [value for value in block.get(name) if value.strip()]
                if not all(map(can_be_copied, texts)):
                    raise AudioError(
                        f"its {block.kind} tag is in an unknown code page, and a new tag would hide or garble it; "
                        "convert it with a tag editor first"
                    )
                if name in ("TCON", "TCO"):
                    texts = [genre for text in texts for genre in genre_names(text) if genre]
                copy = main.name_for(re.sub("[^ -<>-}]", "_", common_name(name)))
                if texts and not main.get(copy):
                    main.set(copy, main.adapted(copy, texts))


def _meant(field: str, name: str, values: list[str]) -> list[str]:
    if name in ("TCON", "TCO"):
        values = [genre for value in values for genre in genre_names(value)]
    return list(dict.fromkeys(value for value in values if not is_placeholder(field, value)))


def tidy(credits: dict[str, str], date: str, fields: Fields) -> OwnTags:
    """A song's tags as the index keeps them: short, printable, and only those that say something."""
    texts = {name: text for name, text in credits.items() if not _NO_CREDIT.fullmatch(text.strip(FILLERS))}
    for field in ("genre", "mood", "key"):
        values = (part.strip() for value in fields.get(field, []) for part in value.split(";"))
        texts[field] = ";".join(dict.fromkeys(value for value in values if not is_placeholder(field, value)))
    tags: OwnTags = {name: printable(readable(text)[:LONGEST_TAG]) for name, text in texts.items() if text}
    if year := re.search("[12][0-9]{3}", date):
        tags["year"] = int(year[0])
    if bpm := next(filter(None, map(tempo_in, fields.get("bpm", []))), None):
        tags["bpm"] = bpm
    return tags
