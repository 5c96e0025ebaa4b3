"""Encodes the recognition prompts with SigLIP 2's text tower, which is a 1.5 GB download."""

import numpy as np
import torch
from transformers import AutoTokenizer, SiglipModel

from gsvton_core.accessory import jewellery_recognition
from gsvton_core.garment.prompts import EMBEDDINGS_PATH, build_prompts
from gsvton_core.models.weights import SIGLIP_COMMIT
from gsvton_core.scene.views import compute_digest

_TOKEN_COUNT = 64  # the model was trained on sentences padded to this length


@torch.no_grad()
def main() -> None:
    hub_id, revision = SIGLIP_COMMIT
    tokenizer = AutoTokenizer.from_pretrained(hub_id, revision=revision)
    model = SiglipModel.from_pretrained(hub_id, revision=revision).eval()

    def encode_sentences(sentences: tuple[str, ...]) -> np.ndarray:
        """Return the mean direction of `sentences`, multiplied by the model's logit scale."""
        tokens = tokenizer(
            sorted(set(sentences)),
            padding="max_length",
            max_length=_TOKEN_COUNT,
            return_tensors="pt",
        )
        embeddings = model.text_model(tokens["input_ids"]).pooler_output
        mean = torch.nn.functional.normalize(embeddings, dim=1).mean(0)
        return (model.logit_scale.exp() * mean / mean.norm()).half().numpy()

    for path, prompts in (
        (EMBEDDINGS_PATH, build_prompts()),
        (jewellery_recognition.EMBEDDINGS_PATH, jewellery_recognition.PROMPTS),
    ):
        arrays = {
            attribute: np.array([encode_sentences(sentences) for _, sentences in rows])
            for attribute, rows in prompts.items()
        }
        np.savez(path, allow_pickle=False, digest=compute_digest(prompts), **arrays)


if __name__ == "__main__":
    main()
