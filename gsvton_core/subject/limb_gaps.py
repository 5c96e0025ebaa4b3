"""Finds the background in the gaps beside the arms and between the fingers.

SAM's mask of a whole person closes a gap that is narrower than a few mask cells. The wall there is
usually in the person's shadow and hidden in other photos, so it matches no background sample.
"""

import numpy as np
from scipy import ndimage

from ..imaging.resample import inpaint_push_pull
from ..scene.camera import Camera
from ..scene.skeleton import ARM_PARTS, BodyPart, Skeleton
from .silhouette import draw_body_mask

_ARM_RADIUS_SCALE, _HAND_RADIUS_SCALE = 2.0, 1.0  # of the capsules; the zones that are searched
_MAX_BACKGROUND_LOG_ODDS = -2.0  # pixels below this supply the background's colour
# Brightness of a gap over that of the nearby background. A darker line is a crease, and a camera's
# sharpening brightens a narrow gap.
_GAIN_RANGE = 0.7, 1.25
_MIN_SQUARED_NORM = 1e-6  # keeps the gain of a black background finite
_MAX_COLOUR_DISTANCE = 0.04  # RGB, 0 to 1, from the scaled background; allows for noise
_COLOUR_NOISE = 0.01  # RGB; smaller distances are not told apart
_ARM_GAP_CELLS, _FINGER_GAP_CELLS = 5, 2  # the largest widths, in mask cells
# Of the log odds, and of the colour distance, in a gap to the lower of those on its two sides.
_MAX_LOG_ODDS_RATIO, _MAX_DISTANCE_RATIO = 0.6, 0.4
_MAX_RATIO_PRODUCT = 0.2  # of those two ratios, so that a deeper valley needs less contrast
_SKIN_QUANTILE = 0.75  # of the colour distances at the hands, whose capsules include background
_MAX_SKIN_RATIO = 0.5  # of a finger gap's colour distance to that quantile
_TEXTURE_CELLS = 5  # mask cells over which the background's colour must be predictable
_MIN_GAP_WIDTH = 2  # pixels; a thinner line may be a mixture of two foreground colours


def find_limb_gaps(
    camera: Camera, photo: np.ndarray, log_odds: np.ndarray, cell_size: float, skeleton: Skeleton
) -> np.ndarray:
    """Return a mask (H, W) of the gaps at the arms in float RGB `photo` that show the background.

    The person's `log_odds` (H, W) were upsampled from cells that are `cell_size` pixels wide.
    """
    is_background = log_odds < _MAX_BACKGROUND_LOG_ODDS
    if not is_background.any():
        return is_background
    background = inpaint_push_pull(photo, is_background)
    distances = _compute_shaded_distances(photo, background)
    # Inpainting predicts only a plain background. `match_background` handles a textured one.
    mean_colours = ndimage.uniform_filter(
        background, round(_TEXTURE_CELLS * cell_size), axes=(0, 1)
    )
    texture = _compute_shaded_distances(photo, mean_colours)[..., None]
    is_plain = inpaint_push_pull(texture, is_background)[..., 0] < _MAX_COLOUR_DISTANCE
    is_arm_gap = _find_arm_gaps(distances, log_odds, _ARM_GAP_CELLS * cell_size)
    is_arm_gap &= draw_body_mask(camera, skeleton, _ARM_RADIUS_SCALE, ARM_PARTS)
    is_hand = draw_body_mask(camera, skeleton, _HAND_RADIUS_SCALE, [BodyPart.HAND]) & (log_odds > 0)
    is_finger_gap = _find_finger_gaps(distances, is_hand, _FINGER_GAP_CELLS * cell_size)
    is_gap = is_plain & (is_arm_gap | is_finger_gap)
    return ndimage.binary_opening(is_gap, np.ones((_MIN_GAP_WIDTH,) * 2))


def _find_arm_gaps(distances: np.ndarray, log_odds: np.ndarray, max_width: float) -> np.ndarray:
    """Return the valleys of `log_odds` whose colour `distances` are below those on their sides.

    A seam between an arm and cloth is a valley too. The harmonic mean follows the side that is
    nearer to the background's colour, so that cloth of that colour is not taken for a gap.
    """
    odds_ratios = _compute_valley_ratios(log_odds.clip(0), max_width)
    is_valley = odds_ratios < _MAX_LOG_ODDS_RATIO
    is_side = (log_odds > 0) & ~is_valley
    side_fractions, inverse_means = (
        ndimage.uniform_filter(is_side * values, round(max_width))
        for values in (1.0, 1 / distances.clip(_COLOUR_NOISE))
    )
    is_low = odds_ratios * distances * inverse_means < _MAX_RATIO_PRODUCT * side_fractions
    return is_valley & is_low & (distances < _MAX_COLOUR_DISTANCE)


def _find_finger_gaps(distances: np.ndarray, is_hand: np.ndarray, max_width: float) -> np.ndarray:
    """Return the pixels of `is_hand` whose colour `distances` are low for a hand.

    Such a gap is too narrow to affect the log odds, and compression mixes the skin's chroma into
    it. It is therefore compared with the skin on both sides, and with the rest of the hands.
    """
    if not is_hand.any():
        return is_hand
    is_low = distances < _MAX_SKIN_RATIO * np.quantile(distances[is_hand], _SKIN_QUANTILE)
    ratios = _compute_valley_ratios(distances.clip(_MAX_COLOUR_DISTANCE), max_width)
    return is_hand & is_low & (ratios < _MAX_DISTANCE_RATIO)


def _compute_shaded_distances(photo: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Return the RGB distance (H, W) from `photo` to `background` times the best allowed gain."""
    squared_norms = np.vecdot(background, background).clip(_MIN_SQUARED_NORM)
    gains = (np.vecdot(photo, background) / squared_norms).clip(*_GAIN_RANGE)
    return np.linalg.norm(photo - gains[..., None] * background, axis=-1)


def _compute_valley_ratios(values: np.ndarray, max_width: float) -> np.ndarray:
    """Return `values` (H, W) >= 0 over the sides of their valley, or 1 outside a valley.

    A valley is at most `max_width` pixels wide.
    """
    sides = ndimage.grey_closing(values, round(max_width))
    return np.divide(values, sides, out=np.ones_like(values), where=sides > 0)
