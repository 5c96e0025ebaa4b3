"""Infers each photo's product and view from its file name or alt text."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .product_entry import ProductEntry

FRONT, BACK, OTHER = "front", "back", "other"
# Of two photos of one view, the one whose word comes first here is used.
_VIEW_BY_WORD = {
    **dict.fromkeys(("front", "main"), FRONT),
    **dict.fromkeys(("back", "rear"), BACK),
    **dict.fromkeys(("side", "left", "right", "detail", "closeup", "alt"), OTHER),
}
# After a separator at the end of a name, these words always name a view.
_UNAMBIGUOUS_WORDS = "front", "main", "back"
_SEPARATORS = " _-.()[]"
_CAMEL_CASE_BOUNDARY = r"(?<=[a-z\d])(?=[A-Z])"
_VIEW_PATTERN = re.compile(
    rf"(?:(?<![^\W_])|(?P<camel_case>{_CAMEL_CASE_BOUNDARY}))"
    rf"(?ai:(?P<word>{'|'.join(_VIEW_BY_WORD)})(?:[ _-]?(?:view|side))?)"
    rf"(?:[ _(-]*(?P<index>\d{{1,2}})\)?$|(?![^\W_])|{_CAMEL_CASE_BOUNDARY})"
)


@dataclass(frozen=True)
class _PhotoName:
    sku: str
    view: str = FRONT
    rank: tuple[int, int] = 0, 0  # the lowest is used
    is_certain: bool = False  # otherwise the word may be part of the SKU, as in open_back_dress

    @property
    def key(self) -> str:
        return self.sku.casefold()


def find_views(text: str) -> set[str]:
    """Return the views (FRONT, BACK, OTHER) named in `text`, a file name or an alt text."""
    return {_VIEW_BY_WORD[match["word"].lower()] for match in _VIEW_PATTERN.finditer(text)}


def group_photos(paths: Sequence[Path], default_sku: str) -> Iterator[ProductEntry]:
    """Yield one entry per product in `paths`. A file named only by a view gets `default_sku`."""
    stems = {path: unicodedata.normalize("NFC", path.stem) for path in paths}
    names = {path: _parse_stem(stem, default_sku) for path, stem in stems.items()}
    front_keys = {name.key for name in names.values() if name.view == FRONT}
    front_keys |= {stems[path].casefold() for path, name in names.items() if not name.is_certain}
    non_front_keys = {name.key for name in names.values() if name.view != FRONT}
    groups: dict[str, dict[Path, _PhotoName]] = defaultdict(dict)
    for path, name in names.items():
        has_counterpart = name.key in (non_front_keys if name.view == FRONT else front_keys)
        is_separate_product = stems[path].casefold() in non_front_keys
        if not name.is_certain and (is_separate_product or not has_counterpart):
            name = _PhotoName(stems[path])
        groups[name.key][path] = name
    return map(_build_entry, groups.values())


def _parse_stem(stem: str, default_sku: str) -> _PhotoName:
    if not (matches := list(_VIEW_PATTERN.finditer(stem))):
        return _PhotoName(stem)
    match = matches[-1]
    word, prefix = match["word"].lower(), stem[: match.start()].rstrip(_SEPARATORS)
    suffix = stem[match.end() :].rstrip(_SEPARATORS)
    return _PhotoName(
        (prefix + suffix if prefix else suffix.lstrip(_SEPARATORS)) or default_sku,
        _VIEW_BY_WORD[word],
        (_rank_word(word), int(match["index"] or 0)),
        word in _UNAMBIGUOUS_WORDS and not suffix and match["camel_case"] is None,
    )


def _rank_word(word: str) -> int:
    return list(_VIEW_BY_WORD).index(word)


def _build_entry(names: dict[Path, _PhotoName]) -> ProductEntry:
    entry, paths_by_view = ProductEntry(next(iter(names.values())).sku), {}
    for path, name in sorted(names.items(), key=lambda item: item[1].rank):
        if name.view != OTHER and name.view not in paths_by_view:
            paths_by_view[name.view] = path
        elif name.view != OTHER and names[paths_by_view[name.view]].rank == name.rank:
            entry.problem = (
                f"{paths_by_view[name.view].name} and {path.name} are the same side. Keep one."
            )
        else:
            entry.unused_photos.append(path.name)
    entry.front, entry.back = (
        paths_by_view[view].name if view in paths_by_view else "" for view in (FRONT, BACK)
    )
    return entry
