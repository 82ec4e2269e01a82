"""Plain YAML or JSON values to frozen dataclasses, with errors that name the setting."""

from contextlib import suppress
from dataclasses import MISSING, dataclass, fields, is_dataclass
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from collannot_torch.errors import CollannotError

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Between:
    """The allowed range of an `Annotated` number, ends included."""

    low: float
    high: float


def build(kind: Any, value: Any, place: str) -> Any:
    """`value` as an instance of the type `kind`. `place` starts the message if it is none."""
    origin, arguments = get_origin(kind), get_args(kind)
    if is_dataclass(kind):
        return _build_dataclass(kind, value, place)
    if origin is tuple:
        return tuple(build(arguments[0], item, place) for item in (value if isinstance(value, list) else [value]))
    if origin is Annotated:
        number, allowed = build(arguments[0], value, place), arguments[1]
        if not allowed.low <= number <= allowed.high:
            raise CollannotError(f"{place} must lie between {allowed.low} and {allowed.high}, not at {number}")
        return number
    if origin is Literal:
        if value not in arguments:
            raise CollannotError(f"{place} must be one of {', '.join(arguments)}, not {value!r}")
        return value
    if kind is float and type(value) in (int, str):  # YAML reads 1e-3 as text.
        with suppress(ValueError):
            return float(value)
    if type(value) is not kind:
        raise CollannotError(f"{place} must be {_KINDS[kind]}, not {value!r}")
    return value


def without_unknown(kind: Any, value: Any) -> Any:
    """`value` less the settings, at any depth, that the dataclass `kind` does not have."""
    if not (is_dataclass(kind) and isinstance(value, dict)):
        return value
    hints = get_type_hints(kind)
    return {key: without_unknown(hints[key], item) for key, item in value.items() if key in hints}


def _build_dataclass(kind: Any, value: Any, place: str) -> Any:
    hints = get_type_hints(kind, include_extras=True)
    if not isinstance(value, dict):
        raise CollannotError(f"{place} must hold settings ({', '.join(hints)}), not {value!r}")
    for key in value.keys() - hints:
        raise CollannotError(f"{place} has no setting {key!r}; it has {', '.join(hints)}")
    for field in fields(kind):
        if field.name not in value and field.default is field.default_factory is MISSING:
            raise CollannotError(f"{place} lacks the setting {field.name!r}")
    return kind(**{key: build(hints[key], item, f"{place}: {key}") for key, item in value.items()})
