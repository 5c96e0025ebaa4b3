"""Aligned before and after images for the comparison viewer, and their differences."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import TryOnError
from ..imaging.colour import max_abs_channel_difference
from ..imaging.resample import downscale_image, resize_image, to_uint8
from ..render import get_render_device, render_sequence
from ..runtime import Runtime, track_progress
from ..scene.camera import Camera
from ..scene.subject import Subject
from ..scene.views import compute_digest
from .compare_framing import create_comparison_cameras
from .previews import BACKGROUND

MAX_FRAME_COUNT = 120
_MAX_IMAGE_SIDE = 2048
_MAX_CACHED_FRAMINGS = 2  # per subject; the default 36 frames of one take 70 MB

_NOISE_LEVEL = 16  # of 255; compression and resampling change a pixel by less
_OUTLIER_FRACTION = 0.01  # of a change's magnitude, left outside its bounds on each side
# Fractions of the largest change in any frame: to open at the default frame, and to count as
# visible. A top seen from the side has about half the area that it has from the front.
_DEFAULT_FRAME_FRACTION = 0.7
_VISIBLE_FRACTION = 0.3
# Fractions of the image's width: a change this wide is recognisable from its right half, and the
# divider stays this far left of a narrower one, so that its handle does not cover it.
_MIN_DIVISIBLE_WIDTH = 0.4
_DIVIDER_CLEARANCE = 0.05
_CROP_SCALE = 4  # a close-up's size over the change's, which keeps the hand near a watch in view
_MIN_CROP_SIDE = 512  # pixels along the longer side; fewer look blurred at the node's size

type _CropWindow = tuple[
    float, float, float
]  # left, top and size, as fractions of an image's sides
_FULL_WINDOW: _CropWindow = 0.0, 0.0, 1.0


@dataclass(frozen=True, eq=False)
class Comparison:
    pairs: Iterable[tuple[np.ndarray, np.ndarray]]  # (H, W, 3) uint8, computed lazily
    default_index: int = 0  # index of the frame that the viewer opens at
    is_cyclic: bool = True


@dataclass(frozen=True)
class Change:
    """The difference between two images. Coordinates are fractions of the image size."""

    magnitude: float = 0.0
    left: float = 0.0
    median_x: float = 0.5
    right: float = 1.0
    top: float = 0.0
    bottom: float = 1.0

    @property
    def split(self) -> float:
        """The divider's x fraction that reveals this change, with the after image on its right."""
        if self.right - self.left >= _MIN_DIVISIBLE_WIDTH:
            return self.median_x
        return max(0.0, self.left - _DIVIDER_CLEARANCE)


def measure_change(before: np.ndarray, after: np.ndarray) -> Change:
    """Return the magnitude and bounds of the difference between `before` and `after`.

    Both are (H, W, 3) uint8 images.
    """
    # Unsigned arithmetic throughout: a wider type would triple the time.
    differences = np.maximum(before, after) - np.minimum(before, after)
    weights = np.maximum(max_abs_channel_difference(differences), _NOISE_LEVEL) - _NOISE_LEVEL
    column_sums, row_sums = (weights.sum(axis, np.uint32) for axis in (0, 1))
    if not (magnitude := float(row_sums.sum())):
        return Change()

    def compute_quantiles(profile: np.ndarray) -> list[float]:
        targets = magnitude * np.array([_OUTLIER_FRACTION, 0.5, 1 - _OUTLIER_FRACTION])
        return ((np.searchsorted(profile.cumsum(), targets) + 0.5) / len(profile)).tolist()

    left, median_x, right = compute_quantiles(column_sums)
    top, _, bottom = compute_quantiles(row_sums)
    return Change(magnitude, left, median_x, right, top, bottom)


def choose_first_frame(changes: Sequence[Change], default_index: int) -> int:
    """Return `default_index`, or the index of the largest of `changes` if that is much larger."""
    magnitudes = np.array([change.magnitude for change in changes])
    is_clear = magnitudes[default_index] >= _DEFAULT_FRAME_FRACTION * magnitudes.max()
    return default_index if is_clear else int(magnitudes.argmax())


def list_divider_positions(changes: Sequence[Change]) -> list[float | None]:
    """Return a divider position for each of `changes`, or None if the frame hides the change."""
    min_magnitude = _VISIBLE_FRACTION * max(change.magnitude for change in changes)
    return [change.split if change.magnitude >= min_magnitude else None for change in changes]


