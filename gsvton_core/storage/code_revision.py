"""A stage's revision: a digest of the stage's code, so that no version is set manually."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ..scene.views import compute_digest

_PACKAGE_ROOT = Path(__file__).resolve().parents[1]
# Read at import: after an update on disk, a running host still executes the code that it loaded.
_SOURCES = {path: path.read_text("utf-8") for path in _PACKAGE_ROOT.rglob("[!.]*.py")}
_RELATIVE_IMPORT = re.compile(r"^ *from (\.+)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_CHILD_SCRIPT = re.compile(r'"(\w+\.py)"')


@cache
def compute_revision(module_file: str) -> str:
    """Return a digest of the source of `module_file` and of all core modules that it imports."""
    visited: set[Path] = set()
    pending = {Path(module_file).resolve()}
    while pending:
        visited |= pending
        pending = {dependency for path in pending for dependency in _iter_dependencies(path)}
        pending = (pending & _SOURCES.keys()) - visited
    return compute_digest(*sorted(_SOURCES[path] for path in visited))


def _iter_dependencies(path: Path) -> Iterator[Path]:
    """Yield each path that the imports and child scripts of the module at `path` could refer to."""
    for level_dots, module, names in _RELATIVE_IMPORT.findall(_SOURCES[path]):
        base = path.parents[len(level_dots) - 1].joinpath(*module.split("."))
        for target in base, *(base / name for name in re.findall(r"\w+", names)):
            yield from (target.with_suffix(".py"), target / "__init__.py")
    yield from map(path.with_name, _CHILD_SCRIPT.findall(_SOURCES[path]))
