"""Candidate curves for a neck opening, and the evidence for each. Lengths are in centimetres."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import ndimage

from ..imaging.resample import inpaint_push_pull
from ..imaging.skin import to_log_opponent
from .garment_types import NECKLINE_TYPES
from .neckline import BAND_WIDTH, MAX_BACK_DIP, MAX_COLLAR_RISE, Neckline
from .panel_grid import make_axis
from .pattern_fit import PatternFit
from .pattern_image import PatternImage

_PIXELS_PER_CM = 4
_X, _Y = make_axis(-23, 23, _PIXELS_PER_CM), make_axis(-10, 32, _PIXELS_PER_CM)
# The candidates are every combination of these.
_HALF_WIDTHS = np.geomspace(4.5, 18, 17)
_DEPTHS = np.append(np.arange(0.5, 10, 0.5), np.geomspace(10, 27, 17))
_EXPONENTS = np.array([1, 1.25, 1.6, 2, 2.6, 4])
_OFFSETS = np.linspace(-1.6, 1.6, 5)
_CURVE_FRACTIONS = np.sin(np.linspace(-1.2, 1.2, 21))  # of the half width; denser where steep
_DIRECTION_COUNT = 9  # of a curve's normal, from left through down to right
_EDGE_SIGMA = 0.3  # wider than a weave, and narrower than a neck band
_TEXTURE_SIGMA = 2.0  # over which the edges of a print are averaged
_CHANNEL_WEIGHTS = np.array([1, 1.5, 1.5], np.float32)  # of luminance and chroma, which folds spare
_NOISE_FLOOR = 0.002  # log colour per pixel; the gradient of JPEG noise
_CLEAR_CONTRAST = 0.02  # log colour per pixel; a stronger edge is hardly more evidence
_BACK_BINDING_WIDTH = 1.5  # below the outline; its edge is not the front's
_OUTLINE_TOLERANCE = 0.6  # within which a curve follows the outline
_CORNER_SPANS = 1.5, 4.0  # on each side of a corner of the outline: a sharp one, and a blunt one
_MAX_CORNER_SLOPE = 1.5  # the sides of a strap or a collar count as no steeper
_END_TOLERANCE = 5  # pixels, across which the outline's highest point is a curve's end
_EXPONENT_DEVIATION = 0.25  # log ratio to the typical exponent of a neckline type
_MIN_TYPE_PROBABILITY, _TYPE_WEIGHT = 0.003, 2.0  # the weight multiplies its logarithm
_DEPTH_OFFSET = 2.0  # added before a logarithm, so that a depth near 0 is no outlier
_TYPICAL_ASPECT = 0.75  # depth over half width
_TAIL_DEGREES = 15  # of the Student's t priors, whose tails allow for an unusual cut


@dataclass(frozen=True, eq=False)
class NeckCandidates:
    """Curves over the photo `source` of a top, whose outline has been fitted as `fit`."""

    source: PatternImage
    fit: PatternFit
    type_probabilities: Mapping[str, float]  # by key of `NECKLINE_TYPES`
    is_worn: bool

    @property
    def rise(self) -> float:
        """The height of a collar above the shoulders, at which the curves start."""
        has_collar = NECKLINE_TYPES[self.fit.cut.neckline].collar_height > 0
        return float(np.clip(-self.fit.values["top_dip"], 0, MAX_COLLAR_RISE * has_collar))

    def score_types(self, curves: np.ndarray) -> dict[str, np.ndarray]:
        """Return the log prior (N,) of `curves` (N, 4) jointly with each possible type."""
        scores, offsets = {}, np.array([0, _DEPTH_OFFSET, 0], np.float32)
        log_values = np.log(curves[:, :3] + offsets)
        for name, probability in self.type_probabilities.items():
            # The fit has decided whether there is a hood, and that the shoulders are covered.
            if name == "off-shoulder" or (name == "hood") != (self.fit.cut.neckline == "hood"):
                continue
            entry = NECKLINE_TYPES[name]
            medians = entry.width.median / 2, entry.depth.median, np.mean(entry.exponents)
            deviations = entry.width.log_deviation, entry.depth.log_deviation, _EXPONENT_DEVIATION
            errors = (log_values - np.log(medians + offsets)) / deviations
            cost = _TAIL_DEGREES / 2 * np.log1p(errors**2 / _TAIL_DEGREES) @ np.ones(3)
            scores[name] = _TYPE_WEIGHT * np.log(probability + _MIN_TYPE_PROBABILITY) - cost
        return scores

    def measure_features(self, curves: np.ndarray) -> dict[str, np.ndarray]:
        """Return each feature (N,) of `curves` (N, 4), by name."""
        half_widths, depths, _, offsets = curves.T
        rise = round(self.rise)
        indices = _index_grid(rise) if curves is enumerate_curves() else _index_curves(curves, rise)
        maps, busyness = self._edge_maps
        salience, band_seam, shadow = maps.take(indices, 0).mean(0).T
        aspects = (depths + _DEPTH_OFFSET) / (_TYPICAL_ASPECT * half_widths + _DEPTH_OFFSET)
        return {
            "type_prior": np.logaddexp.reduce(list(self.score_types(curves).values())),
            "log_width": np.log(half_widths),
            "aspect_error": np.abs(np.log(aspects)),
            "squared_offset": offsets**2,
            "salience": salience,
            "band_seam": band_seam,
            "shadow": shadow,
            "shadow_on_print": shadow * busyness,
            "step": np.abs(shadow),
            **self._measure_outline_features(curves, indices % (len(_X) * len(_Y))),
        }

    @cached_property
    def _edge_maps(self) -> tuple[np.ndarray, float]:
        """The evidence (K, 3) by direction, row and column, and the cloth's busyness, 0 to 1.

        The values are an edge's salience, that of a band's seam beside it, and its signed step.
        """
        colours, is_cloth = self.source.sample(_X + 1j * _Y[:, None], _PIXELS_PER_CM)
        is_below_binding = is_cloth & (is_cloth.cumsum(0) > _BACK_BINDING_WIDTH * _PIXELS_PER_CM)
        channels = inpaint_push_pull(to_log_opponent(colours) * _CHANNEL_WEIGHTS, is_below_binding)
        x_gradient, y_gradient = (
            ndimage.gaussian_filter(channels, _EDGE_SIGMA * _PIXELS_PER_CM, order, axes=(0, 1))
            for order in ((0, 1), (1, 0))
        )
        xx, xy, yy = (
            np.einsum("...i,...i", first, second)
            for first, second in ((x_gradient,) * 2, (x_gradient, y_gradient), (y_gradient,) * 2)
        )
        magnitudes = np.sqrt(xx + yy)
        texture = ndimage.gaussian_filter(magnitudes, _TEXTURE_SIGMA * _PIXELS_PER_CM)
        texture += _NOISE_FLOOR
        angles = np.linspace(-np.pi / 2, np.pi / 2, _DIRECTION_COUNT, dtype=np.float32)
        sines, cosines = np.sin(angles)[:, None, None], np.cos(angles)[:, None, None]
        normal = (sines**2 * xx + 2 * sines * cosines * xy + cosines**2 * yy).clip(0)
        # Stripes and prints cross a wrong curve, so they change along it too.
        strengths = (np.sqrt(normal) - np.sqrt((xx + yy - normal).clip(0))).clip(0) + _NOISE_FLOOR
        # The front casts a shadow on the inside of the back, whereas a print's steps cancel out.
        steps = np.tanh((sines * x_gradient[..., 0] + cosines * y_gradient[..., 0]) / texture / 2)
        saliences = strengths / (strengths + 2 * texture)
        band_shifts = np.rint(BAND_WIDTH * _PIXELS_PER_CM * np.array([cosines, sines]))
        band_shifts = (band_shifts[0] * len(_X) + band_shifts[1]).astype(int).ravel()
        rolled = [
            np.roll(plane, -shift) for plane, shift in zip(saliences, band_shifts, strict=True)
        ]
        maps = np.stack([saliences, np.array(rolled), steps], -1).reshape(-1, 3)
        typical = float(np.median(magnitudes[is_cloth])) if is_cloth.any() else 0
        return maps, typical / (typical + _CLEAR_CONTRAST)

    @cached_property
    def _outline_maps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The y (W,) of the cloth's top, and the distances (H, W) outside it and to its outline."""
        is_cloth = self.source.sample_mask(_X + 1j * _Y[:, None])
        outside, inside = (
            ndimage.distance_transform_edt(mask) / _PIXELS_PER_CM for mask in (~is_cloth, is_cloth)
        )
        return np.where(is_cloth.any(0), _Y[is_cloth.argmax(0)], _Y[-1]), outside, outside + inside

    def _measure_outline_features(
        self, curves: np.ndarray, indices: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return how `curves`, through the flat pixel `indices` (P, N), relate to the outline."""
        half_widths, depths, _, offsets = curves.T
        top_y, outside, distances = self._outline_maps
        ends = offsets + np.array([[-1], [1]]) * half_widths
        features = {}
        # A neckline ends where the outline turns down towards the shoulder.
        for name, span in zip(("sharp_corner", "blunt_corner"), _CORNER_SPANS, strict=True):
            slopes = (np.interp(_X + np.array([[-span], [span]]), _X, top_y) - top_y) / span
            turns = np.arctan(slopes.clip(-_MAX_CORNER_SLOPE, _MAX_CORNER_SLOPE)).sum(0)
            features[name] = np.interp(ends, _X, np.tanh(turns)).mean(0)
        end_y = np.interp(ends, _X, ndimage.minimum_filter1d(top_y, _END_TOLERANCE))
        features["end_drop"] = np.log1p(end_y - top_y.min()).mean(0)
        is_near = np.exp(-np.square(distances / _OUTLINE_TOLERANCE) / 2)
        features["off_cloth"] = np.log1p(outside).take(indices).mean(0)
        # The outline is the front's edge only if the back does not show above it.
        is_back_hidden = self.is_worn or self.fit.values["top_dip"] > MAX_BACK_DIP
        gaps = np.log1p(np.abs(depths - np.interp(offsets, _X, top_y)))
        features["on_front_outline"] = is_near.take(indices).mean(0) * is_back_hidden
        features["gap"], features["front_gap"] = gaps, gaps * is_back_hidden
        return features


@cache
def enumerate_curves() -> np.ndarray:
    """Return the coarse grid of candidates (N, 4): the first four fields of each `Neckline`."""
    grids = np.meshgrid(_HALF_WIDTHS, _DEPTHS, _EXPONENTS, _OFFSETS)
    return np.stack(grids, -1).reshape(-1, 4).astype(np.float32)


def trace_curves(curves: np.ndarray, rise: float) -> np.ndarray:
    """Return complex points (P, N) along `curves` (N, 4), which start `rise` above the shoulder."""
    half_widths, depths, exponents, offsets = curves.T
    x = offsets + half_widths * _CURVE_FRACTIONS[:, None].astype(np.float32)
    y = Neckline(half_widths, depths, exponents, offsets, rise=rise).compute_edge(x)
    return x + np.complex64(1j) * y


@cache
def _index_grid(rise: int) -> np.ndarray:
    """Return `_index_curves` of the coarse grid, which is the same for every photo."""
    return _index_curves(enumerate_curves(), rise)


def _index_curves(curves: np.ndarray, rise: float) -> np.ndarray:
    """Return the flat indices (P, N) of the points of `curves` in (direction, row, column) maps."""
    points = trace_curves(curves, rise)
    directions = (0.5 - np.angle(np.gradient(points, axis=0)) / np.pi) * (_DIRECTION_COUNT - 1)
    pixels = (points - complex(_X[0], _Y[0])) * _PIXELS_PER_CM
    coords = np.rint([directions, pixels.imag, pixels.real]).astype(int)
    return np.ravel_multi_index(tuple(coords), (_DIRECTION_COUNT, len(_Y), len(_X)), "clip").astype(
        np.int32
    )
