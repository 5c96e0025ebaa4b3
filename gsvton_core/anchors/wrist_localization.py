"""Selects a hand in a photo and locates the accessory on its wrist or finger."""

from dataclasses import dataclass

import numpy as np

from ..errors import TryOnError
from ..imaging.image_patch import Patch
from ..imaging.opencv import import_opencv
from ..imaging.oriented_crop import (
    compute_bounding_box,
    get_box_pixel_coords,
    is_inside_image,
    rotate_direction,
)
from ..imaging.skin import SkinModel
from ..runtime import Runtime
from ..scene.similarity import normalize_vectors
from . import limb_seeds
from .arm_segmentation import segment_arm
from .hand_detection import detect_hands
from .limb_contour import EdgeFeatures, LimbContour, measure_limb
from .limb_seeds import LimbSeed
from .occluders import (
    LATERAL_COORDS,
    Occluders,
    compute_old_accessory_mask,
    compute_sleeve_mask,
    detect_occluders,
)
from .settings import Placement
from .wrist import LIMB_ASPECTS, Wrist, compute_band_mask

_WRIST_WIDTH_MM, _FINGER_WIDTH_MM = 60.0, 18.0  # adult defaults
_MIN_WRIST_PIXELS = 8  # the narrowest usable wrist; a finger may be half as wide

# Ranking of hands.
_MIN_VISIBLE_FOREARM = 0.5  # limb widths inside the photo; enough for a watch
_CROPPED_FOREARM_WEIGHT = 0.3  # scales the score of a hand with less
_FACING_WEIGHT = 0.25  # favours the back of a hand over its palm

# Axial positions and lengths, in limb widths.
# From the wrist joint: slightly more than half a case, so that the hand can still bend.
_DEFAULT_AXIAL_OFFSETS = {"watch": 0.35, "bracelet": 0.25}
_WIDTH_SAMPLE_OFFSET = 0.3  # where the limb's width is measured
_CUFF_CLEARANCE = 0.3  # the preferred distance from the accessory's centre to a cuff
_MIN_CUFF_CLEARANCE = 0.15  # with less, the accessory is drawn over the sleeve
_MIN_AXIAL_OFFSET = -0.15  # limits how far a cuff moves the accessory toward the hand
_BORDER_CLEARANCE = 0.36  # the preferred distance from the centre to the photo's border
_MIN_BORDER_CLEARANCE = 0.3  # with less, the user is notified
_MIN_BORDER_AXIAL_OFFSET = 0.03  # limits how far the border moves the accessory toward the hand
_OFFSET_CANDIDATE_COUNT = 12  # positions tested against the border
_MIN_OLD_WATCH_LENGTH = 0.45  # a shorter old accessory does not position the new watch
_AXIS_FIT_HALF_LENGTH, _AXIS_FIT_ROW_COUNT = 0.5, 21  # the section that orients the band
_MAX_AXIS_DEVIATION = np.radians(12)  # of the band's axis from the whole limb's


@dataclass(frozen=True, eq=False)
class LocalizationHints:
    """Optional inputs that guide the localisation. Masks are (H, W), at the photo's size."""

    arm_mask: np.ndarray | None = None
    use_sam: bool = False  # segment the arm with SAM if there is no arm mask
    old_accessory_mask: np.ndarray | None = None


def locate_wrist(
    photo: np.ndarray,
    name: str,
    placement: Placement,
    runtime: Runtime,
    hints: LocalizationHints | None = None,
) -> Wrist:
    """Return the wrist or finger that `placement` selects in `photo` (H, W, 3), uint8.

    Raises `TryOnError`, with the photo's `name`, if the limb is missing, too small or outside
    `photo`.
    """
    hints = hints or LocalizationHints()
    seed, arm_mask = _select_seed(photo, name, placement, hints.arm_mask, runtime), hints.arm_mask
    if seed.prior.width < _MIN_WRIST_PIXELS / (2 if placement.kind == "ring" else 1):
        raise TryOnError(
            f"The hand in {name} is too small for an accessory. Use a closer or larger photo."
        )
    if arm_mask is None and hints.use_sam:
        arm_mask = segment_arm(photo, seed, runtime)
    if placement.rule == "paper":
        wrist = locate_wrist_by_glamtry_rule(photo.shape, seed, placement, arm_mask)
    else:
        wrist = locate_wrist_by_contour(
            photo,
            seed,
            placement,
            LocalizationHints(arm_mask, old_accessory_mask=hints.old_accessory_mask),
            runtime,
        )
    if not wrist.mask.values.any():
        raise TryOnError(
            f"The position of the {placement.kind} lies outside {name}"
            + ("" if arm_mask is None else ", or off its arm mask")
            + ". Use a photo that shows more of the arm, or give two points on the wrist's edges."
        )
    if wrist.visible_hand_side == "palm":
        runtime.notify(
            f"{name} shows the palm side, so the {placement.kind}'s face is turned away. Use a "
            "photo of the back of the hand to show it."
        )
    return wrist


