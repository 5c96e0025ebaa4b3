"""What a capture shows over each part of the fitted body, and the clearance for new cloth."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ...pattern.sewing_pattern import compute_smoothstep
from ...runtime import Runtime
from ...scene.body import ARM_REGIONS, BodyRegion
from ...scene.subject import Label, Subject
from .anchors import find_anchors
from .body_surface import BodySurface
from .surface_samples import LAYER_LABELS, SurfaceSamples, sample_surface

# Lengths are in metres.
MIN_CLEARANCE = 0.003  # cloth on the bare body model
# Outside the median depth surface of a kept layer, whose Gaussians extend a little further.
_LAYER_MARGINS = {Label.SKIN: 0.003, Label.LOWER: 0.007, Label.SHOES: 0.005}
# A top that is covered gives way to these offsets: where an open front shows it, and elsewhere.
_MAX_TOP_OFFSETS, _BELLY_HALF_WIDTH, _TOP_MARGIN = (0.03, 0.008), 0.11, 0.006
_LABEL_SMOOTHING = 0.008  # removes single mislabelled vertices
# How smooth each layer's offsets are, the distance over which they approach their default where
# the layer is unseen, and that default. Skin returns to the body model; clothes lie close to it.
_OFFSET_SETTINGS = {
    Label.SKIN: (0.015, 0.05, 0.0),
    Label.UPPER: (0.015, 0.1, 0.005),
    Label.LOWER: (0.015, 0.08, 0.005),
    Label.SHOES: (0.015, 0.03, 0.0),
}
_BOUNDARY_WIDTH = 0.015  # depths this near another layer mix both layers
_CLEARANCE_ITERATIONS = 4  # of ring averaging; spreads a step over about 5 cm
# A bow, a buckle or a pocket would show as a lump. Each pass lowers peaks to this height above the
# ring average of so many iterations.
_PEAK_PASS_COUNT, _MAX_PEAK_HEIGHT, _PEAK_ITERATIONS = 4, 0.002, 12
_WAISTBAND_TAPER = 0.04  # above the highest possible waistband, the clearance falls over this

# Heights above the natural waist.
LOWEST_WAISTBAND, _HIGHEST_WAISTBAND = -0.095, 0.08
_WAISTBAND_QUANTILE = 0.985  # of the visible lower garment on the torso; ignores stray labels

_MIN_SOLID_OPACITY = 0.3  # fainter Gaussians do not show how far the capture extends
_CROP_QUANTILE = 0.998  # of the solid Gaussians' heights; ignores floaters below the crop
_MIN_CROP_HEIGHT = 0.12  # above the soles; a capture that ends lower includes the feet
# From a captured Gaussian. A frontal capture lacks the far side of a limb, but not the whole limb.
_MAX_ARM_DISTANCE = 0.12


@dataclass(frozen=True, eq=False)
class Wearer:
    """Fields over the S vertices of `surface`, whose first V are the body's."""

    surface: BodySurface
    body_vertex_count: int
    samples: SurfaceSamples
    labels: np.ndarray  # (S,), the outermost of `LAYER_LABELS`; extrapolated where unseen
    # By layer, (S,) each: the distance along the surface to the layer, and its distance from the
    # body along the normal, which is extrapolated where the layer is unseen.
    layer_distances: dict[Label, np.ndarray]
    layer_offsets: dict[Label, np.ndarray]
    capture_mask: np.ndarray  # (S,), False beyond the capture's crop
    crop_y: float  # where an upper-body capture ends; infinite if it includes the feet
    waistband_height: float  # above the natural waist: the top of the visible lower garment
    anchors: np.ndarray  # (N,), each Gaussian's nearest vertex, or -1 if it is far from the body
    is_top_tucked: bool = False  # into new trousers, however it was captured

    @property
    def is_captured(self) -> np.ndarray:
        """(V,) bool: whether the capture extends to each body vertex, seen or not."""
        return self.capture_mask[: self.body_vertex_count]

    @property
    def waistband_rise(self) -> float:
        """The height of the kept waistband's top above the crotch."""
        return max(self.waistband_height, LOWEST_WAISTBAND) - self.surface.crotch_height

    def compute_clearances(self, replaced_labels: tuple[Label, ...]) -> np.ndarray:
        """Return how far (V,) outside each body vertex new cloth must stay, in metres.

        Cloth that replaces `replaced_labels` clears the skin, the shoes and a kept lower garment.
        It goes under hair and under a kept top, unless it replaces nothing and so covers that top.
        """
        surface = self.surface
        skin, lower, shoes = (
            self.layer_offsets[label] + margin for label, margin in _LAYER_MARGINS.items()
        )
        required = np.where(self.labels == Label.SHOES, shoes, skin).clip(MIN_CLEARANCE)
        if Label.LOWER not in replaced_labels and (self.labels == Label.LOWER).any():
            for _ in range(_PEAK_PASS_COUNT):
                surroundings = surface.average_neighbours(lower, _PEAK_ITERATIONS)
                lower = np.minimum(lower, surroundings + _MAX_PEAK_HEIGHT)
            top = max(self.waistband_height, 0)
            fractions = compute_smoothstep(surface.waist_heights, top + _WAISTBAND_TAPER, top)
            fractions *= (self.labels != Label.SKIN) & ~surface.select_regions(*ARM_REGIONS)
            required = np.maximum(required, fractions * lower)
        if not replaced_labels:
            is_belly = surface.select_regions(BodyRegion.TORSO, BodyRegion.THIGH)
            is_belly &= np.abs(surface.rest_vertices[:, 0]) < _BELLY_HALF_WIDTH
            upper = self.layer_offsets[Label.UPPER].clip(0, np.where(is_belly, *_MAX_TOP_OFFSETS))
            required = np.maximum(required, (upper + _TOP_MARGIN) * (self.labels == Label.UPPER))
        # Averaging lowers peaks, so they are restored once before the last average.
        clearances = np.maximum(
            surface.average_neighbours(required, _CLEARANCE_ITERATIONS), required
        )
        clearances = surface.average_neighbours(clearances, _CLEARANCE_ITERATIONS)
        return clearances[: self.body_vertex_count]


