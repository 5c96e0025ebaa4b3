"""Finds where a necklace passes behind the neck in a portrait, and where it hangs."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..imaging.oriented_crop import IMAGE_DOWN_AXIS, build_rotation_2d
from ..imaging.resample import sample_image
from ..imaging.skin import SkinModel
from ..scene.similarity import normalize_vectors
from .head import Head, Torso
from .portrait import PortraitMasks

NECK_WIDTH_MM = 116.0  # an adult's, at its base
CHEST_POINT_DROP_MM = 100.0  # from the neck's base to the anchor on the chest's centre line

# The prior, in millimetres.
_NECK_TOP_OFFSET_MM = 0, 45, 15  # along the head's axes
_BASE_ABOVE_SHOULDERS_MM, _BASE_BELOW_TOP_MM = 80.0, 78.0  # the second is used without shoulders
_THROAT_BELOW_CHIN_MM = 18.0
_SHOULDER_ROLL_GAIN = 0.6  # the shoulders tilt more than the base of the neck
_SHOULDER_YAW_GAIN, _MAX_YAW = 0.45, np.radians(25)  # MediaPipe exaggerates depth
_CHEST_DEPTH_MM = 75.0  # from the sides of the neck forward to the chest point

# Edge tracing, in millimetres from the prior.
_ROWS_MM = np.arange(-60.0, 36.0)
_COLUMNS_MM = np.arange(0.0, 110.0)
_HALF_WIDTH_BOUNDS_MM = 30.0, 88.0  # an edge outside these is not the neck's
_EDGE_FILTER_SIZE = 7  # rows
_MAX_EDGE_SLOPE = 0.9  # where the edge turns further, it has met the shoulder or a collar
_EDGE_NOISE_MM = 3.0
_MAX_COLLAR_WIDTH_MM = 25.0  # a chain goes round a wider collar, and comes out of a narrower one
_BARE_WIDTH_MM = 6.0  # of skin beyond the turn, for a shoulder to count as bare
_NECKLINE_PENALTY = 0.6  # per millimetre of drop
_ROW_PRIOR_WEIGHT = 0.006  # per squared millimetre from the prior's row


@dataclass(frozen=True, eq=False)
class NeckPrior:
    """An estimate of the neck from the head and the shoulders, in pixels."""

    base: np.ndarray  # (2,), midway between the sides of the neck's base
    axes: np.ndarray  # (2, 2), rows: right and down
    throat: np.ndarray  # (2,), a point on the neck below the chin
    yaw: float  # of the chest, in radians toward the image's right


def estimate_neck_prior(head: Head, torso: Torso | None) -> NeckPrior:
    """Return the prior for `head` and for `torso`, if that was found."""
    scale, top = head.pixels_per_mm, head.project(_NECK_TOP_OFFSET_MM)
    down_axis, yaw = IMAGE_DOWN_AXIS, 0.0
    base = top + scale * _BASE_BELOW_TOP_MM * down_axis
    if torso:
        shoulders = torso.shoulders
        x, y, z = shoulders[1] - shoulders[0]
        down_axis = normalize_vectors(np.array([-_SHOULDER_ROLL_GAIN * y, x]))
        yaw = float(np.clip(_SHOULDER_YAW_GAIN * np.arctan2(z, x), -_MAX_YAW, _MAX_YAW))
        base = shoulders[:, :2].mean(0) - scale * _BASE_ABOVE_SHOULDERS_MM * down_axis
        base[0] = (base[0] + top[0]) / 2
    throat = np.array([base[0], head.chin[1] + scale * _THROAT_BELOW_CHIN_MM])
    return NeckPrior(base, build_rotation_2d(down_axis), throat, yaw)


def locate_neck(
    photo: np.ndarray, head: Head, prior: NeckPrior, masks: PortraitMasks
) -> np.ndarray:
    """Return the (3, 2) points of a necklace, as in `Portrait`, in the uint8 `photo`."""
    skin = _estimate_skin(photo, head, masks)
    sides = np.array([_locate_side(head, prior, masks, skin, sign) for sign in (-1, 1)])
    points = prior.base + head.pixels_per_mm * sides @ prior.axes
    # Gravity is the photo's down axis, but friction holds a chain partly in line with the chest.
    down_axis = normalize_vectors(prior.axes[1] + IMAGE_DOWN_AXIS)
    offset = CHEST_POINT_DROP_MM * down_axis + _CHEST_DEPTH_MM * np.sin(prior.yaw) * prior.axes[0]
    return np.vstack([points, points.mean(0) + head.pixels_per_mm * offset])


def _estimate_skin(photo: np.ndarray, head: Head, masks: PortraitMasks) -> np.ndarray:
    """Return `masks.skin`, extended by colour, because SAM often stops at the neck's base."""
    skin_model = SkinModel.from_image(photo, head.skin_coords)
    scores = skin_model.score_pixels(masks.crop.extract(photo[..., :3]))
    return np.maximum(masks.skin, scores * (masks.person - masks.hair))


