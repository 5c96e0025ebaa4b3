"""Opens the front of a bodice. Points are complex, in the front piece's centimetres.

The bodice is simulated closed, so that its halves keep their position on the chest. Each half is
then moved outwards within the piece, and the gap between them is trimmed away.
"""

from dataclasses import dataclass

import numpy as np

from ..pattern.sewing_pattern import Piece, compute_smoothstep, resample_polyline

_HALF_GAPS = 4.5, 8.0  # at the base of the neck, and at the hem
_ONSET_DEPTH = 10.0  # below the shoulder seams, which stay where they are
_NECKLINE_POINT_COUNT = 100  # they are about 3 mm apart


@dataclass(frozen=True, eq=False)
class FrontOpening:
    front: Piece

    def to_closed(self, points: np.ndarray) -> np.ndarray:
        """Return where `points` of the open front are when it is closed."""
        return points - np.sign(points.real) * np.minimum(
            self._compute_half_gaps(points.imag), np.abs(points.real)
        )

    def to_open(self, points: np.ndarray, half_signs: np.ndarray) -> np.ndarray:
        """Return the inverse of `to_closed`. `half_signs` are those of x in each point's half."""
        return points + half_signs * self._compute_half_gaps(points.imag)

    def measure_edge_distances(self, points: np.ndarray) -> np.ndarray:
        """Return how far `points` are inside the front edges and the neckline; negative outside."""
        neckline = resample_polyline(self.front.edges["neckline"], _NECKLINE_POINT_COUNT)
        closed = self.to_closed(points)
        neck_distances = np.abs(closed[..., None] - neckline).min(-1)
        is_above = closed.imag < np.interp(
            closed.real, neckline.real, neckline.imag, -np.inf, -np.inf
        )
        edge_distances = np.abs(points.real) - self._compute_half_gaps(points.imag)
        return np.minimum(edge_distances, np.where(is_above, -neck_distances, neck_distances))

    def _compute_half_gaps(self, y: np.ndarray) -> np.ndarray:
        half_gaps = np.interp(y, (_ONSET_DEPTH, self.front.profile.levels[-1]), _HALF_GAPS)
        return half_gaps * compute_smoothstep(y, -_ONSET_DEPTH / 2, _ONSET_DEPTH)
