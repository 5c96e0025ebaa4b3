"""Rectifies a product photo of a bracelet or ring to a front view of its band and centrepiece.

The model is a circular band, which projects to an ellipse, with at most one centrepiece on it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..errors import TryOnError
from ..imaging.colour import LUMA_WEIGHTS
from ..imaging.masks import (
    compute_iou,
    erode_mask,
    fill_all_holes,
    keep_largest_component,
    remove_small_components,
)
from ..imaging.opencv import import_opencv
from ..imaging.resample import make_pixel_grid, reflect_coords, sample_image
from ..scene.curve import resample_curve
from ..scene.similarity import normalize_vectors
from .accessory_cutout import AccessoryCutout
from .dial_detection import compute_distance_transform, fit_ellipse
from .dial_pose import DialPose, estimate_band_pose

# Front views.
_MIN_FRONTAL_ASPECT = 1.2  # length over width; a rounder outline shows no band
_MIN_FRONTAL_IOU = 0.82  # between the filled outline and its best reflection or half turn
_MIN_ASYMMETRIC_ASPECT = 2.0  # a longer outline is a band, even if it is not symmetric
_EDGE_FRACTIONS = np.linspace(0.05, 0.25, 9)  # of a row's width; compared with their mirror image
_MAX_EDGE_DIFFERENCE = 0.1  # RGB, 0 to 1; studio light from one side causes less

# The loop.
_MIN_OPENING_LENGTH = 0.42  # of the outline's length; shorter holes are openwork
_MIN_OPENING_FRACTION = 0.08  # of the filled outline; a narrower hole is the slit of a double band
_MIN_SLIT_FRACTION = 0.015  # of the filled outline; the smallest visible piece of an opening
_MIN_OPENING_PIECE = 0.4  # of the largest hole's area; a smaller hole is not part of the opening
_MIN_SPLIT_OPENING_LENGTH = 0.65  # of the outline's length; the span of a narrow opening's pieces
_MIN_OPENING_OFFSET = 0.03  # of that length; their least distance from the outline's centreline
_MIN_DETAIL_RATIO = 1.3  # the upper side is the near one only if it has this much more detail
_RIDGE_TOLERANCE = 0.3  # pixels below the local maximum; keeps a diagonal ridge connected
_MIN_RIDGE_LENGTH = 40  # pixels; fewer do not determine an ellipse
_MIN_END_POSITION = 0.75  # of the major semi-axis; beyond it, the loop's two sides may merge
_MIN_DISC_PER_CENTREPIECE = 0.6  # of its inscribed radius; a larger disc would round its corners
_MAX_BAND_THICKNESS_RATIO = 1.4  # to the median; thicker rows are not fitted
_MIN_CENTREPIECE_RATIO = 1.55  # to the thickness of the band, or of the opposite end
_CENTREPIECE_OPENING_RATIO = 1.3  # band half-thicknesses; a disc of this radius removes the band
_MAX_OUTER_FACE_ASPECT = 0.85  # minor over major axis; a rounder loop hides the band's outer face
_MIN_CENTREPIECE_FACING = 0.4  # cosine between its normal and the view; 66 degrees

# Sampling.
_MAX_ARC_ANGLE = np.radians(52)  # from the nearest point; further on, the far side interferes
_MIN_ARC_ANGLE = np.radians(8)  # the shortest usable section of band
_LOOP_SAMPLE_COUNT = 721  # every half degree
_CENTRELINE_SIGMA = 1 / 60  # of the loop's circumference
_BAND_PADDING = 4  # pixels on each side


@dataclass(frozen=True, eq=False)
class _Loop:
    """A band's centreline, an ellipse. Angles are radians from the point nearest to the camera."""

    centre: np.ndarray
    axes: np.ndarray  # (2, 2); rows: the major semi-axis, and the minor one toward the near side
    half_thickness: float  # pixels
    centrepiece_mask: np.ndarray | None

    @property
    def radius(self) -> float:
        return float(np.linalg.norm(self.axes[0]))

    @property
    def aspect(self) -> float:
        """The sine of the camera's elevation above the loop's plane."""
        return float(np.linalg.norm(self.axes[1])) / self.radius

    def to_pixel_coords(self, angles: np.ndarray) -> np.ndarray:
        return self.centre + np.stack([np.sin(angles), np.cos(angles)], -1) @ self.axes

    def to_angle(self, point: np.ndarray) -> float:
        return float(np.arctan2(*(point - self.centre) @ np.linalg.inv(self.axes)))