def _select_seed(
    photo: np.ndarray,
    name: str,
    placement: Placement,
    arm_mask: np.ndarray | None,
    runtime: Runtime,
) -> LimbSeed:
    needs_one_hand = placement.number == 1 and not placement.points.strip()
    hands, forearms = detect_hands(photo, runtime, placement.hand if needs_one_hand else None)
    if placement.points.strip():
        return limb_seeds.create_seed_from_points(placement.points, photo, hands, placement.hand)
    seeds = [limb_seeds.create_seed_from_hand(hand, forearms) for hand in hands]
    if placement.kind != "ring":
        seeds.sort(key=lambda seed: -_score_prominence(seed, photo.shape))
        detected_sides = {seed.side for seed in seeds}
        seeds += [
            limb_seeds.create_seed_from_forearm(forearm)
            for forearm in forearms
            if forearm[0] not in detected_sides and is_inside_image(forearm[1], photo.shape)
        ]
        if (
            not seeds
            and arm_mask is not None
            and (gap_seed := limb_seeds.create_seed_from_mask_gap(arm_mask))
        ):
            return gap_seed
    else:
        seeds.sort(key=lambda seed: -seed.prior.width)
    if not seeds:
        raise TryOnError(
            f"No hand was found in {name}. Use a photo that shows the fingers, or give two points "
            f"on the edges of the {'finger' if placement.kind == 'ring' else 'wrist'}."
        )
    matching_seeds = [seed for seed in seeds if placement.hand in ("any", seed.side)]
    if len(matching_seeds) < placement.number:
        requested_hand = "hand" if placement.hand == "any" else f"{placement.hand} hand"
        raise TryOnError(
            f"{name} has no {requested_hand} number {placement.number}; it shows: "
            f"{', '.join(seed.side for seed in seeds)}. Choose one of those, or give two points."
        )
    selected_seed = matching_seeds[placement.number - 1]
    if placement.kind == "ring" and selected_seed.hand is not None:
        return limb_seeds.create_seed_from_finger(selected_seed.hand, placement.finger)
    return selected_seed


def _score_prominence(seed: LimbSeed, image_shape: tuple[int, ...]) -> float:
    """Return a score for `seed` that favours a large hand, a visible forearm and a dorsal view."""
    prior = seed.prior
    is_forearm_visible = is_inside_image(
        prior.origin + _MIN_VISIBLE_FOREARM * prior.width * prior.axis, image_shape
    )
    return (
        prior.width
        * (1 if is_forearm_visible else _CROPPED_FOREARM_WEIGHT)
        * (1 + _FACING_WEIGHT * (seed.hand.facing_cosine if seed.hand else 0))
    )


def _estimate_width_mm(seed: LimbSeed, placement: Placement) -> float:
    """Return the projected width of the limb at `seed`, with an elliptical wrist cross-section."""
    if placement.kind == "ring":
        return placement.limb_mm or _FINGER_WIDTH_MM
    facing = seed.hand.facing_cosine if seed.hand else 1.0
    width_fraction = np.hypot(facing, LIMB_ASPECTS[placement.kind] * np.sqrt(max(1 - facing**2, 0)))
    return float(width_fraction * (placement.limb_mm or _WRIST_WIDTH_MM))


def locate_wrist_by_glamtry_rule(
    image_shape: tuple[int, ...], seed: LimbSeed, placement: Placement, arm_mask: np.ndarray | None
) -> Wrist:
    """Return the wrist by GlamTry's rule, from the disc `seed.glamtry_disc`.

    The disc is clipped to the convex hull of its intersection with `arm_mask`.
    """
    (centre, radius), hand = seed.glamtry_disc, seed.hand
    uses_landmarks = hand is not None and seed.axial_offset is None
    axis = (
        normalize_vectors(hand.pixel_coords[0] - hand.knuckle_midpoint)
        if hand and uses_landmarks
        else seed.prior.axis
    )
    width_mm = _estimate_width_mm(seed, placement)
    centre = centre + axis * placement.shift_mm * seed.prior.width / width_mm
    box = compute_bounding_box(centre, image_shape, radius)
    disc_mask = np.linalg.norm(get_box_pixel_coords(box) - centre, axis=-1) < radius
    if arm_mask is not None:
        # The convex hull includes an old watch, which a human parser excludes from the arm.
        cv2, hull_mask = import_opencv(), np.zeros(disc_mask.shape, np.uint8)
        if len(points := np.argwhere(disc_mask & arm_mask[box])[:, ::-1]):
            cv2.fillConvexPoly(hull_mask, cv2.convexHull(points.astype(np.int32)), 1)
        disc_mask &= hull_mask > 0
    limb, mask = (
        LimbContour.from_constant_width(centre, axis, seed.prior.width),
        Patch(box, disc_mask.astype(np.float32)),
    )
    return Wrist(
        placement.kind, (image_shape[0], image_shape[1]), limb, width_mm, mask, seed.side, hand
    )