def compare_subjects(
    before: Subject, after: Subject, frame_count: int, is_close_up: bool, runtime: Runtime
) -> Comparison:
    """Render `before` and `after` at `frame_count` captured yaws; the default is the front view."""
    coverage = after.coverage
    yaws = np.array(
        coverage.distribute_yaws(np.linspace(0, 360, frame_count, endpoint=False).tolist())
    )
    cameras = create_comparison_cameras(before, after, yaws.tolist(), is_close_up)
    before_frames = before.get_or_compute(_FrameCache, _FrameCache).get_or_render(
        before, cameras, runtime
    )
    pairs = zip(before_frames, _iter_frames(after, cameras, "Rendering", runtime), strict=True)
    return Comparison(pairs, int(np.abs(yaws).argmin()), coverage.is_full_circle)


class _FrameCache:
    """The frames of one subject, for the sets of cameras that were most recently used."""

    def __init__(self) -> None:
        self._frames_by_digest: dict[str, list[np.ndarray]] = {}

    def get_or_render(
        self, subject: Subject, cameras: Sequence[Camera], runtime: Runtime
    ) -> list[np.ndarray]:
        digest = compute_digest(*(camera.parameter_vector for camera in cameras))
        frames = self._frames_by_digest.pop(digest, None) or list(
            _iter_frames(subject, cameras, "Rendering the original", runtime)
        )
        entries = [*self._frames_by_digest.items(), (digest, frames)]
        self._frames_by_digest = dict(entries[-_MAX_CACHED_FRAMINGS:])
        return frames


def _iter_frames(
    subject: Subject, cameras: Sequence[Camera], stage: str, runtime: Runtime
) -> Iterator[np.ndarray]:
    frames = render_sequence(subject.splat.to(get_render_device(runtime)), cameras, BACKGROUND)
    for _, frame in zip(track_progress(cameras, stage, runtime), frames, strict=True):
        yield frame


def compare_images(
    before: Sequence[np.ndarray], after: Sequence[np.ndarray], is_close_up: bool, runtime: Runtime
) -> Comparison:
    """Return the comparison of `before` and `after`, each (H, W, C) float images in 0 to 1.

    A single image is broadcast against a batch.
    """
    pair_count = max(len(before), len(after))
    if {len(before), len(after)} - {1, pair_count}:
        raise TryOnError(
            f"'before' has {len(before)} images and 'after' has {len(after)}. Give each the "
            "same number, or one of them a single image."
        )

    def create_pair(
        index: int, window: _CropWindow = _FULL_WINDOW
    ) -> tuple[np.ndarray, np.ndarray]:
        before_image, after_image = (
            batch[index % len(batch)][..., :3] for batch in (before, after)
        )
        if window != _FULL_WINDOW:
            # Resize to one size first, so that both crops round to the same pixels.
            before_image, after_image = (
                _crop_image(
                    resize_image(before_image, after_image.shape[1], len(after_image)), window
                ),
                _crop_image(after_image, window),
            )
        after_image = downscale_image(after_image, _MAX_IMAGE_SIDE)
        return to_uint8(
            resize_image(before_image, after_image.shape[1], len(after_image))
        ), to_uint8(after_image)

    indices = (
        np.linspace(0, pair_count - 1, min(pair_count, MAX_FRAME_COUNT))
        .round()
        .astype(int)
        .tolist()
    )
    window = _FULL_WINDOW
    if is_close_up:
        stage = "Finding the change"
        changes = [
            measure_change(*create_pair(index)) for index in track_progress(indices, stage, runtime)
        ]
        window = _choose_window(changes, max(after[0].shape[:2]))
    return Comparison(
        create_pair(index, window) for index in track_progress(indices, "Comparing", runtime)
    )


def _choose_window(changes: Sequence[Change], longest_side: int) -> _CropWindow:
    """Return a crop window with the images' aspect ratio that contains all `changes`."""
    nonzero_changes = [change for change in changes if change.magnitude]
    if not nonzero_changes:
        return _FULL_WINDOW
    min_corner = np.min([(change.left, change.top) for change in nonzero_changes], axis=0)
    max_corner = np.max([(change.right, change.bottom) for change in nonzero_changes], axis=0)
    size = min(
        1.0,
        max(_CROP_SCALE * float((max_corner - min_corner).max()), _MIN_CROP_SIDE / longest_side),
    )
    left, top = np.clip((min_corner + max_corner - size) / 2, 0, 1 - size).tolist()
    return left, top, size


def _crop_image(image: np.ndarray, window: _CropWindow) -> np.ndarray:
    (left, top, size), (height, width) = window, image.shape[:2]
    row, column = int(top * height), int(left * width)
    return image[row : row + math.ceil(size * height), column : column + math.ceil(size * width)]