def rectify_band(cutout: AccessoryCutout, name: str, kind: str) -> tuple[np.ndarray, bool]:
    """Return the `kind` in `cutout` as vertical float RGBA, and whether that is the whole band.

    Raises `TryOnError`, with the photo's `name`, if the view does not show the band or the stone.
    """
    image, loop = cutout.to_defringed_rgba(), _fit_loop(cutout)
    if loop is None:
        image = estimate_band_pose(cutout.mask).rectify_image(image)
        if not _is_frontal_band(image[..., 3] > 0.5):
            raise TryOnError(
                f"No band was found in {name}: its outline is neither a {kind} seen from the front "
                f"nor a loop. Use a photo of one {kind} that shows the band on both sides."
            )
        return image, False
    angle = 0.0
    if loop.centrepiece_mask is not None:
        angle = loop.to_angle(np.argwhere(loop.centrepiece_mask).mean(0)[::-1] + 0.5)
    facing = np.sqrt(1 - loop.aspect**2) * np.cos(angle)
    if kind == "ring" and loop.centrepiece_mask is not None:  # a stone's white facets are not holes
        image[..., 3] = np.maximum(image[..., 3], erode_mask(loop.centrepiece_mask, 1))
    if loop.aspect < _MAX_OUTER_FACE_ASPECT and facing > _MIN_CENTREPIECE_FACING:
        return _rectify_near_side(image, loop, angle), False
    if kind == "ring" and loop.centrepiece_mask is not None:
        raise TryOnError(
            f"The ring in {name} is seen in profile: its stone is turned about "
            f"{np.degrees(np.arccos(facing)):.0f} degrees from the camera. Use a photo that shows "
            "the top of the stone."
        )
    return _unroll_loop(image, loop, angle), True


def may_show_far_side(image: np.ndarray) -> bool:
    """Return whether the two edges of the rectified RGBA band `image` differ along its length.

    A front view is symmetric or has a pattern. If the loop's opening is hidden, the outline is
    symmetric too, but the inside of the far side lines one edge.
    """
    mask = image[..., 3] > 0.5
    rows = np.flatnonzero(mask.any(1))[:, None]
    if not len(rows):
        return False
    left, right = mask.argmax(1)[rows], mask.shape[1] - 1 - mask[:, ::-1].argmax(1)[rows]
    first, second = (
        image[rows, (left + fractions * (right - left)).round().astype(int), :3]
        for fractions in (_EDGE_FRACTIONS, 1 - _EDGE_FRACTIONS)
    )
    differences = np.median(first - second, axis=0)
    return bool(np.abs(differences).max(1).mean() > _MAX_EDGE_DIFFERENCE)


def _is_frontal_band(mask: np.ndarray) -> bool:
    """Return whether the rectified `mask` is long, or elongated and symmetric."""
    aspect, mask = mask.any(1).sum() / max(mask.sum(1).max(), 1), fill_all_holes(mask)
    symmetry = max(
        compute_iou(mask, other) for other in (mask[::-1], mask[:, ::-1], mask[::-1, ::-1])
    )
    return bool(
        aspect > _MIN_ASYMMETRIC_ASPECT
        or (aspect > _MIN_FRONTAL_ASPECT and symmetry > _MIN_FRONTAL_IOU)
    )


