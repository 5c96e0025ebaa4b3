"""Fits flat patterns to a cut-out's silhouette, and selects the most probable one.

Parameters are optimised as standard scores of their priors, within fixed bounds, so no silhouette
can give an impossible garment. A cost is a negative log probability.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..imaging.masks import erode_mask
from ..imaging.resample import downscale_image
from .flat_pattern import Cut, PatternOutline, build_outline

_MASK_SIDE, _MASK_PADDING = 192, 48  # pixels, of the silhouette's distance field
_CONTOUR_POINT_COUNT = 160
_EDGE_FRACTIONS = (np.arange(4) + 0.5) / 4  # where each edge of the pattern is sampled
_MAX_SCORE = 2.8  # standard deviations from a prior's median
_OUTLINE_DEVIATION = 0.014  # of the root of the mask's area; folds move the outline this much
_OBSERVATION_COUNT = 22  # independent observations that each direction of the distance counts as
_JACOBIAN_STEP = 1e-3  # standard deviations
_COARSE_ITERATIONS, _FINE_ITERATIONS = 5, 10
_COARSE_TOLERANCE = 4  # multiplies the outline deviation in the first iteration
_FINALIST_COUNT = (
    3  # starts that continue after the coarse iterations, besides each category's best
)
_DAMPING = 2.0  # added to the Hessian's diagonal, in which the prior has weight 1
_SLEEVE_START_SCORES = -0.9, 0.7  # of the sleeve angle: hanging, and spread out
_LONG_SLEEVES = "three-quarter", "long"  # a short sleeve's inner half is often behind the body
# Of each overlap of a sleeve and the body: its usual fraction of the half chest, and the number
# of observations that it counts as.
_OVERLAP_DEVIATION, _OVERLAP_WEIGHT = 0.1, 1.0
_MIN_NORMAL_COSINE = -0.3  # between the outward normals of an edge and its match on the silhouette
_OPPOSED_DISTANCE = 0.15  # of the root of the mask's area; added to a match below that cosine
_HIDDEN_DISTANCE = 0.06  # likewise for a hidden edge, so that the side seam can find a gap
_HIDDEN_MARGIN = 0.3  # cm; an edge this near to another polygon's interior is a seam
# Standard deviations of the placement: the offset as a fraction of the mask's size, the log of the
# scale, the rotation in radians, and the shear.
_OFFSET_DEVIATION, _SCALE_DEVIATION, _ROTATION_DEVIATION, _SHEAR_DEVIATION = 0.3, 0.5, 0.1, 0.025
_PLACEMENT_COUNT = 5
_GIRTH_MEASUREMENTS = "chest", "waist"  # each other girth is a ratio to one of these
_UNSHORTENED_MEASUREMENTS = "shoulder", "armhole_depth"  # a body narrows the chest, but not these


@dataclass(frozen=True, eq=False)
class Placement:
    """An affine map from the pattern's centimetres to pixels, both as complex numbers."""

    origin: np.ndarray
    x_axis: np.ndarray
    y_axis: np.ndarray

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        return self.origin + self.x_axis * points.real + self.y_axis * points.imag

    def to_pattern(self, pixels: np.ndarray) -> np.ndarray:
        offsets, determinant = pixels - self.origin, (self.x_axis.conj() * self.y_axis).imag
        x, y = (offsets.conj() * self.y_axis).imag, (self.x_axis.conj() * offsets).imag
        return (x + 1j * y) / determinant

    @property
    def pixels_per_cm(self) -> float:
        return float(np.abs(self.x_axis))


@dataclass(frozen=True, eq=False)
class PatternFit:
    cut: Cut
    values: Mapping[str, float]  # the measurements as they appear in the photo, and the pose
    outline: PatternOutline
    placement: Placement
    cost: float  # of the silhouette, the measurements and the cut
    outline_error: float  # mean distance between the outlines, over the root of the mask's area


