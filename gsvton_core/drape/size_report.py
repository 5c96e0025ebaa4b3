"""Measures simulated cloth with a tape, and reports how its size fits."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..body.measurement import CENTIMETRES_PER_METRE
from ..pattern.sewing_pattern import PieceId
from ..pattern.tape_lines import trace_tape_lines
from .simulation import SimulatedGarment

_MAX_DEVIATION = 2.0  # cm from the size's measurements; about a factory's tolerance


def measure_cloth(simulated: SimulatedGarment) -> dict[str, float]:
    """Return the centimetres along each tape line of the simulated cloth, including its strain."""
    mesh = simulated.mesh

    def measure_segment(piece_id: PieceId, points: np.ndarray) -> float:
        vertices = simulated.state.positions[mesh.vertex_indices[piece_id]]
        polyline = mesh.pieces[piece_id].locate_points(points) @ vertices
        return float(np.linalg.norm(np.diff(polyline, axis=0), axis=1).sum())

    return {
        name: CENTIMETRES_PER_METRE * line.measure_length(measure_segment)
        for name, line in trace_tape_lines(mesh.pattern, simulated.sizing).items()
    }


def build_size_report(simulated: SimulatedGarment) -> dict[str, Any]:
    """Return the worn size, its ease, the recommended size and all sizes' eases as JSON values."""
    selection, choice, size = (
        simulated.size_selection,
        simulated.sizing.style.size,
        simulated.sizing.size,
    )
    nominal, measured = size.measurements if size else {}, measure_cloth(simulated)
    return {
        "name": selection.worn.name,
        "chart": choice.chart.file_name if choice and choice.chart else None,
        "recommended": selection.recommended_name,
        "ease_cm": selection.worn.to_report()["ease_cm"],
        "nominal_cm": {name: round(value, 1) for name, value in nominal.items()},
        "simulated_cm": {name: round(value, 1) for name, value in measured.items()},
        "notices": [*selection.notices, *_iter_deviation_notices(simulated, measured)],
        "sizes": [fit.to_report() for fit in selection.fits],
    }


def _iter_deviation_notices(
    simulated: SimulatedGarment, measured: dict[str, float]
) -> Iterator[str]:
    size, is_tucked = simulated.sizing.size, simulated.sizing.tuck_level is not None
    if size is None:
        return
    for name, nominal in size.measurements.items():
        is_comparable = name in measured and (name == "chest" or not is_tucked)
        if is_comparable and abs(measured[name] - nominal) > _MAX_DEVIATION:
            yield (
                f"The simulated {name} of size {size.name} is {measured[name]:.0f} cm instead of "
                f"{nominal:.0f} cm."
            )


def summarize_size_report(report: dict[str, Any]) -> str:
    """Return the eases and the recommendation in the result of `build_size_report` as text."""
    eases = ", ".join(
        f"{name} {ease:+.0f} cm" for name, ease in report["ease_cm"].items() if ease is not None
    )
    return f"Size {report['name']} has this ease: {eases}. Recommended: {report['recommended']}."
