"""Estimates the axis and the two edges of a forearm or a finger in a photo."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..imaging.opencv import import_opencv
from ..imaging.oriented_crop import OrientedCrop, build_rotation_2d, rotate_direction
from ..imaging.resample import make_pixel_grid, sample_image
from ..imaging.seam import find_best_seam
from ..imaging.skin import SkinModel, to_log_opponent

ROWS_PER_WIDTH = 56  # the working resolution: crop pixels per limb width
_CROP_SIZE = 5 * ROWS_PER_WIDTH  # pixels per side
_COLUMN_OFFSETS = np.arange(-1.3 * ROWS_PER_WIDTH, 1.3 * ROWS_PER_WIDTH)  # searched for edges
_STRAIGHT_HALF_LENGTH = 2  # limb widths sampled on each side of a constant-width contour
_DENOISE_SIGMA = 0.6  # crop pixels
_CHANNEL_WEIGHTS = np.array([1, 2, 2], np.float32)  # chroma counts more than brightness

# Colour histograms of the limb and the background.
_HISTOGRAM_RANGE, _BIN_COUNT = np.array([[-3, -0.8, -2], [0.1, 2, 0.8]]), 32  # per channel
_HISTOGRAM_SIGMA = 0.7  # bins; generalises to similar colours
_MIN_HISTOGRAM_TOTAL = 200  # pixels; a smaller sample gets proportionally less weight
_SKIN_PRIOR_DENSITY = 0.002  # a rarer colour is classified by the hand's skin model
_MIN_SAMPLE_AXIAL = -0.1  # limb widths; excludes most of the hand
# Absolute lateral coordinates of the samples, with a margin around the uncertain edge.
_MAX_INTERIOR_LATERAL, _MIN_BACKGROUND_LATERAL, _MAX_BACKGROUND_LATERAL = 0.8, 1.35, 2.2
_MAX_BACKGROUND_SKIN_SCORE = 0.8  # keeps other skin out of the background histogram

# Edge scores.
_HALF_SCORE_GRADIENT = 0.2  # the log-opponent difference at which edge strength is 0.5
_REGION_FILTER_SIZE, _REGION_OFFSET = 5, 3  # crop pixels; the windows on each side of an edge
_EDGE_BASE_WEIGHT, _EDGE_INTERIOR_WEIGHT = 0.7, 0.3  # favour edges with the limb on the inside
_MASK_CONTRAST_WEIGHT, _COLOUR_CONTRAST_WEIGHT = 1.5, 0.3  # an arm mask is more reliable

# The straight-line fit.
_ANGLE_STEP = np.radians(2.5)  # the search resolution
_EXTRA_ANGLE_STEPS = 3  # searched beyond the prior's tolerance
_TAPER_STEPS = range(-1, 9)  # angle steps by which the edges may diverge
_EXPECTED_TAPER = 2  # angle steps; a limb widens along its axis
_FIT_START, _FIT_ROW_COUNT = 0.05, 28  # the first row in limb widths, and the rows sampled
_ROW_PSEUDOCOUNT = 5  # a line that soon leaves the photo scores less than a long one
_FIT_REGION_WEIGHT = 0.4  # rewards limb pixels between the lines
# Weights of the squared deviations from the prior.
_WIDTH_PENALTY, _CENTRE_PENALTY, _ANGLE_PENALTY, _TAPER_PENALTY = 0.12, 0.8, 0.12, 0.004

# Edge tracing.
_TRACE_START, _TRACE_EXTENSION = -0.8, 0.7  # limb widths before and after the straight section
_TRACE_REGION_WEIGHT = 0.06  # per pixel; rewards limb pixels inside an edge
# The lines' weight by axial coordinate in limb widths. Toward the hand, a limb deviates freely.
_PRIOR_WEIGHT_COORDS, _PRIOR_WEIGHTS = [-0.2, 0.3, 0.8, 1.4], [0.1, 1, 1, 0.1]
_TRACE_RADIUS = 0.45  # limb widths searched on each side of a line
_TRACE_STEP = 0.5  # crop pixels between candidate offsets
_DEVIATION_PENALTY = 12  # per squared limb width from the line
_SEAM_STIFFNESS = 0.09  # penalises offset changes between rows
_TRACE_SIGMA = 2.5  # rows; smooths the traced edge


@dataclass(frozen=True, eq=False)
class LimbPrior:
    """An initial estimate of a limb's position, direction and width, in pixels."""

    origin: np.ndarray
    axis: np.ndarray  # a unit vector pointing away from the fingertips
    width: float
    straight_length: float  # of the straight section, in limb widths
    angle_tolerance: float  # the direction's uncertainty, in radians
    width_tolerance: float = 0.25  # the width's relative uncertainty


