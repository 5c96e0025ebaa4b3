"""Segments the skin and the hair of a portrait with SAM, prompted from the face's landmarks."""

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from ..imaging.matting import refine_log_odds
from ..imaging.oriented_crop import IMAGE_DOWN_AXIS, OrientedCrop, is_inside_image
from ..imaging.resample import make_pixel_grid, resize_image, sample_image, to_uint8
from ..models.sam import ImageEmbedding, Prompt, Segmenter
from ..runtime import Runtime
from .head import Head, Torso
from .neck import NeckPrior
from .portrait import PortraitMasks

_STAGE = "Finding the skin and the hair"
_INPUT_SIZE = 320  # pixels; the encoder's cost is proportional to the square of this
_CELL_SIZE = 4  # input pixels per cell of SAM's logits
_CROP_SPAN_MM, _CROP_DROP_MM = 400.0, 50.0  # its side, and its centre's distance below the tragi
# Prompts, in millimetres along the head's axes.
_FACE_OFFSETS_MM = np.array([(-35, 10, -70), (35, 10, -70), (0, 50, -85)])
_CROWN_OFFSETS_MM = np.array([(-40, -100, -20), (40, -100, -20)])
_SIDE_HAIR_OFFSETS_MM = np.array([(-78, 58, 15), (78, 58, 15)])
_MIN_JAW_DISTANCE_MM, _MAX_FRONTAL_SINE = 8.0, 0.3  # for those points to be beside the neck
_CHEST_OFFSETS_MM = np.array(
    [(0, 60), (-30, 85), (30, 85), (-125, 80), (125, 80)]
)  # from the neck's base, along its axes
_POSE_CELL_SIZE = 8  # input pixels; about the resolution of the pose network's person mask
_PERSON_PROBABILITY_BOUNDS = 0.002, 0.998  # keep the log odds finite
_MIN_HAIR_LOGIT = -2.5  # hair far from its prompts scores less than 0, but more than this
_HAIR_CONTRAST = 2.0  # scales the log odds, since a half-transparent chain is never right
_LOGIT_SIGMA = 0.7  # cells; removes the speckle in SAM's logits


def segment_person(photo: np.ndarray, head: Head, torso: Torso | None) -> PortraitMasks:
    """Return the person's mask round `head` in the uint8 `photo`, with empty skin and hair masks.

    This needs no SAM, and is enough for earrings.
    """
    crop = _build_crop(head)
    person = _refine_person_mask(crop.extract(photo[..., :3]), crop, torso, photo.shape)
    return PortraitMasks(crop, np.zeros_like(person), np.zeros_like(person), person)


def segment_portrait(
    photo: np.ndarray, head: Head, torso: Torso | None, neck: NeckPrior, runtime: Runtime
) -> PortraitMasks:
    """Return the masks that a necklace needs round `head` in the uint8 `photo`."""
    crop = _build_crop(head)
    image = crop.extract(photo[..., :3])
    embedding = Segmenter(runtime).encode_image(
        to_uint8(image), lambda: runtime.report_progress(_STAGE, 0, 1), crop.size
    )
    runtime.report_progress(_STAGE, 1, 1)

    person = _refine_person_mask(image, crop, torso, photo.shape)
    skin_points = crop.to_crop_coords(np.vstack([head.project(_FACE_OFFSETS_MM), neck.throat]))
    hair_points = _select_hair_points(head, crop, person, photo.shape)
    skin_log_odds = _refine_logits(image, _predict_logits(embedding, skin_points, hair_points))
    skin, hair = expit(skin_log_odds), np.zeros_like(skin_log_odds)
    if len(hair_points):
        chest_coords = neck.base + head.pixels_per_mm * _CHEST_OFFSETS_MM @ neck.axes
        chest_points = crop.to_crop_coords(chest_coords)
        chest_points = chest_points[is_inside_image(chest_points, crop.size)]
        logits = _predict_logits(embedding, hair_points, np.vstack([skin_points, chest_points]))
        # A dark top resembles dark hair, so the two masks compete.
        if len(chest_points):
            head_points = np.vstack([hair_points, skin_points[:-1]])
            logits -= _predict_logits(embedding, chest_points, head_points).clip(0)
        log_odds = np.minimum(_refine_logits(image, logits - _MIN_HAIR_LOGIT), -skin_log_odds)
        hair = expit(_HAIR_CONTRAST * ndimage.grey_opening(log_odds, _CELL_SIZE + 1))
    return PortraitMasks(crop, skin, hair, np.max([person, skin, hair], axis=0))


def _build_crop(head: Head) -> OrientedCrop:
    centre = head.project((0, 0, 0)) + head.pixels_per_mm * _CROP_DROP_MM * IMAGE_DOWN_AXIS
    scale = head.pixels_per_mm * _CROP_SPAN_MM / _INPUT_SIZE
    return OrientedCrop(centre, IMAGE_DOWN_AXIS, scale, (_INPUT_SIZE,) * 2)


def _refine_person_mask(
    image: np.ndarray, crop: OrientedCrop, torso: Torso | None, shape: tuple[int, ...]
) -> np.ndarray:
    """Return the pose network's mask in `image`, the `crop` of a photo of `shape`, or zeros."""
    if torso is None:
        return np.zeros(image.shape[:2], np.float32)
    scale = torso.person_mask.shape[1] / shape[1]
    x, y = np.moveaxis(scale * crop.to_source_coords(make_pixel_grid(crop.size)), -1, 0)
    log_odds = logit(sample_image(torso.person_mask, x, y).clip(*_PERSON_PROBABILITY_BOUNDS))
    return expit(refine_log_odds(image, log_odds, _POSE_CELL_SIZE))


def _select_hair_points(
    head: Head, crop: OrientedCrop, person: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """Return prompts (N, 2) in `crop`: on the crown, or else on any hair beside the jaw."""
    crown_coords = head.project(_CROWN_OFFSETS_MM)
    if (is_visible := is_inside_image(crown_coords, shape)).any():
        return crop.to_crop_coords(crown_coords[is_visible])
    side_coords = head.project(_SIDE_HAIR_OFFSETS_MM)
    is_clear = (
        head.compute_signed_distances(side_coords) < -_MIN_JAW_DISTANCE_MM * head.pixels_per_mm
    )
    points = crop.to_crop_coords(side_coords)
    is_person = sample_image(ndimage.minimum_filter(person, _POSE_CELL_SIZE), *points.T) > 0.5
    # In a turned head, the near point is on the neck.
    return points[is_clear & is_person & (abs(head.axes[0, 2]) < _MAX_FRONTAL_SINE)]


def _predict_logits(
    embedding: ImageEmbedding, positive_points: np.ndarray, negative_points: np.ndarray
) -> np.ndarray:
    proposal = embedding.decode_prompt(Prompt(positive_points, negative_points), False)[0]
    return ndimage.gaussian_filter(proposal.logits, _LOGIT_SIGMA)


def _refine_logits(image: np.ndarray, logits: np.ndarray) -> np.ndarray:
    return refine_log_odds(image, resize_image(logits, *image.shape[1::-1]), _CELL_SIZE)
