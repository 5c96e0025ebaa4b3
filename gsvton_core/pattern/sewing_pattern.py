"""Pieces of cloth and the seams that join them.

Points are complex numbers x + iy in centimetres. Each piece is drawn as seen from outside the
garment, with x to the viewer's right and y down.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto

import numpy as np

type PointMap = Callable[[np.ndarray], np.ndarray]


class Side(IntEnum):
    """The index of a side's textures in a `GarmentSpec`."""

    FRONT = 0
    BACK = 1

    @property
    def sign(self) -> int:
        """The factor from a piece's x to the upright frame's x."""
        return 1 if self is Side.FRONT else -1


class PieceKind(Enum):
    BODICE = auto()
    SLEEVE = auto()
    SKIRT = auto()
    LEG = auto()


@dataclass(frozen=True)
class PieceId:
    kind: PieceKind
    side: Side
    limb_sign: int = 0  # the sign of the limb's x in the upright frame; 0 on the trunk


@dataclass(frozen=True, eq=False)
class WidthProfile:
    """The x of a piece's two long edges, as a function of y."""

    levels: np.ndarray  # (K,), increasing
    starts: np.ndarray  # (K,)
    ends: np.ndarray  # (K,)

    def compute_edges(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the x of the start edge and of the end edge at `y`."""
        return np.interp(y, self.levels, self.starts), np.interp(y, self.levels, self.ends)

    def compute_fractions(self, points: np.ndarray) -> np.ndarray:
        """Return the position of `points` across the piece: 0 on the start edge, 1 on the end."""
        starts, ends = self.compute_edges(points.imag)
        return (points.real - starts) / (ends - starts)


@dataclass(frozen=True)
class Gathers:
    """Cloth that is crowded into a shorter seam at each of two values of y."""

    start: float
    stop: float = np.inf  # infinite if the cloth hangs free
    height: float = 0.0  # by which a sleeve stands out between the two; 0 on other pieces


@dataclass(frozen=True, eq=False)
class Piece:
    edges: Mapping[str, np.ndarray]  # polylines, in any order and direction, that close an outline
    profile: WidthProfile
    # Where y = 0 lies: a level of the dress form, or for a sleeve the distance down the arm.
    origin: float
    # Maps points to the product photo's coordinates; `cloth_texture` defines those of each kind.
    map_to_photo: PointMap
    band_widths: Mapping[str, float] = field(default_factory=dict)  # by edge: hems, cuffs and bands
    pinned_edges: tuple[str, ...] = ()  # held in position on the body
    # Shaping that darts would give, which a drawing of the outline cannot show.
    map_to_rest: PointMap = np.asarray  # moves points to where they are in the unstrained cloth
    elastic_edges: tuple[str, ...] = ()  # their bands are cut short, so that they lie flat
    folds: tuple[str, ...] = ()  # edges at which two pieces are really one, so no seam shows
    gathers: Gathers | None = None


type EdgeId = tuple[PieceId, str]
type Seam = tuple[EdgeId, EdgeId]  # the two polylines run in the same direction


@dataclass(frozen=True, eq=False)
class SewingPattern:
    pieces: Mapping[PieceId, Piece]
    seams: tuple[Seam, ...]

    def join(self, other: "SewingPattern", *seams: Seam) -> "SewingPattern":
        """Return the pieces and seams of both patterns, with the additional `seams`."""
        return SewingPattern({**self.pieces, **other.pieces}, (*self.seams, *other.seams, *seams))


def scale_x(points: np.ndarray, factor: float) -> np.ndarray:
    """Return `points` with x multiplied by `factor`; -1 mirrors them."""
    return factor * points.real + 1j * points.imag


def compute_arc_lengths(polyline: np.ndarray) -> np.ndarray:
    """Return the distance along `polyline` (N,) from its first point to each point."""
    return np.append(0, np.abs(np.diff(polyline)).cumsum())


def resample_polyline(polyline: np.ndarray, point_count: int) -> np.ndarray:
    """Return `point_count` evenly spaced points of `polyline`, including both ends."""
    arc_lengths = compute_arc_lengths(polyline)
    return np.interp(np.linspace(0, arc_lengths[-1], point_count), arc_lengths, polyline)


def sample_bezier(*controls: complex, point_count: int = 16) -> np.ndarray:
    """Return `point_count` points of the Bezier curve with the control points `controls`."""
    points, fractions = np.array(controls, complex)[:, None], np.linspace(0, 1, point_count)
    while len(points) > 1:
        points = points[:-1] + fractions * np.diff(points, axis=0)
    return points[0]


def compute_smoothstep(values: np.ndarray, start: float, stop: float) -> np.ndarray:
    """Return a smooth ramp that is 0 where `values` is `start`, and 1 where it is `stop`."""
    fractions = ((values - start) / (stop - start)).clip(0, 1)
    return fractions * fractions * (3 - 2 * fractions)
