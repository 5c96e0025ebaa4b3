"""Close views of a subject with their try-on masks, to be edited in 2D."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import TryOnError
from ..imaging.masks import dilate_mask
from ..imaging.resample import inpaint_push_pull, to_float32, to_uint8
from ..render import render_splat
from ..runtime import Runtime, track_progress
from ..scene.camera import DOWN_AXIS, Camera
from ..scene.orbit import compute_orbit_direction
from ..scene.similarity import normalize_vectors
from ..scene.splat import Splat
from ..scene.subject import Subject
from ..scene.views import View
from .edit_regions import compute_edit_regions, render_edit_mask
from .reproject import reproject_photo

_FRAME_MARGIN = 0.08  # metres of padding around the framed points
_HEM_MARGIN = 0.18  # metres framed below the editable region
_HEAD_MARGIN = 0.12  # metres framed above the ears
_FRAMING_SAMPLE_COUNT = 3000  # approximate; bounds the cost of framing
_FRAMING_QUANTILES = [0.001, 0.999]  # per axis; keeps floaters from widening the frame
# Radians of yaw separation per unit sine of elevation; favours views from a level position.
_ELEVATION_PENALTY = 0.5
# The person is inpainted out of the clean plate above this alpha, dilated by this many pixels.
_PLATE_ALPHA_THRESHOLD, _PLATE_DILATION = 0.1, 3


@dataclass(frozen=True, eq=False)
class KeyViews:
    """Images to edit, with cameras and masks. View 0 is the most frontal and is the reference."""

    cameras: tuple[Camera, ...]
    images: np.ndarray  # (N, H, W, 3), uint8
    masks: np.ndarray  # (N, H, W), True where the editor should inpaint
    category: str

    def replace_images(self, edited_images: np.ndarray) -> KeyViews:
        """Return the same views with `edited_images`, one per camera, at any resolution."""
        if len(edited_images) != len(self.cameras):
            raise TryOnError(
                f"There are {len(edited_images)} edited images for {len(self.cameras)} "
                "key views. Give one for each, in the same order."
            )
        return replace(self, images=edited_images)


def build_key_views(
    subject: Subject,
    category: str,
    count: int,
    size: tuple[int, int],
    runtime: Runtime,
    force_render: bool = False,
) -> KeyViews:
    """Return at most `count` views of `size` (width, height), framed on the garment.

    The images are reprojected photos. The splat is rendered instead if `force_render` is set or
    `subject` has been edited, and wherever a view extends outside its photo.
    """
    regions = compute_edit_regions(subject, category)
    framing_points = _select_framing_points(subject, regions.editable)
    centre = np.median(subject.splat.positions.numpy()[regions.garment], axis=0)
    cameras, images, masks = [], [], []
    views = _select_diverse_views(subject.views.views, centre, count)
    for view in track_progress(views, "Framing views", runtime):
        camera = _build_close_up_camera(view.camera, framing_points, size)
        photo, valid_mask = reproject_photo(view, camera)
        photo_mask = valid_mask & (not (force_render or subject.is_edited))
        cameras.append(camera)
        images.append(
            photo
            if photo_mask.all()
            else _composite_render(photo, photo_mask, subject.splat, camera)
        )
        masks.append(render_edit_mask(regions, camera))
    return KeyViews(tuple(cameras), np.stack(images), np.stack(masks), category)


def _select_framing_points(subject: Subject, editable_mask: np.ndarray) -> np.ndarray:
    """Return the points (N, 3) that each key view must contain.

    The points span `editable_mask`, the head of `subject` and a margin below the hem, as the
    training images of try-on models do.
    """
    points = subject.splat.positions.numpy()[editable_mask].astype(np.float64)
    points = points[:: max(1, len(points) // _FRAMING_SAMPLE_COUNT)]
    points = points.clip(*np.quantile(points, _FRAMING_QUANTILES, axis=0))
    skeleton = subject.skeleton
    bottom_y = min(points[:, 1].max() + _HEM_MARGIN, 0.0)
    vertical_extremes = (
        skeleton.get_midpoint("EAR") - _HEAD_MARGIN * DOWN_AXIS,
        skeleton.get_midpoint("HIP") * (1 - DOWN_AXIS) + bottom_y * DOWN_AXIS,
    )
    return np.vstack([points, *vertical_extremes])


def _select_diverse_views(views: Sequence[View], centre: np.ndarray, count: int) -> list[View]:
    """Return up to `count` of the `views` that contain `centre`.

    Selection is farthest-point sampling of yaw, starting from the front.
    """
    candidates = [view for view in views if view.camera.project_to_indices(centre[None])[2][0]]
    if not candidates:
        raise TryOnError("No photo of the capture shows this garment.")
    directions = normalize_vectors(np.array([view.camera.position for view in candidates]) - centre)
    horizontal_directions = normalize_vectors(directions * (1 - DOWN_AXIS))
    elevation_sines = np.abs(directions @ DOWN_AXIS)
    selected_indices = [int((directions @ compute_orbit_direction(0, 0)).argmax())]
    while len(selected_indices) < min(count, len(candidates)):
        scores = (
            np.arccos(
                (horizontal_directions @ horizontal_directions[selected_indices].T)
                .max(1)
                .clip(-1, 1)
            )
            - _ELEVATION_PENALTY * elevation_sines
        )
        scores[selected_indices] = -np.inf
        selected_indices.append(int(scores.argmax()))
    return [candidates[index] for index in selected_indices]


def _build_close_up_camera(
    source_camera: Camera, points: np.ndarray, size: tuple[int, int]
) -> Camera:
    """Return a camera at the position of `source_camera`, zoomed to fit `points`.

    The camera has no roll, so a photo that is stored rotated is reprojected upright.
    """
    if (in_view := source_camera.project_to_indices(points)[2]).any():
        points = points[in_view]
    centre = (points.min(0) + points.max(0)) / 2
    unit_focal_camera = Camera.from_look_at(centre, source_camera.position, *size, 1.0)
    coords, depth = unit_focal_camera.project(points)
    min_corner, max_corner = coords.min(0), coords.max(0)
    focal_length = float(
        (size / (max_corner - min_corner + 2 * _FRAME_MARGIN / depth.mean())).min()
    )
    cx, cy = np.divide(size, 2) * (1 + focal_length) - focal_length * (min_corner + max_corner) / 2
    return replace(unit_focal_camera, fx=focal_length, fy=focal_length, cx=cx, cy=cy)


def _composite_render(
    photo: np.ndarray, photo_mask: np.ndarray, splat: Splat, camera: Camera
) -> np.ndarray:
    """Return uint8 RGB: `photo` in `photo_mask`, elsewhere `splat` over an inpainted background."""
    rendering = render_splat(splat, camera)
    alpha = rendering.alpha.numpy()
    plate = inpaint_push_pull(
        to_float32(photo), ~dilate_mask(alpha > _PLATE_ALPHA_THRESHOLD, _PLATE_DILATION)
    )
    composite = to_uint8(rendering.image.numpy() + (1 - alpha[..., None]) * plate)
    return np.where(photo_mask[..., None], photo, composite)
