"""Estimates the pose of a watch's dial, or of a band's centrepiece, in a product photo."""

from dataclasses import dataclass

import numpy as np

from ..imaging.masks import fill_all_holes
from ..imaging.opencv import import_opencv
from ..imaging.oriented_crop import build_rotation_2d
from ..scene.similarity import normalize_vectors
from .dial_detection import DialOutline, compute_distance_transform

_SAMPLE_SIDE = 240  # the silhouette is sampled at about this many points along its longer side
_MIN_SAMPLE_SIDE = 40  # a thin silhouette gets at least the square of this many samples
_CORE_DISTANCE_FRACTION = 0.97  # of the largest distance to the outline; locates the case's centre
_MIN_VERTICAL_COMPONENT = 0.3  # a unit vector with a smaller y component counts as horizontal
_CENTRAL_FRACTION = 0.3  # of a band's pixels, used to locate its lateral centre
_MIN_VISIBLE_ALPHA = 0.1  # fainter pixels do not enlarge a rectified image
_MAX_CUBIC_AREA = 400**2  # pixels; a larger product is shrunk later, which hides bilinear blur
_RECTIFIED_PADDING = 3  # pixels of transparent border around a rectified image

# Dials.
_MIN_RECTANGULAR_EXPONENT = 2.4  # a rounder outline does not determine the dial's axes
_MAX_FORESHORTENED_ASPECT = 0.96  # minor over major axis; a rounder dial is left as it is
_MIN_OVAL_ALIGNMENT = 0.98  # cosine; an ellipse this close to the strap's direction may be an oval

# Straps. Lengths are in case radii.
_MIN_STRAP_DISTANCE, _MAX_STRAP_DISTANCE = 1.3, 2.6  # the range that gives the strap's direction
_CROWN_HALF_HEIGHT = 0.6  # the rows searched for the crown
_MIN_CROWN_RATIO = 1.04  # the crown's side is wider than the other by at least this factor
_ROW_COUNT = 41  # rows in which the silhouette's left and right extents are compared
_MIN_LOOP_EXCESS = 0.14  # their median difference, above which the far side of the loop is visible
_MIN_OPEN_ASPECT = 3.0  # length over width; a longer watch is lying open
_LOOP_DEPTH_PER_HEIGHT = 0.78  # of a strap that is closed on a stand
_STRAP_PER_CASE_WIDTH = 0.55  # a 22 mm strap on a 40 mm case
_MAX_YAW_DISAGREEMENT = np.radians(15)  # between dial and loop; with more, the dial is an oval


