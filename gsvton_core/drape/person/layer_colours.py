"""Extends the colour of captured skin or clothing over the region that an old garment hid."""

from dataclasses import dataclass

import numpy as np

from ...imaging.colour import LUMA_WEIGHTS
from ...pattern.sewing_pattern import compute_smoothstep
from ...scene.body import BodyRegion
from ...scene.subject import Label
from .wearer import Wearer

_LOG_OFFSET = 0.02  # added to colours from 0 to 1; bounds the logarithm of black
# Metres from the old garment, between which its baked shadow fades out.
_SHADOW_DISTANCES = 0.025, 0.06
_SHADOWED_WEIGHT = 0.02  # keeps a layer's colour defined if all of it is near the old garment
_EXTREMITY_WEIGHT = 0.15  # in the typical skin colour; the face and hands are redder than the body
# Standard deviations of log luma and log chroma. A colour far outside them, such as a tattoo's or a
# belt's, does not continue under the old garment.
_SKIN_DEVIATIONS, _GARMENT_DEVIATIONS = (0.4, 0.14), (0.7, 0.3)
_SMOOTHING_LENGTH = 0.015  # metres
_DECAY_LENGTH = 0.1  # metres, over which a local colour gives way to the layer's typical colour
# If the capture is more evenly lit than the estimated light, its albedo is overestimated. Generated
# colours are therefore limited to this multiple of this quantile of the captured luma.
_MAX_LUMA_RATIO, _HIGHLIGHT_QUANTILE = 1.04, 0.98
_MIN_LUMA = 1e-6  # avoids a division by zero
_MAX_SHADOW_GAIN = 2.0  # a darker region is another material, or too noisy to brighten
_GAIN_ITERATIONS = 2  # of ring averaging; preserves detail finer than about 2 cm
_DEFAULT_COLOURS = {  # RGB, for a layer that no view shows
    Label.SKIN: (0.7, 0.52, 0.42),
    Label.UPPER: (0.15, 0.15, 0.16),
    Label.LOWER: (0.15, 0.15, 0.16),
}


@dataclass(frozen=True, eq=False)
class LayerColours:
    colours: np.ndarray  # (S, 3), smooth, in the capture's light, without a garment's shadow
    shadow_gains: np.ndarray  # (S, 3), the factors that remove the old garment's baked shadow


def extend_layer_colours(
    wearer: Wearer, label: Label, old_distances: np.ndarray, light: np.ndarray
) -> LayerColours:
    """Return the colours of the layer `label` at all S vertices.

    `old_distances` (S,) are from the replaced garment, and `light` (S, 3) is on the bare body.
    """
    surface, samples = wearer.surface, wearer.samples
    confidences = samples.get_weights(label) * (wearer.labels == label)
    lit_fractions = compute_smoothstep(old_distances, *_SHADOW_DISTANCES)
    weights = confidences * np.maximum(lit_fractions, _SHADOWED_WEIGHT * (old_distances > 0))
    if label == Label.SKIN:
        is_extremity = surface.select_regions(BodyRegion.HEAD, BodyRegion.HAND)
        relevances = np.where(is_extremity, _EXTREMITY_WEIGHT, 1)
    else:
        relevances = np.exp(-old_distances / _DECAY_LENGTH)
    log_albedos = np.log(samples.colours / light + _LOG_OFFSET)
    typical = np.log(np.add(_DEFAULT_COLOURS[label], _LOG_OFFSET))
    max_luma = 1.0
    if weights.any():
        max_luma = _MAX_LUMA_RATIO * np.quantile(
            samples.colours @ LUMA_WEIGHTS,
            _HIGHLIGHT_QUANTILE,
            weights=weights,
            method="inverted_cdf",
        )
        typical = np.quantile(
            log_albedos,
            0.5,
            axis=0,
            weights=weights * relevances * surface.areas,
            method="inverted_cdf",
        )
    luma_differences = (log_albedos - typical) @ LUMA_WEIGHTS
    chroma_distances = np.linalg.norm(log_albedos - typical - luma_differences[:, None], axis=1)
    luma_deviation, chroma_deviation = (
        _SKIN_DEVIATIONS if label == Label.SKIN else _GARMENT_DEVIATIONS
    )
    outlier_scores = np.hypot(
        luma_differences / luma_deviation, chroma_distances / chroma_deviation
    )
    weights *= np.exp(-(outlier_scores**4) / 4)
    extended = surface.fit_field(log_albedos, weights, _SMOOTHING_LENGTH, _DECAY_LENGTH, typical)

    sums = surface.average_neighbours(
        np.column_stack([confidences[:, None] * (extended - log_albedos), confidences]),
        _GAIN_ITERATIONS,
    )
    deficits = sums[:, :3] / np.maximum(sums[:, 3:], _SHADOWED_WEIGHT)
    is_shadowed = deficits @ LUMA_WEIGHTS > 0
    log_gains = deficits.clip(0, np.log(_MAX_SHADOW_GAIN))
    log_gains *= (is_shadowed * (1 - lit_fractions))[:, None]
    colours = (np.exp(extended) - _LOG_OFFSET) * light
    colours *= (max_luma / np.maximum(colours @ LUMA_WEIGHTS, max_luma + _MIN_LUMA))[:, None]
    return LayerColours(colours, np.exp(log_gains))
