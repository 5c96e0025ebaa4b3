"""Detects the occluders of a limb: an old watch, bracelet or ring, and a sleeve."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..imaging.background import run_grabcut
from ..imaging.image_patch import Patch
from ..imaging.oriented_crop import OrientedCrop, compute_bounding_box, get_box_pixel_coords
from ..imaging.resample import make_pixel_grid, sample_image
from ..imaging.seam import find_best_seam
from .limb_contour import EdgeFeatures, LimbContour

LATERAL_COORDS = np.linspace(-0.85, 0.85, 35)  # sampled columns; the limb's edges are at -1 and 1

# Crossings: edges that span the limb. Lengths are in limb widths unless stated.
_GRADIENT_SIGMA = 0.8  # samples; suppresses noise
# Log-opponent differences between rows that score 0 (skin texture) and 1 (a definite edge).
_SKIN_GRADIENT, _EDGE_GRADIENT = 0.08, 0.3
_SEAM_STIFFNESS = 0.04  # penalises row changes between the columns of a crossing
_MIN_CROSSING_SCORE = 0.5  # mean edge score per valid column
_MIN_VALID_FRACTION = 0.6  # of the columns; keeps a mostly cropped crossing from scoring high
_MAX_CROSSING_COUNT = 8  # bounds the search
_SUPPRESSION_RADIUS = 3  # rows; keeps one edge from being detected twice
_MIN_START_OFFSET, _MAX_START_OFFSET = -0.45, 1.25  # where an accessory may begin, from the origin
_MAX_ACCESSORY_LENGTH = 1.15  # anything longer is a sleeve
_CROSSING_SIGMA = 1  # columns; smooths the detected boundaries

# The search around a fixed axial offset, in limb widths from that offset.
_CENTRE_HALF_LENGTH = 0.2  # the region tested for edges
_MIN_EDGE_SCORE, _MIN_EDGE_FRACTION = 0.5, 0.1  # bare skin has fewer edge samples there
_SKIN_REGION_START, _SKIN_REGION_END = -0.8, -0.5  # the region that must be skin
_MIN_MEDIAN_SKIN_SCORE = 0.5  # required in that region
_MIN_FIRST_CROSSING = -0.55  # bounds the search for the first edge
_CENTRE_EDGE_WEIGHT = 0.6  # at the offset itself; the weight grows with the distance from it
_MAX_CASE_LENGTH = 0.72  # a large case; beyond it, a cuff's edges may be stronger than its own

# Classification of the regions before, between and after the crossings.
_CONTEXT_GAP = 2  # rows skipped next to a crossing, whose colours are mixed
_CONTEXT_LENGTH = 0.4  # limb widths compared on each side
_MIN_SKIN_SCORE = 0.6  # a lower score at the quantiles below is not skin
_ACCESSORY_QUANTILE, _SLEEVE_QUANTILE = 0.25, 0.85  # an accessory may show skin; a sleeve may not
_MIN_REDNESS_RATIO = 0.4  # of skin after the crossings, relative to skin before them
_MIN_SUNLIT_REDNESS = 0.05  # log-opponent; a brighter region this red may be skin
_SHADOW_MARGIN = 0.08  # limb widths around an old accessory that are removed with it

# GrabCut segmentation. Depth is the axial distance inside the extent, in limb widths.
_CROP_SIZE, _CROP_PIXELS_PER_WIDTH = (150, 130), 64  # fixes the cost at any photo size
_MIN_DEFINITE_DEPTH = 1.3 * _SHADOW_MARGIN  # excludes the shadow from the definite foreground
_MIN_POSSIBLE_DEPTH = -0.04  # lets the mask grow slightly beyond the extent
# Absolute lateral coordinates that bound the definite, probable and possible foreground.
_MAX_DEFINITE_LATERAL, _MAX_PROBABLE_LATERAL, _MAX_POSSIBLE_LATERAL = 0.85, 1.14, 1.1
_PROTRUSION_PER_LENGTH = 1.2  # a longer accessory may protrude further beyond the limb's edges
# A band curves most at the edges: the lateral start, slope and limit of the added depth.
_CURVE_START, _CURVE_SLOPE, _MAX_CURVE_DEPTH = 0.8, 0.5, 0.12
_MORPHOLOGY_ITERATIONS = 3  # crop pixels of dilation and closing
_FEATHER_SIGMA = 1.5  # crop pixels
_FEATHER_GAIN, _FEATHER_BIAS = 2, 0.25  # move the feathered transition outside the mask
_SLEEVE_BOX_RADIUS = 2  # limb widths; contains the new accessory


@dataclass(frozen=True, eq=False)
class Occluders:
    """Axial coordinates of the occluders' boundaries, in pixels, for each of `LATERAL_COORDS`."""

    accessory_extent: np.ndarray | None = (
        None  # (2, len(LATERAL_COORDS)): the old accessory's start and end
    )
    cuff_coords: np.ndarray | None = None  # (len(LATERAL_COORDS),): the sleeve's start


