"""Adapts the Gaussians that are kept to the new cloth, which hides some and shadows others."""

from dataclasses import dataclass

import numpy as np

from ...imaging.colour import LUMA_WEIGHTS, max_abs_channel_difference
from ...scene.harmonics import CONSTANT_BASIS
from ...scene.splat import Splat
from ...scene.subject import Label, Subject
from ...scene.voxel_grid import find_components
from .exposure import SEAM_MARGIN, Exposure, compute_blend_fractions, compute_contact_shadows

# Lengths are in metres.
_MIN_LAYER_GAP = 0.011  # from the cloth to a captured layer's median depth
_MIN_GAUSSIAN_GAP = 0.003  # plus its largest standard deviation; a nearer Gaussian shows through
_MIN_HIDDEN_DEPTH = 0.002  # under the cloth's edge, where such a Gaussian is removed
# A captured layer is a fog, and a generated one is a surface. Towards their seam, the fog's height
# is limited by this slope. A Gaussian far above the limit is a floater.
_FOG_SLOPE, _MAX_FOG_DISTANCE, _MAX_EXCESS_HEIGHT = 0.15, 0.12, 0.025
# A large Gaussian within this depth of the edge is shrunk, but not below the limit, so that so many
# standard deviations do not reach over the cloth.
_MIN_AFFECTED_DEPTH, _MIN_SCALE_LIMIT, _EXTENT_DEVIATIONS = -0.025, 0.005, 2.0
_MAX_WORN_HEIGHT = 0.035  # above the body; an object that extends further is held, not worn
_MAX_HELD_FRACTION = 0.1  # of a worn object's Gaussians, above that height
_OBJECT_VOXEL_SIZE = 0.012  # Gaussians in adjacent voxels belong to one object
_MIN_COLOUR_CHANGE, _MIN_LENGTH_CHANGE = 1 / 255, 0.0005  # smaller changes are invisible
_MIN_LUMA = 0.01  # avoids a division by zero


@dataclass(frozen=True, eq=False)
class LayerUpdate:
    removed_mask: np.ndarray  # (N,), the Gaussians that are hidden or have a copy in `copies`
    copies: Splat


def update_covered_layer(
    subject: Subject, exposure: Exposure, label: Label, layer_mask: np.ndarray
) -> LayerUpdate:
    """Return the changes to `layer_mask` (N,), the Gaussians of a layer under the new cloth.

    Those that the cloth hides are removed. Those near its edges are moved under it and shadowed,
    and those near the old garment's edges are blended into the generated layer.
    """
    anchors = exposure.wearer.anchors
    layer_mask = layer_mask & (anchors >= 0)
    removed_mask = layer_mask & ~exposure.is_visible[anchors]
    is_affected = (exposure.shadows < 1) | (exposure.cover.depths > _MIN_AFFECTED_DEPTH)
    is_affected |= exposure.old_distances < _MAX_FOG_DISTANCE
    rows = np.flatnonzero(layer_mask & ~removed_mask & is_affected[anchors])
    original = subject.splat.select(rows).to("cpu")
    adapted, is_hidden = _adapt_gaussians(original, anchors[rows], exposure, label)
    is_changed = _find_visible_changes(original, adapted)
    removed_mask[rows] = is_hidden | is_changed
    return LayerUpdate(removed_mask, adapted.select(is_changed & ~is_hidden))


