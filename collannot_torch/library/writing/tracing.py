"""Which file bears which write. Names say little, and the audio does not tell one copy of a song from another."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

from collannot_torch.library.writing.draft import digest
from collannot_torch.library.writing.fields import OWN_PREFIX, Change, holds
from collannot_torch.library.writing.tags import Place, Tags

UNKNOWN = 0


class Write(NamedTuple):
    id: int
    run: int
    record: int
    parent: int | None
    """The write that the file bore at the time, or `UNKNOWN` if that was in doubt."""
    time_ns: int
    before: bytes | None
    """With `after`, the digest of the whole file. A write from an index of format 1 has neither, nor `places`."""
    after: bytes | None
    last: bytes | None
    """The digest of the file when this write was undone, which its copies may still have."""
    changes: list[Change]
    places: list[Place] | None
    checksums: frozenset[int] = frozenset()
    """Those of the file's texts after the write."""


class Record(NamedTuple):
    """One file of a song, as we last left it."""

    id: int
    song: bytes | None
    top: int | None
    """Its latest write that is not undone."""
    path: Path
    inode: str
    modified: str
    digest: bytes | None
    """While the file is being replaced, and so after a kill, that of the bytes without the write."""
    checksums: frozenset[int]


class History(NamedTuple):
    """All that was done to the files of one song."""

    records: list[Record]
    writes: dict[int, Write]

    def chain(self, top: int | None) -> list[Write]:
        """A write and those beneath it, the latest first."""
        chain = []
        while top in self.writes:
            chain.append(self.writes[top])
            top = chain[-1].parent
        return chain

    def owners_values(self, top: Write | None) -> frozenset[tuple[str, ...]]:
        """Each field that a chain of writes changed, with the values of the owner's that it would give back."""
        ours: dict[str, list[str]] = {}
        owners = set()
        for field, old, new in (change for write in self.chain(top and top.id)[::-1] for change in write.changes):
            if field not in ours or not holds(ours, field, old):
                owners.add((field, *old))
            ours[field] = new
        return frozenset(owners)


class Sighting:
    """A file as it is now. Its bytes are read when `digest` is first asked for, which needs its tags to be open."""

    def __init__(self, path: Path, tags: Tags) -> None:
        self.path, self.fields, self.checksums, self._content = path, tags.fields(), tags.checksums(), tags.content
        self.status, self.size = tags.content.status, tags.content.size

    @cached_property
    def digest(self) -> bytes:
        return digest(self._content)

    @property
    def inode(self) -> str:
        return f"{self.status.st_dev}:{self.status.st_ino}"

    @property
    def modified(self) -> str:
        return str(self.status.st_mtime_ns)

    def complete(self) -> Self:
        """Read all that is needed of the file, so that it can be closed."""
        self.digest  # noqa: B018
        del self._content
        return self

    def is_current(self) -> bool:
        state = attrgetter("st_dev", "st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")
        return state(self.path.stat()) == state(self.status)

    def has_value_of(self, writes: Iterable[Write], prefix: str = "") -> bool:
        changes = (change for write in writes for change in write.changes)
        return any(new and field.startswith(prefix) and holds(self.fields, field, new) for field, _, new in changes)


@dataclass(frozen=True)
class Claim:
    """What a file is to a record."""

    seen: Sighting
    record: Record
    top: Write | None
    """The latest write that the file bears."""
    certain: bool
    """Whether the file has bytes or fields that can only have come from a write of ours."""
    distance: int = 0
    """In how many texts an edited file differs from how we left it."""
    own: bool = False
    """Whether this is the record's own file, and not a copy of it."""
    rivals: tuple[Record, ...] = ()
    """If it cannot be told what the file is: the records that it may belong to."""

    @property
    def run(self) -> int:
        return self.top.run if self.top else 0

    @property
    def has_inode(self) -> bool:
        return self.seen.inode == self.record.inode

    @property
    def has_path(self) -> bool:
        return self.seen.path == self.record.path