def detect_occluders(
    features: EdgeFeatures,
    limb: LimbContour,
    kind: str,
    axial_offset: float | None,
    old_accessory_mask: np.ndarray | None,
) -> Occluders:
    """Return the boundaries of the old accessory and the sleeve on `limb`, each None if absent.

    Both begin with an edge that spans the limb, but only an accessory is followed by skin.
    `axial_offset` is the new accessory's position in pixels, if that is fixed.
    `old_accessory_mask` (H, W), if given, replaces the detection.
    """
    width = features.prior.width
    x, y = np.moveaxis(
        features.crop.to_crop_coords(
            limb.to_pixel_coords(limb.axial_coords[:, None], LATERAL_COORDS)
        ),
        -1,
        0,
    )
    if old_accessory_mask is not None:
        rows = limb.axial_coords[
            (sample_image(features.crop.extract(old_accessory_mask), x, y) > 0.5).any(1)
        ]
        return Occluders(np.tile(rows[[0, -1], None], len(LATERAL_COORDS)) if len(rows) else None)
    valid_mask = sample_image(features.valid_mask, x, y) > 0.5
    colours, skin_scores = (
        sample_image(features.log_opponent, x, y),
        sample_image(features.skin_scores, x, y),
    )
    edge_scores, rows_per_width = (
        _compute_edge_scores(colours, valid_mask),
        width / (limb.axial_coords[1] - limb.axial_coords[0]),
    )
    if axial_offset is None:
        crossings = _find_first_crossings(
            edge_scores, valid_mask, limb.axial_coords / width, rows_per_width
        )
    else:
        crossings = _find_enclosing_crossings(
            edge_scores, skin_scores, (limb.axial_coords - axial_offset) / width
        )
    if not crossings:
        return Occluders()
    first_rows, last_rows = np.min(crossings, axis=0), np.max(crossings, axis=0)
    rows = np.arange(len(valid_mask))[:, None]
    is_before = (
        valid_mask
        & (rows < first_rows - _CONTEXT_GAP)
        & (rows > first_rows - _CONTEXT_LENGTH * rows_per_width)
    )
    is_after = (
        valid_mask
        & (rows > last_rows + _CONTEXT_GAP)
        & (rows < last_rows + _CONTEXT_LENGTH * rows_per_width)
    )
    is_between = valid_mask & (rows >= first_rows) & (rows <= last_rows)
    boundaries = ndimage.gaussian_filter1d(
        limb.axial_coords[np.stack([first_rows, last_rows])], _CROSSING_SIGMA, mode="nearest"
    )
    # Creases also cross a limb, but there is only skin between them.
    is_accessory = (
        len(crossings) > 1
        and np.quantile(skin_scores[is_between], _ACCESSORY_QUANTILE) < _MIN_SKIN_SCORE
    )
    is_accessory |= axial_offset is not None and kind != "ring"
    extent = boundaries + np.array([[-1], [1]]) * _SHADOW_MARGIN * width if is_accessory else None
    if is_after.sum() < len(LATERAL_COORDS) or not is_before.any():
        return Occluders(extent)
    (brightness, redness, _), skin_colour = (
        np.median(colours[region], axis=0) for region in (is_after, is_before)
    )
    if (
        np.quantile(skin_scores[is_after], _SLEEVE_QUANTILE) > _MIN_SKIN_SCORE
        and redness > _MIN_REDNESS_RATIO * skin_colour[1]
    ):
        return Occluders(extent)
    if kind == "ring":
        return Occluders()
    if axial_offset is not None:
        return Occluders(extent, boundaries[1])
    may_be_sunlit = brightness > skin_colour[0] and redness > _MIN_SUNLIT_REDNESS
    return Occluders(cuff_coords=None if may_be_sunlit else boundaries[0])


def compute_old_accessory_mask(
    photo: np.ndarray, limb: LimbContour, occlusion: Occluders
) -> Patch | None:
    """Return a feathered mask in [0, 1] of the old accessory in `occlusion`; None if absent.

    The mask includes parts that protrude beyond the edges of `limb`, and excludes the sleeve.
    """
    if occlusion.accessory_extent is None:
        return None
    axial_centre = float(occlusion.accessory_extent.mean())
    width, size = limb.interpolate_width(axial_centre), _CROP_SIZE
    crop = OrientedCrop(
        limb.to_pixel_coords(axial_centre), limb.axis, width / _CROP_PIXELS_PER_WIDTH, size
    )
    axial, lateral = limb.to_limb_coords(crop.to_source_coords(make_pixel_grid(size[::-1])))
    start, end = (
        np.interp(lateral, LATERAL_COORDS, boundary) for boundary in occlusion.accessory_extent
    )
    depth, abs_lateral = np.minimum(axial - start, end - axial) / width, np.abs(lateral)
    is_definite = (depth > _MIN_DEFINITE_DEPTH) & (abs_lateral < _MAX_DEFINITE_LATERAL)
    depth += (_CURVE_SLOPE * (abs_lateral - _CURVE_START)).clip(0, _MAX_CURVE_DEPTH)
    is_probable = (depth > 0) & (abs_lateral < _MAX_PROBABLE_LATERAL)
    is_possible = (depth > _MIN_POSSIBLE_DEPTH) & (
        abs_lateral
        < _MAX_POSSIBLE_LATERAL + _PROTRUSION_PER_LENGTH * np.median(end - start) / width
    )
    foreground = run_grabcut(
        crop.extract(photo)[..., :3], is_definite, is_probable, is_possible | is_probable
    )
    foreground = ndimage.binary_propagation(
        is_probable, mask=is_probable | (foreground & is_possible)
    )
    mask = is_probable | ndimage.binary_dilation(
        foreground & ~is_probable, iterations=_MORPHOLOGY_ITERATIONS
    )
    feathered_mask = (
        _FEATHER_GAIN
        * ndimage.gaussian_filter(
            ndimage.binary_closing(mask, iterations=_MORPHOLOGY_ITERATIONS) * 1.0, _FEATHER_SIGMA
        )
        - _FEATHER_BIAS
    ).clip(0, 1)
    box = crop.compute_source_box(photo.shape)
    alpha = crop.warp_to_source(np.pad(feathered_mask[1:-1, 1:-1], 1), box)
    sleeve = compute_sleeve_mask(limb, occlusion, axial_centre, photo.shape)
    return Patch(box, alpha * (1 - sleeve.extract_box(box)) if sleeve else alpha)


