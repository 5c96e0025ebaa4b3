"""A subject's wrist in 3D: its position, orientation and cross-section."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..errors import TryOnError
from ..render import render_depth
from ..scene.camera import DOWN_AXIS, Camera
from ..scene.similarity import normalize_vectors
from ..scene.skeleton import Joint
from ..scene.subject import Label, Subject

ANGLES = np.linspace(0, 2 * np.pi, 72, endpoint=False)  # radians from the back of the wrist
AXIAL_OFFSETS = np.arange(-0.08, 0.0501, 0.005)  # metres from the joint, toward the fingers
# Metres from the joint, toward the fingers.
_DEFAULT_AXIAL_OFFSET = -0.022  # where a watch is usually worn
_MAX_AXIAL_OFFSET = 0.016  # further on, it would lie on the hand
_MIN_HAND_OFFSET = 0.03  # Gaussians beyond this belong to the hand
_CUFF_CLEARANCE = 0.016  # metres from a cuff to the accessory's centre: about half a watch case
_CUFF_QUANTILE = 0.97  # of a sleeve's axial offsets; ignores mislabelled outliers
_MAX_RADIUS = 0.055  # metres from the axis; includes a sleeve, but not the hip
_MAX_AXIAL_DISTANCE = 0.14  # metres from the joint; includes the palm
_BAND_HALF_WIDTH = 0.025  # metres; the section on which the axis is centred
_MIN_OPACITY = 0.05  # fainter Gaussians are floaters
_MIN_GAUSSIAN_COUNT = 30  # fewer give unreliable statistics
_MIN_HAND_VARIANCE_RATIO = 1.5  # width over thickness; a rounder hand has no reliable normal
_VIEW_COUNT = 12
_VIEW_SIZE = 128  # pixels
_VIEW_SPAN = 0.18  # metres; covers every row of the radius map
_CAMERA_DISTANCE = 0.6  # metres
_PRIOR_RADIUS, _PRIOR_WEIGHT = 0.027, 1e-3  # metres and samples: an adult's wrist, for empty cells
_FORWARD = np.array([0.0, 0.0, -1.0])


@dataclass(frozen=True, eq=False)
class Forearm:
    """A cylindrical coordinate frame at the wrist, with the limb's surface. Lengths are metres."""

    origin: np.ndarray  # (3,)
    axes: np.ndarray  # (3, 3), rows: axial (toward the fingers), lateral and dorsal
    radii: np.ndarray  # (len(ROWS), len(ANGLES))
    axial_offset: float  # of the accessory's centre
    gaussian_mask: np.ndarray  # (N,) bool: the subject's Gaussians on this limb

    def to_cylindrical_coords(
        self, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the axial offsets, angles (0 to 2 pi) and radii of (N, 3) `points`, each (N,)."""
        axial, lateral, dorsal = ((points - self.origin) @ self.axes.T).T
        return axial, np.arctan2(lateral, dorsal) % (2 * np.pi), np.hypot(lateral, dorsal)

    def create_camera(
        self, angle: float, image_size: int, span: float, axial_offset: float = 0.0
    ) -> Camera:
        """Return a square camera that frames `span` metres of the limb, fingers to the right.

        `angle` is in radians from the back of the wrist, and `image_size` in pixels.
        """
        axis, lateral, dorsal = self.axes
        forward = -np.cos(angle) * dorsal - np.sin(angle) * lateral
        rotation = np.array([axis, np.cross(forward, axis), forward])
        eye, focal_length = (
            self.origin + axial_offset * axis - _CAMERA_DISTANCE * forward,
            image_size * _CAMERA_DISTANCE / span,
        )
        return Camera(
            image_size,
            image_size,
            focal_length,
            focal_length,
            image_size / 2,
            image_size / 2,
            rotation,
            -rotation @ eye,
        )

    def sample_radius(self, axial_offset: np.ndarray, angle: np.ndarray) -> np.ndarray:
        """Return the surface radius at each `axial_offset` and `angle` (radians), interpolated."""
        rows = np.interp(axial_offset, AXIAL_OFFSETS, range(len(AXIAL_OFFSETS)))
        grid_coords = np.broadcast_arrays(rows, angle / ANGLES[1])
        return ndimage.map_coordinates(self.radii, grid_coords, order=1, mode="grid-wrap")


def find_forearm(
    subject: Subject, side: str, turn_degrees: float, axial_offset: float = _DEFAULT_AXIAL_OFFSET
) -> Forearm:
    """Return the forearm of `subject` on `side`, rotated by `turn_degrees` about the limb's axis.

    `side` is "left" or "right". `axial_offset` is the accessory's preferred position, which a cuff
    may move toward the hand. Raises `TryOnError` if the capture does not show the wrist.
    """
    wrist, elbow = (Joint[f"{side.upper()}_{name}"] for name in ("WRIST", "ELBOW"))
    joints, points = subject.skeleton.joints, subject.splat.positions.numpy()
    origin, axis = joints[wrist], normalize_vectors(joints[wrist] - joints[elbow])
    candidate_mask = (subject.labels != Label.LOWER) & (
        subject.splat.opacities.numpy() > _MIN_OPACITY
    )
    # The joint is rarely on the limb's axis, so recentre the origin iteratively.
    for _ in range(3):
        axial = (points - origin) @ axis
        radial_offsets = points - origin - axial[:, None] * axis
        limb_mask = (
            candidate_mask
            & (np.linalg.norm(radial_offsets, axis=1) < _MAX_RADIUS)
            & (np.abs(axial) < _MAX_AXIAL_DISTANCE)
        )
        band_mask = limb_mask & (np.abs(axial - _DEFAULT_AXIAL_OFFSET) < _BAND_HALF_WIDTH)
        if band_mask.sum() < _MIN_GAUSSIAN_COUNT or not subject.skeleton.seen[wrist]:
            raise TryOnError(
                f"The capture does not show the {side} wrist. Choose the other one, or capture the "
                "person with their hands in view."
            )
        origin = origin + np.quantile(radial_offsets[band_mask], [0.1, 0.9], axis=0).mean(0)

    hand_offsets = radial_offsets[limb_mask & (axial > _MIN_HAND_OFFSET)]
    # A hand is flat, and its back faces away from the body, or up.
    outward = normalize_vectors(
        origin - subject.skeleton.get_midpoint("HIP") * (1, 0, 1) - origin * (0, 1, 0)
    )
    dorsal = outward - 0.7 * DOWN_AXIS + 0.3 * _FORWARD
    dorsal = normalize_vectors(dorsal - (dorsal @ axis) * axis)
    if len(hand_offsets) >= _MIN_GAUSSIAN_COUNT:
        variances, principal_axes = np.linalg.eigh(np.cov(hand_offsets.T) + np.outer(axis, axis))
        if variances[1] > _MIN_HAND_VARIANCE_RATIO * variances[0]:
            dorsal = principal_axes[:, 0] * np.sign(principal_axes[:, 0] @ dorsal)
    angle = np.radians(turn_degrees)
    dorsal = np.cos(angle) * dorsal + np.sin(angle) * np.cross(axis, dorsal)
    axes = np.array([axis, np.cross(axis, dorsal), dorsal])

    sleeve_mask = limb_mask & (subject.labels == Label.UPPER)
    cuff_offset = (
        np.quantile(axial[sleeve_mask], _CUFF_QUANTILE)
        if sleeve_mask.sum() > _MIN_GAUSSIAN_COUNT
        else -1
    )
    if cuff_offset < _MAX_AXIAL_OFFSET:
        axial_offset, limb_mask = (
            max(axial_offset, min(cuff_offset + _CUFF_CLEARANCE, _MAX_AXIAL_OFFSET)),
            limb_mask & ~sleeve_mask,
        )
    forearm = Forearm(origin, axes, np.empty(0), float(axial_offset), limb_mask)
    return replace(forearm, radii=_measure_radii(subject, forearm))


def _measure_radii(subject: Subject, forearm: Forearm) -> np.ndarray:
    """Return the radius map of `forearm`, measured from depth renders of `subject`.

    Depth is rendered because a splat is a volume and not a surface.
    """
    limb, surface_points = subject.splat.select(forearm.gaussian_mask), []
    for view_angle in np.linspace(0, 2 * np.pi, _VIEW_COUNT, endpoint=False):
        camera = forearm.create_camera(view_angle, _VIEW_SIZE, _VIEW_SPAN)
        depth = render_depth(limb, camera)
        surface_points.append(
            camera.unproject(np.argwhere(depth > 0)[:, ::-1] + 0.5, depth[depth > 0])
        )
    axial, angle, radius = forearm.to_cylindrical_coords(np.vstack(surface_points))
    rows = np.rint((axial - AXIAL_OFFSETS[0]) / (AXIAL_OFFSETS[1] - AXIAL_OFFSETS[0])).astype(int)
    cells = np.where(
        (rows >= 0) & (rows < len(AXIAL_OFFSETS)),
        rows * len(ANGLES) + np.rint(angle / ANGLES[1]).astype(int) % len(ANGLES),
        -1,
    )
    counts, sums = (
        np.bincount(cells + 1, weights, len(AXIAL_OFFSETS) * len(ANGLES) + 1)[1:].reshape(
            len(AXIAL_OFFSETS), -1
        )
        for weights in (np.ones(len(cells)), radius)
    )
    counts, sums = (
        ndimage.gaussian_filter(grid, (1, 2), mode=("nearest", "wrap")) for grid in (counts, sums)
    )
    return (sums + _PRIOR_WEIGHT * _PRIOR_RADIUS) / (counts + _PRIOR_WEIGHT)
