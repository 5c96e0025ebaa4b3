"""Cuts an accessory out of its photo, with no backdrop colour in its edge."""

from dataclasses import dataclass

import numpy as np

from ..imaging.opencv import import_opencv
from ..imaging.resample import inpaint_push_pull
from ..runtime import Runtime
from ..segmentation.cutout import crop_cutout
from ..segmentation.product_image import (
    WORKING_SIDE,
    ProductSegmenter,
    open_product_image,
)
from .accessory_mask import segment_accessory

_PADDING = 4  # pixels; leaves space for the feathered edge
_WATCH_WORKING_SIDE = 512  # pixels, for segmentation; unlike jewellery, a watch has no thin parts


_PIXELS_PER_EROSION_STEP = 900  # of the longer side; the mixed edge widens with resolution
_MIN_INTERIOR_FRACTION = 0.5  # left after erosion; less indicates a thin structure
_THIN_FEATHER_SIGMA, _FEATHER_SIGMA = 0.6, 1.3  # pixels
_ALPHA_GAIN, _ALPHA_BIAS = 2.5, 1.2  # sharpen the feathered edge and move it inward
_FILL_SIDE = 300  # pixels; the colours outside the outline are filled at up to this resolution


@dataclass(frozen=True, eq=False)
class AccessoryCutout:
    """A padded crop of a product photo, with the product's mask."""

    image: np.ndarray  # (H, W, 3) float32, 0 to 1
    mask: np.ndarray  # (H, W) bool, without the gaps

    def to_defringed_rgba(self) -> np.ndarray:
        """Return float32 RGBA whose edge pixels hold no backdrop colour, which would be a fringe.

        The product's colours extend beyond its outline.
        """
        cv2, mask = import_opencv(), self.mask
        kernel_size = 3 + 2 * (max(mask.shape) // _PIXELS_PER_EROSION_STEP)
        interior_mask = cv2.erode(mask.view(np.uint8), np.ones((kernel_size,) * 2, np.uint8)) > 0
        # Erosion would destroy a thin structure such as a chain.
        is_thin = interior_mask.sum() < _MIN_INTERIOR_FRACTION * mask.sum()
        alpha = cv2.GaussianBlur(
            mask.astype(np.float32), (0, 0), _THIN_FEATHER_SIGMA if is_thin else _FEATHER_SIGMA
        )
        if is_thin:
            interior_mask = mask
        else:
            alpha = (_ALPHA_GAIN * alpha - _ALPHA_BIAS).clip(0, 1)
        cells = (slice(None, None, 1 + max(mask.shape) // _FILL_SIDE),) * 2
        filled = cv2.resize(
            inpaint_push_pull(self.image[cells], interior_mask[cells]), mask.shape[::-1]
        )
        cv2.copyTo(self.image, interior_mask.view(np.uint8), filled)
        return cv2.merge([filled, alpha])


def extract_accessory_cutout(
    photo: np.ndarray, name: str, kind: str, mask: np.ndarray | None, runtime: Runtime | None
) -> AccessoryCutout:
    """Return the largest accessory of `kind` in the uint8 `photo`, by the shared segmentation.

    `mask` (H, W) is an optional foreground mask. With a `runtime`, SAM separates the accessory from
    a styled backdrop.
    """
    segmenter = ProductSegmenter(runtime) if runtime else None
    working_side = _WATCH_WORKING_SIDE if kind == "watch" else WORKING_SIDE
    product = open_product_image(photo, name, mask, segmenter, working_side)
    cutout = crop_cutout(product, segment_accessory(product, kind), kind)
    cv2 = import_opencv()
    return AccessoryCutout(
        cv2.copyMakeBorder(cutout.image, *[_PADDING] * 4, cv2.BORDER_REPLICATE),
        np.pad(cutout.mask, _PADDING),
    )
