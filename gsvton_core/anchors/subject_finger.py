"""A subject's finger: located by the body's hand, and detected in a rendering of it."""

import numpy as np
from scipy.spatial import KDTree

from ..errors import TryOnError
from ..models.hands import FINGERS, open_hand_detector
from ..render import render_depth, render_image
from ..runtime import Runtime
from ..scene.body import BONE_NAMES, BodyRegion
from ..scene.similarity import normalize_vectors
from ..scene.subject import Label, Subject
from .body_frames import require_body
from .forearm import ANGLES, AXIAL_OFFSETS, Forearm

# Lengths are in metres.
_HAND_VIEW_SIZE, _HAND_VIEW_SPAN = 256, 0.3
_HAND_RADIUS = 0.04  # from the body's hand; allows for fingers that the body fits badly
_HAND_BACKGROUND = 0.45, 0.55, 0.65  # contrasts with skin of every tone
_RING_POSITIONS = 0.4, 0.6, 0.8  # from the knuckle to the next joint; the ring is at the second
_RADIUS_PER_KNUCKLE_SPACING = 0.45
_CLEARANCE = 0.001  # added to the radius; a splat's nearer Gaussians would veil a tighter band
_FINGER_RADIUS_BOUNDS = 0.007, 0.012


def find_finger(subject: Subject, side: str, finger: str, runtime: Runtime) -> Forearm:
    """Return a cylinder round `finger` of the hand on `side`, centred where a ring is worn.

    The body has no separate fingers, so they are detected in a rendering of the hand's back.
    """
    body, sign = require_body(subject, "ring"), 1 if side == "left" else -1
    wrist, knuckles, tips = (
        body.joints[BONE_NAMES.index(f"{side.upper()}_{name}")]
        for name in ("HAND", "FINGERS", "FINGERTIPS")
    )
    hand_points = body.vertices[
        (body.regions == BodyRegion.HAND) & (sign * body.rest_vertices[:, 0] > 0)
    ]
    thumb = body.joints[BONE_NAMES.index(f"{side.upper()}_THUMB")]
    axis = normalize_vectors(tips - wrist)
    palm_normal = np.linalg.svd(hand_points - hand_points.mean(0), full_matrices=False)[2][2]
    dorsal = palm_normal * np.sign(palm_normal @ np.cross(thumb - wrist, sign * axis))
    dorsal = normalize_vectors(dorsal - (dorsal @ axis) * axis)
    distances = KDTree(hand_points).query(
        subject.splat.positions.numpy(), distance_upper_bound=_HAND_RADIUS
    )[0]
    hand_mask = np.isfinite(distances) & np.isin(
        subject.labels, (Label.HANDS, Label.SKIN, Label.OBJECT)
    )
    hand_mask &= ~subject.accessory_mask
    frame = Forearm(
        knuckles, np.array([axis, np.cross(axis, dorsal), dorsal]), np.empty(0), 0, hand_mask
    )
    camera, splat = (
        frame.create_camera(0, _HAND_VIEW_SIZE, _HAND_VIEW_SPAN),
        subject.splat.select(hand_mask),
    )
    with open_hand_detector(runtime) as detect_hands:
        hands = detect_hands(render_image(splat, camera, _HAND_BACKGROUND))
    error = TryOnError(
        f"The capture does not show the {finger} finger of the {side} hand clearly enough for a "
        "ring. Choose the other hand, or capture the person with open hands."
    )
    if not hands:
        raise error
    landmarks = hands[0].pixel_coords
    start, end = landmarks[list(FINGERS[finger][finger == "thumb" :][:2])]
    pixel_coords = start + np.outer(_RING_POSITIONS, end - start)
    x, y = pixel_coords.clip(0, _HAND_VIEW_SIZE - 1).astype(int).T
    depths = render_depth(splat, camera)[y, x]
    if not depths.all():
        raise error
    points = camera.unproject(pixel_coords, depths)
    knuckle_coords = landmarks[[joints[0] for name, joints in FINGERS.items() if name != "thumb"]]
    spacing = np.linalg.norm(np.diff(knuckle_coords, axis=0), axis=1).mean() * depths[1] / camera.fx
    radius = np.clip(_RADIUS_PER_KNUCKLE_SPACING * spacing, *_FINGER_RADIUS_BOUNDS)
    axis = normalize_vectors(points[2] - points[0])
    dorsal = normalize_vectors(dorsal - (dorsal @ axis) * axis)
    axes, radii = (
        np.array([axis, np.cross(axis, dorsal), dorsal]),
        np.full((len(AXIAL_OFFSETS), len(ANGLES)), radius + _CLEARANCE),
    )
    return Forearm(points[1] - radius * dorsal, axes, radii, 0.0, hand_mask)
