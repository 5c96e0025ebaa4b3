"""A catalogue's HTML page, CSV table and contact sheets, with failures sorted first."""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from jinja2 import Environment
from PIL import Image, ImageDraw

from ..drape.size_report import summarize_size_report
from ..evaluate.scores import SCORES
from ..io.media.image_file import read_image
from ..io.products.size_chart import GIRTH_NAMES
from ..storage.atomic_write import write_atomically
from ..storage.redaction import redact_directories
from .results import CatalogueEntry

_TEMPLATE_PATH = Path(__file__).with_name("gallery.html")
_FORMULA_PREFIXES = tuple("=+-@\t\r")
_SIZE_TITLES = "Size", "Recommended size", *(f"{name.title()} ease (cm)" for name in GIRTH_NAMES)
_TILE_SIZE = 256, 384  # pixels
_MAX_COLUMN_COUNT, _MAX_ROW_COUNT = 8, 5
_MAX_LABEL_LENGTH = 34  # characters that fit in a tile's width
_STATUS_COLOURS = {
    "failed": "#b3261e",
    "doubtful": "#9a5b00",
    "good": "#1c1c1e",
    "too small": "#777",
    "waiting": "#777",
}


def write_gallery(
    output_directory: Path,
    subject_name: str,
    entries: Sequence[CatalogueEntry],
    has_viewer: bool = False,
) -> None:
    """Write `entries` to index.html and results.csv in `output_directory`, atomically.

    Directories are redacted from error messages.
    """
    entries = [replace(entry, problem=redact_directories(entry.problem)) for entry in entries]
    sorted_entries = sorted(entries, key=lambda entry: entry.sort_key)
    template = Environment(autoescape=True, trim_blocks=True).from_string(
        _TEMPLATE_PATH.read_text("utf-8")
    )
    status_counts = Counter(entry.status for entry in sorted_entries)
    page = template.render(
        person=subject_name,
        entries=sorted_entries,
        counts=status_counts,
        kinds=SCORES,
        has_viewer=has_viewer,
        summarize_size_report=summarize_size_report,
    )
    with write_atomically(output_directory / "index.html") as temp_path:
        temp_path.write_text(page, encoding="utf-8", errors="replace")
    score_names = [name for name in SCORES if any(name in entry.scores for entry in sorted_entries)]
    # Without the byte-order mark, Excel decodes the file with the local code page.
    with (
        write_atomically(output_directory / "results.csv") as temp_path,
        temp_path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        titles = (SCORES[name].title for name in score_names)
        size_titles = _SIZE_TITLES if any(entry.product.size_name for entry in entries) else ()
        writer.writerow(["SKU", "Status", "Folder", "Caption", "Problem", *titles, *size_titles])
        for entry in sorted_entries:
            product = entry.product
            directory_name = product.directory_name if entry.report else ""
            problem = entry.problem or " ".join(entry.doubts)
            texts = product.sku, entry.status, directory_name, product.caption, problem
            writer.writerow(
                [
                    *map(_escape_formula, texts),
                    *(entry.scores.get(name, "") for name in score_names),
                    *(_list_size_cells(entry) if size_titles else ()),
                ]
            )


def _list_size_cells(entry: CatalogueEntry) -> list[object]:
    """Return the value of `entry` for each of `_SIZE_TITLES`."""
    report = entry.size_report
    names = report.get("name") or entry.product.size_name, report.get("recommended") or ""
    return [*map(_escape_formula, names), *map(report.get("ease_cm", {}).get, GIRTH_NAMES)]


def _escape_formula(cell: str) -> str:
    """Return `cell`, prefixed with an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_PREFIXES) else cell


def render_contact_sheets(
    output_directory: Path, entries: Sequence[CatalogueEntry], max_sheet_count: int = 12
) -> list[np.ndarray]:
    """Return grids of the posters of `entries`, as uint8 RGB images of one size.

    If `entries` need more than `max_sheet_count` sheets, the entries that sort last are omitted.
    """
    tiles_per_sheet, (width, height) = _MAX_COLUMN_COUNT * _MAX_ROW_COUNT, _TILE_SIZE
    sorted_entries = sorted(entries, key=lambda entry: entry.sort_key)[
        : max_sheet_count * tiles_per_sheet
    ]
    column_count = min(_MAX_COLUMN_COUNT, len(sorted_entries))
    size = (
        column_count * width,
        min(_MAX_ROW_COUNT, -(-len(sorted_entries) // column_count)) * height,
    )
    sheets = [
        Image.new("RGB", size, "#c7c7c7") for _ in range(0, len(sorted_entries), tiles_per_sheet)
    ]
    for index, entry in enumerate(sorted_entries):
        sheet, (row, column) = (
            sheets[index // tiles_per_sheet],
            divmod(index % tiles_per_sheet, column_count),
        )
        tile = Image.new("RGB", _TILE_SIZE, "#c7c7c7")
        if entry.report:
            poster = Image.fromarray(
                read_image(output_directory / entry.product.directory_name / "poster.jpg")
            )
            poster.thumbnail((width, height - 26))
            tile.paste(poster, ((width - poster.width) // 2, 0))
        label = (
            entry.product.label
            if entry.status == "good"
            else f"{entry.status}: {entry.product.label}"
        )
        ImageDraw.Draw(tile).text(
            (8, height - 22),
            " ".join(label.split())[:_MAX_LABEL_LENGTH],
            _STATUS_COLOURS[entry.status],
            font_size=14,
        )
        sheet.paste(tile, (column * width, row * height))
    return [np.asarray(sheet) for sheet in sheets]
