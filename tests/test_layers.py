"""Imports point one way. docs/architecture.md describes the layers."""

import ast

from collannot_torch.io.files import PACKAGE

LAYERS = [
    "errors",
    "io",
    "features.settings",
    "audio config",
    "labels",
    "inference",
    "features",
    "extraction models",
    "tagger",
    "training",
    "evaluation",
    "library",
    "__init__",
    "cli",
    "__main__",
]
"""A part may import those of earlier lines, and none of its own line."""

HEIGHTS = {part: height for height, layer in enumerate(LAYERS) for part in layer.split()}
ONLY_IN = {
    "pytorch_lightning": {"training"},
    "matplotlib": {"training"},
    "torchaudio": {"features", "models", "training"},
    "av": {"audio", "library"},
    "sqlite3": {"library"},
    "ray": {"extraction"},
    "typer": {"cli"},
    "rich": {"cli"},
}


def imports():
    """Every `(module, imported)`, also inside functions. Our own modules are named without the package."""
    for path in PACKAGE.rglob("*.py"):
        module = ".".join(path.relative_to(PACKAGE).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((module, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                yield from ((module, f"{node.module}.{alias.name}") for alias in node.names)


def own_module(imported):
    """The module of ours that holds a dotted name, or None."""
    package, *parts = imported.split(".")
    if package != PACKAGE.name:
        return None
    candidates = ([*parts[:end], *last] for end in range(len(parts), -1, -1) for last in ([], ["__init__"]))
    return next(".".join(names) for names in candidates if names and (PACKAGE / f"{'/'.join(names)}.py").is_file())


def part_of(module):
    return module if module in HEIGHTS else module.partition(".")[0]


IMPORTS = list(imports())
OWN_IMPORTS = {(module, own) for module, imported in IMPORTS if (own := own_module(imported))}


def test_every_part_has_its_place_and_every_place_its_part():
    modules = (".".join(path.relative_to(PACKAGE).with_suffix("").parts) for path in PACKAGE.rglob("*.py"))
    assert set(map(part_of, modules)) == HEIGHTS.keys()


def test_a_part_imports_only_from_lower_layers():
    between = ((module, own) for module, own in OWN_IMPORTS if part_of(module) != part_of(own))
    assert not [(module, own) for module, own in between if HEIGHTS[part_of(own)] >= HEIGHTS[part_of(module)]]


def test_each_heavy_or_optional_library_stays_in_its_parts():
    uses = {(part_of(module), imported.partition(".")[0]) for module, imported in IMPORTS}
    assert not [(part, library) for part, library in uses if part not in ONLY_IN.get(library, {part})]
