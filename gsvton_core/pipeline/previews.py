"""Renders previews of a splat: video frames, image batches and before/after comparisons."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch

from ..anchors.forearm import Forearm
from ..errors import TryOnError
from ..imaging.resample import downscale_image, to_uint8
from ..render import get_render_device, render_image, render_sequence, render_splat
from ..render.renderer import Colour
from ..runtime import Runtime, track_progress
from ..scene.camera import DOWN_AXIS, Camera
from ..scene.orbit import build_foreground_orbit_cameras, compute_orbit_angles
from ..scene.splat import Splat
from ..scene.subject import Label, Subject
from ..scene.views import Views
from ..subject.label_preview import draw_masks_preview
from .defaults import BACKGROUND_GREY, TURNTABLE_FRAME_COUNT, TURNTABLE_SIZE

BACKGROUND = BACKGROUND_GREY, BACKGROUND_GREY, BACKGROUND_GREY
_MAX_RENDERED_PIXELS = 400_000_000  # 8 GB of float32 colour, alpha and depth
_MAX_PHOTO_PIXELS = 100_000_000  # 1.2 GB of float32 RGB
_CLOSE_UP_YAWS = 0.0, 45.0, 180.0  # degrees: front, three-quarter and back
_POSTER_SIZE = 480, 720  # pixels; portrait, for a standing person
_CLOSE_UP_SIZE = 560, 700  # pixels per view
_CLOSE_UP_PITCH = 3.0  # degrees; a nearly level camera
_HEAD_MARGIN = 0.15  # metres above the ears, to include the top of the head
_BOTTOM_MARGIN = 0.2  # metres below the hips or ankles, to include the hem or the feet
_WRIST_RADIUS = 0.13  # metres; excludes the rest of the body, which could occlude the wrist
_WRIST_IMAGE_SIDE = 420  # pixels per view
_WRIST_VIEW_EXTENT = 0.15  # metres; frames the accessory and part of the forearm
_WRIST_ANGLES = [0, 45, -80]  # degrees around the forearm: dorsal, oblique and side
_CONTACT_HEIGHT = 480  # pixels
_CONTACT_PHOTO_COUNT = 4
_MAX_MASK_PREVIEWS = 8  # images; more would be too small to inspect
_MAX_MASK_ROW_SIDE = 2048  # pixels; bounds the size of the preview
_DEPTH_VALUE_RANGE = 0.9  # below 1, so that the farthest surface differs from empty pixels
_MIN_DEPTH_RANGE = 1e-6  # scene units; avoids division by zero


def render_frames(
    splat: Splat, cameras: Sequence[Camera], background: Colour, runtime: Runtime
) -> Iterator[np.ndarray]:
    """Yield uint8 RGB (H, W, 3) of `splat` for each of `cameras`, and report progress."""
    frames = render_sequence(splat.to(get_render_device(runtime)), cameras, background)
    runtime.report_progress("Rendering", 0, len(cameras))
    for done, frame in enumerate(frames, start=1):
        runtime.report_progress("Rendering", done, len(cameras), frame.view)
        yield frame


def list_turntable_angles() -> list[tuple[float, float]]:
    """Return the (yaw, pitch) in degrees of each frame of a full turntable."""
    return compute_orbit_angles(TURNTABLE_FRAME_COUNT)


def create_turntable_cameras(
    points: np.ndarray, size: tuple[int, int] = TURNTABLE_SIZE
) -> list[Camera]:
    """Return cameras of `size` (width, height) that orbit the foreground of `points` (N, 3)."""
    return build_foreground_orbit_cameras(points, list_turntable_angles(), *size)


def create_subject_turntable(
    subject: Subject, size: tuple[int, int] = TURNTABLE_SIZE
) -> list[Camera]:
    """Return cameras of `size` (width, height) around `subject`, within the captured yaw range."""
    angles = subject.coverage.compute_turntable_angles(TURNTABLE_FRAME_COUNT)
    return subject.create_orbit_cameras(subject.sample_person_points(), angles, *size)


def render_poster(subject: Subject) -> np.ndarray:
    """Return an (H, W, 3) uint8 front view of `subject`, at the first turntable frame's angle."""
    angles = subject.coverage.compute_turntable_angles(1)
    (camera,) = subject.create_orbit_cameras(subject.sample_person_points(), angles, *_POSTER_SIZE)
    return render_image(subject.splat, camera, BACKGROUND)


def render_close_up_row(subject: Subject, category: str = "upper") -> np.ndarray:
    """Return three views of `subject` within the captured yaw range, side by side, as uint8 RGB.

    The views span head to thigh if `category` is "upper", and head to feet otherwise.
    """
    skeleton = subject.skeleton
    top_point = skeleton.get_midpoint("EAR") - _HEAD_MARGIN * DOWN_AXIS
    bottom_point = (
        skeleton.get_midpoint("HIP" if category == "upper" else "ANKLE")
        + _BOTTOM_MARGIN * DOWN_AXIS
    )
    angles = [(yaw, _CLOSE_UP_PITCH) for yaw in subject.coverage.distribute_yaws(_CLOSE_UP_YAWS)]
    cameras = subject.create_orbit_cameras(
        np.array([top_point, bottom_point]), angles, *_CLOSE_UP_SIZE
    )
    return np.hstack(list(render_sequence(subject.splat, cameras, BACKGROUND)))


