"""An image that a splat should reproduce, and the loss against it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from ..imaging.resample import resize_image
from ..render import render_splat
from ..scene.camera import Camera
from ..scene.splat import Splat
from .pixel_loss import TargetTensors, compute_pixel_loss

_CROP_MARGIN = 12  # pixels of background kept around the person
MIN_PERSON_ALPHA = 128  # of 255; defines the outline
_BACKGROUND_ALPHA = 64  # of 255; a pixel with a lower alpha is background


@dataclass(frozen=True, eq=False)
class Comparison:
    """A render, the image that it should match, and the loss between them."""

    foreground: torch.Tensor  # (H, W, 3), the render's colours, premultiplied by `alpha`
    alpha: torch.Tensor  # (H, W), of the render
    gain: torch.Tensor  # (3,), multiplies `foreground`
    target: TargetTensors
    loss: torch.Tensor  # L1, summed over pixels so that each has the same weight in any crop

    @cached_property
    def image(self) -> torch.Tensor:
        """The render (H, W, 3), composited over the target's background."""
        return self.target.composite_render(self.foreground * self.gain, self.alpha)

    @property
    def target_image(self) -> torch.Tensor:
        """The photo (H, W, 3), 0 to 1, which equals `image` at ignored pixels."""
        photo = self.target.photo / 255
        return photo.where(self.target.has_colour[..., None], self.image.detach())

    @property
    def alpha_residual(self) -> torch.Tensor:
        """The render's alpha (H, W) minus the target's."""
        return self.alpha.sub(self.target.alpha, alpha=1 / 255)


@dataclass(frozen=True, eq=False)
class Target:
    """One view's supervision. Images are uint8, to limit the memory use of a long capture."""

    camera: Camera
    photo: np.ndarray  # (H, W, 3)
    background: np.ndarray  # (H, W, 3), visible where the splat is transparent
    alpha: np.ndarray  # (H, W)
    unknown_mask: np.ndarray  # (H, W) boolean, excluded from the alpha loss
    uncropped_camera: Camera  # its pixels outside the crop count as background
    ignore_mask: np.ndarray | None = None  # (H, W) boolean, excluded from the colour loss

    @staticmethod
    def from_person_crop(
        camera: Camera,
        photo: np.ndarray,
        background: np.ndarray,
        alpha: np.ndarray,
        unknown_mask: np.ndarray,
        ignore_mask: np.ndarray | None = None,
    ) -> Target:
        """Return a target cropped to the non-zero `alpha` and `unknown_mask`, with a margin.

        If both are empty, the whole image is kept.
        """
        person_mask = (alpha > 0) | unknown_mask
        rows, columns = np.nonzero(person_mask if person_mask.any() else ~person_mask)
        left, top = (max(int(coords.min()) - _CROP_MARGIN, 0) for coords in (columns, rows))
        right = min(int(columns.max()) + _CROP_MARGIN, camera.width)
        bottom = min(int(rows.max()) + _CROP_MARGIN, camera.height)
        uncropped_target = Target(
            camera, photo, background, alpha, unknown_mask, camera, ignore_mask
        )
        return uncropped_target.crop(slice(top, bottom), slice(left, right))

    def crop(self, rows: slice, columns: slice) -> Target:
        """Return a copy cropped to `rows` and `columns`, which need an explicit start and stop."""
        camera = self.camera.crop(columns.start, rows.start, columns.stop, rows.stop)
        photo, background, alpha, unknown_mask = (
            image[rows, columns].copy()
            for image in (self.photo, self.background, self.alpha, self.unknown_mask)
        )
        ignore_mask = None if self.ignore_mask is None else self.ignore_mask[rows, columns].copy()
        return Target(
            camera, photo, background, alpha, unknown_mask, self.uncropped_camera, ignore_mask
        )

    def downscale(self, factor: float) -> Target:
        """Return the target with each side multiplied by `factor`, or itself if that is 1."""
        if factor == 1:
            return self
        size = [max(round(factor * side), 1) for side in (self.camera.width, self.camera.height)]
        photo, background, alpha = (
            resize_image(image, *size).round().astype(np.uint8, order="C")
            for image in (self.photo, self.background, self.alpha)
        )
        return Target(
            self.camera.resize(*size),
            photo,
            background,
            alpha,
            resize_image(self.unknown_mask, *size) > 0.5,
            self.uncropped_camera,
            None if self.ignore_mask is None else resize_image(self.ignore_mask, *size) > 0,
        )

    def classify_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return boolean masks (N,) of the `points` on the background and in view, unoccluded."""
        index, _, in_crop = self.camera.project_to_indices(points)
        in_view = self.uncropped_camera.project_to_indices(points)[2]
        if self.ignore_mask is not None:
            in_view &= ~(in_crop & self.ignore_mask.ravel()[index])
        is_background = ((self.alpha < _BACKGROUND_ALPHA) & ~self.unknown_mask).ravel()
        return in_view & (is_background[index] | ~in_crop), in_view

    def compare_render(
        self, splat: Splat, gain: torch.Tensor | None = None, weights: torch.Tensor | None = None
    ) -> Comparison:
        """Render `splat` from this camera and return the render with its differentiable loss.

        `gain` (3,) multiplies the colours of `splat`, and `weights` (H, W) the loss of each pixel.
        """
        tensors = self._load_tensors(splat.positions.device)
        rendering = render_splat(splat, self.camera)
        foreground, alpha = rendering.image, rendering.alpha
        gain = alpha.new_ones(3) if gain is None else gain
        weights = torch.ones_like(alpha) if weights is None else weights
        loss = compute_pixel_loss(foreground, alpha, gain, weights, tensors)
        return Comparison(foreground, alpha, gain, tensors, loss)

    @cached_property
    def _tensors_by_device(self) -> dict[torch.device, TargetTensors]:
        return {}

    # Tensors that are created in inference mode cannot be used in a later backward pass.
    @torch.inference_mode(False)
    def _load_tensors(self, device: torch.device) -> TargetTensors:
        """Return the images on `device`. They are uploaded only on the first call."""
        if device not in self._tensors_by_device:
            is_ignored = np.zeros_like(self.unknown_mask)
            has_colour = ~(is_ignored if self.ignore_mask is None else self.ignore_mask)
            images = self.photo, self.background, self.alpha, has_colour, ~self.unknown_mask
            self._tensors_by_device[device] = TargetTensors(
                *(torch.from_numpy(image).to(device) for image in images)
            )
        return self._tensors_by_device[device]


def subsample_evenly[Item](items: Sequence[Item], max_count: int) -> Sequence[Item]:
    """Return every k-th of `items`, for the smallest k that leaves at most `max_count` items."""
    return items[:: max(-(-len(items) // max_count), 1)]
