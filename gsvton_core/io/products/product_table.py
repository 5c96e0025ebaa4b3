"""The column layouts of a product list: the native one, Shopify's and WooCommerce's."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from ...errors import TryOnError
from ...runtime import Runtime
from ...scene.subject import CATEGORY_LABELS
from ..media.image_file import IMAGE_SUFFIXES
from .product_entry import ProductCorrections, ProductEntry
from .product_views import BACK, FRONT, find_views
from .spreadsheet import Table, read_tables

_PROBLEM, _LINE = "problem", "line"  # fields of every record, beside those of its layout
_CORRECTION_NAMES = "type", "points", "mask", "fit", "length", "fabric", "size chart"
_NON_GARMENT_TYPES = {"grouped", "virtual"}  # in WooCommerce's Type column

type Record = dict[str, str]


@dataclass(frozen=True)
class _Layout:
    columns: dict[str, tuple[str, ...]]  # each field's column names; the first present is read
    required_fields: tuple[str, ...]
    build_entries: Callable[[list[Record], Runtime], Iterator[ProductEntry]]

    def find_columns(self, header: list[str]) -> dict[str, str]:
        """Return the column name in `header` for each field that has one."""
        return {
            field: name
            for field, names in self.columns.items()
            for name in reversed(names)
            if name in header
        }


def read_table_entries(path: Path, runtime: Runtime) -> Iterator[ProductEntry]:
    """Yield the product entries of each table in the CSV or .xlsx file at `path`."""
    tables = read_tables(path, lambda header: _find_layout(header) is not None, runtime)
    if not tables:
        raise TryOnError(
            f"{path.name} is no list of products: it has no column 'front', and is not a Shopify "
            "or WooCommerce export with English column names. Give it the columns sku, front, "
            "back, category and caption."
        )
    for table in tables:
        if layout := _find_layout(table.header):
            for entry in layout.build_entries(_read_records(path.name, table, layout), runtime):
                # A list that was written on Windows separates directories with backslashes.
                paths = entry.front, entry.back, entry.mask, entry.size_chart
                front, back, mask, chart = (path.replace("\\", "/") for path in paths)
                yield replace(entry, front=front, back=back, mask=mask, size_chart=chart)


def _find_layout(header: list[str]) -> _Layout | None:
    # A row that names a photo is data, even if another of its cells says "Front".
    if any(
        cell.endswith(IMAGE_SUFFIXES) or cell.startswith(("http://", "https://")) for cell in header
    ):
        return None
    for layout in _LAYOUTS:
        if layout.find_columns(header).keys() >= set(layout.required_fields):
            return layout
    return None


def _read_records(file_name: str, table: Table, layout: _Layout) -> list[Record]:
    columns = layout.find_columns(table.header)
    if duplicate_names := [name for name in columns.values() if table.header.count(name) > 1]:
        raise TryOnError(f"{file_name} has two columns '{duplicate_names[0]}'. Keep one.")
    records: list[Record] = []
    for line, cells in table.rows:
        row = dict(zip(table.header, cells, strict=False))
        record = defaultdict(str, {field: row.get(name, "") for field, name in columns.items()})
        record[_LINE] = f"line {line}"
        if any(cells[len(table.header) :]):
            record[_PROBLEM] = (
                f"Line {line} has more cells than the header. Name each column, and put text "
                "that holds the delimiter in quotes."
            )
        records.append(record)
    return records


def _build_native_entries(records: list[Record], _runtime: Runtime) -> Iterator[ProductEntry]:
    for record in records:
        entry = ProductEntry(
            record["sku"] or PureWindowsPath(record["front"]).stem or record[_LINE],
            record["front"],
            record["back"],
            record["category"],
            record["caption"],
            record[_PROBLEM],
        )
        yield _add_corrections(entry, [record])


def _add_corrections(entry: ProductEntry, records: list[Record]) -> ProductEntry:
    """Return `entry` with the first value that `records` give for each correction."""
    cells = {
        name: next(filter(None, (record[f"garment {name}"] for record in records)), "")
        for name in _CORRECTION_NAMES
    }
    mask, size_chart = cells.pop("mask"), cells.pop("size chart")
    return replace(entry, mask=mask, size_chart=size_chart, corrections=ProductCorrections(**cells))


def _build_shopify_entries(records: list[Record], _runtime: Runtime) -> Iterator[ProductEntry]:
    """Yield one entry per handle in `records`.

    Records with the same handle are variants and additional images.
    """
    groups = defaultdict(list)
    for record in records:
        groups[_fold_identifier(record["handle"]) or record[_LINE]].append(record)
    for handle, group in groups.items():
        gallery = sorted(group, key=_parse_image_position)
        photos = [(record["image"], record["alt_text"]) for record in gallery]
        photos += [(record["variant_image"], "") for record in group]
        yield _build_shop_entry(handle, group, photos)


def _fold_identifier(identifier: str) -> str:
    """Return `identifier` in NFKC and lower case: a spreadsheet can change width and case."""
    return unicodedata.normalize("NFKC", identifier).lower()


def _parse_image_position(record: Record) -> float:
    is_number = re.fullmatch(r"\d+(\.\d*)?", record["position"])
    return float(record["position"] if is_number else "inf")


def _build_woocommerce_entries(records: list[Record], runtime: Runtime) -> Iterator[ProductEntry]:
    """Yield one entry per parent product in `records`.

    A variation references its parent by SKU or as id:N.
    """
    products: list[tuple[str, list[Record]]] = []
    group_by_reference: dict[str, list[Record]] = {}
    for record in sorted(records, key=lambda record: "variation" in _parse_types(record)):
        if "variation" in _parse_types(record) and (parent := _fold_identifier(record["parent"])):
            if parent not in group_by_reference:  # exported without its parent
                products.append((record["parent"], group_by_reference.setdefault(parent, [])))
            group_by_reference[parent].append(record)
            continue
        product_id, group = record["id"].removesuffix(".0"), [record]  # as pandas rewrites it
        sku = record["sku"] or f"{record['title']} {product_id}".strip() or record[_LINE]
        products.append((sku, group))
        group_by_reference |= {_fold_identifier(sku): group, f"id:{product_id}": group}
    skipped_skus = []
    for sku, group in products:
        if _parse_types(group[0]) & _NON_GARMENT_TYPES:
            skipped_skus.append(sku)
        else:
            photos = [(path, "") for record in group for path in _split_list(record["images"])]
            yield _build_shop_entry(sku, group, photos)
    if skipped_skus:
        runtime.notify(f"Left out, as grouped or virtual products: {', '.join(skipped_skus)}.")


def _parse_types(record: Record) -> set[str]:
    return set(_split_list(record["type"].casefold()))


def _split_list(cell: str) -> list[str]:
    """Split the WooCommerce list in `cell` at commas. A backslash escapes a literal comma."""
    return [value.strip().replace("\\,", ",") for value in re.split(r"(?<!\\),", cell)]


def _build_shop_entry(
    sku: str, records: list[Record], photos: Sequence[tuple[str, str]]
) -> ProductEntry:
    """Return the entry of product `sku` from `records` and `photos`.

    `photos` holds (location, alt text) pairs in gallery order.
    """
    title, caption, category, problem = (
        next(filter(None, (record[field] for record in records)), "")
        for field in ("title", "caption", "category", _PROBLEM)
    )
    views: dict[str, set[str]] = {}
    for location, alt_text in photos:
        if location and not views.get(location):
            labels = alt_text, PureWindowsPath(location).stem
            named_views = (find_views(_remove_names(label, title, sku)) for label in labels)
            views[location] = next(filter(None, named_views), set())
    front_locations = [
        location for location, named_views in views.items() if named_views == {FRONT}
    ]
    back_locations = [location for location, named_views in views.items() if named_views == {BACK}]
    front_locations += [location for location in views if location not in back_locations]
    front, back = (next(iter(locations), "") for locations in (front_locations, back_locations))
    entry = ProductEntry(
        sku,
        front,
        back,
        # Other tools fill a column of this name from the shop's own taxonomy.
        category if category.casefold() in CATEGORY_LABELS else "",
        caption or title,
        problem,
        [location for location in views if location not in (front, back)],
    )
    return _add_corrections(entry, records)


def _remove_names(label: str, *names: str) -> str:
    """Return `label` without `names`, so that the 'Back' of 'Open Back Dress' is not a view."""
    for name in names:
        if words := re.findall(r"[^\W_]+", name):
            pattern = r"(?<![^\W_])" + r"[\W_]*".join(words) + r"(?-i:(?![a-z]))"
            label = re.sub(pattern, " ", label, count=1, flags=re.IGNORECASE)
    return label


def _list_photo_columns(view: str) -> tuple[str, ...]:
    nouns = "image", "photo"
    return view, *(f"{view} {noun}" for noun in nouns), *(f"{noun} {view}" for noun in nouns)


# Shop exports have columns of their own called Type and Length, so corrections need the prefix.
_COMMON_COLUMNS: dict[str, tuple[str, ...]] = {
    name: (name,)
    for name in ("sku", "category", "caption", *(f"garment {n}" for n in _CORRECTION_NAMES))
}
_LAYOUTS = (
    _Layout(
        _COMMON_COLUMNS
        | {view: _list_photo_columns(view) for view in (FRONT, BACK)}
        | {f"garment {name}": (f"garment {name}", name) for name in _CORRECTION_NAMES},
        (FRONT,),
        _build_native_entries,
    ),
    # Shopify's older and current column names.
    _Layout(
        _COMMON_COLUMNS
        | {
            "handle": ("handle", "url handle"),
            "title": ("title",),
            "image": ("image src", "product image url"),
            "position": ("image position",),
            "alt_text": ("image alt text",),
            "variant_image": ("variant image", "variant image url"),
        },
        ("handle", "image"),
        _build_shopify_entries,
    ),
    _Layout(
        _COMMON_COLUMNS
        | {field: (field,) for field in ("id", "type", "parent", "images")}
        | {"title": ("name",)},
        ("sku", "images"),
        _build_woocommerce_entries,
    ),
)