@dataclass(frozen=True, eq=False)
class LimbContour:
    """A straight axis and the offset of each edge from it, in pixels.

    It defines limb coordinates: axial, in pixels from `origin` along `axis`, and lateral, from -1
    at the left edge to 1 at the right.
    """

    origin: np.ndarray
    axis: np.ndarray  # a unit vector pointing away from the fingertips
    axial_coords: np.ndarray  # (K,), increasing
    edge_offsets: np.ndarray  # (K, 2): left and right, with the axis pointing down

    @staticmethod
    def from_constant_width(centre: np.ndarray, axis: np.ndarray, width: float) -> LimbContour:
        """Return a contour at `centre` along `axis`, with parallel edges `width` pixels apart."""
        axial = np.arange(-_STRAIGHT_HALF_LENGTH, _STRAIGHT_HALF_LENGTH, 1 / ROWS_PER_WIDTH) * width
        return LimbContour(centre, axis, axial, np.tile([-width / 2, width / 2], (len(axial), 1)))

    def interpolate_edges(self, axial: np.ndarray | float) -> np.ndarray:
        """Return the (..., 2) left and right edge offsets at `axial`, in pixels."""
        return np.stack(
            [np.interp(axial, self.axial_coords, edge) for edge in self.edge_offsets.T], axis=-1
        )

    def interpolate_width(self, axial: float) -> float:
        """Return the distance between the edges at `axial`, in pixels."""
        return float(np.ptp(self.interpolate_edges(axial)))

    def to_pixel_coords(
        self, axial: np.ndarray | float, lateral: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """Return the (..., 2) pixel coordinates of `axial` and `lateral`, which are broadcast."""
        left, right = np.moveaxis(self.interpolate_edges(axial), -1, 0)
        offset = (left + right + lateral * (right - left)) / 2
        return self.origin + np.stack(np.broadcast_arrays(offset, axial), -1) @ build_rotation_2d(
            self.axis
        )

    def to_limb_coords(self, pixel_coords: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the axial and lateral coordinates of `pixel_coords` (..., 2)."""
        offset, axial = np.moveaxis(
            (pixel_coords - self.origin) @ build_rotation_2d(self.axis).T, -1, 0
        )
        left, right = np.moveaxis(self.interpolate_edges(axial), -1, 0)
        return axial, (2 * offset - left - right) / (right - left)

    def rebase_axis(self, axial: float, axis: np.ndarray) -> LimbContour:
        """Return the same edges relative to `axis` and a new origin, the midpoint at `axial`."""
        origin, row_coords = self.to_pixel_coords(axial), self.axial_coords - axial
        edge_points = [
            (self.to_pixel_coords(self.axial_coords, lateral) - origin) @ build_rotation_2d(axis).T
            for lateral in (-1, 1)
        ]
        edges = [
            np.interp(row_coords, np.maximum.accumulate(y), x)
            for x, y in (points.T for points in edge_points)
        ]
        return LimbContour(origin, axis, row_coords, np.stack(edges, axis=-1))


class EdgeFeatures:
    """Colour, limb probability and validity maps for edge detection, in a crop around a prior.

    The limb probability comes from `arm_mask` if given, and otherwise from colour.
    """

    def __init__(
        self,
        photo: np.ndarray,
        prior: LimbPrior,
        skin_model: SkinModel,
        arm_mask: np.ndarray | None,
    ) -> None:
        self.prior = prior
        self.crop = OrientedCrop(
            prior.origin, prior.axis, prior.width / ROWS_PER_WIDTH, (_CROP_SIZE, _CROP_SIZE)
        )
        image = import_opencv().GaussianBlur(self.crop.extract(photo), (5, 5), _DENOISE_SIGMA)
        self.log_opponent, self.skin_scores = (
            to_log_opponent(image) * _CHANNEL_WEIGHTS,
            skin_model.score_pixels(image),
        )
        self.valid_mask = self.crop.compute_valid_mask(photo.shape)
        limb_probability = self.skin_scores if arm_mask is None else self.crop.extract(arm_mask)
        self._has_mask = arm_mask is not None
        self._feature_maps = np.array(
            [*np.moveaxis(self.log_opponent, -1, 0), limb_probability, self.valid_mask], np.float32
        )

    def fit_colour_model(self, limb: LimbContour) -> None:
        """Update the limb probability from colour histograms inside and outside `limb`.

        Does nothing if there is an arm mask.
        """
        if self._has_mask:
            return
        axial, lateral = limb.to_limb_coords(
            self.crop.to_source_coords(make_pixel_grid(self.valid_mask.shape))
        )
        is_in_range = (
            self.valid_mask
            & (axial > _MIN_SAMPLE_AXIAL * self.prior.width)
            & (axial < limb.axial_coords[-1])
        )
        bins = (
            (self.log_opponent - _HISTOGRAM_RANGE[0])
            / np.ptp(_HISTOGRAM_RANGE, axis=0)
            * _BIN_COUNT
        ).astype(int)
        bin_indices = np.ravel_multi_index(
            tuple(np.moveaxis(bins, -1, 0)), (_BIN_COUNT,) * 3, mode="clip"
        )

        def estimate_density(sample_mask: np.ndarray) -> np.ndarray:
            counts = np.bincount(bin_indices[sample_mask], minlength=_BIN_COUNT**3).reshape(
                (_BIN_COUNT,) * 3
            )
            return ndimage.gaussian_filter(
                counts / max(sample_mask.sum(), _MIN_HISTOGRAM_TOTAL), _HISTOGRAM_SIGMA
            ).ravel()[bin_indices]

        limb_density = estimate_density(is_in_range & (np.abs(lateral) < _MAX_INTERIOR_LATERAL))
        background_density = estimate_density(
            is_in_range
            & (np.abs(lateral) > _MIN_BACKGROUND_LATERAL)
            & (np.abs(lateral) < _MAX_BACKGROUND_LATERAL)
            & (self.skin_scores < _MAX_BACKGROUND_SKIN_SCORE)
        )
        self._feature_maps[3] = (limb_density + _SKIN_PRIOR_DENSITY * self.skin_scores) / (
            limb_density + background_density + _SKIN_PRIOR_DENSITY
        )

    def exclude_axial_range(self, limb: LimbContour, axial_start: float, axial_end: float) -> None:
        """Invalidate the occluded range of `limb` from `axial_start` to `axial_end`, in pixels."""
        axial, _ = limb.to_limb_coords(
            self.crop.to_source_coords(make_pixel_grid(self.valid_mask.shape))
        )
        self._feature_maps[4] *= (axial < axial_start) | (axial > axial_end)

    def sample_strips(
        self, directions: np.ndarray, row_coords: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the features on a strip along each of `directions` (D, 2), in crop coordinates.

        The results are left and right edge scores (2, D, R, C), limb probability (D, R, C) and
        validity (D, R, C), for the R `row_coords` and the C searched columns.
        """
        cv2, shape = import_opencv(), (len(directions), len(row_coords), len(_COLUMN_OFFSETS))
        rotations = np.array([build_rotation_2d(direction) for direction in directions], np.float32)
        columns, rows = _COLUMN_OFFSETS.astype(np.float32), row_coords.astype(np.float32)[:, None]
        map_x, map_y = (
            (
                columns * axes[:, 0, None, None]
                + (rows * axes[:, 1, None, None] + (_CROP_SIZE - 1) / 2)
            ).reshape(-1, shape[2])
            for axes in np.moveaxis(rotations, -1, 0)
        )
        *colours, limb_probability, validity = (
            cv2.remap(
                feature_map, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
            ).reshape(shape)
            for feature_map in self._feature_maps
        )
        gradient = np.sqrt(
            sum((np.roll(colour, 1, 2) - np.roll(colour, -1, 2)) ** 2 for colour in colours)
        )
        edge_strength = gradient / (gradient + _HALF_SCORE_GRADIENT)
        local_mean = ndimage.uniform_filter1d(limb_probability, _REGION_FILTER_SIZE)
        left_mean, right_mean = (
            np.roll(local_mean, _REGION_OFFSET, 2),
            np.roll(local_mean, -_REGION_OFFSET, 2),
        )
        edge_scores = [
            edge_strength * (_EDGE_BASE_WEIGHT + _EDGE_INTERIOR_WEIGHT * inner)
            + (_MASK_CONTRAST_WEIGHT if self._has_mask else _COLOUR_CONTRAST_WEIGHT)
            * (inner - outer)
            for inner, outer in ((right_mean, left_mean), (left_mean, right_mean))
        ]
        return np.stack(edge_scores) * validity, limb_probability * validity, validity


def measure_limb(features: EdgeFeatures) -> LimbContour:
    """Return the contour in photo pixels, traced near two lines fitted to `features`."""
    prior = features.prior
    row_coords = np.arange(
        _TRACE_START * ROWS_PER_WIDTH, (prior.straight_length + _TRACE_EXTENSION) * ROWS_PER_WIDTH
    )
    angles, offsets = _fit_edge_lines(features)
    axis = rotate_direction(np.array([0.0, 1.0]), angles.mean())
    lines = offsets / np.cos(angles - angles.mean()) + row_coords[:, None] * np.tan(
        angles - angles.mean()
    )
    edge_scores, limb_probability, validity = features.sample_strips(axis[None], row_coords)
    # An edge with skin outside it is only a change in shading.
    region_scores = (limb_probability - 0.5 * validity).cumsum(-1) * _TRACE_REGION_WEIGHT
    edge_scores = edge_scores + np.stack([-region_scores, region_scores])
    prior_weight = np.interp(row_coords / ROWS_PER_WIDTH, _PRIOR_WEIGHT_COORDS, _PRIOR_WEIGHTS)
    edges = np.stack(
        [
            _trace_edge(edge_scores[side_index, 0], lines[:, side_index], prior_weight)
            for side_index in range(2)
        ],
        axis=1,
    )
    scale = features.crop.scale
    return LimbContour(
        prior.origin, axis @ build_rotation_2d(prior.axis), row_coords * scale, edges * scale
    )


def _fit_edge_lines(features: EdgeFeatures) -> tuple[np.ndarray, np.ndarray]:
    """Return the angles (radians) and offsets (crop pixels) of the two best edge lines.

    Both are relative to `features.prior`.
    """
    prior = features.prior
    max_steps = round(prior.angle_tolerance / _ANGLE_STEP) + _EXTRA_ANGLE_STEPS
    angles = np.arange(-max_steps, max_steps + 1) * _ANGLE_STEP
    row_coords = np.linspace(_FIT_START, prior.straight_length, _FIT_ROW_COUNT) * ROWS_PER_WIDTH
    edge_scores, limb_probability, validity = features.sample_strips(
        np.c_[np.sin(angles), np.cos(angles)], row_coords
    )
    row_count = validity.sum(1) + _ROW_PSEUDOCOUNT
    left_scores, right_scores = edge_scores.sum(2) / row_count
    region_scores = ((limb_probability - 0.5 * validity).sum(1) / row_count).cumsum(
        1
    ) / ROWS_PER_WIDTH
    left_scores, right_scores = (
        left_scores - _FIT_REGION_WEIGHT * region_scores,
        right_scores + _FIT_REGION_WEIGHT * region_scores,
    )
    left, right = _COLUMN_OFFSETS[:, None] / ROWS_PER_WIDTH, _COLUMN_OFFSETS[None] / ROWS_PER_WIDTH
    log_prior = (
        -_WIDTH_PENALTY * (np.log((right - left).clip(0.01)) / prior.width_tolerance) ** 2
        - _CENTRE_PENALTY * ((left + right) / 2) ** 2
    )
    # For each right angle and left offset, the best right offset does not depend on the taper.
    pair_scores = np.add(right_scores[:, None], log_prior, dtype=np.float32)
    best_right_columns, best_right_scores, candidates = (
        pair_scores.argmax(-1),
        pair_scores.max(-1),
        [],
    )
    for taper in _TAPER_STEPS:
        left_indices = np.arange(max(0, -taper), len(angles) - max(0, taper))
        cost = (
            _ANGLE_PENALTY
            * ((angles[left_indices] + taper * _ANGLE_STEP / 2) / prior.angle_tolerance) ** 2
            + _TAPER_PENALTY * (taper - _EXPECTED_TAPER) ** 2
        )
        scores = left_scores[left_indices] - cost[:, None] + best_right_scores[left_indices + taper]
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        angle_indices = [left_indices[row], left_indices[row] + taper]
        candidates.append(
            (
                scores.max(),
                angles[angle_indices],
                _COLUMN_OFFSETS[[column, best_right_columns[angle_indices[1], column]]],
            )
        )
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _trace_edge(edge_scores: np.ndarray, line: np.ndarray, prior_weight: np.ndarray) -> np.ndarray:
    """Return the offset per row, in crop pixels, of the best smooth seam near `line`.

    The seam maximises `edge_scores`, minus a deviation penalty scaled by `prior_weight`.
    """
    offsets = np.arange(
        -_TRACE_RADIUS * ROWS_PER_WIDTH, _TRACE_RADIUS * ROWS_PER_WIDTH, _TRACE_STEP
    )
    columns = line[:, None] + offsets - _COLUMN_OFFSETS[0] + 0.5
    rows = np.arange(len(line))[:, None] + np.full_like(columns, 0.5)
    scores = sample_image(edge_scores, columns, rows)
    scores -= prior_weight[:, None] * _DEVIATION_PENALTY * (offsets / ROWS_PER_WIDTH) ** 2
    return line + ndimage.gaussian_filter1d(
        offsets[find_best_seam(scores, _SEAM_STIFFNESS)], _TRACE_SIGMA, mode="nearest"
    )
