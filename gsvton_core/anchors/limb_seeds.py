"""Initialises limb measurement from a hand, a pose, a gap in an arm mask, or manual points."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..errors import TryOnError
from ..imaging.oriented_crop import build_rotation_2d, is_inside_image
from ..imaging.resample import downscale_image, make_pixel_grid
from ..imaging.skin import to_log_opponent
from ..models.hands import FINGERS, PALM, Hand
from ..scene.similarity import normalize_vectors
from .hand_detection import ForearmKeypoints
from .limb_contour import LimbPrior
from .point_text import parse_coordinates

# Anthropometric ratios: limb width per hand or forearm length.
_WRIST_PER_HAND, _FINGER_PER_HAND, _WRIST_PER_FOREARM = 0.72, 0.22, 0.24
_FOREARM_STRAIGHT_LENGTH = 1.7  # limb widths over which the edges are fitted as lines
# Uncertainty of the prior's direction, by its source: a hand may bend at the wrist.
_HAND_TOLERANCE_DEGREES, _FOREARM_TOLERANCE_DEGREES, _FINGER_TOLERANCE_DEGREES = 55, 25, 10
_FINGER_WIDTH_TOLERANCE, _FOREARM_WIDTH_TOLERANCE = 0.16, 0.35  # relative uncertainty of the width
_MAX_WRIST_DISTANCE = 0.7  # hand lengths between a hand's wrist and its forearm's

# Fingers. Fractions are of the phalanx, from the middle joint toward the knuckle.
_RING_OFFSET_FRACTION = 0.38  # the ring's position
_FINGER_STRAIGHT_FRACTION = 0.45  # the section whose edges are fitted as lines
_MIN_PHALANX_LENGTH = 0.9  # finger widths; a shorter phalanx is too foreshortened

# Gaps in an arm mask.
_MAX_MASK_SIZE = 512  # pixels; bounds the cost of labelling
_ARM_END_FRACTION = 0.3  # of the arm's length, next to the gap; gives the wrist's width
_MAX_GAP_LENGTH = 1.3  # limb widths; a longer gap is not a watch
_MIN_HAND_AREA_RATIO = 0.05  # of the arm's area; a smaller component is not a hand

# Manual points.
_MIN_POINT_DISTANCE = 6  # pixels; the narrowest accepted limb
_MAX_HAND_DISTANCE = 1.5  # limb widths from the points to the nearest landmark of their hand

# Skin samples. Lengths are in limb widths.
_SKIN_SAMPLE_COUNT = 600  # points that the skin model is fitted to
_DIRICHLET_CONCENTRATION = 0.7  # below 1, spreads the samples toward the polygon's corners
_SAMPLE_HALF_WIDTH = 0.3  # keeps the samples inside the limb's edges
_HAND_SAMPLE_START = 0.3  # beyond the pose's wrist joint, on the hand
_POINT_SAMPLE_START, _POINT_SAMPLE_END = 0.7, 1.2  # from manual points, clear of an old accessory


@dataclass(frozen=True, eq=False)
class LimbSeed:
    """The inputs that initialise the measurement of one limb, in photo pixels."""

    prior: LimbPrior
    skin_coords: np.ndarray  # (N, 2) pixel coordinates that are mostly skin
    glamtry_disc: tuple[np.ndarray, float]  # the centre and radius of GlamTry's mask
    side: str = "left"
    hand: Hand | None = None
    axial_offset: float | None = (
        None  # the accessory's fixed offset from the prior's origin, if any
    )


def create_seed_from_hand(hand: Hand, forearms: list[ForearmKeypoints]) -> LimbSeed:
    """Return a wrist seed for `hand`, along its match in `forearms`, or else along `hand`."""
    wrist = hand.pixel_coords[0]
    direction, tolerance_degrees = wrist - hand.knuckle_midpoint, _HAND_TOLERANCE_DEGREES
    disc = wrist + direction, float(np.linalg.norm(direction))
    for _, pose_wrist, elbow in forearms:
        if (
            np.linalg.norm(pose_wrist - wrist)
            < _MAX_WRIST_DISTANCE * hand.length
            < np.linalg.norm(elbow - pose_wrist) / 2
        ):
            direction, tolerance_degrees = elbow - pose_wrist, _FOREARM_TOLERANCE_DEGREES
    prior = LimbPrior(
        wrist,
        normalize_vectors(direction),
        _WRIST_PER_HAND * hand.length,
        _FOREARM_STRAIGHT_LENGTH,
        np.radians(tolerance_degrees),
    )
    return LimbSeed(prior, _sample_convex_hull(hand.pixel_coords[PALM]), disc, hand.side, hand)


def create_seed_from_finger(hand: Hand, finger: str) -> LimbSeed:
    """Return a ring seed on `finger` of `hand`.

    Raises `TryOnError` if `finger` is foreshortened or curled.
    """
    knuckle, joint = hand.pixel_coords[list(FINGERS[finger][finger == "thumb" :][:2])]
    length, width = float(np.linalg.norm(knuckle - joint)), _FINGER_PER_HAND * hand.length
    tip_distance, joint_distance = np.linalg.norm(
        [hand.pixel_coords[FINGERS[finger][-1]], joint] - hand.pixel_coords[0], axis=1
    )
    if length < _MIN_PHALANX_LENGTH * width or (
        hand.facing_cosine < 0 and tip_distance < joint_distance
    ):
        raise TryOnError(
            f"The {finger} finger points at the camera or is bent out of sight. Choose another "
            "finger, or a photo of an open hand."
        )
    axis, axial_offset = normalize_vectors(knuckle - joint), _RING_OFFSET_FRACTION * length
    prior = LimbPrior(
        joint,
        axis,
        width,
        _FINGER_STRAIGHT_FRACTION * length / width,
        np.radians(_FINGER_TOLERANCE_DEGREES),
        width_tolerance=_FINGER_WIDTH_TOLERANCE,
    )
    skin_coords = np.vstack(
        [
            _sample_convex_hull(hand.pixel_coords[PALM]),
            _sample_along_segment(joint, (joint + knuckle) / 2, width),
        ]
    )
    return LimbSeed(
        prior, skin_coords, (joint + axial_offset * axis, width), hand.side, hand, axial_offset
    )


def create_seed_from_forearm(forearm: ForearmKeypoints) -> LimbSeed:
    """Return a wrist seed from the wrist and elbow of `forearm`, which has no detected hand."""
    side, wrist, elbow = forearm
    width, axis = (
        _WRIST_PER_FOREARM * float(np.linalg.norm(elbow - wrist)),
        normalize_vectors(elbow - wrist),
    )
    prior = LimbPrior(
        wrist,
        axis,
        width,
        _FOREARM_STRAIGHT_LENGTH,
        np.radians(_FOREARM_TOLERANCE_DEGREES),
        width_tolerance=_FOREARM_WIDTH_TOLERANCE,
    )
    return LimbSeed(
        prior,
        _sample_along_segment(
            wrist - _HAND_SAMPLE_START * width * axis, wrist - width * axis, width
        ),
        (wrist, width),
        side,
    )


def create_seed_from_mask_gap(arm_mask: np.ndarray) -> LimbSeed | None:
    """Return a seed in the gap between the two largest components of `arm_mask`, or None.

    A human parser labels a watch as background, which splits the arm. The smaller part is the hand.
    """
    downscaled_mask = downscale_image(arm_mask, _MAX_MASK_SIZE) > 0.5
    labels, component_count = ndimage.label(downscaled_mask)
    if component_count < 2:
        return None
    pixel_coords = make_pixel_grid(downscaled_mask.shape) * len(arm_mask) / len(downscaled_mask)
    hand_coords, arm_coords = (
        pixel_coords[labels == 1 + index]
        for index in np.bincount(labels.ravel())[1:].argsort()[-2:]
    )
    midpoint, axis = (
        (hand_coords.mean(0) + arm_coords.mean(0)) / 2,
        normalize_vectors(arm_coords.mean(0) - hand_coords.mean(0)),
    )
    hand_end, arm_end = (hand_coords @ axis).max(), (arm_coords @ axis).min()
    arm_end_coords = arm_coords[
        arm_coords @ axis < arm_end + _ARM_END_FRACTION * np.ptp(arm_coords @ axis)
    ]
    lateral_offsets = arm_end_coords @ build_rotation_2d(axis)[0]
    width = float(np.ptp(lateral_offsets))
    if not 0 < arm_end - hand_end < _MAX_GAP_LENGTH * width or len(
        hand_coords
    ) < _MIN_HAND_AREA_RATIO * len(arm_coords):
        return None
    origin = np.array([lateral_offsets.mean(), hand_end]) @ build_rotation_2d(axis)
    prior = LimbPrior(
        origin, axis, width, _FOREARM_STRAIGHT_LENGTH, np.radians(_FOREARM_TOLERANCE_DEGREES)
    )
    return LimbSeed(
        prior,
        hand_coords[:: len(hand_coords) // _SKIN_SAMPLE_COUNT + 1],
        (midpoint, width),
        axial_offset=(arm_end - hand_end) / 2,
    )


def create_seed_from_points(text: str, photo: np.ndarray, hands: list[Hand], side: str) -> LimbSeed:
    """Return a seed from the pixel coordinates in `text`, such as "97,375 180,430".

    Two points lie on the limb's edges, and an optional third lies toward the fingertips. Without
    the third, the direction comes from a nearby hand in `hands`, or else the redder side in `photo`
    is taken as the hand.
    """
    numbers = parse_coordinates(text)
    if len(numbers) not in (4, 6):
        raise TryOnError(
            f"The points hold {len(numbers)} numbers. Give x and y on each edge of the wrist, and "
            "optionally on the hand, such as: 97,375 180,430."
        )
    points, size = numbers.reshape(-1, 2), photo.shape[1::-1]
    centre, width = points[:2].mean(0), float(np.linalg.norm(points[1] - points[0]))
    if not is_inside_image(centre, photo.shape) or not _MIN_POINT_DISTANCE < width < 2 * max(size):
        raise TryOnError(
            f"The points do not span a wrist in this photo of {size[0]} x {size[1]}. Give them "
            "in pixels from its top left corner."
        )
    axis = build_rotation_2d(normalize_vectors(points[1] - points[0]))[0]
    nearby_hands = [
        hand
        for hand in hands
        if np.linalg.norm(hand.pixel_coords - centre, axis=1).min() < _MAX_HAND_DISTANCE * width
    ]
    sample_coords = [
        _sample_along_segment(
            centre + sign * _POINT_SAMPLE_START * width * axis,
            centre + sign * _POINT_SAMPLE_END * width * axis,
            width,
        )
        for sign in (-1, 1)
    ]
    if len(points) == 3 or nearby_hands:
        fingertip = (
            points[2]
            if len(points) == 3
            else 2 * nearby_hands[0].knuckle_midpoint - nearby_hands[0].pixel_coords[0]
        )
        is_reversed = (fingertip - centre) @ axis > 0
    else:
        x, y = np.moveaxis(np.clip(sample_coords, 0, np.subtract(size, 1)).astype(int), -1, 0)
        is_reversed = np.median(to_log_opponent(photo[y, x] / 255)[..., 1], axis=1).argmax() == 1
    hand = nearby_hands[0] if nearby_hands else None
    side = side if side != "any" else hand.side if hand else "left"
    prior = LimbPrior(centre, -axis if is_reversed else axis, width, _FOREARM_STRAIGHT_LENGTH, 0.0)
    return LimbSeed(
        prior, sample_coords[int(is_reversed)], (centre, width), side, hand, axial_offset=0.0
    )


def _sample_convex_hull(corners: np.ndarray) -> np.ndarray:
    return (
        np.random.default_rng(0).dirichlet(
            np.full(len(corners), _DIRICHLET_CONCENTRATION), _SKIN_SAMPLE_COUNT
        )
        @ corners
    )


def _sample_along_segment(start: np.ndarray, end: np.ndarray, limb_width: float) -> np.ndarray:
    offset = _SAMPLE_HALF_WIDTH * limb_width * build_rotation_2d(normalize_vectors(end - start))[0]
    return _sample_convex_hull(
        np.array([start - offset, start + offset, end - offset, end + offset])
    )
