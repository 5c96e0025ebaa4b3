"""Reads a shop's products from a directory of photos or a spreadsheet, and validates each."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PureWindowsPath

from ...errors import TryOnError
from ...runtime import Runtime
from ...scene.subject import CATEGORY_LABELS
from ...storage.read_scope import ReadScope
from ..media.image_file import list_images, open_image
from .product_entry import ProductCorrections, ProductEntry
from .product_table import read_table_entries
from .product_views import group_photos
from .size_chart import SizeChart
from .size_chart_reader import read_size_chart

_RESERVED_NAME = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)  # on Windows
_URL = re.compile(r"[a-z][a-z\d+.-]+://", re.IGNORECASE)  # one letter would be a Windows drive
_SYSTEM_FILE = re.compile(r"\._.*|\.DS_Store|Thumbs\.db|desktop\.ini")
_MAX_SKU_LENGTH = 50  # characters of a directory name; keeps output paths short
_SKU_DIGEST_LENGTH = 8  # hex digits; distinguishes SKUs that sanitise to the same name


@dataclass(frozen=True)
class Product:
    sku: str
    front: Path | None = None
    back: Path | None = None
    category: str = "auto"
    caption: str = ""
    problem: str = ""  # the validation error, or empty if it is valid
    mask: Path | None = None  # of the front
    corrections: ProductCorrections = ProductCorrections()  # noqa: RUF009
    size_chart: SizeChart | None = None
    size_name: str = ""  # empty for a garment that is made to measure
    is_in_size_run: bool = False  # each size of the SKU is a product of its own

    @property
    def files(self) -> dict[str, Path]:
        """The paths that the product has, by the name of their field."""
        paths = {"front": self.front, "back": self.back, "mask": self.mask}
        return {name: path for name, path in paths.items() if path}

    @property
    def label(self) -> str:
        """The SKU, with the size if the product has several results."""
        return f"{self.sku} ({self.size_name})" if self.is_in_size_run else self.sku

    @property
    def directory_name(self) -> str:
        parts = (self.sku, self.size_name) if self.is_in_size_run else (self.sku,)
        return ".".join(map(create_directory_name, parts))


def create_directory_name(name: str) -> str:
    """Return `name` if it is a portable file name without a dot, or else a sanitised form."""
    sanitized_name = re.sub(r"[^\w-]+", "_", name)[:_MAX_SKU_LENGTH].strip("_-")
    if sanitized_name and sanitized_name == name and not _RESERVED_NAME.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return f"{sanitized_name or 'product'}-{digest[:_SKU_DIGEST_LENGTH]}"


def read_products(path: Path, scope: ReadScope, runtime: Runtime) -> list[Product]:
    """Return all products at `path`, and issue a notice for the files that no product uses.

    An invalid product does not raise: its `problem` holds the error, without absolute paths.
    """
    if not scope.check_path(path).exists():
        raise TryOnError(f"{path} does not exist. Check the name.")
    is_directory = path.is_dir()
    entries = list(
        _read_directory_entries(path, runtime)
        if is_directory
        else read_table_entries(path, runtime)
    )
    if not entries:
        raise TryOnError(
            f"{path} holds no products. Give a directory of photos, or a CSV or .xlsx file that "
            "lists them."
        )
    resolver = _FileResolver(path if is_directory else path.parent, scope)
    name_counts = Counter(Product(entry.sku).directory_name.casefold() for entry in entries)
    products = [_validate_entry(entry, resolver, name_counts) for entry in entries]
    _notify_skipped(
        "each product uses one front and one back, identified by file name or alt text",
        [_describe_location(location) for entry in entries for location in entry.unused_photos],
        runtime,
    )
    return products


def _read_directory_entries(directory: Path, runtime: Runtime) -> list[ProductEntry]:
    photos = list_images(directory)
    other_paths = sorted(set(directory.iterdir()) - set(photos))
    other_paths = [path for path in other_paths if not _SYSTEM_FILE.fullmatch(path.name)]
    subdirectories = [path.name for path in other_paths if path.is_dir()]
    files = [path.name for path in other_paths if not path.is_dir()]
    _notify_skipped("subdirectories are not read", subdirectories, runtime)
    _notify_skipped("hidden, or not in a supported image format", files, runtime)
    return list(group_photos(photos, directory.resolve().name))


def _notify_skipped(reason: str, names: Sequence[str], runtime: Runtime) -> None:
    if names:
        runtime.notify(f"Left out ({reason}): {', '.join(names)}.")


def _validate_entry(
    entry: ProductEntry, resolver: _FileResolver, name_counts: Counter[str]
) -> Product:
    category = entry.category.casefold() or "auto"
    product = Product(
        entry.sku, category=category, caption=entry.caption, corrections=entry.corrections
    )
    problems = [entry.problem]
    if name_counts[product.directory_name.casefold()] > 1:
        problems.append("Another product has the same SKU. Give each its own.")
    if not entry.front:
        problems.append("It has no photo of its front. Add one.")
    if category not in ("auto", *CATEGORY_LABELS):
        problems.append(
            f"'{category}' is no category. Write upper, lower or dress, or leave it empty."
        )
    try:
        product = replace(product, front=resolver.resolve_photo(entry.front))
        product = replace(product, back=resolver.resolve_photo(entry.back))
        product = replace(product, mask=resolver.resolve_photo(entry.mask))
        if entry.size_chart:
            chart = read_size_chart(resolver.resolve_file(entry.size_chart, "size charts"))
            product = replace(product, size_chart=chart)
    except TryOnError as error:
        problems.append(str(error))
    return replace(product, problem=next(filter(None, problems), ""))


class _FileResolver:
    """Resolves a product list's paths against `directory` only, and adds no suffix."""

    def __init__(self, directory: Path, scope: ReadScope) -> None:
        self._directory, self._scope = directory, scope
        self._index_directory = cache(_index_directory)

    def resolve_photo(self, location: str) -> Path | None:
        """Return the path of the readable image at `location`, or None if `location` is empty."""
        if not location:
            return None
        with open_image(path := self.resolve_file(location, "photos")):
            return path

    def resolve_file(self, location: str, plural_noun: str) -> Path:
        """Return the path of the file at `location`. `plural_noun` names its kind in an error."""
        name = _describe_location(location)
        if _URL.match(location):
            raise TryOnError(
                f"{name} is given as a URL, and {plural_noun} must be local files. Download it, "
                "and replace the URL with its path relative to the list."
            )
        try:
            path = self._check_scope(self._directory / location, name)
            path = self._check_scope(self._match_case_insensitive(path), name)
            is_file = path.is_file()
        except (OSError, ValueError):  # a missing parent, or a name that no file can have
            is_file = False
        if not is_file:
            raise TryOnError(
                f"{name} does not exist as a file. Check the path, which starts at the directory "
                "that holds the list."
            )
        return path

    def _check_scope(self, path: Path, name: str) -> Path:
        if not self._scope.is_allowed(path):
            raise TryOnError(
                f"{name} leads outside the directories that a workflow may read. Copy it into "
                "the directory that holds the list."
            )
        return path

    def _match_case_insensitive(self, path: Path) -> Path:
        """Return the only existing path that matches `path`, or else `path` itself.

        Matching ignores case and Unicode normalisation, as macOS does.
        """
        if path.exists() or path.parent == path:
            return path
        index = self._index_directory(self._match_case_insensitive(path.parent))
        matches = index.get(_fold_name(path.name), [])
        return matches[0] if len(matches) == 1 else path


def _index_directory(directory: Path) -> dict[str, list[Path]]:
    index = defaultdict(list)
    for path in directory.iterdir():
        index[_fold_name(path.name)].append(path)
    return index


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _describe_location(location: str) -> str:
    """Return `location` if it is a relative path, or the file name of an absolute path or URL."""
    if _URL.match(location):
        return PureWindowsPath(location.partition("?")[0].partition("://")[2]).name
    path = PureWindowsPath(location)
    return path.name if path.anchor else location