def _locate_side(
    head: Head, prior: NeckPrior, masks: PortraitMasks, skin: np.ndarray, sign: int
) -> np.ndarray:
    """Return the chain's end on the side `sign`, in millimetres along the prior's axes.

    It is where the edge of `skin` turns into a bare shoulder. On a covered shoulder, it is the
    point of that edge that is nearest to the silhouette's turn.
    """
    offsets = np.stack(np.meshgrid(sign * _COLUMNS_MM, _ROWS_MM), -1)
    pixel_coords = prior.base + head.pixels_per_mm * offsets @ prior.axes
    regions = np.dstack([skin, np.maximum(skin, masks.person - masks.hair)])
    regions = sample_image(regions, *np.moveaxis(masks.crop.to_crop_coords(pixel_coords), -1, 0))
    is_face = head.compute_signed_distances(pixel_coords) > 0
    skin_edge, body_edge = (_trace_edge(regions[..., index] > 0.5, is_face) for index in range(2))
    if len(skin_edge) and skin_edge[-1, 0] > (end := _find_turn(skin_edge))[0] + _BARE_WIDTH_MM:
        return end * (sign, 1)
    end = _find_turn(body_edge) if len(body_edge) else np.array([NECK_WIDTH_MM / 2, 0])
    distances = np.linalg.norm(skin_edge - end, axis=1)
    if (distances < _MAX_COLLAR_WIDTH_MM).any():
        # The nearest point of a neckline is lower than where the neck enters it.
        end = skin_edge[(distances + _NECKLINE_PENALTY * skin_edge[:, 1].clip(end[1])).argmin()]
    return end * (sign, 1)


def _find_turn(edge: np.ndarray) -> np.ndarray:
    """Return the point of `edge` (N, 2) at which it turns from the neck into the shoulder."""
    x, y = edge.T
    return edge[(y - x / _MAX_EDGE_SLOPE - _ROW_PRIOR_WEIGHT * y**2).argmax()]


def _trace_edge(is_inside: np.ndarray, is_face: np.ndarray) -> np.ndarray:
    """Return the points (N, 2) of the edge of `is_inside` that may be on the neck or the shoulder.

    The masks have `_ROWS_MM` by `_COLUMNS_MM`.
    """
    is_inside[:, -1] = False
    columns = ndimage.median_filter(is_inside.argmin(1), _EDGE_FILTER_SIZE, mode="nearest")
    x = _COLUMNS_MM[columns]
    is_valid = ~is_face[range(len(columns)), columns] & (x > _HALF_WIDTH_BOUNDS_MM[0])
    x, y = x[is_valid], _ROWS_MM[is_valid]
    # Below the neck, an edge that turns inward again is a neckline or a gap in the mask.
    is_shoulder = np.maximum.accumulate(x > np.minimum.accumulate(x) + _EDGE_NOISE_MM)
    is_neckline = x < np.maximum.accumulate(x * is_shoulder) - _EDGE_NOISE_MM
    return np.column_stack([x, y])[~is_neckline & (x < _HALF_WIDTH_BOUNDS_MM[1])]
