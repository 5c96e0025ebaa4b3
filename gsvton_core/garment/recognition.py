"""Zero-shot recognition of what a product photo shows, with SigLIP 2."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import softmax

from ..imaging.masks import make_border_mask
from ..imaging.resample import downscale_image, to_uint8
from ..models.siglip import INPUT_SIDE, ImageEncoder
from .garment_types import GARMENT_TYPES
from .prompts import EMBEDDINGS_PATH, build_prompts


@dataclass(frozen=True, eq=False)
class Recognition:
    """The probability of each value of each attribute in `prompts`."""

    probabilities: Mapping[str, Mapping[str, float]]

    @property
    def category_probabilities(self) -> dict[str, float]:
        probabilities = dict.fromkeys((entry.category for entry in GARMENT_TYPES.values()), 0.0)
        for name, garment_type in GARMENT_TYPES.items():
            probabilities[garment_type.category] += self.probabilities["type"][name]
        return probabilities

    def get_best(self, attribute: str) -> str:
        """Return the most probable value of `attribute`."""
        values = self.probabilities[attribute]
        return max(values, key=values.__getitem__)


def recognize_image(image: np.ndarray, encoder: ImageEncoder) -> Recognition:
    """Return the attributes of the garment in the float RGB `image`."""
    small = downscale_image(image, INPUT_SIDE)
    # Padding keeps the proportions that tell a top from a dress.
    border_colour = np.median(small[make_border_mask(small.shape, 0)], axis=0)
    side = max(small.shape[:2])
    top, left = (side - np.array(small.shape[:2])) // 2
    square = np.tile(border_colour, (side, side, 1))
    square[top : top + small.shape[0], left : left + small.shape[1]] = small
    embedding = encoder.embed_image(to_uint8(square))
    probabilities = {}
    for attribute, (row_values, text_embeddings) in _load_prompt_embeddings().items():
        values, logits = list(dict.fromkeys(row_values.tolist())), text_embeddings @ embedding
        best_logits = [logits[row_values == value].max() for value in values]
        probabilities[attribute] = dict(zip(values, softmax(best_logits).tolist(), strict=True))
    return Recognition(probabilities)


def combine_recognitions(
    worn: Recognition, alone: Recognition, category: str | None
) -> Recognition:
    """Return the recognition of a garment of `category`, from its wearer's photo and its cut-out.

    The wearer shows the shape better, and the cut-out has no other garment.
    """
    probabilities = {**alone.probabilities}
    for attribute in "presentation", "side", "length", "fit":
        probabilities[attribute] = worn.probabilities[attribute]
    for attribute in "type", "sleeve", "neckline", "front":
        first, second = (recognition.probabilities[attribute] for recognition in (worn, alone))
        probabilities[attribute] = {name: np.sqrt(first[name] * second[name]) for name in first}
    if category:
        probabilities["type"] = {
            name: value * (name in GARMENT_TYPES and GARMENT_TYPES[name].category == category)
            for name, value in probabilities["type"].items()
        }
    return Recognition(
        {
            attribute: {name: value / sum(values.values()) for name, value in values.items()}
            for attribute, values in probabilities.items()
        }
    )


@cache
def _load_prompt_embeddings() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return each attribute's row values (N,) and text embeddings (N, 768)."""
    with np.load(EMBEDDINGS_PATH) as arrays:
        return {
            attribute: (
                np.array([value for value, _ in rows]),
                arrays[attribute].astype(np.float32),
            )
            for attribute, rows in build_prompts().items()
        }
