"""Orders the new garment and the one that is kept: the top hangs free or is tucked in."""

import numpy as np

from ...pattern.sewing_pattern import compute_smoothstep
from ...scene.body import ARM_REGIONS, BodyRegion
from ...scene.subject import Label
from .wearer import Wearer

# Lengths are in metres.
MIN_TUCKED_HEIGHT = -0.07  # above the natural waist; a top that ends lower hides the waistband
# A top is cropped, and so tucked in nowhere, if it shows this area of skin around the waist.
_MIDRIFF_HALF_HEIGHT, _MIN_MIDRIFF_AREA = 0.08, 0.002
_TUCKED_TOLERANCE = 0.004  # a tucked top is at most this far outside the old waistband
_TUCKED_SMOOTHING = 6  # iterations of ring averaging, so that single folds do not count
_MIN_TOP_GAP = 0.012  # from the top's median depth to the cloth; the top's Gaussians are that deep
_SINK_DEPTHS = -0.06, 0.005  # the cloth descends to that gap between these depths under the hem
# Further under the hem, the cloth descends more, because a top from a video is a deep fog.
_HIDDEN_GAP, _HIDDEN_DEPTHS = 0.025, (0.005, 0.045)
_DEPTH_ITERATIONS = 2  # of ring averaging; removes the mesh's steps from the hem
_TUCK_HEIGHT = 5.0  # cm above its hem, from which a new top curves in to the waistband
_TUCK_OFFSET = 0.003  # from the skin


def tuck_hem(
    wearer: Wearer, vertices: np.ndarray, body_indices: np.ndarray, hem_heights: np.ndarray
) -> np.ndarray:
    """Return a top's `vertices` (P, 3) with its hem drawn in to the skin, behind any waistband.

    `body_indices` (P,) are as in `WornCloth`, and `hem_heights` (P,) are centimetres above the hem.
    """
    surface = wearer.surface
    gaps = surface.compute_heights(vertices, body_indices) - _TUCK_OFFSET
    gaps -= wearer.layer_offsets[Label.SKIN][body_indices]
    sinks = gaps.clip(0) * compute_smoothstep(hem_heights, _TUCK_HEIGHT, 0)
    return vertices - sinks[:, None] * surface.normals[body_indices]


def find_tucked_vertices(wearer: Wearer) -> np.ndarray:
    """Return a mask (S,) of where the captured top goes into the captured lower garment."""
    surface, offsets = wearer.surface, wearer.layer_offsets
    is_torso = surface.select_regions(BodyRegion.TORSO)
    if wearer.is_top_tucked:
        return surface.select_regions(BodyRegion.TORSO, BodyRegion.THIGH)
    is_midriff = is_torso & (np.abs(surface.waist_heights) < _MIDRIFF_HALF_HEIGHT)
    if surface.areas[is_midriff & (wearer.labels == Label.SKIN)].sum() > _MIN_MIDRIFF_AREA:
        return np.zeros_like(is_torso)
    overhangs = surface.average_neighbours(
        offsets[Label.UPPER] - offsets[Label.LOWER], _TUCKED_SMOOTHING
    )
    is_waistband = (wearer.labels == Label.LOWER) & (surface.waist_heights > MIN_TUCKED_HEIGHT)
    is_hem = (wearer.labels == Label.LOWER) & ~is_waistband
    return (
        is_torso
        & (overhangs < _TUCKED_TOLERANCE)
        & (surface.compute_distances(is_waistband) < surface.compute_distances(is_hem))
    )


def place_under_top(
    wearer: Wearer,
    vertices: np.ndarray,
    body_indices: np.ndarray,
    replaced_labels: tuple[Label, ...],
) -> np.ndarray:
    """Return the cloth's `vertices` (P, 3) moved under a top that is kept.

    `body_indices` (P,) are as in `WornCloth`. Only cloth that replaces just the bottom moves.
    """
    if replaced_labels != (Label.LOWER,):
        return vertices
    surface = wearer.surface
    is_overhung = (wearer.labels == Label.UPPER) & ~find_tucked_vertices(wearer)
    is_overhung &= ~surface.select_regions(*ARM_REGIONS)
    if not is_overhung.any():
        return vertices
    depths = surface.compute_depths(is_overhung)
    heights = surface.compute_heights(vertices, body_indices)
    interpolation = surface.build_interpolation(
        vertices - heights[:, None] * surface.normals[body_indices]
    )
    depths = interpolation @ surface.average_neighbours(depths, _DEPTH_ITERATIONS)
    top_points = interpolation @ surface.offset_vertices(wearer.layer_offsets[Label.UPPER])
    normals = interpolation @ surface.normals
    gaps = np.vecdot(top_points - vertices, normals)
    min_gaps = _MIN_TOP_GAP + _HIDDEN_GAP * compute_smoothstep(depths, *_HIDDEN_DEPTHS)
    sinks = compute_smoothstep(depths, *_SINK_DEPTHS) * (min_gaps - gaps).clip(0)
    return vertices - sinks[:, None] * normals
