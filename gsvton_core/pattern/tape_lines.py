"""The lines of a pattern along which a garment is measured. Lengths are in centimetres."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from .bodice import CHEST_LINE_DROP, MAX_HEM_DISTANCE, add_yoke_allowance, format_edge_name
from .sewing_pattern import Piece, PieceId, PieceKind, SewingPattern, Side
from .sizing import Sizing

_POINT_COUNT = 120  # per line; about two per triangle, so that a tape follows the folds

type Segment = tuple[PieceId, np.ndarray]  # a polyline in a piece


@dataclass(frozen=True, eq=False)
class TapeLine:
    segments: list[Segment]
    weight: float = 1.0  # 0.5 for a length, which is the mean of the front and the back

    def measure_length(self, measure_segment: Callable[[PieceId, np.ndarray], float]) -> float:
        return self.weight * sum(measure_segment(*segment) for segment in self.segments)


def trace_tape_lines(pattern: SewingPattern, sizing: Sizing) -> dict[str, TapeLine]:
    """Return the line of each girth that the garment reaches, and of its length and inseam."""
    bodice = {key: piece for key, piece in pattern.pieces.items() if key.kind is PieceKind.BODICE}
    lower = {
        key: piece
        for key, piece in pattern.pieces.items()
        if key.kind in (PieceKind.SKIRT, PieceKind.LEG)
    }
    form, lines, lengths = sizing.form, dict[str, TapeLine](), list[Segment]()
    if bodice:
        levels = bodice[PieceId(PieceKind.BODICE, Side.FRONT)].profile.levels
        lines["chest"] = _trace_girth(bodice, levels[0] + CHEST_LINE_DROP)
        for name, level in ("waist", form.waist_level), ("hip", form.hip_level):
            y = float(add_yoke_allowance(level - form.neck.imag))
            if y < levels[-1] + MAX_HEM_DISTANCE:
                lines[name] = _trace_girth(bodice, y)
        lengths += [(key, _trace_bodice_length(piece)) for key, piece in bodice.items()]
    if lower:
        lines["waist"] = _trace_girth(lower, 0)
        lines["hip"] = _trace_girth(lower, form.hip_level - next(iter(lower.values())).origin)
    for key, piece in lower.items():
        if key.limb_sign >= 0:
            hem_centre = piece.edges["hem"].mean()
            lengths.append((key, np.linspace(hem_centre.real, hem_centre, _POINT_COUNT)))
        if key.limb_sign > 0:
            lines["inseam"] = TapeLine([(key, piece.edges["inseam"])])
    return lines | {"length": TapeLine(lengths, 0.5)}


def _trace_girth(pieces: Mapping[PieceId, Piece], y: float) -> TapeLine:
    """Return the line across `pieces` at `y`, or at the top of their hem if that is above `y`."""
    hem_y = min(
        edge.imag.min()
        for piece in pieces.values()
        for name, edge in piece.edges.items()
        if name.endswith("hem")
    )
    level = np.array(min(y, hem_y))
    return TapeLine(
        [
            (key, np.linspace(*piece.profile.compute_edges(level), _POINT_COUNT) + 1j * level)
            for key, piece in pieces.items()
        ]
    )


def _trace_bodice_length(piece: Piece) -> np.ndarray:
    """Return the line from the highest point of the shoulder straight down to the hem."""
    top, hem = (piece.edges[format_edge_name(name, 1)] for name in ("shoulder", "hem"))
    hem_y = np.interp(abs(top[0].real), np.abs(hem.real), hem.imag)
    return np.linspace(top[0], complex(top[0].real, hem_y), _POINT_COUNT)
