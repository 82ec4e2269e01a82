"""From a path as a table spells it to the file that it means."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from collannot_torch.labels.vocabulary import folded


def resolve_paths(names: list[str], folder: Path) -> list[str]:
    """Resolved paths of names relative to a folder, whether or not the files exist.

    A table written on Windows or macOS may differ from the disk in backslashes, letter case and Unicode form. Such a
    name leads to the one file that it can mean.
    """

    @cache
    def entries(parent: Path) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        with suppress(OSError, ValueError):
            for entry in parent.iterdir():
                found.setdefault(folded(entry.name), []).append(entry)
        return found

    @cache
    def resolve(name: str) -> Path:
        head, tail = os.path.split(name)
        if not tail:
            return folder.resolve() / name if head == name else resolve(head)
        parent = resolve(head)
        if tail in (".", ".."):
            return parent if tail == "." else parent.parent
        matches = entries(parent).get(folded(tail), [])
        path = matches[0] if len(matches) == 1 else parent / tail
        return Path(os.path.realpath(path)) if matches and os.path.islink(path) else path  # noqa: PTH114

    def spelling(name: str) -> str:
        return name.replace("\\", "/") if "\\" in name and not os.path.lexists(folder / name) else name

    return [str(resolve(spelling(name))) for name in names]
