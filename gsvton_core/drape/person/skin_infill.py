"""Generates the skin that a replaced garment hid."""

import numpy as np

from ...pattern.sewing_pattern import compute_smoothstep
from ...scene.body import ARM_REGIONS, LEG_REGIONS, BodyRegion
from ...scene.splat import Splat
from ...scene.subject import Label
from .exposure import (
    BLEND_WIDTH,
    SEAM_MARGIN,
    Exposure,
    compute_blend_fractions,
    compute_contact_shadows,
)
from .infill import sample_infill_points, sample_noise

# Lengths are in metres.
_MAX_SPACING = 0.009  # the mean is about 5 mm
_UNDERLAY_DEPTH = 0.004  # under the captured skin's median depth
_MIN_CONFIDENCE = 0.5  # captured skin that was seen less well has holes, and gets an underlay
_GARMENT_UNDERLAP = 0.025  # skin continues this far under a kept garment
_GARMENT_GAP = 0.005  # between that skin and the garment

# Variation of the log colour: cell sizes and their standard deviations, and the colour's direction.
_MELANIN_OCTAVES, _MELANIN_COLOUR = {0.05: 0.016, 0.014: 0.012, 0.004: 0.016}, (0.85, 1.0, 1.15)
_BLOOD_OCTAVES, _BLOOD_COLOUR = {0.07: 0.014, 0.02: 0.01}, (-0.2, 1.0, 0.8)
# Creases are darker than ridges, at a scale that shadow maps do not resolve.
_RELIEF_ITERATIONS = 6  # of ring averaging; the relief is the height above the averaged surface
_RELIEF_GAIN, _MAX_RELIEF = 45.0, 0.004  # log brightness per metre, and metres

# Plain underwear covers the pelvis, between these heights above the crotch.
_UNDERWEAR_HEIGHTS = -0.015, 0.11
_UNDERWEAR_COLOUR = np.array([0.1, 0.1, 0.11])
_UNDERWEAR_EDGE_WIDTH = 0.003


def build_skin(exposure: Exposure, garment_depths: np.ndarray) -> Splat:
    """Return the skin that is visible after the change of garment and that the capture lacks.

    `garment_depths` (S,) is each vertex's distance under the edge of the garment that is kept, and
    negative outside it.
    """
    wearer, surface = exposure.wearer, exposure.wearer.surface
    is_skin = wearer.labels == Label.SKIN
    blend = is_skin * compute_blend_fractions(exposure.old_distances)
    unseen_distances = surface.compute_distances(find_unseen_skin(exposure))
    opacities = np.maximum(
        1 - blend**4, compute_smoothstep(unseen_distances, BLEND_WIDTH, BLEND_WIDTH / 2)
    )
    opacities *= is_skin | (exposure.old_distances < _GARMENT_UNDERLAP + SEAM_MARGIN)
    offsets = wearer.layer_offsets[Label.SKIN] - _UNDERLAY_DEPTH * blend
    offsets -= _GARMENT_GAP * compute_smoothstep(garment_depths, -_GARMENT_GAP, _GARMENT_UNDERLAP)
    shoe_fractions = compute_smoothstep(wearer.layer_distances[Label.SHOES], _GARMENT_UNDERLAP, 0)
    offsets -= shoe_fractions * (offsets + _GARMENT_GAP - wearer.layer_offsets[Label.SHOES]).clip(0)
    relief = surface.vertices - surface.average_neighbours(surface.vertices, _RELIEF_ITERATIONS)
    relief = np.vecdot(relief, surface.normals)
    relief -= surface.average_neighbours(relief, 2 * _RELIEF_ITERATIONS)
    relief = relief.clip(-_MAX_RELIEF, _MAX_RELIEF)
    relief *= compute_smoothstep(wearer.layer_distances[Label.SKIN], 0, BLEND_WIDTH)
    heights = surface.waist_heights - surface.crotch_height
    underwear_depths = np.minimum(heights - _UNDERWEAR_HEIGHTS[0], _UNDERWEAR_HEIGHTS[1] - heights)
    underwear_depths[surface.select_regions(*ARM_REGIONS)] = -BLEND_WIDTH

    points = sample_infill_points(
        surface,
        exposure.is_visible
        & wearer.capture_mask
        & (opacities > 0)
        & (garment_depths < _GARMENT_UNDERLAP),
        exposure.cover.sink_offsets(offsets),
        _MAX_SPACING,
        colours=exposure.layer_colours[Label.SKIN].colours,
        opacities=opacities,
        relief=relief,
        shadows=exposure.shadows,
        cover_depths=np.maximum(exposure.cover.depths, garment_depths),
        underwear_depths=underwear_depths,
    )
    fields = points.fields
    melanin = sample_noise(points.positions, _MELANIN_OCTAVES) + _RELIEF_GAIN * fields["relief"]
    blood = sample_noise(points.positions, _BLOOD_OCTAVES, seed=1)
    colours = fields["colours"] * np.exp(
        np.outer(melanin, _MELANIN_COLOUR) + np.outer(blood, _BLOOD_COLOUR)
    )
    underwear_fractions = compute_smoothstep(fields["underwear_depths"], 0, _UNDERWEAR_EDGE_WIDTH)
    colours += underwear_fractions[:, None] * (_UNDERWEAR_COLOUR - colours)
    colours *= compute_contact_shadows(fields["shadows"], fields["cover_depths"], Label.SKIN)
    return points.build_splat(
        colours, fields["opacities"] * (points.positions[:, 1] < wearer.crop_y)
    )


def find_unseen_skin(exposure: Exposure) -> np.ndarray:
    """Return a mask (S,) of the poorly seen skin on the limbs that the old garment touched."""
    wearer, surface = exposure.wearer, exposure.wearer.surface
    regions = {
        Label.UPPER: (BodyRegion.NECK, BodyRegion.TORSO, *ARM_REGIONS[:-1]),
        Label.LOWER: LEG_REGIONS[:-1],
    }
    is_affected = np.any(
        [surface.select_regions(*regions[label]) for label in exposure.replaced_labels], axis=0
    )
    return is_affected & (wearer.samples.get_weights(Label.SKIN) < _MIN_CONFIDENCE)
