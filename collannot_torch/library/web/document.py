"""Join the files in `page/` into one HTML document."""

import hashlib
import json
import re
from base64 import b64encode
from collections.abc import Iterable
from pathlib import Path
from string import Template
from typing import Any

PAGE = Path(__file__).with_name("page")
STYLES = ("theme", "layout", "labels", "charts", "list", "details", "player")

_IMPORT = re.compile(r'^import \{[^}]*\} from "(.*)";\n', re.MULTILINE)


def report_page(contents: dict[str, Any]) -> str:
    """Return the read-only page, which holds its songs and reaches nothing but their audio files."""
    return _page("report.js", STYLES, "media-src 'self' file:; img-src data:", "", contents)


def served_page() -> str:
    """Return the page of the app, which asks its server for everything."""
    sources = "connect-src 'self'; media-src 'self'; img-src 'self' data:"
    return _page("served.js", (*STYLES, "teaching", "views"), sources, read("teaching/views.html"), None)


def read(name: str | Path) -> str:
    return (PAGE / name).read_text(encoding="utf-8")


def _page(entry: str, styles: Iterable[str], sources: str, teaching: str, contents: object) -> str:
    style = "\n".join(read(f"styles/{name}.css") for name in styles)
    script = "\n".join(_modules(PAGE / entry, {}).values())
    return Template(read("page.html")).substitute(
        style=style,
        script=script,
        style_hash=_policy_hash(style),
        script_hash=_policy_hash(script),
        sources=sources,
        teaching=teaching,
        contents=json.dumps(contents, separators=(",", ":")).replace("<", r"\u003c"),  # No name can end the element.
    )


def _modules(path: Path, found: dict[Path, str]) -> dict[Path, str]:
    """Add a module to `found` after those that it imports. They come to share one scope, so their names must differ."""
    if path not in found:
        source = read(path)
        for imported in _IMPORT.findall(source):
            _modules((path.parent / imported).resolve(), found)
        found[path] = re.sub(r"^export ", "", _IMPORT.sub("", source), flags=re.MULTILINE)
    return found


def _policy_hash(source: str) -> str:
    """Return the name by which a Content Security Policy allows one style or script, and no other."""
    return f"sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}"
