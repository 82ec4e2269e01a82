"""What tells features, and results made from them, from those of another release. Importable without torch."""

import hashlib
from functools import cache

from collannot_torch.io.files import PACKAGE


@cache
def feature_code_version() -> bytes:
    """A hash of the code that leads from a file to its features."""
    digest = hashlib.sha256()
    for part in ("audio", "features", "extraction"):
        for source in sorted((PACKAGE / part).rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.digest()
