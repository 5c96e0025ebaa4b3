"""Continues the garment that is kept over the region where the replaced garment hid it."""

from dataclasses import dataclass

import numpy as np

from ...imaging.colour import LUMA_WEIGHTS
from ...pattern.sewing_pattern import compute_smoothstep
from ...scene.body import ARM_REGIONS, BodyRegion
from ...scene.splat import Splat
from ...scene.subject import Label
from .body_surface import MAX_GEODESIC_DISTANCE
from .exposure import BLEND_WIDTH, Exposure, compute_blend_fractions, compute_contact_shadows
from .infill import sample_infill_points, sample_noise
from .layering import MIN_TUCKED_HEIGHT, find_tucked_vertices
from .wearer import LOWEST_WAISTBAND

# Lengths are in metres.
_MAX_SPACING = 0.0065  # resolves the waistband's seams
_UNDERLAY_DEPTH = 0.004  # under the captured garment's median depth
_EDGE_WIDTH = 0.003  # of the opacity ramp at the top of the waistband
_MAX_TOP_EXTENSION = 0.12  # below the visible part of a tucked top
_MIN_TOP_HEIGHT = 0.08  # above the crotch; a top is not continued lower

_WAISTBAND_WIDTH = 0.035
_WAISTBAND_OFFSET = 0.005  # from the skin
_WAISTBAND_TAPER = 0.06  # below its top, the trousers narrow towards the waistband
_HEM_OVERLAP = 0.025  # a waistband that can reach the new top's hem ends this far under it
_MAX_EXTENSION = 0.045  # of trousers towards that hem; a taller untextured strip is conspicuous
_MIDRIFF_QUANTILE = 0.99  # of the heights of the uncovered vertices around the waist
_MAX_MIDRIFF_HEIGHT = 0.05  # above the natural waist; openings higher up are not the hem
_SEAM_WIDTH, _SEAM_DARKNESS = 0.002, 0.3  # a standard deviation, and log brightness
_WEAVE_OCTAVES = {0.03: 0.025, 0.008: 0.025, 0.003: 0.04}  # cell sizes, and log brightness
_WEAVE_CONTRAST_LUMA = 1.1  # the weave's contrast falls with the luma, and is zero at this one
_WEAVE_STRETCH = 1.0, 0.5, 1.0  # elongates the noise vertically, like the grain of cloth


@dataclass(frozen=True, eq=False)
class KeptGarment:
    """The extent of the garment that is not replaced, with its continuation."""

    label: Label
    depths: np.ndarray  # (S,), each vertex's distance under its edge; negative outside


def find_kept_garment(exposure: Exposure) -> KeptGarment | None:
    """Return the garment that stays on, or None if the person has no other."""
    wearer, surface = exposure.wearer, exposure.wearer.surface
    distances = wearer.layer_distances
    labels = [label for label in exposure.layer_colours if label != Label.SKIN]
    if not labels or not (wearer.labels == labels[0]).any():
        return None
    if labels[0] == Label.LOWER:
        is_bare = np.isin(wearer.labels, (Label.SKIN, Label.SHOES))
        is_bare |= surface.select_regions(*ARM_REGIONS)
        waistband_depths = _choose_waistband_height(exposure) - surface.waist_heights
        return KeptGarment(Label.LOWER, np.where(is_bare, -BLEND_WIDTH, waistband_depths))
    # A top continues below its visible part unless it is a cropped one that hangs free.
    is_top = wearer.labels == Label.UPPER
    is_long = find_tucked_vertices(wearer) | (surface.waist_heights < MIN_TUCKED_HEIGHT)
    end_distances = np.minimum(distances[Label.SKIN], surface.compute_distances(is_top & ~is_long))
    is_continued = (
        surface.select_regions(BodyRegion.TORSO)
        & (surface.compute_distances(is_top & is_long) < end_distances.clip(max=_MAX_TOP_EXTENSION))
        & (surface.waist_heights > surface.crotch_height + _MIN_TOP_HEIGHT)
    )
    return KeptGarment(Label.UPPER, surface.compute_depths(is_top | is_continued))


