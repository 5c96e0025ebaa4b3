"""Weights the views of a fit by their sharpness, so that blurred frames do not blur the splat."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..imaging.colour import LUMA_WEIGHTS
from ..imaging.resample import to_float32
from ..scene.similarity import normalize_vectors
from .training_target import Target

_FINE_SIGMA, _COARSE_SIGMA = 1.0, 3.0  # pixels; the fine scale is above that of sensor noise
_NEIGHBOUR_COUNT = 7  # views with the nearest directions, which show the same detail
_SHARP_RATIO = 0.85  # of the neighbours' median sharpness; content alone varies this much
_WEIGHT_EXPONENT = 3  # gives a view of half the sharpness an eighth of the weight
_MIN_WEIGHT = 0.1  # a blurred view still constrains colour and outline
_MIN_ENERGY = 1e-9  # avoids a division by zero on a blank view


def compute_view_weights(targets: Sequence[Target]) -> np.ndarray:
    """Return a loss weight (V,) from `_MIN_WEIGHT` to 1 for each of `targets`."""
    sharpness = np.array([_measure_sharpness(target) for target in targets])
    directions = normalize_vectors(np.array([target.camera.rotation[2] for target in targets]))
    neighbours = np.argsort(-directions @ directions.T, axis=1)[:, :_NEIGHBOUR_COUNT]
    ratios = sharpness / (_SHARP_RATIO * np.median(sharpness[neighbours], axis=1) + _MIN_ENERGY)
    return (ratios**_WEIGHT_EXPONENT).clip(_MIN_WEIGHT, 1)


def _measure_sharpness(target: Target) -> float:
    """Return the person's fine over coarse gradient energy, along the most blurred axis.

    The ratio is independent of exposure. Motion blurs one direction only, hence the minimum.
    """
    luma, is_person = to_float32(target.photo) @ LUMA_WEIGHTS, target.alpha > 0
    fine_energy, coarse_energy = (
        np.array(
            [
                np.square(gradient[is_person]).sum()
                for gradient in np.gradient(ndimage.gaussian_filter(luma, sigma))
            ]
        )
        for sigma in (_FINE_SIGMA, _COARSE_SIGMA)
    )
    return float((fine_energy / (coarse_energy + _MIN_ENERGY)).min())