def measure_wearer(subject: Subject, runtime: Runtime) -> Wearer:
    """Return what `subject`, which must have a body, shows over that body."""
    if subject.body is None:
        raise ValueError("subject.body must be fitted before the wearer is measured.")
    surface = BodySurface.from_body(subject.body)
    positions = subject.splat.positions.cpu().numpy()
    anchors = find_anchors(surface, positions, subject.labels)
    person_mask = (subject.labels != Label.OTHER) & (anchors >= 0)
    samples = sample_surface(subject, person_mask, anchors, surface, runtime)
    labels = _complete_labels(surface, samples)
    layer_distances = {label: surface.compute_distances(labels == label) for label in LAYER_LABELS}
    layer_offsets = {
        label: _fit_offsets(surface, samples, layer_distances, label) for label in LAYER_LABELS
    }
    is_solid = person_mask & (subject.splat.opacities.cpu().numpy() > _MIN_SOLID_OPACITY)
    return Wearer(
        surface,
        len(subject.body.vertices),
        samples,
        labels,
        layer_distances,
        layer_offsets,
        *_find_captured_vertices(surface, positions[is_solid]),
        _measure_waistband_height(surface, samples, labels),
        anchors,
    )


def _complete_labels(surface: BodySurface, samples: SurfaceSamples) -> np.ndarray:
    """Return the label (S,) of each vertex, smoothed and extended over the unseen vertices."""
    is_unseen_skin = surface.select_regions(BodyRegion.HEAD, BodyRegion.HAND)
    is_unseen_skin &= samples.confidences == 0
    layer_indices = np.where(is_unseen_skin, LAYER_LABELS.index(Label.SKIN), samples.layer_indices)
    fractions = surface.fit_field(
        np.eye(len(LAYER_LABELS))[layer_indices],
        samples.confidences + is_unseen_skin,
        _LABEL_SMOOTHING,
    )
    return np.array(LAYER_LABELS)[fractions.argmax(1)]


def _fit_offsets(
    surface: BodySurface,
    samples: SurfaceSamples,
    layer_distances: dict[Label, np.ndarray],
    label: Label,
) -> np.ndarray:
    others = [distances for other, distances in layer_distances.items() if other != label]
    weights = samples.get_weights(label) * (np.min(others, axis=0) > _BOUNDARY_WIDTH)
    return surface.fit_field(samples.offsets, weights, *_OFFSET_SETTINGS[label])


def _find_captured_vertices(surface: BodySurface, points: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a mask (S,) of the vertices within the extent of `points` (N, 3), and the crop's y."""
    y = surface.vertices[:, 1]
    crop_y = float(np.quantile(points[:, 1], _CROP_QUANTILE)) if len(points) else np.inf
    if crop_y > y.max() - _MIN_CROP_HEIGHT:
        crop_y = np.inf
    capture_mask, is_arm = y <= crop_y, surface.select_regions(*ARM_REGIONS)
    tree = KDTree(points, balanced_tree=False)
    distances = tree.query(surface.vertices[is_arm], distance_upper_bound=_MAX_ARM_DISTANCE)[0]
    capture_mask[is_arm] &= np.isfinite(distances)
    return capture_mask, crop_y


def _measure_waistband_height(
    surface: BodySurface, samples: SurfaceSamples, labels: np.ndarray
) -> float:
    is_visible = (labels == Label.LOWER) & (samples.get_weights(Label.LOWER) > 0)
    heights = surface.waist_heights[is_visible & surface.select_regions(BodyRegion.TORSO)]
    if not len(heights):
        return LOWEST_WAISTBAND
    return float(np.quantile(heights, _WAISTBAND_QUANTILE).clip(max=_HIGHEST_WAISTBAND))
