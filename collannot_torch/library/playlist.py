"""Songs as an extended M3U playlist."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from collannot_torch.io.text import printable
from collannot_torch.library.match import Match, display_name


def playlist_lines(matches: Iterable[Match]) -> Iterator[str]:
    """Two lines for each song, whatever its name holds. A path that no line could hold becomes a `file:` URI."""
    yield "#EXTM3U"
    for match in matches:
        path = match["path"]
        yield f"#EXTINF:{round(match.get('duration', -1))},{printable(' '.join(display_name(match).split()))}"
        yield path if path.isprintable() else Path(path).as_uri()


def write_playlist(matches: Iterable[Match], path: str | Path) -> None:
    Path(path).write_text("".join(f"{line}\n" for line in playlist_lines(matches)), encoding="utf-8")
