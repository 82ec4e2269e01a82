"""More songs than fit in memory."""

import mmap
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from typing import overload

from collannot_torch.extraction.packing import Shapes, pack, unpack
from collannot_torch.features.streams import Song


class SongStore(Sequence[Song]):
    """Songs as float32 in a temporary file, which goes when the store does or the program is killed."""

    def __init__(self, songs: Iterable[Song]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places: list[tuple[slice, Shapes]] = []
        for song in songs:
            shapes, data = pack(song)
            start = self._file.tell()
            self._places.append((slice(start, start + self._file.write(data)), shapes))
        self._file.flush()

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, index: int) -> Song: ...
    @overload
    def __getitem__(self, index: slice) -> list[Song]: ...
    def __getitem__(self, index: int | slice) -> Song | list[Song]:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        place, shapes = self._places[index]
        # A map that stayed open would count every page that was ever read as this process's memory.
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            return unpack(shapes, mapped[place])