def _compute_distance_to(mask: np.ndarray) -> np.ndarray:
    cv2 = import_opencv()
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5)


def _fill_convex_hull(mask: np.ndarray) -> np.ndarray:
    cv2 = import_opencv()
    contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return (
        cv2.fillConvexPoly(np.zeros(mask.shape, np.uint8), cv2.convexHull(np.vstack(contours)), 1)
        > 0
    )


def _find_opening(mask: np.ndarray, filled_mask: np.ndarray) -> np.ndarray | None:
    """Return the mask of the loop's opening, or None if the holes in `mask` are only openwork."""
    holes = filled_mask & ~mask
    largest_hole = keep_largest_component(holes)
    if largest_hole.sum() < _MIN_SLIT_FRACTION * filled_mask.sum():
        return None
    # A centrepiece in front of a narrow opening cuts it in two.
    holes = remove_small_components(holes, _MIN_OPENING_PIECE * largest_hole.sum())
    coords = np.argwhere(filled_mask)
    centre, axes = coords.mean(0), np.linalg.eigh(np.cov(coords.T))[1]
    length, largest_length, total_length = (
        np.ptp(np.argwhere(region) @ axes[:, 1]) for region in (filled_mask, largest_hole, holes)
    )
    if (
        largest_length > _MIN_OPENING_LENGTH * length
        and largest_hole.sum() > _MIN_OPENING_FRACTION * filled_mask.sum()
    ):
        return largest_hole
    # The slits of a split band are on the centreline, but an opening is behind the centrepiece.
    offset = abs((np.argwhere(holes).mean(0) - centre) @ axes[:, 0])
    is_opening = (
        total_length > _MIN_SPLIT_OPENING_LENGTH * length and offset > _MIN_OPENING_OFFSET * length
    )
    return holes if is_opening else None


def _fit_loop(cutout: AccessoryCutout) -> _Loop | None:
    """Return the loop around the holes in `cutout`, or None if they are only openwork."""
    cv2, mask = import_opencv(), cutout.mask
    filled_mask = fill_all_holes(mask)
    opening_mask = _find_opening(mask, filled_mask)
    if opening_mask is None:
        return None
    # The band's centreline is the ridge of the distance to its outline.
    distances = compute_distance_transform(filled_mask & ~opening_mask)
    is_ridge = (distances > 1) & (
        distances > cv2.dilate(distances, np.ones((3, 3))) - _RIDGE_TOLERANCE
    )
    if is_ridge.sum() < _MIN_RIDGE_LENGTH:
        return None
    half_thickness = float(np.median(distances[is_ridge]))
    disc_radius = _CENTREPIECE_OPENING_RATIO * half_thickness
    is_band = is_ridge & (distances > half_thickness / 2)
    is_band &= _compute_distance_to(distances > disc_radius) > disc_radius
    ridge_coords = np.argwhere(is_band if is_band.sum() > _MIN_RIDGE_LENGTH else is_ridge)
    centre, (minor_axis, major_axis) = fit_ellipse(ridge_coords[:, ::-1] + 0.5)

    # The two sides of a flat ellipse merge at both of its ends, unlike a centrepiece.
    peak_index = np.unravel_index(distances.argmax(), distances.shape)
    peak_point, coords = np.add(peak_index[::-1], 0.5), make_pixel_grid(mask.shape) - centre
    positions = coords @ major_axis / (major_axis @ major_axis)
    is_at_end = abs(positions[peak_index]) > _MIN_END_POSITION
    other_end = distances[positions * np.sign(positions[peak_index]) < -_MIN_END_POSITION]
    reference = other_end.max(initial=half_thickness) if is_at_end else half_thickness
    centrepiece_mask = None
    if distances[peak_index] > _MIN_CENTREPIECE_RATIO * reference:
        # The disc is large enough to remove the band where its two sides touch, too.
        disc_radius = max(disc_radius, _MIN_DISC_PER_CENTREPIECE * distances[peak_index])
        labels, _ = ndimage.label(distances > disc_radius)
        core_distances = _compute_distance_to(labels == labels[peak_index])
        centrepiece_mask = _fill_convex_hull(core_distances <= disc_radius + 1)
        is_far_side = minor_axis @ (peak_point - centre) < 0
    else:
        # The outer face is decorated and the inner one plain. Failing that, the camera is above.
        minor_axis = minor_axis if minor_axis[1] >= 0 else -minor_axis
        detail = np.abs(cv2.Laplacian(cutout.image @ LUMA_WEIGHTS, -1)) * (
            distances > half_thickness / 2
        )
        is_lower = coords @ minor_axis > 0
        is_far_side = detail[~is_lower].sum() > _MIN_DETAIL_RATIO * detail[is_lower].sum()
    minor_axis = -minor_axis if is_far_side else minor_axis
    # The order of the axes keeps the rectified image from being mirrored.
    major_axis = major_axis if np.linalg.det([minor_axis, major_axis]) > 0 else -major_axis
    return _Loop(centre, np.array([major_axis, minor_axis]), half_thickness, centrepiece_mask)