def build_garment_infill(exposure: Exposure, garment: KeptGarment) -> Splat:
    """Return the visible part of `garment` that the capture lacks. Trousers get a waistband."""
    wearer, surface = exposure.wearer, exposure.wearer.surface
    blend = compute_blend_fractions(exposure.old_distances)
    offsets = wearer.layer_offsets[garment.label]
    snug_offsets = wearer.layer_offsets[Label.SKIN] + _WAISTBAND_OFFSET
    taper = compute_smoothstep(wearer.layer_distances[garment.label], 0, _WAISTBAND_TAPER / 2)
    is_lower = garment.label == Label.LOWER
    if is_lower:
        taper *= compute_smoothstep(garment.depths, _WAISTBAND_TAPER, 0)
    offsets = offsets + taper * (snug_offsets - offsets) - _UNDERLAY_DEPTH * blend
    is_needed = exposure.is_visible & wearer.capture_mask & (blend < 1) & (garment.depths > 0)
    if not is_lower:
        # The top's own hem stays as it is, unless it leaves a gap above the new waistband.
        is_gap = is_needed & (exposure.old_distances == 0) & (exposure.cover.depths < 0)
        is_needed &= surface.compute_distances(is_gap) < BLEND_WIDTH
    points = sample_infill_points(
        surface,
        is_needed,
        exposure.cover.sink_offsets(offsets),
        _MAX_SPACING,
        colours=exposure.layer_colours[garment.label].colours,
        opacities=1 - blend**4,
        shadows=exposure.shadows,
        cover_depths=exposure.cover.depths,
        depths=garment.depths,
        rest_x=surface.rest_vertices[:, 0],
    )
    fields = points.fields
    brightness = sample_noise(points.positions * _WEAVE_STRETCH, _WEAVE_OCTAVES)
    brightness *= _WEAVE_CONTRAST_LUMA - fields["colours"] @ LUMA_WEIGHTS
    if is_lower:
        brightness -= _SEAM_DARKNESS * _draw_seams(fields["depths"], fields["rest_x"])
    colours = fields["colours"] * np.exp(brightness)[:, None]
    colours *= compute_contact_shadows(fields["shadows"], fields["cover_depths"], garment.label)
    opacities = fields["opacities"] * compute_smoothstep(fields["depths"], 0, _EDGE_WIDTH)
    return points.build_splat(colours, opacities * (points.positions[:, 1] < wearer.crop_y))


def _choose_waistband_height(exposure: Exposure) -> float:
    """Return the height of the kept waistband above the natural waist.

    It is under the new top if trousers can reach that, or else just above their visible part.
    """
    wearer, surface = exposure.wearer, exposure.wearer.surface
    height = max(wearer.waistband_height, LOWEST_WAISTBAND)
    is_midriff = surface.select_regions(BodyRegion.TORSO) & (exposure.cover.depths < 0)
    is_midriff &= (surface.waist_heights < _MAX_MIDRIFF_HEIGHT) & (exposure.old_distances == 0)
    if not is_midriff.any():
        return max(height, 0.0)
    hem_height = float(np.quantile(surface.waist_heights[is_midriff], _MIDRIFF_QUANTILE))
    hidden_height = hem_height + _HEM_OVERLAP
    is_reachable = hidden_height < min(height + _MAX_EXTENSION, 0)
    return max(height, hidden_height) if is_reachable else height


def _draw_seams(depths: np.ndarray, rest_x: np.ndarray) -> np.ndarray:
    """Return the strength (P,), from 0 to 1, of the waistband's seam and the centre seams."""
    centre_distances = np.where(depths > _WAISTBAND_WIDTH, np.abs(rest_x), MAX_GEODESIC_DISTANCE)
    distances = np.minimum(np.abs(depths - _WAISTBAND_WIDTH), centre_distances)
    return np.exp(-((distances / _SEAM_WIDTH) ** 2) / 2)
