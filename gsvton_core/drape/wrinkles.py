"""Folds, puckers and gathers that are finer than the solver's mesh. They shade, and move nothing.

Lengths are in centimetres.
"""

import numpy as np
from scipy import ndimage

from ..imaging.resample import sample_image

_TENSION_SIGMA = 2.5  # over which the direction of the folds is averaged
# For each size of fold: the standard deviation of the noise across it, and the height.
_FOLD_OCTAVES = (0.75, 0.2), (1.7, 0.65)
_FOLD_STEPS = 0.8, 1.6, 3.2, 4.5  # along the tension, by which the noise is smeared in turn
# In deviations of the noise, which is zero in a valley: the rounding of a valley, and of a crest.
_FOLD_ROUNDING, _FOLD_CREST = 0.2, 1.8
_PATCH_SIZE = 5.0  # of the areas that have more folds or fewer
# Of the factor on the folds' height in those areas; about an eighth of the cloth has none.
_PATCH_MEAN, _PATCH_DEVIATION, _MAX_PATCH_FACTOR = 0.7, 0.6, 1.5
_FOLD_OCCLUSION = 0.3  # the fraction of the light that is lost per centimetre of a valley's depth
_PUCKER_SIZE, _PUCKER_HEIGHT, _PUCKER_REACH = 0.55, 0.022, 1.3  # beside a line of stitches
# The folds of gathered cloth merge as they leave the seam. For each size of fold: the standard
# deviations of the noise across and along, the height, and the distance over which it fades.
_GATHER_OCTAVES = (0.5, 5.0, 0.22, 6.0), (1.1, 14.0, 0.4, 28.0)
_GATHER_OCCLUSION = 0.2  # the fraction of the light that the bottom of such a fold loses
_GATHER_ONSET = 0.5  # from the seam, over which the folds reach their height


def synthesize_wrinkles(
    tensions: np.ndarray,
    stitch_distances: np.ndarray,
    gather_distances: np.ndarray,
    cell_size: float,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the x and y slopes of a height field, and the fraction of light that reaches it.

    The arrays are (H, W). `tensions` are as in `measure_tensions`. The distances are from stitches
    and from gathered seams; the latter are negative where the cloth is not gathered.
    """
    generator, shape = np.random.default_rng(seed), stitch_distances.shape

    def sample_noise(width: float, length: float) -> np.ndarray:
        sigmas = length / cell_size, width / cell_size
        return _standardize_noise(ndimage.gaussian_filter(generator.standard_normal(shape), sigmas))

    heights = _PUCKER_HEIGHT * sample_noise(_PUCKER_SIZE, _PUCKER_SIZE)
    heights *= np.exp(-np.abs(stitch_distances) / _PUCKER_REACH)
    exposures = np.ones(shape)
    tensions = ndimage.gaussian_filter(tensions, _TENSION_SIGMA / cell_size)
    directions = np.exp(0.5j * np.angle(tensions)) / cell_size
    for width, height in _FOLD_OCTAVES if tensions.any() else ():
        noise = _smear_noise(sample_noise(width, width), directions * np.sqrt(width))
        patches = _PATCH_MEAN + _PATCH_DEVIATION * sample_noise(_PATCH_SIZE, _PATCH_SIZE)
        patches = patches.clip(0, _MAX_PATCH_FACTOR)
        folds = np.tanh(np.hypot(noise, _FOLD_ROUNDING) / _FOLD_CREST) * _FOLD_CREST
        folds = height * np.abs(tensions) * patches * (folds - folds.mean())
        heights += folds
        exposures *= 1 + _FOLD_OCCLUSION * folds.clip(max=0)
    for width, length, height, reach in _GATHER_OCTAVES if (gather_distances > 0).any() else ():
        strengths = (gather_distances / _GATHER_ONSET).clip(0, 1)
        strengths *= np.exp(-gather_distances.clip(0) / reach)
        folds = np.hypot(sample_noise(width, length), _FOLD_ROUNDING)
        heights += height * strengths * (folds - folds.mean())
        exposures *= 1 - _GATHER_OCCLUSION * strengths * (1 - folds).clip(0)
    y_slopes, x_slopes = np.gradient(heights, cell_size)
    return x_slopes, y_slopes, exposures


def _smear_noise(noise: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return `noise` (H, W) averaged along the complex `directions`, in cells per centimetre."""
    y, x = np.indices(noise.shape) + 0.5
    for step in _FOLD_STEPS:
        ends = x + 1j * y + np.multiply.outer((-step, step), directions)
        noise = noise + sample_image(noise[..., None], ends.real, ends.imag)[..., 0].sum(0)
    return _standardize_noise(noise)


def _standardize_noise(noise: np.ndarray) -> np.ndarray:
    return (noise - noise.mean()) / noise.std()
