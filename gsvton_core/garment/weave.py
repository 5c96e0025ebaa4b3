"""Separates the weave of plain cloth from its creases. Lengths are in centimetres.

In the spectrum of a small window, a rib or a fine check is a peak, and a marl is level in every
direction. A crease is a ray from the origin, whose power falls with frequency.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from ..imaging.colour import LUMA_WEIGHTS
from ..imaging.resample import resize_image
from .fabric_analysis import ANALYSIS_PIXELS_PER_CM

_WINDOW_SIZE = 7.0  # holds several repeats of a rib, over which the cloth hardly bends
_PEAK_FREQUENCIES = 0.45, 0.7  # per cm; from which a peak is kept partly, and fully
_PEAK_RATIOS = 2.0, 4.0  # of its power over that along its ray; the same two levels
_RAY_STEP = 1.4  # the ratio of frequencies at which the ray is sampled on each side of a peak
_YARN_FREQUENCY = 1.4  # per cm; creases are faint there, and a marl is no stronger below it
_MAX_NOISE_RATIO = 3.0  # of a marl's power in one bin, over `_WEAVE_QUANTILE` of its ring
_ENERGY_SIGMA = 0.5  # over which the amplitude of the weave is measured
_WEAVE_QUANTILE = 0.35  # of the amplitudes; creases may cover half of the cloth
_MAX_WEAVE_RATIO = 1.7  # over that quantile; a stronger detail is a crease
_MIN_WEAVE_AMPLITUDE = 1e-3  # below one level of an 8-bit photo
_MAX_TINT = 2.0  # of one channel's change over that of the luma
_FLECK_SIZE = 0.1  # the standard deviation of a generated fleck


def filter_creases(detail: np.ndarray, is_ground: np.ndarray) -> np.ndarray:
    """Return the periodic and the isotropic parts of the high-passed log luma `detail` (H, W).

    `is_ground`, the cloth without motifs, is at `ANALYSIS_PIXELS_PER_CM`.
    """
    height, width = detail.shape
    pixels_per_cm = ANALYSIS_PIXELS_PER_CM * height / len(is_ground)
    hop = fft.next_fast_len(round(_WINDOW_SIZE * pixels_per_cm / 2))
    padding = [(hop, hop + -side % hop) for side in detail.shape]
    weights = np.pad(resize_image(is_ground, width, height), padding)
    windows, window_weights = (
        sliding_window_view(array, (2 * hop, 2 * hop))[::hop, ::hop]
        for array in (np.pad(detail, padding) * weights, weights)
    )
    coverages = window_weights.mean((2, 3))
    if not (is_used := coverages > 0).any():
        return np.zeros_like(detail)
    # The squares of a sine window sum to 1 when windows overlap by half.
    taper = np.sin(np.pi * (np.arange(2 * hop, dtype=np.float32) + 0.5) / (2 * hop))
    taper = np.outer(taper, taper)
    spectra = fft.rfft2(windows[is_used] * taper)
    is_typical = coverages[is_used] >= np.median(coverages[is_used])
    gains = _compute_gains(np.abs(spectra) ** 2, is_typical, 2 * hop / pixels_per_cm)
    filtered = fft.irfft2(spectra * gains) * taper
    result = np.zeros(weights.shape, np.float32)
    for (row, column), window in zip(hop * np.argwhere(is_used), filtered, strict=True):
        result[row : row + 2 * hop, column : column + 2 * hop] += window
    return result[hop : hop + height, hop : hop + width]


def _compute_gains(powers: np.ndarray, is_typical: np.ndarray, window_size: float) -> np.ndarray:
    """Return the fraction that is weave of each bin of `powers` (N, S, S / 2 + 1).

    `is_typical` (N,) selects the windows from which the level of the marl is estimated.
    """
    powers = ndimage.uniform_filter(powers, 3, mode=("wrap", "mirror"), axes=(1, 2)).clip(1e-12)
    size = powers.shape[1]
    y_bins, x_bins = fft.fftfreq(size, 1 / size), fft.rfftfreq(size, 1 / size)
    radii = np.hypot(x_bins, y_bins[:, None])

    def sample_rays(step: float) -> np.ndarray:
        rows, columns = (
            (bins * step).round().clip(-size // 2, size // 2).astype(int)
            for bins in (y_bins, x_bins)
        )
        return powers.take(rows, 1).take(columns, 2)

    inner, outer = sample_rays(1 / _RAY_STEP), sample_rays(_RAY_STEP)
    peak_gains = _compute_ramp(powers / np.maximum(inner, outer), *_PEAK_RATIOS)
    peak_gains *= _compute_ramp(radii / window_size, *_PEAK_FREQUENCIES)

    rings = radii.round().astype(int)
    typical = np.exp(np.log(powers[is_typical]).mean(0)).ravel()
    counts = np.bincount(rings.ravel())
    ranks = counts.cumsum() - counts + (_WEAVE_QUANTILE * counts).astype(int)
    levels = typical[np.lexsort((typical, rings.ravel()))[ranks]]
    yarn_level = levels[min(round(_YARN_FREQUENCY * window_size), rings.max()) :].max()
    noise_gains = _MAX_NOISE_RATIO * levels.clip(max=yarn_level)[rings] / powers
    return np.maximum(peak_gains, noise_gains.clip(max=1))


def _compute_ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return ((values - low) / (high - low)).clip(0, 1).astype(np.float32)


def suppress_outliers(detail: np.ndarray, is_ground: np.ndarray) -> np.ndarray:
    """Return `detail` (H, W) without the regions whose amplitude is far above that of the rest."""
    energies = resize_image(detail**2, *is_ground.shape[::-1])
    amplitudes = np.sqrt(ndimage.gaussian_filter(energies, _ENERGY_SIGMA * ANALYSIS_PIXELS_PER_CM))
    typical = float(np.quantile(amplitudes[is_ground], _WEAVE_QUANTILE)) if is_ground.any() else 0
    limit = _MAX_WEAVE_RATIO * max(typical, _MIN_WEAVE_AMPLITUDE)
    return detail * resize_image((limit / amplitudes.clip(limit)) ** 3, *detail.shape[::-1])


def estimate_weave_tint(detail: np.ndarray, weave: np.ndarray) -> np.ndarray:
    """Return the change (3,) of each channel of `detail` (H, W, 3) per unit of `weave` (H, W).

    The red and white yarns of a gingham differ far more in green than in red.
    """
    covariances = weave.ravel() @ detail.reshape(-1, 3) + weave.size * _MIN_WEAVE_AMPLITUDE**2
    return (covariances / (covariances @ LUMA_WEIGHTS)).clip(0, _MAX_TINT).astype(np.float32)


def add_flecks(weave: np.ndarray, samples: np.ndarray, pixels_per_cm: float) -> np.ndarray:
    """Return `weave` (H, W, 3), with noise that raises its variance to that of `samples` (N,)."""
    noise = np.random.default_rng(0).standard_normal((*weave.shape[:2], 1), np.float32)
    noise = ndimage.gaussian_filter(noise, _FLECK_SIZE * pixels_per_cm, axes=(0, 1))
    return weave + noise * np.sqrt(max(samples.var() - weave.var(), 0) / noise.var())