def compute_sleeve_mask(
    limb: LimbContour, occlusion: Occluders, axial_offset: float, image_shape: tuple[int, ...]
) -> Patch | None:
    """Return a float32 mask of the elbow side of the cuff, near `axial_offset` on `limb`.

    Returns None if `occlusion` has no cuff.
    """
    if occlusion.cuff_coords is None:
        return None
    box = compute_bounding_box(
        limb.to_pixel_coords(axial_offset),
        image_shape,
        _SLEEVE_BOX_RADIUS * limb.interpolate_width(axial_offset),
    )
    axial, lateral = limb.to_limb_coords(get_box_pixel_coords(box))
    return Patch(
        box,
        (axial - np.interp(lateral, LATERAL_COORDS, occlusion.cuff_coords) + 0.5)
        .clip(0, 1)
        .astype(np.float32),
    )


def _compute_edge_scores(colours: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    gradient = np.linalg.norm(
        ndimage.gaussian_filter(colours, (_GRADIENT_SIGMA, _GRADIENT_SIGMA, 0), order=(1, 0, 0)),
        axis=-1,
    )
    return np.interp(2 * gradient, [_SKIN_GRADIENT, _EDGE_GRADIENT], [0, 1]) * valid_mask


def _find_first_crossings(
    edge_scores: np.ndarray, valid_mask: np.ndarray, axial: np.ndarray, rows_per_width: float
) -> list[np.ndarray]:
    """Return per-column row indices of each strong edge of the first occluder in `edge_scores`."""
    edge_scores, columns, crossings = edge_scores.copy(), np.arange(len(LATERAL_COORDS)), []
    for _ in range(_MAX_CROSSING_COUNT):
        rows = find_best_seam(edge_scores.T, _SEAM_STIFFNESS)
        if edge_scores[rows, columns].sum() < _MIN_CROSSING_SCORE * max(
            valid_mask[rows, columns].sum(), _MIN_VALID_FRACTION * len(LATERAL_COORDS)
        ):
            break
        crossings += [rows] if axial[rows].mean() > _MIN_START_OFFSET else []
        edge_scores[np.abs(np.arange(len(edge_scores))[:, None] - rows) <= _SUPPRESSION_RADIUS] = 0
    crossings.sort(key=np.mean)
    if not crossings or axial[crossings[0]].mean() > _MAX_START_OFFSET:
        return []
    return [
        rows
        for rows in crossings
        if np.mean(rows - crossings[0]) < _MAX_ACCESSORY_LENGTH * rows_per_width
    ]


def _find_enclosing_crossings(
    edge_scores: np.ndarray, skin_scores: np.ndarray, axial: np.ndarray
) -> list[np.ndarray]:
    """Return both edges of an accessory that covers `axial` = 0 and is preceded by skin, or []."""
    is_central, is_before = (
        np.abs(axial) < _CENTRE_HALF_LENGTH,
        (axial > _SKIN_REGION_START) & (axial < _SKIN_REGION_END),
    )
    has_edges = (edge_scores[is_central] > _MIN_EDGE_SCORE).mean() > _MIN_EDGE_FRACTION
    if not has_edges or (
        is_before.any() and np.median(skin_scores[is_before]) < _MIN_MEDIAN_SKIN_SCORE
    ):
        return []
    # Of two equally strong edges, the outer is the accessory's boundary.
    weighted_scores = edge_scores * (_CENTRE_EDGE_WEIGHT + np.abs(axial)[:, None])
    first_rows = find_best_seam(
        np.where(((axial > _MIN_FIRST_CROSSING) & (axial < 0))[:, None], weighted_scores, -1).T,
        _SEAM_STIFFNESS,
    )
    search_mask = (axial[:, None] > 0) & (
        axial[:, None] < axial[first_rows].min() + _MAX_CASE_LENGTH
    )
    return [
        first_rows,
        find_best_seam(np.where(search_mask, weighted_scores, -1).T, _SEAM_STIFFNESS),
    ]