def trace(history: History, sightings: Sequence[Sighting]) -> list[Claim]:
    """The claims of those files of a song that are a record's own, a copy of one, or in doubt."""
    claims: list[Claim] = []
    for rivals in sorted((_likeliest(history, seen) for seen in sightings if history.records), key=len):
        taken = {claim.record.id for claim in claims}
        nearest = _best(rivals, lambda claim: (claim.certain, -claim.distance, claim.has_inode, claim.has_path))
        claim = max(nearest, key=lambda claim: (claim.record.id not in taken, claim.run))
        if len({history.owners_values(rival.top) for rival in rivals}) > 1:
            claim = replace(max(rivals, key=lambda claim: claim.run), rivals=tuple(rival.record for rival in rivals))
        claims.append(claim)
    settled = [claim for claim in claims if claim.rivals]
    for record in history.records:
        settled += _settle(history, record, [claim for claim in claims if claim.record is record and not claim.rivals])
    return settled


def _likeliest(history: History, seen: Sighting) -> list[Claim]:
    """Exact bytes count most. An edited file is nearest to its own tags. The inode and the name must not object."""
    exact = [claim for record in history.records if (claim := _exact_claim(history, record, seen))]
    claims = exact or [_edited_claim(history, record, seen) for record in history.records]
    claims = _best(claims, lambda claim: claim.record.modified == seen.modified)
    by_inode = [claim for claim in claims if claim.has_inode]
    claims = _best(claims, lambda claim: (claim.certain, -claim.distance))
    claims = _best(claims, lambda claim: _shared_ending(claim.record.path, seen.path))
    return [claim for claim in claims if claim.has_inode] or claims + by_inode


def _shared_ending(first: Path, second: Path) -> int:
    pairs = zip(reversed(first.parts), reversed(second.parts), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _best(claims: list[Claim], key: Callable[[Claim], Any]) -> list[Claim]:
    best = max(map(key, claims))
    return [claim for claim in claims if key(claim) == best]


def _exact_claim(history: History, record: Record, seen: Sighting) -> Claim | None:
    for write in history.chain(record.top):
        if seen.digest in (write.before, write.after):
            return Claim(
                seen, record, write if seen.digest == write.after else history.writes.get(write.parent or 0), True
            )
    if seen.digest == record.digest:
        return Claim(seen, record, history.writes.get(record.top or 0), True)
    undone = [
        write
        for write in history.writes.values()
        if write.record == record.id and seen.digest in (write.after, write.last)
    ]
    return Claim(seen, record, max(undone), True) if undone else None


def _edited_claim(history: History, record: Record, seen: Sighting) -> Claim:
    """Equal values prove little: another copy of the song may have had the same BPM from its owner all along."""
    chain, claims = history.chain(record.top), []
    touched = max(seen.status.st_ctime_ns, seen.status.st_mtime_ns)
    for write in [*chain, *(write for write in history.writes.values() if write.record == record.id)]:
        beneath = history.chain(write.id)
        certain = seen.has_value_of(beneath, OWN_PREFIX)
        if certain or (write in chain and touched > write.time_ns and seen.has_value_of(beneath)):
            states = [write.checksums, *[record.checksums] * (write.id == record.top)]
            claims.append(Claim(seen, record, write, certain, min(len(state ^ seen.checksums) for state in states)))
    nothing = Claim(seen, record, None, False, len(record.checksums ^ seen.checksums))
    return min(claims, key=lambda claim: (not claim.certain, claim.distance), default=nothing)


def _settle(history: History, record: Record, claims: list[Claim]) -> list[Claim]:
    """Choose the record's own file among those that claim it. The others are copies, in doubt, or strangers."""
    top = history.writes.get(record.top or 0)
    known = [
        claim
        for claim in claims
        if claim.has_inode
        or claim.has_path
        or claim.seen.digest == record.digest
        or (claim.certain and claim.top == top)
    ]
    own = max(known, key=lambda claim: (claim.top == top, claim.has_inode, claim.has_path), default=None)
    unsure = [claim for claim in claims if claim.top and not claim.certain and claim is not own]
    if [claim.top for claim in unsure] == [top] and not (own and (own.has_inode or own.top == top)):
        own = unsure.pop()
    settled = [claim for claim in claims if claim.top and claim.certain and claim is not own]
    settled += [replace(claim, rivals=(record,)) for claim in unsure]
    if own:
        was_put_back = own.top and own.top not in history.chain(record.top)
        settled.append(replace(own, own=True, top=own.top if was_put_back else top))
    return settled