def _sample_band(
    image: np.ndarray, points: np.ndarray, directions: np.ndarray, half_width: int
) -> np.ndarray:
    """Return (N, 2 `half_width`, 4) rows of RGBA `image`, through `points` along `directions`.

    Only the opaque run nearest to each row's middle is kept, which drops the loop's other side.
    """
    offsets = np.arange(-half_width, half_width) + 0.5
    coords = points[:, None] + directions[:, None] * offsets[:, None]
    band = sample_image(image, coords[..., 0], coords[..., 1], "bicubic").clip(0, 1)
    is_solid = fill_all_holes(band[..., 3] > 0)
    runs = np.cumsum(~is_solid, axis=1)
    nearest = np.where(is_solid, np.abs(offsets), np.inf).argmin(1)
    band[..., 3] *= runs == runs[range(len(runs)), nearest, None]
    return band


def _measure_band_rows(band: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's centroid, from the middle column of the RGBA `band`, and its width."""
    alpha, widths = band[..., 3], band[..., 3].sum(1)
    return alpha @ (np.arange(band.shape[1]) + 0.5 - band.shape[1] / 2) / widths.clip(1e-3), widths


def _rectify_near_side(image: np.ndarray, loop: _Loop, centrepiece_angle: float) -> np.ndarray:
    """Return the front view of `loop` in RGBA `image`, centred on `centrepiece_angle`.

    The band is taken from the part of the near side that the centrepiece leaves visible.
    """
    minor_direction, elevation_cosine = normalize_vectors(loop.axes[1]), np.sqrt(1 - loop.aspect**2)
    # The band's visible width includes its side face, so it is not stretched.
    half_width = round(2 * loop.half_thickness) + _BAND_PADDING
    outer_radius = round(loop.radius + loop.half_thickness / 2)
    angles = np.arcsin((np.arange(-outer_radius, outer_radius) + 0.5) / outer_radius)
    if loop.centrepiece_mask is None:
        head, source_angles = None, _reflect_angles(angles, -_MAX_ARC_ANGLE, _MAX_ARC_ANGLE)
    else:
        head = _rectify_centrepiece(image, loop, centrepiece_angle, elevation_cosine)
        offsets = np.argwhere(loop.centrepiece_mask)[:, ::-1] + 0.5 - loop.centre
        # The longer visible section is on the side of the nearest point.
        sign = -1 if centrepiece_angle > 0 else 1
        edge_sine = sign * offsets @ loop.axes[0] / loop.radius**2
        start = np.arcsin(np.clip(edge_sine.max() + _BAND_PADDING / loop.radius, -1, 1))
        start = np.clip(start, -_MAX_ARC_ANGLE, _MAX_ARC_ANGLE - _MIN_ARC_ANGLE)
        head_angle = np.arcsin(min((head[..., 3] > 0.5).any(1).sum() / 2 / outer_radius, 1))
        source_angles = sign * _reflect_angles(
            start + (np.abs(angles) - head_angle), start, _MAX_ARC_ANGLE
        )
    # The inner and outer faces overlap at the loop's ends, which biases the fitted ellipse.
    points = loop.to_pixel_coords(source_angles)
    offsets, widths = _measure_band_rows(
        _sample_band(image, points, minor_direction[None], half_width)
    )
    is_clean = widths <= _MAX_BAND_THICKNESS_RATIO * np.median(widths)
    if np.ptp(source_angles[is_clean]) > _MIN_ARC_ANGLE / 2:
        correction = np.polyfit(source_angles[is_clean], offsets[is_clean], 2)
        points += np.outer(np.polyval(correction, source_angles), minor_direction)
    band = _sample_band(image, points, minor_direction[None], half_width)
    if head is None:
        return band
    half_size = np.maximum(band.shape[:2], head.shape[:2]) // 2
    band, head = (
        np.pad(
            part,
            [
                (size - count // 2,) * 2
                for size, count in zip(half_size, part.shape[:2], strict=True)
            ]
            + [(0, 0)],
            "edge",
        )
        for part in (band, head)
    )
    alpha = head[..., 3:] + band[..., 3:] * (1 - head[..., 3:])
    weight = head[..., 3:] / alpha.clip(1e-6)
    return np.dstack([band[..., :3] + weight * (head[..., :3] - band[..., :3]), alpha])


def _reflect_angles(angles: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.radians(reflect_coords(*(np.degrees(value) for value in (angles, low, high))))


def _rectify_centrepiece(
    image: np.ndarray, loop: _Loop, angle: float, elevation_cosine: float
) -> np.ndarray:
    """Return the centrepiece at `angle` on `loop` as RGBA, seen along its normal and centred."""
    assert loop.centrepiece_mask is not None
    coords = np.argwhere(loop.centrepiece_mask)[:, ::-1] + 0.5
    tangent = np.array([np.cos(angle), -np.sin(angle)]) @ loop.axes / loop.radius
    model_axes = np.array([elevation_cosine * normalize_vectors(loop.axes[1]), tangent])
    # The outline includes the setting's side, so it is stretched no further than to a circle.
    left, (_, model_cosine), right = np.linalg.svd(model_axes)
    long_extent, short_extent = (coords @ right.T).std(0)
    cosine = np.clip(short_extent / long_extent, model_cosine, 1)
    pose = DialPose(coords.mean(0), left @ np.diag([1, cosine]) @ right)
    alpha = image[..., 3] * ndimage.uniform_filter(loop.centrepiece_mask, 3, np.float32)
    return pose.rectify_image(np.dstack([image[..., :3], alpha]))


def _unroll_loop(image: np.ndarray, loop: _Loop, centre_angle: float) -> np.ndarray:
    """Return the whole of `loop` in RGBA `image` as a vertical band, centred on `centre_angle`."""
    outline = loop.to_pixel_coords(centre_angle + np.linspace(-np.pi, np.pi, _LOOP_SAMPLE_COUNT))
    points = resample_curve(outline, 1)
    normals = normalize_vectors(np.gradient(points, axis=0))[:, ::-1] * (1, -1)
    # A flexible band departs from the ellipse, so it is found first and then sampled.
    search_radius = round(np.linalg.norm(loop.axes[1]) / 2 + 2 * loop.half_thickness)
    offsets, thicknesses = _measure_band_rows(_sample_band(image, points, normals, search_radius))
    offsets = ndimage.gaussian_filter1d(offsets, _CENTRELINE_SIGMA * len(offsets), mode="wrap")
    return _sample_band(
        image,
        points + offsets[:, None] * normals,
        normals,
        round(thicknesses.max()) + _BAND_PADDING,
    )
