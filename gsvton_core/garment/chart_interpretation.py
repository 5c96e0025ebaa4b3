"""Settles what a size chart leaves unstated, by comparing it with typical garments of a type."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import TryOnError
from ..io.products.size_chart import CENTIMETRES_PER_UNIT, GIRTH_NAMES, ChartSeries, SizeChart
from .garment_types import GARMENT_TYPES
from .standard_sizes import GRADINGS, count_size_steps

_TYPICAL_EASE = 8.0  # cm; between that of a fitted cut and of a straight one
_TYPICAL_RISE, _TYPICAL_SHOULDER_WIDTH = 25.0, 43.0  # cm
# Standard deviations of the logarithm over products. A short inseam varies by a large factor.
_GIRTH_DEVIATION, _LENGTH_DEVIATION, _SHORT_INSEAM_DEVIATION = 0.17, 0.25, 0.7
_MAX_SCORE = 3.5  # standard deviations; a doubled girth or a wrong unit is beyond it
_MIN_SCORE_MARGIN = 4.0  # of the summed squares, by which one reading must beat another
_MIN_OUTSEAM = 88.0  # cm; below it, the "length" of trousers is more probably their inseam


@dataclass(frozen=True, eq=False)
class InterpretedChart:
    """Values by measurement name and then by size, in centimetres. Girths are full girths."""

    garment: dict[str, np.ndarray]
    body: dict[str, np.ndarray]  # of the wearer for whom each size is cut
    notices: tuple[str, ...] = ()  # one for each assumption


@dataclass(frozen=True, eq=False)
class _Reading:
    series: ChartSeries
    unit: str
    is_flat: bool
    typical_values: np.ndarray
    log_deviation: float

    @property
    def values(self) -> np.ndarray:
        return np.multiply(self.series.values, CENTIMETRES_PER_UNIT[self.unit] * (1 + self.is_flat))

    @property
    def scores(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.values / self.typical_values) / self.log_deviation

    @property
    def cost(self) -> float:
        return float(np.median(self.scores)) ** 2


def interpret_chart(chart: SizeChart, type_name: str) -> InterpretedChart:
    """Return `chart` for a garment of `type_name`, without the measurements that it lacks.

    Raises `TryOnError` if the unit is undecidable, or a value is implausible.
    """
    garment_type = GARMENT_TYPES[type_name]
    required_names = ("chest",) if garment_type.has_bodice else ("waist", "hip")
    names = {"waist", "hip", "length"} | ({"inseam"} if garment_type.has_legs else set())
    names |= {"chest", "shoulder"} if garment_type.has_bodice else set()
    series_list = [series for series in chart.series if series.name in names]
    if not any(series.name in required_names for series in series_list):
        raise TryOnError(
            f"{chart.file_name} gives no {' or '.join(required_names)} measurement, which a "
            f"garment of the type {type_name} needs. Add one, or check the chart and the type."
        )
    unit, notices = _infer_unit(chart, series_list, type_name)
    garment, body = dict[str, np.ndarray](), dict[str, np.ndarray]()
    for series in series_list:
        best, *others = _list_readings(chart, series, series.unit or unit, type_name)
        _validate_reading(chart, best, type_name)
        if others and (best.is_flat or others[0].cost - best.cost < _MIN_SCORE_MARGIN):
            meaning = "a flat width, which is half the girth" if best.is_flat else "a full girth"
            notices.append(
                f"'{series.label}' in {chart.file_name} may be a girth or a flat width. It is read "
                f"as {meaning}. To settle this, add 'girth' or 'width' to that label."
            )
        (body if series.is_body else garment)[series.name] = best.values
    result = InterpretedChart(garment, body, (*notices, *_describe_subject(chart, series_list)))
    return _resolve_trouser_length(chart, result) if type_name == "trousers" else result


def _list_readings(
    chart: SizeChart, series: ChartSeries, unit: str, type_name: str
) -> list[_Reading]:
    """Return each possible reading of `series` in `unit`, with the most typical first."""
    grading, length = GRADINGS[type_name], GARMENT_TYPES[type_name].priors["length"].median
    steps = np.array([count_size_steps(name) or 0 for name in chart.size_names])
    if series.name in GIRTH_NAMES:
        ease = 0 if series.is_body else _TYPICAL_EASE
        base_girth = grading.body_girths[series.name] + ease
        typical = base_girth * np.exp(steps * grading.girth_step / base_girth)
        deviation = _GIRTH_DEVIATION
    else:
        lengths = {"inseam": length - _TYPICAL_RISE, "shoulder": _TYPICAL_SHOULDER_WIDTH}
        typical = np.full(len(steps), lengths.get(series.name, length))
        is_short = series.name == "inseam" and type_name != "trousers"
        deviation = _SHORT_INSEAM_DEVIATION if is_short else _LENGTH_DEVIATION
    options = (False, True) if series.is_flat is None else (series.is_flat,)
    readings = (_Reading(series, unit, is_flat, typical, deviation) for is_flat in options)
    return sorted(readings, key=lambda reading: reading.cost)


def _infer_unit(
    chart: SizeChart, series_list: Sequence[ChartSeries], type_name: str
) -> tuple[str, list[str]]:
    """Return the unit of the series that state none, and a notice if it was inferred."""
    unstated = [series for series in series_list if series.unit is None]
    if not unstated:
        return "cm", []
    costs = {
        unit: sum(_list_readings(chart, series, unit, type_name)[0].cost for series in unstated)
        for unit in CENTIMETRES_PER_UNIT
    }
    candidates = [unit for unit in costs if costs[unit] < min(costs.values()) + _MIN_SCORE_MARGIN]
    stated_units = [series.unit for series in series_list if series.unit in candidates]
    labels = ", ".join(f"'{series.label}'" for series in unstated)
    if len(candidates) != 1 and not stated_units:
        raise TryOnError(
            f"{chart.file_name} states no unit for {labels}, and the numbers do not settle it. Add "
            "(cm) or (inches) to each label."
        )
    unit = next(filter(None, stated_units), candidates[0])
    return unit, [f"{chart.file_name} states no unit for {labels}, so {unit} are assumed."]


def _validate_reading(chart: SizeChart, reading: _Reading, type_name: str) -> None:
    index = int(np.abs(reading.scores).argmax())
    if abs(reading.scores[index]) > _MAX_SCORE:
        series = reading.series
        noun = f"{series.name} girth" if series.name in GIRTH_NAMES else series.name
        raise TryOnError(
            f"In {chart.file_name}, '{series.label}' of size {chart.size_names[index]} is "
            f"{series.values[index]:g} {reading.unit}. That gives a {noun} of "
            f"{reading.values[index]:.0f} cm, where about {reading.typical_values[index]:.0f} cm "
            f"is typical for the type {type_name}. Check the number, the unit and the label."
        )


def _describe_subject(chart: SizeChart, series_list: Sequence[ChartSeries]) -> Iterator[str]:
    """Yield a notice if the girths are, or could be, those of the wearer."""
    garment_names = {series.name for series in series_list if not series.is_body}
    girths = [series for series in series_list if series.name in GIRTH_NAMES]
    if labels := [
        f"'{series.label}'"
        for series in girths
        if series.is_body and series.name not in garment_names
    ]:
        yield (
            f"{chart.file_name} is read as measuring the wearer in {', '.join(labels)}, so the "
            "usual ease of this cut is added. If these measure the garment, give single numbers "
            "under a label such as 'Garment chest'."
        )
    elif garment_names <= set(GIRTH_NAMES) and all(series.is_body is None for series in girths):
        yield (
            f"{chart.file_name} lists only girths, as a chart of body measurements does, but it is "
            "read as measuring the garment. If it measures the wearer, add 'to fit' to its labels."
        )


def _resolve_trouser_length(chart: SizeChart, result: InterpretedChart) -> InterpretedChart:
    """Return `result` with a length that is too short for an outseam as the inseam."""
    label = next((series.label for series in chart.series if series.name == "length"), None)
    if label is None or "inseam" in result.garment or re.search("out|total", label, re.IGNORECASE):
        return result
    if np.median(result.garment["length"]) >= _MIN_OUTSEAM:
        return result
    garment = {"inseam" if name == "length" else name: v for name, v in result.garment.items()}
    notice = (
        f"'{label}' in {chart.file_name} is read as the inseam. If it is measured from the waist, "
        "label it 'Outseam'."
    )
    return replace(result, garment=garment, notices=(*result.notices, notice))
