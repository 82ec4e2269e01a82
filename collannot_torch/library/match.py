"""A song as the library lists it."""

from pathlib import Path

from collannot_torch.labels.annotation import Annotation


class Match(Annotation, total=False):
    """An annotation with a resolved `path`, and whatever names the file's own tags gave."""

    title: str
    artist: str
    album: str
    fit: float
    """In the results of a search: how well the song answers it, from 0 to 1."""


def display_name(match: Match) -> str:
    title = match.get("title") or Path(match["path"]).stem
    return f"{match['artist']} - {title}" if "artist" in match else title
