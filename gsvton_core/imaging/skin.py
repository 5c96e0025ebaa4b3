"""A skin colour model estimated from samples of one person."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_LOG_OFFSET = 0.05  # colour range 0 to 1; keeps the logarithm of dark pixels bounded
# From log RGB to luminance, red minus green, and blue minus green.
_LOG_OPPONENT_MATRIX = np.array([[0.3, 0.59, 0.11], [1, -1, 0], [0, -1, 1]], np.float32).T
_MIN_STD = np.array([0.2, 0.035, 0.035])  # per log-opponent channel; regularises the covariance
_STD_ILLUMINATION_EXPONENT = -0.25  # widens the minimum standard deviation in shadow
_INLIER_QUANTILE = 0.9  # samples further from the median colour are outliers
_HALF_SCORE_SQUARED_DISTANCE = 9  # a Mahalanobis distance of 3 halves the score
# Illumination as a fraction of the samples', and the maximum score at that illumination.
_SHADOW_LEVELS = (1.0, 1.0), (0.6, 0.9), (0.35, 0.8), (0.18, 0.7), (0.08, 0.55)


def to_log_opponent(image: np.ndarray) -> np.ndarray:
    """Convert RGB `image` (0 to 1) to log-opponent (..., 3): luminance, red-green, blue-green."""
    return np.log(image[..., :3] + _LOG_OFFSET) @ _LOG_OPPONENT_MATRIX


@dataclass(frozen=True, eq=False)
class SkinModel:
    """Skin samples, modelled as one log-opponent Gaussian per shadow level."""

    colours: np.ndarray  # (N, 3), RGB from 0 to 1

    @staticmethod
    def from_image(image: np.ndarray, pixel_coords: np.ndarray) -> SkinModel:
        """Build a model from uint8 `image` at `pixel_coords` (N, 2), most of which are on skin."""
        x, y = pixel_coords.clip(0, np.array(image.shape[1::-1]) - 1).astype(int).T
        return SkinModel.from_colours(image[y, x, :3] / np.float32(255))

    @staticmethod
    def from_colours(colours: np.ndarray) -> SkinModel:
        """Build a model from RGB `colours` (N, 3) from 0 to 1, discarding outliers."""
        samples = to_log_opponent(colours)
        distances = np.linalg.norm((samples - np.median(samples, 0)) / _MIN_STD, axis=1)
        return SkinModel(colours[distances <= np.quantile(distances, _INLIER_QUANTILE)])

    def score_pixels(self, image: np.ndarray, min_illumination: float = 0.0) -> np.ndarray:
        """Return a skin score from 0 to 1 for each float RGB pixel of `image` (..., 3).

        The score is 0.5 at three standard deviations from fully lit skin. Shadow levels below
        `min_illumination` are skipped, since skin in deep shadow has the colour of hair.
        """
        log_opponent, scores = to_log_opponent(image), np.zeros(image.shape[:-1], np.float32)
        for illumination, max_score in (
            level for level in _SHADOW_LEVELS if level[0] >= min_illumination
        ):
            samples = to_log_opponent(self.colours * illumination)
            covariance = np.cov(samples.T) + np.diag(
                (_MIN_STD * illumination**_STD_ILLUMINATION_EXPONENT) ** 2
            )
            whitening = np.linalg.cholesky(np.linalg.inv(covariance)).astype(np.float32)
            offsets = (log_opponent - samples.mean(0)) @ whitening
            distance = np.einsum("...i,...i", offsets, offsets) / _HALF_SCORE_SQUARED_DISTANCE
            scores = np.maximum(scores, max_score / (1 + distance**2))
        return scores
