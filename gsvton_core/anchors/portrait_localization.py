"""Locates a necklace or earrings in a photo, by detection or from given points."""

import numpy as np

from ..errors import TryOnError
from ..imaging.oriented_crop import build_rotation_2d, is_inside_image
from ..runtime import Runtime
from ..scene.similarity import normalize_vectors
from .ear_segmentation import LOBE_DISTANCE_MM, segment_ear
from .earlobes import locate_lobes
from .head import detect_person
from .neck import CHEST_POINT_DROP_MM, NECK_WIDTH_MM, estimate_neck_prior, locate_neck
from .point_text import parse_coordinates
from .portrait import Portrait
from .portrait_segmentation import segment_person, segment_portrait

_MIN_PIXELS_PER_MM = 0.3  # a stud is then under 4 pixels wide
_MIN_POINT_DISTANCE = 8  # pixels between two given points
_POINT_COUNTS = {"necklace": (2, 3), "earrings": (1, 2)}
_POINT_HINTS = {
    "necklace": "an x,y point on each side of the neck's base, and optionally one on the chest",
    "earrings": "an x,y point on each earlobe",
}


def locate_portrait(
    photo: np.ndarray, name: str, kind: str, points_text: str, runtime: Runtime
) -> Portrait:
    """Return where `kind`, "necklace" or "earrings", is worn in the uint8 `photo`.

    `name` identifies the photo in error messages. The points in `points_text`, if there are any,
    replace the detected ones.
    """
    points = _parse_points(points_text, kind, photo.shape)
    head, torso = detect_person(photo, runtime)
    remedy = f"set 'points' to {_POINT_HINTS[kind]}"
    if head is None:
        if len(points) < 2:
            raise TryOnError(f"No face was found in {name}. Use a portrait, or {remedy}.")
        reference_mm = NECK_WIDTH_MM if kind == "necklace" else LOBE_DISTANCE_MM
        scale = float(np.linalg.norm(points[1] - points[0])) / reference_mm
        return Portrait(kind, _complete_points(points, kind, scale), scale, None, None)
    scale = head.pixels_per_mm
    if scale < _MIN_PIXELS_PER_MM:
        raise TryOnError(
            f"The face in {name} is only {scale * LOBE_DISTANCE_MM:.0f} pixels wide, which is too "
            "small to show jewellery. Use a closer or a larger photo."
        )
    if kind == "necklace":
        prior = estimate_neck_prior(head, torso)
        masks = segment_portrait(photo, head, torso, prior, runtime)
        if not len(points):
            points = locate_neck(photo, head, prior, masks)
            if not is_inside_image(points[:2], photo.shape).all():
                raise TryOnError(
                    f"The base of the neck is outside {name}. Use a photo that shows it."
                )
        return Portrait(kind, _complete_points(points, kind, scale), scale, head, masks)
    ears = tuple(segment_ear(photo, head, sign) for sign in (-1, 1))
    if not len(points):
        points = locate_lobes(head, ears)
        if not len(points):
            raise TryOnError(
                f"No earlobe is visible in {name}: hair, the face or the photo's edge hides both. "
                f"Use another photo, or {remedy}."
            )
        if len(points) == 1:
            runtime.notify("One earlobe is hidden, so it gets no earring.")
    return Portrait(kind, points, scale, head, segment_person(photo, head, torso), ears)


def _parse_points(text: str, kind: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return the points (N, 2) in `text`, with the first two ordered from left to right."""
    if not text.strip():
        return np.empty((0, 2))
    coordinates = parse_coordinates(text)
    if len(coordinates) / 2 not in _POINT_COUNTS[kind]:
        raise TryOnError(f"'points' must be {_POINT_HINTS[kind]}, not {text.strip()!r}.")
    points = coordinates.reshape(-1, 2)
    if not is_inside_image(points[:2], shape, -1).all():
        raise TryOnError(f"'points' must be inside the photo, which is {shape[1]} x {shape[0]}.")
    if len(points) > 1 and abs(points[1, 0] - points[0, 0]) < _MIN_POINT_DISTANCE:
        raise TryOnError("The first two 'points' must be on the left and the right of the person.")
    points[:2] = points[points[:2, 0].argsort()]
    if len(points) == 3 and points[2, 1] <= points[:2, 1].max():
        raise TryOnError("The third of the 'points' must be on the chest, below the other two.")
    return points


def _complete_points(points: np.ndarray, kind: str, pixels_per_mm: float) -> np.ndarray:
    """Return `points` with the chest point of a necklace, if that was not given."""
    if kind != "necklace" or len(points) == 3:
        return points
    down_axis = -build_rotation_2d(normalize_vectors(points[1] - points[0]))[0]
    return np.vstack([points, points.mean(0) + pixels_per_mm * CHEST_POINT_DROP_MM * down_axis])