@dataclass(frozen=True, eq=False)
class DialPose:
    """The affine map from dial coordinates to the product image's pixel coordinates."""

    centre: np.ndarray
    axes: np.ndarray  # (2, 2); rows: the image offset per unit toward three and six o'clock
    # Radians about the axis from 12 to 6. It is positive if the loop shows at three o'clock.
    yaw: float = 0.0

    @property
    def is_foreshortened(self) -> bool:
        major, minor = np.linalg.svdvals(self.axes)
        return bool(minor < _MAX_FORESHORTENED_ASPECT * major)

    def rectify_image(self, image: np.ndarray) -> np.ndarray:
        """Return the float RGBA `image` in dial coordinates, centred on the dial."""
        cv2 = import_opencv()
        is_visible = image[..., 3] > _MIN_VISIBLE_ALPHA
        contours = cv2.findContours(
            is_visible.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )[0]
        offsets = np.vstack(contours).reshape(-1, 2)
        offsets = (offsets + 0.5 - self.centre) @ np.linalg.inv(self.axes)
        half_size = np.ceil(np.abs(offsets).max(0)).astype(int) + _RECTIFIED_PADDING
        origin = (0.5 - half_size) @ self.axes + self.centre - 0.5
        is_small = is_visible.sum() < _MAX_CUBIC_AREA
        rectified = cv2.warpAffine(
            image,
            np.column_stack([self.axes.T, origin]),
            (2 * half_size).tolist(),
            flags=(cv2.INTER_CUBIC if is_small else cv2.INTER_LINEAR) | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return rectified.clip(0, 1, out=rectified)


def estimate_band_pose(mask: np.ndarray) -> DialPose:
    """Return the pose of a bracelet or ring that `mask` shows from the front."""
    pixel_coords = _sample_mask_coords(mask)
    axes = build_rotation_2d(_compute_principal_axis(pixel_coords - pixel_coords.mean(0)))
    x, y = (pixel_coords @ axes.T).T
    centre_y = (y.min() + y.max()) / 2
    central_x = x[np.abs(y - centre_y) <= np.quantile(np.abs(y - centre_y), _CENTRAL_FRACTION)]
    return DialPose(np.array([(central_x.min() + central_x.max()) / 2, centre_y]) @ axes, axes)


def estimate_dial_pose(mask: np.ndarray, dial: DialOutline | None) -> DialPose:
    """Return the pose of `dial` in the watch's `mask`. Without a dial, the case is used."""
    mask = fill_all_holes(mask)
    distances = compute_distance_transform(mask)
    if dial is None:
        core_coords = _sample_mask_coords(distances > _CORE_DISTANCE_FRACTION * distances.max())
        dial = DialOutline(core_coords.mean(0), np.eye(2) * distances.max(), 2)
    radius = float(distances[tuple(dial.centre[::-1].astype(int))])
    radius = max(radius, np.linalg.svdvals(dial.axes)[1])
    offsets = _sample_mask_coords(mask) - dial.centre

    # The far side of the loop lies to one side only, so it has no counterpart across the dial.
    x, y = (dial.centre - offsets).clip(0, np.subtract(mask.shape[::-1], 1)).astype(int).T
    case_distances = np.linalg.norm(offsets, axis=1) / radius
    is_near_side = mask[y, x]
    is_strap = (case_distances > _MIN_STRAP_DISTANCE) & (case_distances < _MAX_STRAP_DISTANCE)
    down_axis = _compute_principal_axis(
        offsets[is_near_side & is_strap] if (is_near_side & is_strap).any() else offsets
    )
    axes = _estimate_dial_axes(dial, down_axis)
    yaw = _estimate_loop_yaw(offsets @ np.linalg.inv(axes), radius)

    _, (major, minor), (major_direction, _) = np.linalg.svd(dial.axes)
    if dial.exponent < _MIN_RECTANGULAR_EXPONENT and minor < _MAX_FORESHORTENED_ASPECT * major:
        is_circle = (
            abs(np.arccos(minor / major) - abs(yaw)) < _MAX_YAW_DISAGREEMENT
            or abs(major_direction @ down_axis) < _MIN_OVAL_ALIGNMENT
        )
    else:
        is_circle = False
    if is_circle:
        stretch = minor / major * np.eye(2) + (1 - minor / major) * np.outer(
            major_direction, major_direction
        )
        axes = build_rotation_2d(normalize_vectors(down_axis @ np.linalg.inv(stretch))) @ stretch
    elif yaw:
        axes[0] *= np.cos(yaw)
    else:
        axes = build_rotation_2d(axes[1])

    # A horizontal watch's orientation is ambiguous, but its crown is at three o'clock. That side is
    # the wider one, or in a three-quarter view, the one that a shop usually turns to the camera.
    x, y = (offsets @ np.linalg.inv(axes)).T
    case_x = x[np.abs(y) < _CROWN_HALF_HEIGHT * radius]
    is_horizontal = abs(axes[1, 1]) < _MIN_VERTICAL_COMPONENT
    if is_horizontal and -case_x.min(initial=0) > _MIN_CROWN_RATIO * case_x.max(initial=0):
        axes, yaw = -axes, -yaw
    return DialPose(dial.centre, axes, yaw)


def _sample_mask_coords(mask: np.ndarray) -> np.ndarray:
    """Return the (N, 2) pixel coordinates of a regular sample of `mask`, which is not empty."""
    stride = max(
        1, min(max(mask.shape) // _SAMPLE_SIDE, int(np.sqrt(mask.sum())) // _MIN_SAMPLE_SIDE)
    )
    return np.argwhere(mask[::stride, ::stride])[:, ::-1] * stride + 0.5


def _compute_principal_axis(offsets: np.ndarray) -> np.ndarray:
    """Return the unit principal axis of (N, 2) `offsets`, pointing down, or right if horizontal."""
    axis = np.linalg.eigh(offsets.T @ offsets)[1][:, 1]
    return axis * np.sign(axis[1] if abs(axis[1]) > _MIN_VERTICAL_COMPONENT else axis[0])


def _estimate_dial_axes(dial: DialOutline, down_axis: np.ndarray) -> np.ndarray:
    """Return the unit directions (2, 2) of three and six o'clock, given the strap's `down_axis`."""
    rotation = build_rotation_2d(down_axis)
    if dial.exponent < _MIN_RECTANGULAR_EXPONENT:
        return rotation
    axes = normalize_vectors(dial.axes)
    axes = axes[np.abs(axes @ down_axis).argsort()]
    return axes * np.sign((axes * rotation).sum(1, keepdims=True))


def _estimate_loop_yaw(offsets: np.ndarray, radius: float) -> float:
    """Return the yaw in radians that displaces the strap's far side as seen, or 0 if it is hidden.

    `offsets` (N, 2) sample the silhouette, with the dial at the origin and the strap along y.
    """
    x, y = offsets.T
    height = np.ptp(y)
    if height > _MIN_OPEN_ASPECT * np.ptp(x):
        return 0.0
    rows = ((y - y.min()) / height * (_ROW_COUNT - 1)).astype(int)
    left, right = np.full((2, _ROW_COUNT), -np.inf)
    np.maximum.at(left, rows, -x)
    np.maximum.at(right, rows, x)
    excess = np.median((right - np.where(np.isfinite(left), left, 0))[np.isfinite(left)])
    if abs(excess) < _MIN_LOOP_EXCESS * radius:
        return 0.0
    displacement = (right if excess > 0 else left).max() - _STRAP_PER_CASE_WIDTH * radius
    sine = min(displacement / (_LOOP_DEPTH_PER_HEIGHT * height), 0.99)
    return float(np.sign(excess) * np.arcsin(sine))
