"""Reads a size chart from a CSV file or an .xlsx workbook."""

import re
from collections.abc import Iterator, Sequence
from math import isclose
from pathlib import Path

from ...errors import TryOnError
from .measurement_text import (
    Quantity,
    find_measurement_name,
    find_unit,
    parse_is_body,
    parse_is_flat,
    parse_quantity,
)
from .size_chart import (
    CENTIMETRES_PER_UNIT,
    GIRTH_NAMES,
    ChartSeries,
    SizeChart,
    normalize_size_name,
)
from .size_chart_layout import Cell, ChartTable, find_chart_tables
from .spreadsheet import read_grids

_CONVERSION_TOLERANCE = 0.03  # relative; covers a conversion that was rounded to half an inch
_EMPTY_CELL_PATTERN = re.compile(r"\W*|n/?a", re.IGNORECASE)


def read_size_chart(path: Path) -> SizeChart:
    """Return the chart at `path` as it is written, without a guess at what it leaves unstated."""
    if not path.is_file():
        raise TryOnError(f"The size chart {path} does not exist as a file. Check the name.")
    tables = [
        table
        for rows in read_grids(path, lambda rows: _count_values(find_chart_tables(rows)))
        for table in find_chart_tables(rows)
        if _count_values([table])
    ]
    if not tables:
        raise TryOnError(
            f"{path.name} is no size chart: no row or column of numbers has the English label "
            "Chest, Bust, Waist, Hip or Length. Give it columns such as Size, Chest (cm) and "
            "Length (cm)."
        )
    size_names = [" ".join(name.split()) for name in tables[0].size_names]
    for table in tables:
        _validate_table(path.name, table, size_names)
    series = [list(_parse_series(path.name, table)) for table in tables]
    return SizeChart(path.name, tuple(size_names), _merge_series(path.name, series))


def _count_values(tables: Sequence[ChartTable]) -> int:
    return sum(
        bool(parse_quantity(text))
        for table in tables
        for label, cells in table.series
        if find_measurement_name(label) not in (None, "other")
        for _, text in cells
    )


def _validate_table(file_name: str, table: ChartTable, size_names: list[str]) -> None:
    keys = list(map(normalize_size_name, table.size_names))
    if table.overlong_lines:
        raise TryOnError(
            f"Line {table.overlong_lines[0]} of {file_name} has more numbers than the header has "
            "cells. Name each column, and put a number with a decimal comma in quotes."
        )
    if "" in keys:
        line = table.series[0][1][keys.index("")][0]
        raise TryOnError(f"Line {line} of {file_name} has no size name. Add one.")
    for name, key in zip(table.size_names, keys, strict=True):
        if keys.count(key) > 1:
            raise TryOnError(
                f"{file_name} lists the size '{name}' twice. Keep one product's chart in the "
                "file, with one name for each size."
            )
    if keys != list(map(normalize_size_name, size_names)):
        raise TryOnError(
            f"{file_name} holds charts with different sizes ({', '.join(size_names)}; and "
            f"{', '.join(table.size_names)}). Keep one."
        )


def _parse_series(file_name: str, table: ChartTable) -> Iterator[ChartSeries]:
    """Yield the measurements of `table`. A cell overrides its label, and a label the notes."""
    table_units = {unit for note in table.notes if (unit := find_unit(note))}
    table_unit = table_units.pop() if len(table_units) == 1 else None
    statements = (parse_is_body(note) for note in table.notes)
    is_body_table = next((value for value in statements if value is not None), None)
    labels = [label.casefold() for label, _ in table.series]
    has_height = any(label.startswith("height") for label in labels)
    if is_body_table is None and has_height and "length" not in map(find_measurement_name, labels):
        is_body_table = True
    for label, cells in table.series:
        name = find_measurement_name(label)
        is_empty = all(_EMPTY_CELL_PATTERN.fullmatch(text) for _, text in cells)
        if name is None or name == "other" or is_empty:
            continue
        quantities = [
            _parse_cell(file_name, f"'{label}' of size {size_name}", cell)
            for size_name, cell in zip(table.size_names, cells, strict=True)
        ]
        cell_units = [quantity.unit for quantity in quantities if quantity.unit]
        unit = next(iter(cell_units), None) or find_unit(label) or table_unit
        values = tuple(
            quantity.value * CENTIMETRES_PER_UNIT[quantity.unit] / CENTIMETRES_PER_UNIT[unit]
            if unit and quantity.unit not in (None, unit)
            else quantity.value
            for quantity in quantities
        )
        if name not in GIRTH_NAMES:
            is_body = bool(is_body_table) and name == "shoulder"
            yield ChartSeries(name, label, values, unit, False, is_body)
            continue
        is_flat = parse_is_flat(label)
        has_ranges = any(quantity.is_range for quantity in quantities)
        # Only a garment lies flat, and a garment has one girth, not a range.
        evidence = parse_is_body(label), False if is_flat else None, is_body_table
        is_wearer = next((value for value in evidence if value is not None), has_ranges or None)
        yield ChartSeries(name, label, values, unit, False if is_wearer else is_flat, is_wearer)


def _parse_cell(file_name: str, description: str, cell: Cell) -> Quantity:
    line, text = cell
    if quantity := parse_quantity(text):
        return quantity
    problem = f"'{text[:40]}', which is not a measurement" if text else "empty"
    raise TryOnError(
        f"On line {line} of {file_name}, {description} is {problem}. Write a number such as 52.5 "
        "or 20 1/2."
    )


def _merge_series(file_name: str, tables: list[list[ChartSeries]]) -> tuple[ChartSeries, ...]:
    """Return one series per measurement, in centimetres if the chart also has other units.

    Of one table's lengths, such as the front's and the back's, the first is kept.
    """
    merged: dict[tuple[str, bool], ChartSeries] = {}
    for table in tables:
        for series in table:
            key = series.name, bool(series.is_body)
            first = merged.setdefault(key, series)
            if _is_equivalent(first, series):
                merged[key] = series if series.unit == "cm" != first.unit else first
            elif series.name != "length" or first not in table or first.label == series.label:
                raise TryOnError(
                    f"{file_name} gives the {series.name} twice, with different values "
                    f"('{first.label}' and '{series.label}'). Keep one."
                )
    return tuple(merged.values())


def _is_equivalent(first: ChartSeries, second: ChartSeries) -> bool:
    """Return whether the values agree in centimetres, as they are or with one of them doubled."""
    first_factor, second_factor = (
        CENTIMETRES_PER_UNIT[series.unit or "cm"] for series in (first, second)
    )
    return any(
        all(
            isclose(ratio * first_factor * a, second_factor * b, rel_tol=_CONVERSION_TOLERANCE)
            for a, b in zip(first.values, second.values, strict=True)
        )
        for ratio in ((1, 2, 0.5) if first.name in GIRTH_NAMES else (1,))
    )
