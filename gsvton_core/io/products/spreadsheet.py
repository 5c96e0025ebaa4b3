"""Reads the tables of a CSV file or an .xlsx workbook as rows of text."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from charset_normalizer import from_bytes

from ...errors import TryOnError, is_out_of_memory, require_library
from ...runtime import Runtime
from ...storage.input_limits import MAX_COUNTS, check_limit

_WORKBOOK_SUFFIXES = ".xlsx", ".xlsm"
SPREADSHEET_SUFFIXES = ".csv", ".tsv", *_WORKBOOK_SUFFIXES
_UNSUPPORTED_SUFFIXES = ".xls", ".xlsb", ".ods", ".numbers"
_DELIMITERS = ",;\t|"

type Row = tuple[int, list[str]]  # the line number, and the cells
type HeaderTest = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Table:
    header: list[str]  # as `normalize_column_name` returns them
    rows: list[Row]  # without blank rows and repeats of the header


def normalize_column_name(name: str) -> str:
    """Return `name` case-folded, with each run of spaces, underscores and hyphens as a space."""
    return " ".join(re.split(r"[\s_-]+", name.casefold())).strip()


def read_tables(path: Path, is_header: HeaderTest, runtime: Runtime) -> list[Table]:
    """Return the tables in `path` with a row that `is_header` accepts, even after title rows."""
    _validate_file(path)
    if path.suffix.lower() not in _WORKBOOK_SUFFIXES:
        return _read_csv(path, is_header)
    tables = []
    for title, rows in _read_worksheets(path).items():
        if rows is not None and (table := _build_table(rows, is_header)):
            tables.append(table)
        elif rows != []:
            reason = "is hidden" if rows is None else "has no header row that names a photo column"
            runtime.notify(f"The sheet '{title}' of {path.name} is left out: it {reason}.")
    return tables


def read_grids(path: Path, score_rows: Callable[[list[Row]], int]) -> list[list[Row]]:
    """Return all rows of each visible sheet in `path`, whatever their layout.

    A CSV file is one sheet, parsed with the delimiter whose rows have the highest `score_rows`.
    """
    _validate_file(path)
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        return [rows for rows in _read_worksheets(path).values() if rows]
    text, grids, errors = _read_text(path), [], []
    for delimiter in _DELIMITERS:
        try:
            grids.append(list(_iter_csv_rows(path.name, text, delimiter)))
        except TryOnError as error:  # quoted cells are invalid under the wrong delimiter
            errors.append(error)
    best_rows = max(grids, key=score_rows, default=[])
    if errors and not score_rows(best_rows):
        raise errors[0]
    return [best_rows]


def _validate_file(path: Path) -> None:
    if path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
        raise TryOnError(f"{path.name} is in an unsupported format. Save it as .xlsx or CSV.")
    check_limit(path.name, path.stat().st_size, "bytes of text")


def _find_header(rows: Iterator[Row], is_header: HeaderTest) -> Row | None:
    """Consume `rows` through the first that `is_header` accepts, and return that row or None."""
    candidates = ((line, list(map(normalize_column_name, cells))) for line, cells in rows)
    return next((row for row in candidates if is_header(row[1])), None)


def _build_table(rows: Iterable[Row], is_header: HeaderTest) -> Table | None:
    row_iterator = iter(rows)
    if (header_row := _find_header(row_iterator, is_header)) is None:
        return None
    header = header_row[1]
    return Table(
        header, [row for row in row_iterator if list(map(normalize_column_name, row[1])) != header]
    )


def _clean_rows(rows: Iterable[Row]) -> Iterator[Row]:
    """Yield `rows` with each cell trimmed, omitting rows that are blank or only punctuation."""
    for line, cells in rows:
        if any(re.search(r"\w", cell) for cell in cells):
            yield line, [unicodedata.normalize("NFC", cell.strip()) for cell in cells]


def _read_text(path: Path) -> str:
    decoded = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=9)
    # Most UTF-8 is valid cp1252 too, and a lone symbol such as a minus sign scores better as that.
    return str(min(decoded, key=lambda match: match.encoding == "cp1252", default=""))


def _iter_csv_rows(file_name: str, text: str, delimiter: str) -> Iterator[Row]:
    # A shop's HTML descriptions can exceed the default limit of 128 KiB per cell.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_COUNTS["bytes of text"]))
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        yield from _clean_rows((reader.line_num, cells) for cells in reader)
    except csv.Error as error:
        raise TryOnError(
            f"{file_name} is not valid CSV (line {reader.line_num}: {error}). Check the quotes "
            "on and before that line."
        ) from error


def _read_csv(path: Path, is_header: HeaderTest) -> list[Table]:
    """Return the table in `path`, if any, parsed with the delimiter that gives the first header."""
    iter_rows, header_lines = partial(_iter_csv_rows, path.name, _read_text(path)), {}
    for delimiter in _DELIMITERS:
        with suppress(TryOnError):  # quoted cells are invalid under the wrong delimiter
            if header_row := _find_header(iter_rows(delimiter), is_header):
                header_lines[delimiter] = header_row[0]
    if not header_lines:
        return []
    table = _build_table(iter_rows(min(header_lines, key=header_lines.__getitem__)), is_header)
    return [table] if table else []


def _read_worksheets(path: Path) -> dict[str, list[Row] | None]:
    """Return the rows of each worksheet in `path` by title, with None for a hidden worksheet."""
    with require_library("openpyxl", "Reading an .xlsx file"):
        from openpyxl import load_workbook  # type: ignore[import-untyped]
    try:
        with ZipFile(path) as archive:
            parts = [part for part in archive.infolist() if "/media/" not in part.filename]
        check_limit(path.name, sum(part.file_size for part in parts), "bytes of text")
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and extensions that it skips
            path.open("rb") as file,
            closing(load_workbook(file, read_only=True, data_only=True)) as workbook,
        ):
            return {
                sheet.title: _read_worksheet(sheet) if sheet.sheet_state == "visible" else None
                for sheet in workbook.worksheets
            }
    except TryOnError:
        raise
    # The ZIP, XML and workbook parsers share no exception type.
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise TryOnError(
            f"{path.name} is damaged, incomplete or password-protected, so it cannot be read as a "
            f"workbook ({error}). Save it again as .xlsx or CSV."
        ) from error


def _read_worksheet(sheet: Any) -> list[Row]:
    sheet.reset_dimensions()  # some writers state a range that omits cells
    rows = (list(map(_format_cell, cells)) for cells in sheet.iter_rows())
    return list(_clean_rows(enumerate(rows, start=1)))


def _format_cell(cell: Any) -> str:
    """Return `cell` as text. An integer is padded as displayed: 42 in format 0000 is '0042'."""
    if type(cell.value) in (int, float) and cell.value % 1 == 0:
        is_padded = set(cell.number_format or "") == {"0"}
        return str(int(cell.value)).zfill(len(cell.number_format) if is_padded else 0)
    return "" if cell.value is None else str(cell.value)
