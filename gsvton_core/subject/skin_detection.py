"""Finds the Gaussians that have the colour of the person's own face and hands."""

import numpy as np
from scipy.spatial import KDTree

from ..imaging.skin import SkinModel, to_log_opponent
from ..scene.skeleton import Joint, Skeleton
from ..scene.splat import Splat
from ..scene.voxel_grid import find_components

_MIN_SKIN_SCORE = 0.35  # of 1; about 3.5 standard deviations from the samples
_MAX_BODY_DISTANCE = 0.08  # metres outside the skeleton's capsules; allows for spread fingers
_VOXEL_SIZE = 0.012  # metres; points in adjacent voxels are connected
_MIN_PATCH_VOXELS = 40  # about 40 square centimetres; a hand has several times as many
_SMOOTHING_NEIGHBOURS = 12  # one Gaussian's colour is noisy; that of its neighbourhood is not
_COLOUR_SIGMA = 0.3  # RGB distance; keeps a thin strap from blending into the skin around it
_MIN_WEIGHT = np.float32(1e-6)  # avoids a division by zero among transparent Gaussians
_FACE_RADIUS = 0.05  # metres around the nose
_HAND_RADIUS = 0.045  # metres around the midpoint of a wrist and its knuckle
_MIN_SAMPLE_COUNT = 12  # Gaussians; fewer do not determine a colour model
# Log-opponent bounds of human skin in any usual light. They exclude gloves, masks and sleeves.
_RED_GREEN_RANGE, _BLUE_GREEN_RANGE = (0.07, 0.9), (-0.8, 0.08)
_MIN_ILLUMINATION = 0.35  # of the samples'; in deeper shadow, dark cloth and hair would match
_MIN_BRIGHTNESS_RATIO = 0.28  # of the brightest sample; a model of shaded skin reaches black
_MIN_REDNESS_RATIO = 0.6  # of the samples'; a wide model reaches warm grey and olive cloth
_MAX_ILLUMINATION = 1.4  # a chest or an arm may be better lit than the samples


def smooth_colours(splat: Splat) -> np.ndarray:
    """Return the RGB (N, 3) of `splat`, after a bilateral filter weighted by opacity."""
    positions = splat.positions.numpy()
    neighbour_ranks = range(1, min(_SMOOTHING_NEIGHBOURS, len(splat)) + 1)
    neighbours = KDTree(positions).query(positions, list(neighbour_ranks), workers=-1)[1]
    colours = splat.base_colours.numpy()
    differences = np.square(colours[neighbours] - colours[:, None]).sum(-1)
    weights = splat.opacities.numpy()[neighbours] * np.exp(-differences / (2 * _COLOUR_SIGMA**2))
    weights += _MIN_WEIGHT
    return np.einsum("nk,nkc->nc", weights, colours[neighbours]) / weights.sum(1, keepdims=True)


def build_skin_models(
    positions: np.ndarray, colours: np.ndarray, skeleton: Skeleton
) -> list[SkinModel]:
    """Return a model for the face and for each hand, unless it is covered or was not captured."""
    hands = (skeleton.get_joint_pair("WRIST") + skeleton.get_joint_pair("INDEX")) / 2
    models = []
    for centre, radius in (
        (skeleton.joints[Joint.NOSE], _FACE_RADIUS),
        *((hand, _HAND_RADIUS) for hand in hands),
    ):
        samples = colours[np.linalg.norm(positions - centre, axis=1) < radius]
        is_skin = _has_skin_hue(samples)
        if is_skin.sum() >= max(_MIN_SAMPLE_COUNT, len(samples) / 2):
            models.append(SkinModel.from_colours(samples[is_skin]))
    return models


def find_skin(
    positions: np.ndarray, colours: np.ndarray, models: list[SkinModel], skeleton: Skeleton
) -> np.ndarray:
    """Return a mask (N,) of the points whose RGB `colours` (N, 3) match one of `models`.

    Points away from the body and small patches, such as details of a print, are excluded.
    """
    scores = np.zeros(len(colours), np.float32)
    for model in models:
        scores = np.maximum(scores, model.score_pixels(colours, _MIN_ILLUMINATION))
        scores = np.maximum(scores, model.score_pixels(colours / _MAX_ILLUMINATION, 1.0))
    brightness = max((np.median(model.colours.mean(1)) for model in models), default=0)
    is_lit = colours.mean(1) > _MIN_BRIGHTNESS_RATIO * brightness
    rednesses = [np.median(to_log_opponent(model.colours)[:, 1]) for model in models]
    is_red = to_log_opponent(colours)[:, 1] > _MIN_REDNESS_RATIO * np.median(rednesses or [0])
    is_red |= colours.mean(1) > brightness  # a highlight is desaturated
    is_skin = (scores > _MIN_SKIN_SCORE) & is_lit & is_red & _has_skin_hue(colours)
    is_skin[is_skin] = skeleton.find_nearest_parts(positions[is_skin])[1] < _MAX_BODY_DISTANCE
    if is_skin.any():
        components, voxel_counts = find_components(positions[is_skin], _VOXEL_SIZE)
        is_skin[is_skin] = voxel_counts[components] >= _MIN_PATCH_VOXELS
    return is_skin


def _has_skin_hue(colours: np.ndarray) -> np.ndarray:
    _, red_green, blue_green = to_log_opponent(colours).T
    return (red_green == red_green.clip(*_RED_GREEN_RANGE)) & (
        blue_green == blue_green.clip(*_BLUE_GREEN_RANGE)
    )
