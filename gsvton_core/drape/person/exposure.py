"""What a change of garment uncovers and covers on the body's surface, and the light there."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...imaging.colour import LUMA_WEIGHTS
from ...pattern.sewing_pattern import compute_smoothstep
from ...scene.subject import GARMENT_LABELS, Label
from .body_surface import MAX_GEODESIC_DISTANCE
from .cloth_cover import ClothIndex, Cover, find_visible_vertices
from .layer_colours import LayerColours, extend_layer_colours
from .wearer import Wearer

# (points, normals, with_cloth) -> the factor (P, 3) on display colours.
type LightFunction = Callable[[np.ndarray, np.ndarray, bool], np.ndarray]

# Lengths are in metres.
SEAM_MARGIN = 0.012  # from the old garment; nearer captured Gaussians are frayed or tinted by it
BLEND_WIDTH = 0.035  # beyond that margin, generated Gaussians fade into captured ones
_LIGHT_OFFSET = 0.001  # outside a layer, so that the body does not shadow its own surface
_LIGHT_ITERATIONS = 1  # of ring averaging; removes the aliasing of shadow maps
# The cloth's shadow fades out between these distances from its edge. Further away, the capture
# already has the old garment's shadow, which is similar.
_SHADOW_DISTANCES = 0.04, 0.14
_MIN_SHADOW_FACTOR = 0.5
# The occlusion right at an edge is finer than the surface's mesh: its strength and its width.
_EDGE_SHADOW, _EDGE_SHADOW_WIDTH = 0.15, 0.005
# Exponents of a shadow per channel. Light that scatters under the skin makes its shadows red.
_SKIN_SHADOW_EXPONENTS = np.array([0.88, 1.04, 1.1])


@dataclass(frozen=True, eq=False)
class Exposure:
    """Fields over the S vertices of `wearer.surface`."""

    wearer: Wearer
    replaced_labels: tuple[Label, ...]
    cloth_index: ClothIndex
    cover: Cover  # by the new cloth
    is_visible: np.ndarray  # (S,), past the new cloth
    old_distances: np.ndarray  # (S,), along the surface from the replaced garment
    shadows: np.ndarray  # (S,), the factor by which the new cloth darkens each vertex
    layer_colours: dict[Label, LayerColours]  # of the skin, and of the garment that is kept


def compute_exposure(
    wearer: Wearer,
    cloth_index: ClothIndex,
    replaced_labels: tuple[Label, ...],
    compute_light: LightFunction,
) -> Exposure:
    """Return the effect on `wearer` of replacing `replaced_labels` with the indexed cloth."""
    surface = wearer.surface
    cover = cloth_index.measure_cover(surface.vertices, np.arange(len(surface.vertices)))
    old_distances = np.full(len(surface.vertices), MAX_GEODESIC_DISTANCE)
    for label in replaced_labels:
        old_distances = np.minimum(old_distances, wearer.layer_distances[label])
    kept_labels = [label for label in GARMENT_LABELS if label not in replaced_labels]
    offsets = np.select(
        [wearer.labels == label for label in kept_labels] + [np.ones_like(cover.gaps, bool)],
        [wearer.layer_offsets[label] for label in (*kept_labels, Label.SKIN)],
    )
    points = surface.offset_vertices(cover.sink_offsets(offsets).clip(0) + _LIGHT_OFFSET)
    bare_light, dressed_light = (
        surface.average_neighbours(
            compute_light(points, surface.normals, with_cloth), _LIGHT_ITERATIONS
        )
        for with_cloth in (False, True)
    )
    shadows = (dressed_light @ LUMA_WEIGHTS / (bare_light @ LUMA_WEIGHTS)).clip(
        _MIN_SHADOW_FACTOR, 1
    )
    shadows **= 1 - compute_smoothstep(
        surface.compute_distances(cover.depths > 0), *_SHADOW_DISTANCES
    )
    layer_colours = {
        label: extend_layer_colours(wearer, label, old_distances, bare_light)
        for label in (Label.SKIN, *kept_labels)
    }
    is_visible = find_visible_vertices(surface, cover)
    return Exposure(
        wearer,
        replaced_labels,
        cloth_index,
        cover,
        is_visible,
        old_distances,
        shadows,
        layer_colours,
    )


def compute_blend_fractions(old_distances: np.ndarray) -> np.ndarray:
    """Return 0 where a layer is generated and 1 where it is captured, by `old_distances` (P,)."""
    return compute_smoothstep(old_distances, SEAM_MARGIN, SEAM_MARGIN + BLEND_WIDTH)


def compute_contact_shadows(shadows: np.ndarray, depths: np.ndarray, label: Label) -> np.ndarray:
    """Return the factors (P, 3) on the layer `label`, from `shadows` and cover `depths` (P,)."""
    factors = shadows * (1 - _EDGE_SHADOW * np.exp(depths.clip(max=0) / _EDGE_SHADOW_WIDTH))
    return factors[:, None] ** (_SKIN_SHADOW_EXPONENTS if label == Label.SKIN else np.ones(3))