def locate_wrist_by_contour(
    photo: np.ndarray,
    seed: LimbSeed,
    placement: Placement,
    hints: LocalizationHints,
    runtime: Runtime,
) -> Wrist:
    """Return the wrist near `seed` from edges in `photo`, with any old accessory and sleeve.

    With `placement.points`, the edges pass through those points instead of being measured.
    """
    prior, kind, has_points = seed.prior, placement.kind, bool(placement.points.strip())
    features = EdgeFeatures(
        photo, prior, SkinModel.from_image(photo, seed.skin_coords), hints.arm_mask
    )
    if has_points:
        limb = LimbContour.from_constant_width(prior.origin, prior.axis, prior.width)
    else:
        limb = measure_limb(features)
        features.fit_colour_model(limb)
        if (
            occluded_extent := detect_occluders(
                features, limb, kind, seed.axial_offset, hints.old_accessory_mask
            ).accessory_extent
        ) is not None:
            features.exclude_axial_range(limb, occluded_extent.min(), occluded_extent.max())
        limb = measure_limb(features)
    occlusion = detect_occluders(features, limb, kind, seed.axial_offset, hints.old_accessory_mask)
    old_accessory_mask = (
        Patch.from_mask(hints.old_accessory_mask)
        if hints.old_accessory_mask is not None
        else compute_old_accessory_mask(photo, limb, occlusion)
    )

    width_mm, width = (
        _estimate_width_mm(seed, placement),
        limb.interpolate_width(_WIDTH_SAMPLE_OFFSET * prior.width),
    )
    axial_offset = seed.axial_offset
    if axial_offset is None:
        axial_offset = _select_axial_offset(limb, occlusion, kind, width, photo.shape)
        if (
            occlusion.cuff_coords is not None
            and np.median(occlusion.cuff_coords) < axial_offset + _MIN_CUFF_CLEARANCE * width
        ):
            runtime.notify(f"A sleeve covers this wrist, so the {kind} is worn over it.")
            occlusion, axial_offset = Occluders(), _DEFAULT_AXIAL_OFFSETS[kind] * width
    axial_offset += placement.shift_mm * width / width_mm
    sleeve = None if has_points else compute_sleeve_mask(limb, occlusion, axial_offset, photo.shape)
    limb = limb.rebase_axis(
        axial_offset,
        limb.axis if has_points else _estimate_band_axis(limb, occlusion, axial_offset, width),
    )
    if not is_inside_image(limb.origin, photo.shape, _MIN_BORDER_CLEARANCE * width):
        runtime.notify(
            f"The {kind} is cut off by the photo's edge; show more of the arm to avoid it."
        )
    mask = compute_band_mask(limb, kind, photo.shape, old_accessory_mask)
    image_shape = photo.shape[0], photo.shape[1]
    return Wrist(
        kind, image_shape, limb, width_mm, mask, seed.side, seed.hand, old_accessory_mask, sleeve
    )


def _estimate_band_axis(
    limb: LimbContour, occlusion: Occluders, axial_offset: float, width: float
) -> np.ndarray:
    """Return the unit axis at `axial_offset` of the accessory in `occlusion`, or else of `limb`."""
    if (
        occlusion.accessory_extent is not None
        and occlusion.accessory_extent.min() < axial_offset < occlusion.accessory_extent.max()
    ):
        slope = -np.polyfit(LATERAL_COORDS * width / 2, occlusion.accessory_extent.mean(0), 1)[0]
    else:
        row_coords = (
            axial_offset
            + np.linspace(-_AXIS_FIT_HALF_LENGTH, _AXIS_FIT_HALF_LENGTH, _AXIS_FIT_ROW_COUNT)
            * width
        )
        slope = np.polyfit(row_coords, limb.interpolate_edges(row_coords).mean(1), 1)[0]
    return rotate_direction(
        limb.axis, np.arctan(slope).clip(-_MAX_AXIS_DEVIATION, _MAX_AXIS_DEVIATION)
    )


def _select_axial_offset(
    limb: LimbContour, occlusion: Occluders, kind: str, width: float, image_shape: tuple[int, ...]
) -> float:
    """Return the accessory's axial offset on `limb` in pixels.

    The offset is that of the old watch in `occlusion`, or else the default for `kind`, moved away
    from the cuff and the image border.
    """
    if (
        occlusion.accessory_extent is not None
        and kind == "watch"
        and np.ptp(occlusion.accessory_extent, axis=0).max() > _MIN_OLD_WATCH_LENGTH * width
    ):
        return float(occlusion.accessory_extent.mean())
    axial_offset = _DEFAULT_AXIAL_OFFSETS[kind] * width
    if occlusion.cuff_coords is not None:
        axial_offset = max(
            min(axial_offset, float(np.median(occlusion.cuff_coords)) - _CUFF_CLEARANCE * width),
            _MIN_AXIAL_OFFSET * width,
        )
    candidates = np.linspace(
        axial_offset, min(axial_offset, _MIN_BORDER_AXIAL_OFFSET * width), _OFFSET_CANDIDATE_COUNT
    )
    return next(
        (
            offset
            for offset in candidates
            if is_inside_image(limb.to_pixel_coords(offset), image_shape, _BORDER_CLEARANCE * width)
        ),
        candidates[-1],
    )
