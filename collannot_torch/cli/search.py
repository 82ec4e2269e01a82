"""`collannot search` and `collannot similar`"""

import re
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from collannot_torch.cli.matches import ListFormat, ListFormatOption, show_matches
from collannot_torch.cli.options import IndexedModelOption, IndexOption, OutputOption
from collannot_torch.cli.output import check_output, format_for

_PANEL = "Playlists (one copy of each song, and no poor matches)"
LimitOption = Annotated[
    int | None, typer.Option("--limit", "-n", metavar="N", min=1, help="How many songs to list, if not 20.")
]
PerArtistOption = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="At most this many songs by one artist.", rich_help_panel=_PANEL)
]
MinutesOption = Annotated[
    float | None, typer.Option(metavar="N", help="Fill this much time, and no more.", rich_help_panel=_PANEL)
]
OrderOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="fit, mix (by tempo and key), bpm, key, artist, album, title, year, duration or path.",
        rich_help_panel=_PANEL,
    ),
]


class WordsCommand(TyperCommand):
    """Takes `-slow` for a word, where the parser would see the options `-s`, `-l` and `-o w`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with_value = {name for option in self.params for name in option.opts if name.startswith("-")}
        options, words, rest = list[str](), list[str](), iter(args)
        for argument in rest:
            if argument == "--":
                words += rest
            elif argument in with_value:
                if (value := next(rest, None)) is None:
                    return super().parse_args(ctx, [argument])
                options += argument, value
            elif re.match(r"--|-n\d+$|-.$", argument):
                options.append(argument)
            else:
                words.append(argument)
        return super().parse_args(ctx, [*options, "--", *words])


def search(
    query: Annotated[
        list[str],
        typer.Argument(metavar="QUERY", help="Such as: jazz -fast 'hard rock' bpm:120..128 key:8A~ or artist:davis"),
    ],
    limit: LimitOption = None,
    format: ListFormatOption = None,
    output: OutputOption = None,
    per_artist: PerArtistOption = None,
    minutes: MinutesOption = None,
    order: OrderOption = None,
    model: IndexedModelOption = None,
    index: IndexOption = None,
) -> None:
    """List the tagged songs that best fit some labels, names, tempi or keys."""
    from collannot_torch.library import Library

    format = format or format_for(output, ListFormat.table)
    with Library(index, model) as library:
        check_output(output, [model, library.path])
        matches = library.search(query, **_choices(format, limit, per_artist, minutes, order))
        show_matches(library, matches, format, output)


def similar(
    songs: Annotated[list[str], typer.Argument(metavar="SONG", help="Audio files or folders, tagged or not.")],
    where: Annotated[str | None, typer.Option(metavar="QUERY", help="List only songs that match this query.")] = None,
    to: Annotated[str | None, typer.Option(metavar="SONG", help="Lead in small steps from SONG to this one.")] = None,
    limit: LimitOption = None,
    format: ListFormatOption = None,
    output: OutputOption = None,
    per_artist: PerArtistOption = None,
    minutes: MinutesOption = None,
    order: OrderOption = None,
    model: IndexedModelOption = None,
    index: IndexOption = None,
) -> None:
    """List the tagged songs that sound most like one song or several."""
    from collannot_torch.library import Library

    format = format or format_for(output, ListFormat.table)
    with Library(index, model) as library:
        check_output(output, [*songs, to, model, library.path])
        matches = library.similar(songs, where=where, to=to, **_choices(format, limit, per_artist, minutes, order))
        show_matches(library, matches, format, output)


def _choices(
    format: ListFormat, limit: int | None, per_artist: int | None, minutes: float | None, order: str | None
) -> dict[str, Any]:
    from collannot_torch.library import Playlist

    is_playlist = format == ListFormat.m3u or (per_artist, minutes, order) != (None, None, None)
    playlist = Playlist(per_artist, minutes, order or "fit") if is_playlist else None
    return {"limit": limit or (None if minutes else 20), "playlist": playlist}
