"""Finds, recognises and cuts out each garment in one product photo."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..errors import TryOnError
from ..imaging.masks import compute_iou, get_bounding_box
from ..models.siglip import ImageEncoder
from ..runtime import Runtime
from ..segmentation.cluttered_background import separate_legs
from ..segmentation.cutout import Cutout, crop_cutout
from ..segmentation.hanger import remove_clip_hanger, remove_hanger
from ..segmentation.product_image import ProductImage, ProductSegmenter, open_product_image
from ..segmentation.product_mask import find_product_mask
from ..segmentation.worn_garment import (
    close_open_front,
    detect_wearer,
    segment_cropped_wearer,
    segment_worn_garment,
)
from .prompts import NOT_A_GARMENT
from .recognition import Recognition, combine_recognitions, recognize_image

_STAGE = "Recognising the garment"
_MIN_SECOND_FRACTION = 0.35  # of the largest object's area; a smaller one is a tag or a swatch
_MIN_SYMMETRY = 0.6  # IoU of a mask with its mirror image
_MIN_HANGER_PROBABILITY = 0.15  # looking for a hanger that is not there is harmless
_MARGIN_FRACTION = 0.1  # of a cut-out's size, as a white margin for its recognition


class NotAGarmentError(TryOnError):
    """The photo shows something else. `confidence` is the probability of that."""

    def __init__(self, message: str, confidence: float) -> None:
        super().__init__(message)
        self.confidence = confidence


@dataclass(frozen=True, eq=False)
class ProductPhoto:
    image: np.ndarray  # uint8 RGB or RGBA
    name: str
    mask: np.ndarray | None = None  # (H, W), 0 to 1, of either polarity


@dataclass(frozen=True, eq=False)
class FoundGarment:
    cutout: Cutout
    recognition: Recognition | None


class PhotoReader:
    """Holds the models between photos. If one cannot be loaded, the user is notified once."""

    def __init__(self, runtime: Runtime, uses_models: bool = True) -> None:
        self._runtime, self._lacks_encoder = runtime, False
        self._segmenter = ProductSegmenter(runtime) if uses_models else None
        self._encoder = ImageEncoder(runtime) if uses_models else None

    @property
    def lacks_model(self) -> bool:
        """Whether a model that a photo needed could not be loaded."""
        return self._lacks_encoder or bool(self._segmenter and self._segmenter.is_unavailable)

    def find_garments(self, photo: ProductPhoto, category: str | None) -> list[FoundGarment]:
        """Return the garments in `photo`, from left to right.

        If `category` is None, raises `NotAGarmentError` for a photo of something else.
        """
        product = open_product_image(photo.image, photo.name, photo.mask, self._segmenter)
        is_masked = product.given_mask is not None
        recognition = None if is_masked else self._recognize(product.image)
        if category is None:
            _require_garment(recognition, photo.name)
        masks = _split_objects(find_product_mask(product, "garment"))
        cutouts = [crop_cutout(product, mask) for mask in masks]
        recognitions = [recognition]
        if is_masked or len(masks) > 1:
            recognitions = [self._recognize(_place_on_white(cutout)) for cutout in cutouts]
        if category is None and is_masked:
            _require_garment(recognitions[0], photo.name)
        return [
            # A mask that the user connected is final, whereas an alpha channel may keep a wearer.
            self._isolate_garment(product, mask, found, category)
            if found.recognition and (photo.mask is None or not is_masked)
            else found
            for mask, found in zip(masks, map(FoundGarment, cutouts, recognitions), strict=True)
        ]

    def _recognize(self, image: np.ndarray) -> Recognition | None:
        if self._encoder is None or self._lacks_encoder:
            return None
        self._runtime.report_progress(_STAGE, 0, 1)
        try:
            recognition = recognize_image(image, self._encoder)
        except TryOnError as error:
            self._lacks_encoder = True
            self._runtime.notify(f"{error} Until then, a garment is told by its outline alone.")
            return None
        self._runtime.report_progress(_STAGE, 1, 1)
        return recognition

    def _isolate_garment(
        self, product: ProductImage, mask: np.ndarray, found: FoundGarment, category: str | None
    ) -> FoundGarment:
        """Return `found`, whose mask is `mask`, without its wearer or its hanger."""
        assert found.recognition
        recognition = found.recognition
        if recognition.get_best("presentation") == "worn":
            return self._remove_wearer(product, mask, found, category)
        original_mask = mask
        is_hung = recognition.probabilities["presentation"]["hanger"] > _MIN_HANGER_PROBABILITY
        is_at_home = product.given_mask is None and not product.has_studio_backdrop
        if is_at_home and recognition.get_best("type") == "trousers" and product.embedding:
            mask = separate_legs(product.image, mask, product.embedding)
        if is_hung and product.embedding:
            mask = remove_hanger(product.pixels, mask, product.embedding)
        if (is_hung or is_at_home) and recognition.category_probabilities["lower"] > 0.5:
            mask = remove_clip_hanger(mask)
        return (
            found
            if mask is original_mask
            else FoundGarment(crop_cutout(product, mask), recognition)
        )

    def _remove_wearer(
        self, product: ProductImage, mask: np.ndarray, found: FoundGarment, category: str | None
    ) -> FoundGarment:
        assert found.recognition
        if not product.embedding:
            return found
        if (pose := detect_wearer(product, mask, self._runtime)) is None:
            garment_mask = segment_cropped_wearer(product.pixels, mask, product.embedding)
        else:
            # A whole outfit has a top and a bottom, and shops frame a bottom without the head.
            is_dress = found.recognition.category_probabilities["dress"] > 0.5
            category = category or ("dress" if is_dress else "upper")
            garment_mask = segment_worn_garment(product.pixels, pose, category, product.embedding)
        # On a studio backdrop, the figure's mask has the gaps between the limbs.
        cutout = crop_cutout(product, garment_mask & (mask | (not product.has_studio_backdrop)))
        cutout = close_open_front(cutout) if category == "upper" else cutout
        alone = self._recognize(_place_on_white(cutout)) or found.recognition
        return FoundGarment(cutout, combine_recognitions(found.recognition, alone, category))


def _require_garment(recognition: Recognition | None, name: str) -> None:
    if recognition and (probability := recognition.probabilities["type"][NOT_A_GARMENT]) > 0.5:
        raise NotAGarmentError(
            f"No garment was found in {name}: it seems to show something else. Use a photo of a "
            "top, a dress, trousers or a skirt. If it does show one, choose its type.",
            probability,
        )


def _split_objects(mask: np.ndarray) -> list[np.ndarray]:
    """Return the mask of each large object in `mask` from left to right; at least one mask."""
    labels, component_count = ndimage.label(mask)
    if component_count < 2:
        return [mask]
    areas = np.bincount(labels.ravel())[1:]
    indices = np.flatnonzero(areas > _MIN_SECOND_FRACTION * areas.max())
    masks = [labels == index + 1 for index in indices]
    # A whole garment is symmetric, whereas each half of an open jacket is not.
    crops = (part[get_bounding_box(part)] for part in masks)
    if all(compute_iou(crop, crop[:, ::-1]) < _MIN_SYMMETRY for crop in crops):
        return [np.any(masks, axis=0)]
    return sorted(masks, key=lambda part: get_bounding_box(part)[1].start)


def _place_on_white(cutout: Cutout) -> np.ndarray:
    margin = round(_MARGIN_FRACTION * max(cutout.mask.shape))
    image = np.where(cutout.mask[..., None], cutout.image, np.float32(1))
    return np.pad(image, ((margin, margin), (margin, margin), (0, 0)), constant_values=1)
