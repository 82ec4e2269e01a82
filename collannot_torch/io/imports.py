"""Imports that wait until they are needed, and optional ones that say what to install."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from collannot_torch.errors import CollannotError


def lazy_exports(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports each name from its module in `homes` on first use."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find


def require(extra: str, purpose: str, *modules: str) -> None:
    """Raise an error that names the package's `extra`, unless its `modules` are installed."""
    if missing := [module for module in modules if not find_spec(module)]:
        raise CollannotError(f"{purpose} needs the `{extra}` extra: pip install {' '.join(missing)}")
