"""A product photo at the working resolution, with the evidence that segmentation shares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import TryOnError
from ..imaging.background import PlainBackground, fit_plain_background
from ..imaging.masks import get_bounding_box, keep_largest_component, make_border_mask
from ..imaging.resample import downscale_image, resize_image, to_uint8
from ..models.sam import INPUT_MULTIPLE, ImageEmbedding, Segmenter
from ..runtime import Runtime

WORKING_SIDE = 768  # pixels along the longer side; resolves a strap of 3 mm on a dress
# SAM's input, in pixels. On a studio backdrop, colour gives the edges, so it may be coarser.
_SAM_INPUT_AREA, _COARSE_INPUT_AREA = 512 * 384, 384 * 288
_MAX_STUDIO_NOISE = 0.016  # RGB, 0 to 1; a wall or a sheet at home is less even
_MAX_SAM_ASPECT_RATIO = 2.0  # a longer photo is stretched to this
_STAGE = "Cutting out the product"
# Fractions of the shorter side.
_BORDER_THICKNESS, _CORNER_SIZE = 0.015, 0.08
_MAX_FRAME_FRACTION, _MAX_FRAME_VARIATION = 0.025, 0.02  # of the photo's size; RGB, 0 to 1
_MIN_MASK_FRACTION = 0.004  # of the photo, for each class; a mask with less is blank
_MIN_RECTANGLE_FILL = 0.985  # of the bounding box; rounded corners remove about 1%


class ProductSegmenter:
    """SAM for product photos. If it cannot be loaded, the user is notified once."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._segmenter = runtime, Segmenter(runtime)
        self.is_unavailable = False

    def encode_image(self, image: np.ndarray, area: int) -> ImageEmbedding | None:
        """Return the embedding of uint8 RGB `image` at about `area` pixels; None without SAM."""
        if self.is_unavailable:
            return None
        ratio = np.clip(
            image.shape[1] / len(image), 1 / _MAX_SAM_ASPECT_RATIO, _MAX_SAM_ASPECT_RATIO
        )
        width, height = (
            INPUT_MULTIPLE * round(np.sqrt(area * factor) / INPUT_MULTIPLE)
            for factor in (ratio, 1 / ratio)
        )
        report_progress = self._runtime.report_progress
        try:
            embedding = self._segmenter.encode_image(
                image, lambda: report_progress(_STAGE, 0, 1), (width, height)
            )
        except TryOnError as error:
            self.is_unavailable = True
            self._runtime.notify(f"{error} Until then, a backdrop is told by its colours alone.")
            return None
        report_progress(_STAGE, 1, 1)
        return embedding


@dataclass(frozen=True, eq=False)
class ProductImage:
    name: str
    photo: np.ndarray  # uint8 RGB or RGBA, at full resolution
    image: np.ndarray  # float32 RGB from 0 to 1, at the working resolution
    given_mask: np.ndarray | None  # from the user or the alpha channel, at the working resolution
    segmenter: ProductSegmenter | None

    @cached_property
    def pixels(self) -> np.ndarray:
        """`image` as uint8."""
        return to_uint8(self.image)

    @cached_property
    def embedding(self) -> ImageEmbedding | None:
        """SAM's embedding, or None without a segmenter."""
        return self.segmenter.encode_image(self.pixels, _SAM_INPUT_AREA) if self.segmenter else None

    def encode_coarsely(self) -> ImageEmbedding | None:
        """Return an embedding that resolves the product's outline, but not its parts."""
        return (
            self.segmenter.encode_image(self.pixels, _COARSE_INPUT_AREA) if self.segmenter else None
        )

    @cached_property
    def backdrop(self) -> PlainBackground | None:
        """The smooth backdrop, or None if the backdrop is cluttered."""
        border = make_border_mask(self.image.shape, _BORDER_THICKNESS)
        # A tightly cropped product touches the border, but seldom its corners.
        inner = ~make_border_mask(self.image.shape, _CORNER_SIZE)
        corners = border & ~inner.any(0) & ~inner.any(1, keepdims=True)
        return fit_plain_background(self.image, border) or fit_plain_background(self.image, corners)

    @property
    def has_studio_backdrop(self) -> bool:
        return self.backdrop is not None and self.backdrop.noise < _MAX_STUDIO_NOISE

    def crop_photo(self, box: tuple[slice, slice]) -> np.ndarray:
        """Return the part of `photo` inside `box`, the rows and columns of `image`."""
        scales = np.divide(self.photo.shape[:2], self.image.shape[:2])
        rows, columns = (
            slice(round(span.start * scale), round(span.stop * scale))
            for span, scale in zip(box, scales, strict=True)
        )
        return self.photo[rows, columns]


def open_product_image(
    photo: np.ndarray,
    name: str,
    mask: np.ndarray | None = None,
    segmenter: ProductSegmenter | None = None,
    working_side: int = WORKING_SIDE,
) -> ProductImage:
    """Prepare the uint8 RGB or RGBA `photo`. `mask`, of either polarity, overrides its alpha.

    A rectangular mask is a margin around an opaque photo, so the photo is cropped to it.
    """
    working = downscale_image(photo, working_side) / 255
    height, width = working.shape[:2]
    given_mask = None
    if mask is not None and not _is_blank(binary := resize_image(mask, width, height) > 0.5):
        given_mask = max(binary, ~binary, key=_score_as_product)
    elif working.shape[2] == 4 and (working[..., 3] < 0.5).mean() > _MIN_MASK_FRACTION:
        given_mask = working[..., 3] > 0.5
    if given_mask is None:
        _paint_over_frame(working)
    product = ProductImage(
        name, photo, np.ascontiguousarray(working[..., :3]), given_mask, segmenter
    )
    if given_mask is None or not given_mask.any():
        return product
    box = get_bounding_box(given_mask, -1)  # without the antialiased edge
    if given_mask[box].size and given_mask[box].mean() > _MIN_RECTANGLE_FILL:
        return open_product_image(
            product.crop_photo(box)[..., :3], name, None, segmenter, working_side
        )
    return product


def _paint_over_frame(image: np.ndarray) -> None:
    """Replace any thin, even strip along an edge of `image` with the even line inside it."""
    for rotation_count in range(4):
        lines = np.rot90(image, rotation_count)
        lines = lines[: round(_MAX_FRAME_FRACTION * len(lines)) + 1]
        if np.ptp(lines[[0, -1]], axis=1).max() < _MAX_FRAME_VARIATION:
            is_even = np.ptp(lines, axis=1).max(1) < _MAX_FRAME_VARIATION
            lines[is_even] = lines[-1]


def _is_blank(mask: np.ndarray) -> bool:
    return not _MIN_MASK_FRACTION / 4 < mask.mean() < 1 - _MIN_MASK_FRACTION


def _score_as_product(mask: np.ndarray) -> float:
    """Return a score that is higher for a product than for its complement.

    A product is connected, central and off the border. A tight crop breaks the last property, but
    then splits the backdrop into pieces.
    """
    centrality = np.outer(*map(np.hanning, mask.shape))[mask].mean()
    connectedness = keep_largest_component(mask).sum() / mask.sum()
    border_fraction = mask[make_border_mask(mask.shape, _BORDER_THICKNESS)].mean()
    return float(centrality + connectedness - border_fraction)