def fit_patterns(
    mask: np.ndarray, cut_costs: Mapping[Cut, float], width_factor: float = 1.0
) -> list[PatternFit]:
    """Return the best fits of the cuts in `cut_costs` to `mask` (H, W), by increasing cost.

    `width_factor` is the expected ratio of a width in the photo to the flat width.
    """
    silhouette = _Silhouette(mask)
    solvers = [
        _Solver(silhouette, cut, cost, width_factor, sleeve_score)
        for cut, cost in cut_costs.items()
        for sleeve_score in (_SLEEVE_START_SCORES if cut.sleeve != "none" else (0.0,))
    ]
    for solver in solvers:
        for tolerance in np.geomspace(_COARSE_TOLERANCE, 1, _COARSE_ITERATIONS):
            solver.step(tolerance)
    solvers.sort(key=lambda solver: solver.cost)
    best_by_category = {solver.cut.garment_type.category: solver for solver in solvers[::-1]}
    for solver in {*solvers[:_FINALIST_COUNT], *best_by_category.values()}:
        for _ in range(_FINE_ITERATIONS):
            solver.step(1.0)
    return sorted((solver.get_fit() for solver in solvers), key=lambda fit: fit.cost)


class _Silhouette:
    """The contour and the signed distance field of a mask, at a low resolution."""

    def __init__(self, mask: np.ndarray) -> None:
        small = downscale_image(mask, _MASK_SIDE)
        self.scale = len(mask) / len(small)  # original pixels per pixel
        padded = np.pad(small > min(0.5, small.max() / 2), _MASK_PADDING)
        inside, outside = (ndimage.distance_transform_edt(part) for part in (padded, ~padded))
        distances = np.where(padded, 0.5 - inside, outside - 0.5)
        y_gradient, x_gradient = np.gradient(ndimage.gaussian_filter(distances, 1))
        self._distances, self._gradients = distances, x_gradient + 1j * y_gradient
        rows, columns = np.nonzero(padded & ~erode_mask(padded, 1))
        indices = np.random.default_rng(0).permutation(len(rows))[:_CONTOUR_POINT_COUNT]
        rows, columns = rows[indices], columns[indices]
        self.normals = self._gradients[rows, columns]
        self.contour = columns + 1j * rows + (0.5 + 0.5j) + self.normals / 2
        self.size = float(np.sqrt(padded.sum()))
        self.height, self.width = small.shape
        self.top_centre = np.nonzero(padded)[1].mean() + 0.5 + 1j * _MASK_PADDING

    def sample_distances(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the signed distance, positive outside, and its gradient at complex `points`."""
        rows, columns = (
            coords.astype(int).clip(0, side - 1)
            for coords, side in zip((points.imag, points.real), self._distances.shape, strict=True)
        )
        gradients = self._gradients[rows, columns]
        offsets = points - (columns + 1j * rows + (0.5 + 0.5j))
        return self._distances[rows, columns] + (gradients.conj() * offsets).real, gradients


class _Solver:
    """Gauss-Newton iterations on the two-way distance between one pattern and a silhouette."""

    def __init__(
        self,
        silhouette: _Silhouette,
        cut: Cut,
        cut_cost: float,
        width_factor: float,
        sleeve_score: float,
    ) -> None:
        self._silhouette, self.cut, self._cut_cost = silhouette, cut, cut_cost
        self._width_factor = width_factor
        self._names = [*cut.measurement_priors, *cut.pose_priors]
        self._scores = np.zeros(len(self._names) + _PLACEMENT_COUNT)
        if sleeve_score:
            self._scores[self._names.index("sleeve_angle")] = sleeve_score
        polygons = build_outline(cut, self._compute_values(self._scores)).polygons
        vertices = np.concatenate(polygons)
        height_scale = silhouette.height / np.ptp(vertices.imag)
        # A garment that is much wider than its median is short, rather than small.
        self._scale = max(
            height_scale, np.sqrt(height_scale * silhouette.width / np.ptp(vertices.real))
        )
        self._origin = silhouette.top_centre - 1j * self._scale * vertices.imag.min()
        counts = [len(polygon) for polygon in polygons]
        self._starts = np.cumsum([0, *counts[:-1]])
        self._next_indices = np.concatenate(
            [start + np.roll(range(n), -1) for start, n in zip(self._starts, counts, strict=True)]
        )
        self._polygon_indices = np.repeat(
            range(len(counts)), np.array(counts) * len(_EDGE_FRACTIONS)
        )
        areas = [(polygon.conj() * np.roll(polygon, -1)).imag.sum() for polygon in polygons]
        self._orientations = np.sign(areas)[self._polygon_indices]
        self.cost, self._error, self._best_scores = np.inf, np.inf, self._scores

    def _compute_values(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        values: dict[str, np.ndarray] = {}
        scores_by_name = dict(zip(self._names, scores.T, strict=False))
        for name, prior in self.cut.measurement_priors.items():
            unit = self._width_factor if name in _GIRTH_MEASUREMENTS else 1
            if prior.reference:
                unit = values[prior.reference] / (
                    self._width_factor if name in _UNSHORTENED_MEASUREMENTS else 1
                )
            median = prior.median * unit
            score, lower = scores_by_name[name], prior.lower_log_deviation or prior.log_deviation
            values[name] = median * np.exp(np.where(score < 0, lower, prior.log_deviation) * score)
        for name, pose_prior in self.cut.pose_priors.items():
            values[name] = pose_prior.mean + pose_prior.deviation * scores_by_name[name]
        return values

    def _compute_placement(self, scores: np.ndarray) -> Placement:
        x, y, log_scale, rotation, shear = scores[..., -_PLACEMENT_COUNT:].T[..., None]
        x_axis = self._scale * np.exp(
            _SCALE_DEVIATION * log_scale + 1j * _ROTATION_DEVIATION * rotation
        )
        origin = self._origin + _OFFSET_DEVIATION * self._silhouette.size * (x + 1j * y)
        return Placement(origin, x_axis, x_axis * (1j + _SHEAR_DEVIATION * shear))

    def step(self, tolerance: float) -> None:
        """Record the current cost, then update the scores. `tolerance` widens the robust loss."""
        silhouette, scores = self._silhouette, self._scores
        identity = np.eye(len(scores))
        batch = np.vstack([scores, scores + _JACOBIAN_STEP * identity])
        outline = build_outline(self.cut, self._compute_values(batch))
        vertices = self._compute_placement(batch).to_pixels(np.hstack(outline.polygons))
        edges = vertices[:, self._next_indices] - vertices
        samples = (vertices[..., None] + edges[..., None] * _EDGE_FRACTIONS).reshape(len(batch), -1)
        points, derivatives = samples[0], (samples[1:] - samples[0]).T / _JACOBIAN_STEP
        tangents = np.repeat(edges[0], len(_EDGE_FRACTIONS))
        lengths = np.abs(tangents)
        tangents /= lengths + 1e-9
        is_exposed = self._find_exposed_samples(vertices[0], points, tangents)

        # From the pattern to the silhouette. A hidden edge only has to stay inside.
        distances, gradients = silhouette.sample_distances(points)
        weights = lengths * (is_exposed | (distances > 0)) / (lengths @ is_exposed + 1e-9)
        # From the silhouette to the nearest point of an edge, preferably an exposed one.
        offsets = (silhouette.contour[:, None] - points) * tangents.conj()
        half_spacing = lengths / (2 * len(_EDGE_FRACTIONS))
        offsets -= offsets.real.clip(-half_spacing, half_spacing)
        # An edge that faces the other way is the far side of a sleeve or of the gap beside it.
        normals = -1j * tangents * self._orientations
        is_opposed = (silhouette.normals[:, None] * normals.conj()).real < _MIN_NORMAL_COSINE
        squares = (
            offsets.real**2
            + offsets.imag**2
            + is_opposed * (_OPPOSED_DISTANCE * silhouette.size) ** 2
        )
        nearest = (squares + ~is_exposed * (_HIDDEN_DISTANCE * silhouette.size) ** 2).argmin(1)
        gaps = offsets[np.arange(len(nearest)), nearest] * tangents[nearest]

        deviation = _OUTLINE_DEVIATION * silhouette.size
        residuals = np.concatenate([distances, np.abs(gaps)]) / deviation
        directions = np.concatenate([gradients, -gaps / (np.abs(gaps) + 1e-9)])
        jacobian = (
            directions.conj()[:, None] * np.vstack([derivatives, derivatives[nearest]])
        ).real
        jacobian /= deviation
        weights = _OBSERVATION_COUNT * np.append(weights, np.full(len(gaps), 1 / len(gaps)))
        outline_count = len(weights)
        if outline.sleeves and all(self.cut.has_shoulders):
            # Otherwise the body can fill the silhouette, with both sleeves hidden inside it.
            overlaps = outline.measure_sleeve_overlaps(self.cut.sleeve in _LONG_SLEEVES)
            overlaps /= _OVERLAP_DEVIATION
            residuals = np.append(residuals, overlaps[0])
            jacobian = np.vstack([jacobian, (overlaps[1:] - overlaps[0]).T / _JACOBIAN_STEP])
            weights = np.append(weights, np.full(overlaps.shape[1], _OVERLAP_WEIGHT))
        # The pseudo-Huber loss, which is linear for outliers such as a hanger or a belt.
        cost = self._cut_cost + scores @ scores / 2 + weights @ (np.hypot(1, residuals) - 1)
        if cost < self.cost:
            self.cost, self._best_scores = float(cost), scores
            error = np.average(np.abs(residuals[:outline_count]), weights=weights[:outline_count])
            self._error = _OUTLINE_DEVIATION * float(error)
        weighted = jacobian.T * (weights / np.hypot(tolerance, residuals))
        hessian = weighted @ jacobian + (1 + _DAMPING / tolerance**2) * identity
        gradient = weighted @ residuals + scores
        is_free = (np.abs(scores) < _MAX_SCORE) | (gradient * scores > 0)
        update = np.zeros_like(scores)
        update[is_free] = np.linalg.solve(hessian[np.ix_(is_free, is_free)], gradient[is_free])
        self._scores = (scores - update).clip(-_MAX_SCORE, _MAX_SCORE)

    def _find_exposed_samples(
        self, vertices: np.ndarray, points: np.ndarray, tangents: np.ndarray
    ) -> np.ndarray:
        """Return which of `points` are on the outline of the union of the polygons."""
        margin = 1j * tangents * _HIDDEN_MARGIN * self._scale
        probes = np.stack([points + margin, points - margin])[..., None]
        starts, ends = vertices, vertices[self._next_indices]
        inverse_slopes = (ends - starts).real / ((ends - starts).imag + 1e-12)
        crosses = ((starts.imag > probes.imag) != (ends.imag > probes.imag)) & (
            probes.real < starts.real + (probes.imag - starts.imag) * inverse_slopes
        )
        is_inside = np.logical_xor.reduceat(crosses, self._starts, axis=-1)
        is_inside[:, np.arange(len(points)), self._polygon_indices] = False
        return ~is_inside.any((0, 2))

    def get_fit(self) -> PatternFit:
        values = self._compute_values(self._best_scores)
        placement, scale = self._compute_placement(self._best_scores), self._silhouette.scale
        return PatternFit(
            self.cut,
            {name: float(value) for name, value in values.items()},
            build_outline(self.cut, values),
            Placement(
                (placement.origin[0] - _MASK_PADDING * (1 + 1j)) * scale,
                placement.x_axis[0] * scale,
                placement.y_axis[0] * scale,
            ),
            self.cost,
            self._error,
        )
