"""Finds the tables of a size chart in a grid of cells, with sizes in rows or in columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from .measurement_text import find_measurement_name, is_unit, parse_quantity
from .spreadsheet import Row

_SIZE_HEADER_PATTERN = re.compile(r"\bsizes?\b", re.IGNORECASE)
_NON_SIZE_PATTERN = re.compile(
    r"tol\b|toler|\+/?-|\N{PLUS-MINUS SIGN}|\bgrad|\bunit|\bnote|comment|descr|how to|\bcode|total"
    r"|average|^sum$",
    re.IGNORECASE,
)

type Cell = tuple[int, str]  # the line number, and the text


@dataclass
class ChartTable:
    size_names: list[str]
    notes: list[str]  # titles, footers and the header's other cells
    series: list[tuple[str, list[Cell]]] = field(default_factory=list)  # a label, a cell per size
    overlong_lines: list[int] = field(default_factory=list)  # with more numbers than headers


def find_chart_tables(rows: Sequence[Row]) -> list[ChartTable]:
    """Return the tables in `rows`. Other text is a note of the next table, or else of the last."""
    width = max((len(cells) for _, cells in rows), default=0)
    rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows]
    tables, notes, index = list[ChartTable](), list[str](), 0
    while index < len(rows):
        found = _read_sizes_in_columns(rows, index) or _read_sizes_in_rows(rows, index)
        if found:
            table, index = found
            table.notes += notes
            tables.append(table)
            notes = []
        else:
            notes.append(" ".join(filter(None, rows[index][1])))
            index += 1
    if tables:
        tables[-1].notes += notes
    return tables


def _find_label_index(cells: list[str]) -> int | None:
    """Return the index of the label of the row `cells`, if it holds one measurement's values."""
    for index, cell in enumerate(cells):
        if find_measurement_name(cell):
            return index if any(map(parse_quantity, cells[index + 1 :])) else None
    return None


def _take_body_rows(rows: Sequence[Row], is_header: Callable[[list[str]], bool]) -> list[Row]:
    """Return `rows` up to the last one with a number before the next table's header."""
    body = list(takewhile(lambda row: _count_cells(row[1]) < 2 or not is_header(row[1]), rows))
    while body and not any(map(parse_quantity, body[-1][1])):
        body.pop()
    return body


def _count_cells(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _has_label(cells: list[str]) -> bool:
    return any(map(find_measurement_name, cells))


def _is_size_row(cells: list[str]) -> bool:
    """Return whether `cells` names sizes, which may be numbers, or is a row of labels."""
    first_cell = next(filter(None, cells))
    if _SIZE_HEADER_PATTERN.match(first_cell) or (
        parse_quantity(first_cell) and not _has_label(cells)
    ):
        return True
    return not any(map(parse_quantity, cells)) and not find_measurement_name(first_cell)


def _has_excess_number(cells: list[str], header: list[str]) -> bool:
    header_width = max(index for index, cell in enumerate(header) if cell) + 1
    return any(map(parse_quantity, cells[header_width:]))


def _read_sizes_in_columns(rows: Sequence[Row], index: int) -> tuple[ChartTable, int] | None:
    """Return the table whose sizes are named in row `index`, and the index of the row after it."""
    header = rows[index][1]
    body = [] if _has_label(header) else _take_body_rows(rows[index + 1 :], _is_size_row)
    label_indices = (_find_label_index(cells) for _, cells in body)
    if (label_index := next((i for i in label_indices if i is not None), None)) is None:
        return None
    columns = [
        column
        for column in range(label_index + 1, len(header))
        if header[column]
        and not _NON_SIZE_PATTERN.search(header[column])
        and any(parse_quantity(cells[column]) for _, cells in body)
    ]
    if not columns:
        return None
    table = ChartTable([header[column] for column in columns], header[: label_index + 1])
    subtitles = list[str]()
    for line, cells in body:
        if _count_cells(cells) == 1 and not _has_label(cells):
            subtitles = [next(filter(None, cells))]
            continue
        qualifiers = (f"({text})" for text in (*filter(is_unit, cells), *subtitles))
        label = " ".join([cells[label_index], *qualifiers])
        table.series.append((label, [(line, cells[column]) for column in columns]))
        table.overlong_lines += [line] * _has_excess_number(cells, header)
    return table, index + 1 + len(body)


def _read_sizes_in_rows(rows: Sequence[Row], index: int) -> tuple[ChartTable, int] | None:
    """Return the table whose labels are in row `index`, and the index of the row after it."""
    header, start = list(rows[index][1]), index + 1
    units = rows[start][1] if start < len(rows) else []
    if any(map(is_unit, units)) and not any(map(parse_quantity, units)):
        start, label = start + 1, ""
        for column, unit in enumerate(units):
            label = header[column] or label  # a merged cell has its text in the first column
            header[column] = f"{label} ({unit})" if is_unit(unit) else header[column] or unit
    columns = [column for column, cell in enumerate(header) if find_measurement_name(cell)]
    if _count_cells(header) < 2:  # a title
        return None
    body = _take_body_rows(rows[start:], _has_label) if columns else []
    if not any(parse_quantity(cells[column]) for _, cells in body for column in columns):
        return None
    size_column = _choose_size_column(header, body, columns)
    sizes = [
        row
        for row in body
        if _count_cells(row[1]) > 1 and not _NON_SIZE_PATTERN.search(row[1][size_column])
    ]
    table = ChartTable(
        [cells[size_column] for _, cells in sizes],
        [header[size_column], *{cell for _, cells in sizes for cell in cells if is_unit(cell)}],
        [(header[column], [(line, cells[column]) for line, cells in sizes]) for column in columns],
        [line for line, cells in sizes if _has_excess_number(cells, header)],
    )
    return table, start + len(body)


def _choose_size_column(header: list[str], body: list[Row], label_columns: list[int]) -> int:
    """Return the first column called "size", or else the first other that is no measurement.

    Without either, the first measurement names the sizes, as the waist does for jeans.
    """
    candidates = [
        column
        for column in range(len(header))
        if column not in label_columns and any(cells[column] for _, cells in body)
    ]
    named = [column for column in candidates if _SIZE_HEADER_PATTERN.search(header[column])]
    return (named or candidates or label_columns)[0]