def render_wrist_row(subject: Subject, forearm: Forearm) -> np.ndarray:
    """Return dorsal, oblique and side views of the wrist of `forearm` as one uint8 RGB image.

    The fingers point to the right.
    """
    distances = np.linalg.norm(subject.splat.positions.numpy() - forearm.origin, axis=1)
    wrist_splat = subject.splat.select(distances < _WRIST_RADIUS)
    cameras = (
        forearm.create_camera(angle, _WRIST_IMAGE_SIDE, _WRIST_VIEW_EXTENT, forearm.axial_offset)
        for angle in np.radians(_WRIST_ANGLES)
    )
    return np.hstack([render_image(wrist_splat, camera, BACKGROUND) for camera in cameras])


def render_comparison(before: Subject, after: Subject, category: str) -> np.ndarray:
    """Return a uint8 RGB image with the close-ups of `before` above those of `after`."""
    return np.vstack([render_close_up_row(before, category), render_close_up_row(after, category)])


def build_photo_row(views: Views) -> np.ndarray:
    """Return a few evenly sampled photos of `views`, side by side, as uint8 RGB."""
    views_and_widths = (
        (view, _CONTACT_HEIGHT * view.camera.width // view.camera.height)
        for view in views.sample_evenly(_CONTACT_PHOTO_COUNT)
    )
    return np.hstack(
        [view.photo.read(width, _CONTACT_HEIGHT)[..., :3] for view, width in views_and_widths]
    )


def draw_mask_row(images: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Return the first few `images` side by side, with `masks` overlaid, as uint8 RGB."""
    pairs = list(zip(images, masks, strict=True))[:_MAX_MASK_PREVIEWS]
    row = np.hstack([draw_masks_preview(image, {Label.UPPER: mask}) for image, mask in pairs])
    return to_uint8(downscale_image(row, _MAX_MASK_ROW_SIDE) / 255)


def render_batch(
    splat: Splat, cameras: Sequence[Camera], background: Colour, runtime: Runtime, has_depth: bool
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]:
    """Return colour (N, H, W, 3), alpha and inverted depth (N, H, W) of `splat`, in 0 to 1.

    Inverted depth is 1 at the nearest surface of the batch, 0.1 at the farthest and 0 where empty.
    It is None unless `has_depth` is set. All `cameras` must have the same resolution.
    """
    check_batch_size(cameras)
    shape = len(cameras), cameras[0].height, cameras[0].width
    images, alpha = torch.empty(*shape, 3), torch.empty(shape)
    depth = torch.empty(shape) if has_depth else None
    device_splat = splat.to(get_render_device(runtime))
    runtime.report_progress("Rendering", 0, len(cameras))
    for index, camera in enumerate(cameras):
        frame = render_splat(device_splat, camera, background=background, median_depth=has_depth)
        images[index], alpha[index] = frame.image, frame.alpha
        if depth is not None and frame.median_depth is not None:
            depth[index] = frame.median_depth
        preview = partial(to_uint8, images[index].numpy())
        runtime.report_progress("Rendering", index + 1, len(cameras), preview)
    if depth is not None:
        _invert_depth(depth)
    return images.clamp_(0, 1), alpha, depth


def check_batch_size(cameras: Sequence[Camera]) -> None:
    """Raise `TryOnError` if the frames of `cameras` would not fit in memory as float images."""
    count, width, height = len(cameras), cameras[0].width, cameras[0].height
    if count * width * height > _MAX_RENDERED_PIXELS:
        raise TryOnError(
            f"{count} frames of {width} x {height} would not fit in memory. Ask for fewer "
            f"or smaller ones, up to {_MAX_RENDERED_PIXELS // 10**6} megapixels in all."
        )


def _invert_depth(depth: torch.Tensor) -> None:
    """Map `depth` (N, H, W) in place to the inverted depth of `render_batch`."""
    near = min(float(array.min(where=array > 0, initial=np.inf)) for array in depth.numpy())
    depth_range = max(float(depth.max()) - near, _MIN_DEPTH_RANGE)
    for depth_map in depth:
        inverted_depth = 1 - _DEPTH_VALUE_RANGE * (depth_map - near) / depth_range
        depth_map.copy_(torch.where(depth_map > 0, inverted_depth, 0))


def load_photo_batch(views: Views, max_side: int, runtime: Runtime) -> torch.Tensor:
    """Return the photos of `views` as (N, H, W, 3) float32 in 0 to 1.

    All photos get the first photo's aspect ratio, and are downscaled to fit both `max_side` pixels
    and a limit on the total pixel count.
    """
    first_camera = views.views[0].camera
    max_scale = np.sqrt(_MAX_PHOTO_PIXELS / (len(views) * first_camera.width * first_camera.height))
    output_camera = first_camera.limit_resolution(
        min(max_side, max_scale * max(first_camera.width, first_camera.height))
    )
    batch = np.empty((len(views), output_camera.height, output_camera.width, 3), np.float32)
    for image, view in zip(batch, track_progress(views.views, "Loading", runtime), strict=True):
        image[:] = view.photo.read(output_camera.width, output_camera.height)[..., :3]
    return torch.from_numpy(batch).div_(255)