def _adapt_gaussians(
    splat: Splat, anchors: np.ndarray, exposure: Exposure, label: Label
) -> tuple[Splat, np.ndarray]:
    """Return `splat` adapted to the new cloth, and a mask (P,) of the Gaussians to drop from it."""
    surface, offsets = exposure.wearer.surface, exposure.wearer.layer_offsets[label]
    positions, normals = splat.positions.numpy(), surface.normals[anchors]
    heights = surface.compute_heights(positions, anchors)
    interpolation = surface.build_interpolation(positions - heights[:, None] * normals)
    sinks = interpolation @ (offsets - exposure.cover.sink_offsets(offsets, _MIN_LAYER_GAP))
    opacities, excess_heights = splat.opacities.numpy(), np.zeros(len(splat))
    gains = np.ones((len(splat), 3))
    if label in (Label.SKIN, Label.LOWER):
        old_distances = interpolation @ exposure.old_distances
        opacities = opacities * np.sqrt(compute_blend_fractions(old_distances))
        max_heights = interpolation @ offsets + _FOG_SLOPE * (old_distances - SEAM_MARGIN)
        excess_heights = (heights - max_heights).clip(0) * (old_distances < _MAX_FOG_DISTANCE)
        layer = exposure.layer_colours[label]
        # A Gaussian that already has the layer's brightness is not in the old garment's shadow.
        lumas = (splat.base_colours.numpy() @ LUMA_WEIGHTS).clip(_MIN_LUMA)
        max_gains = (interpolation @ layer.colours @ LUMA_WEIGHTS / lumas).clip(1)
        gains = np.minimum(interpolation @ layer.shadow_gains, max_gains[:, None])
    positions = positions - (sinks + excess_heights)[:, None] * normals
    cover = exposure.cloth_index.measure_cover(positions, anchors)
    gains *= compute_contact_shadows(interpolation @ exposure.shadows, cover.depths, label)
    max_scales = np.maximum(-cover.depths / _EXTENT_DEVIATIONS, _MIN_SCALE_LIMIT)
    max_scales[cover.depths < _MIN_AFFECTED_DEPTH] = np.inf
    scales = np.minimum(splat.scales.numpy(), max_scales[:, None])
    is_hidden = cover.depths > _MIN_HIDDEN_DEPTH
    is_hidden &= cover.gaps < _MIN_GAUSSIAN_GAP + scales.max(1)
    harmonics = _scale_harmonics(splat.harmonics.numpy(), gains)
    return (
        Splat.from_arrays(positions, scales, splat.wxyz.numpy(), opacities, harmonics),
        is_hidden | (excess_heights > _MAX_EXCESS_HEIGHT),
    )


def _find_visible_changes(original: Splat, adapted: Splat) -> np.ndarray:
    """Return a mask (P,) of the Gaussians that differ visibly between the two splats."""
    differences = [
        (adapted.positions - original.positions) / _MIN_LENGTH_CHANGE,
        (adapted.scales - original.scales) / _MIN_LENGTH_CHANGE,
        (adapted.opacities - original.opacities)[:, None] / _MIN_COLOUR_CHANGE,
        (adapted.base_colours - original.base_colours) / _MIN_COLOUR_CHANGE,
    ]
    return max_abs_channel_difference(np.hstack([part.numpy() for part in differences])) > 1


def find_covered_objects(subject: Subject, exposure: Exposure) -> np.ndarray:
    """Return a mask (N,) of the parts of worn objects, such as a watch, that the cloth covers."""
    surface, anchors = exposure.wearer.surface, exposure.wearer.anchors
    is_covered = np.zeros(len(anchors), bool)
    rows = np.flatnonzero((subject.labels == Label.OBJECT) & (anchors >= 0))
    if not len(rows):
        return is_covered
    points = subject.splat.positions.cpu().numpy()[rows]
    components, _ = find_components(points, _OBJECT_VOXEL_SIZE)
    heights = np.linalg.norm(points - surface.vertices[anchors[rows]], axis=1)
    held_counts = np.bincount(components, heights > _MAX_WORN_HEIGHT)
    is_worn = (held_counts <= _MAX_HELD_FRACTION * np.bincount(components))[components]
    is_covered[rows] = is_worn & (
        exposure.cloth_index.measure_cover(points, anchors[rows]).depths > 0
    )
    return is_covered


def _scale_harmonics(harmonics: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return `harmonics` with the colours from every direction multiplied by `gains` (P, 3)."""
    scaled = harmonics * gains[:, None]
    scaled[:, 0] += (gains - 1) / (2 * CONSTANT_BASIS)  # the harmonics are relative to 0.5
    return scaled
