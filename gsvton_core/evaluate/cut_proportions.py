"""The proportions of a garment's outline, in its product photo and on a body."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..body.body_model import select_spaced_points
from ..body.measurement import CENTIMETRES_PER_METRE
from ..garment.spec import GarmentSpec
from ..scene.body import BONE_NAMES, Body, BodyRegion, compute_vertex_normals

# Fractions of a length, at which widths are measured.
_BODICE_LEVEL = 0.6  # of the way to the hips, or to a higher hem; below the armholes
_HEM_LEVEL = 0.88  # above a ribbed band or a curved hem
_KNEE_LEVEL = 0.65  # where a trouser leg has its `knee` width
# The average adult that the types' priors describe, in centimetres.
_HEIGHT, _SHOULDER_TO_HIP, _WAIST_TO_HIP = 175.0, 65.0, 18.0
_HALF_SHOULDER_WIDTH, _ARM_LENGTH = 19.0, 59.0

_POINT_SPACING = 0.008  # metres; evens out the Gaussians, which are denser on prints
_BAND_HALF_HEIGHT = 0.015  # metres around the level of a width
_EXTENT_QUANTILES = 0.005, 0.995  # ignore stray Gaussians
_VIEW_COUNT = 8  # outlines that a girth is averaged over, starting with the front
_MIN_POINT_COUNT = 20  # about 13 square centimetres
_MIN_OUTER_COSINE = 0.5  # of a rest normal with the vertical; only a sleeve lies on that side
_SLEEVE_MARGIN = 0.1  # of the arm's length; cloth further beyond the cuff is the trunk's
_ARM_REGIONS = BodyRegion.UPPER_ARM, BodyRegion.FOREARM, BodyRegion.HAND


@dataclass(frozen=True)
class CutProportions:
    """Ratios that depend on neither the wearer's size nor the arms' pose."""

    length: float  # over the wearer's height
    aspect_ratio: float  # the length over the width of the bodice or the hips
    flare: float  # the width near the hem, of one leg if there are two, over that width
    sleeve_extent: float  # from 0 at the shoulder to 1 at the wrist


def measure_product(spec: GarmentSpec) -> CutProportions:
    """Return the proportions of the outline that was fitted to the front photo."""
    layout = spec.front
    sizes, seam = layout.measurements, layout.outline.side_seam
    levels = layout.waist_level + sizes["length"] * np.array([_get_width_level(spec), _HEM_LEVEL])
    width, hem_width = 2 * np.interp(levels, seam.imag, seam.real)
    if layout.outline.legs:
        hem_width = np.interp(_HEM_LEVEL, [_KNEE_LEVEL, 1], [sizes["knee"], sizes["leg_opening"]])
    sleeve_end = sizes["shoulder"] / 2 + sizes["sleeve_length"] if layout.outline.sleeves else 0
    return CutProportions(
        sizes["length"] / _HEIGHT,
        sizes["length"] / width,
        hem_width / width,
        float(np.clip((sleeve_end - _HALF_SHOULDER_WIDTH) / _ARM_LENGTH, 0, 1)),
    )


def measure_worn(points: np.ndarray, body: Body, spec: GarmentSpec) -> list[CutProportions]:
    """Return the proportions of the cloth at `points` (N, 3), from the front and as if laid flat.

    Widths exclude the sleeves, and `spec` selects only their levels. The list is empty if there is
    too little cloth to measure.
    """
    if len(points) < _MIN_POINT_COUNT:
        return []
    points = points[select_spaced_points(points, _POINT_SPACING)]
    nearest = KDTree(body.vertices).query(points)[1]
    is_arm = np.isin(body.regions[nearest], _ARM_REGIONS)
    sleeve_extent, is_sleeve = _measure_sleeves(body, nearest, is_arm & (spec.category != "lower"))
    if (~is_sleeve).sum() < _MIN_POINT_COUNT:
        return []
    # Heights are those of the rest pose, so that a bent leg does not shorten the garment.
    offsets = (body.rest_vertices - body.vertices)[nearest, 1]
    offsets[is_arm] = body.rest_joints[0, 1] - body.joints[0, 1]
    plan, y = points[~is_sleeve, ::2], (points[:, 1] + offsets)[~is_sleeve]
    top, hem = np.quantile(y, _EXTENT_QUANTILES)
    if spec.category != "lower":
        top = body.rest_joints[BONE_NAMES.index("NECK"), 1]
    length = hem - top

    width_band, hem_band = (
        np.abs(y - top - level * length) < _BAND_HALF_HEIGHT
        for level in (_get_width_level(spec), _HEM_LEVEL)
    )
    is_left = body.rest_vertices[nearest[~is_sleeve], 0] > 0
    hem_bands = [hem_band & is_left, hem_band & ~is_left] if spec.front.outline.legs else [hem_band]
    sections = [plan[band] for band in (width_band, *hem_bands)]
    if length <= 0 or min(map(len, sections)) < _MIN_POINT_COUNT:
        return []
    relative_length = CENTIMETRES_PER_METRE * length / body.measurements.height_cm
    return [
        CutProportions(relative_length, length / width, np.mean(hem_widths) / width, sleeve_extent)
        for width, *hem_widths in zip(*map(_measure_widths, sections), strict=True)
    ]


def _get_width_level(spec: GarmentSpec) -> float:
    """Return the fraction of the length at which the bodice or the hips are measured."""
    sizes = spec.measurements
    if spec.category == "lower":
        return min(_WAIST_TO_HIP / sizes["length"], _BODICE_LEVEL)
    level = max(_BODICE_LEVEL * min(_SHOULDER_TO_HIP, sizes["length"]), sizes["armhole_depth"])
    return min(level / sizes["length"], _HEM_LEVEL)


def _measure_widths(section: np.ndarray) -> tuple[float, float]:
    """Return the width from the front, and half the girth, of the points `section` (N, 2).

    By Cauchy's formula, a convex girth is pi times the mean width over all view directions.
    """
    angles = np.linspace(0, np.pi, _VIEW_COUNT, endpoint=False)
    projections = section @ np.stack([np.cos(angles), np.sin(angles)])
    widths = np.ptp(np.quantile(projections, _EXTENT_QUANTILES, axis=0), axis=0)
    return widths[0], np.pi / 2 * widths.mean()


def _measure_sleeves(
    body: Body, nearest: np.ndarray, is_arm: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the sleeves' extent, and a mask (N,) of the cloth that belongs to them.

    `nearest` (N,) is each cloth point's body vertex, and `is_arm` (N,) whether that is on an arm.
    """
    shoulder, wrist = (
        body.rest_joints[BONE_NAMES.index(name)] for name in ("LEFT_UPPER_ARM", "LEFT_HAND")
    )
    vertices = body.rest_vertices[nearest]
    vertices[:, 0] = np.abs(vertices[:, 0])
    fractions = (vertices - shoulder) @ (wrist - shoulder) / np.square(wrist - shoulder).sum()
    upward_cosines = -compute_vertex_normals(body.rest_vertices, body.faces)[nearest, 1]
    outer_fractions, extent = fractions[is_arm & (upward_cosines > _MIN_OUTER_COSINE)], 0.0
    if len(outer_fractions) >= _MIN_POINT_COUNT:
        extent = float(np.quantile(outer_fractions, _EXTENT_QUANTILES[1]).clip(0, 1))
    return extent, is_arm & (fractions < extent + _SLEEVE_MARGIN)
