"""Join the files in `page/` and a catalogue of songs into one document."""

import hashlib
import json
from base64 import b64encode
from collections.abc import Iterable
from pathlib import Path
from string import Template

from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.library.match import Match
from collannot_torch.library.report.catalogue import catalogue, folder_url

SOURCES = Path(__file__).with_name("page")
STYLES = ("theme", "layout", "labels", "charts", "list", "details", "player")
SCRIPTS = ("catalogue", "query", "elements", "labels", "charts", "map", "list", "details", "player", "app")
"""In the order in which they build on each other. They share one scope."""


def write_report(songs: Iterable[Match], vocabulary: Vocabulary, path: str | Path, title: str) -> None:
    """The page links to the songs' files, and contains no audio."""
    path = Path(path)
    contents = catalogue(songs, vocabulary) | {"title": title, "home": folder_url(path.resolve().parent)}
    style, script = _joined(STYLES, "css"), _joined(SCRIPTS, "js")
    document = Template(_joined(["page"], "html")).substitute(
        style=style,
        script=script,
        style_hash=_policy_hash(style),
        script_hash=_policy_hash(script),
        catalogue=json.dumps(contents, separators=(",", ":")).replace("<", r"\u003c"),  # No name can end the element.
    )
    path.write_text(document, encoding="utf-8")


def _joined(names: Iterable[str], ending: str) -> str:
    return "\n".join((SOURCES / f"{name}.{ending}").read_text(encoding="utf-8") for name in names)


def _policy_hash(source: str) -> str:
    """How a Content Security Policy names the one style or script that may run."""
    return f"sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}"
