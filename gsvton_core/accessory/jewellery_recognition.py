"""Recognises whether a person already wears earrings or a necklace, zero-shot with SigLIP 2.

Run `scripts/build_prompt_embeddings.py` after any change to `PROMPTS`.
"""

from pathlib import Path

import numpy as np

from ..anchors.portrait import Portrait
from ..imaging.oriented_crop import IMAGE_DOWN_AXIS, OrientedCrop
from ..imaging.resample import to_uint8
from ..models.siglip import INPUT_SIDE, ImageEncoder

EMBEDDINGS_PATH = Path(__file__).with_name("jewellery_embeddings.npz")
_NEUTRAL_SENTENCES = "a person", "a model", "a face", "a portrait of a model"
# By kind: the sentences for a person who wears it, and then those for one who does not.
PROMPTS = {
    "earrings": [
        (
            "worn",
            (
                "a person wearing earrings",
                "a model wearing hoop earrings",
                "a model wearing drop earrings",
                "earrings",
            ),
        ),
        ("bare", _NEUTRAL_SENTENCES),
    ],
    "necklace": [
        (
            "worn",
            (
                "a person wearing a necklace",
                "a model wearing a chain necklace",
                "a model wearing a pendant necklace",
                "a necklace",
            ),
        ),
        ("bare", ("a person", "a model", "a neck", "a model wearing a top")),
    ],
}
_CROP_SPAN_MM = 230.0  # shows both ears with long earrings, or the neck and the upper chest
_EAR_CROP_OFFSET_MM = 0, 35, 0  # of its centre, along the head's axes
_NECK_CROP_DROP_MM = 50.0  # of its centre, below the neck's base


def score_worn_jewellery(photo: np.ndarray, portrait: Portrait, encoder: ImageEncoder) -> float:
    """Return the log odds that the person in the uint8 `photo` wears `portrait.kind`."""
    scale, centre = portrait.pixels_per_mm, portrait.points[:2].mean(0)
    if portrait.kind == "necklace":
        centre = centre + scale * _NECK_CROP_DROP_MM * IMAGE_DOWN_AXIS
    elif portrait.head:
        centre = portrait.head.project(_EAR_CROP_OFFSET_MM)
    crop = OrientedCrop(
        centre, IMAGE_DOWN_AXIS, scale * _CROP_SPAN_MM / INPUT_SIDE, (INPUT_SIDE,) * 2
    )
    embedding = encoder.embed_image(to_uint8(crop.extract(photo[..., :3])))
    with np.load(EMBEDDINGS_PATH) as arrays:
        worn, bare = arrays[portrait.kind] @ embedding
    return float(worn - bare)
