"""Segment Anything 2.1, prompted with points and a box."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from scipy.special import expit

from ..errors import require_library
from ..imaging.resample import resize_image
from ..runtime import Runtime
from .precision import autocast_bfloat16
from .pretrained import IMAGENET_MEAN, IMAGENET_STD, load_pretrained
from .weights import SAM, SAM_CONFIG

INPUT_MULTIPLE = 32  # pixels; the stride of the encoder's last stage
DEFAULT_INPUT_SIZE = 512, 512  # pixels; a quarter of the cost of the training resolution
_FEATURE_STRIDES = 4, 8, 16  # input pixels per feature, for the three levels that are decoded
_WORKING_BYTES = 1 << 29  # device memory for the weights and activations
_PROMPT_POINT_COUNT = 6  # foreground points sampled from a mask, to cover its extent
_MAX_INTERIOR_DISTANCE = 4  # mask pixels from the boundary; beyond it only point spacing counts
_STABILITY_OFFSET = 1  # logits; the stability score compares the masks at plus and minus this


@dataclass(frozen=True, eq=False)
class Prompt:
    """Foreground points, background points and optional priors, in (x, y) pixel coordinates."""

    positive_points: np.ndarray  # (N, 2)
    negative_points: np.ndarray  # (M, 2)
    box: tuple[float, float, float, float] | None = None
    prior_logits: np.ndarray | None = None  # a mask of the whole image, at any resolution

    @staticmethod
    def from_mask(
        mask: np.ndarray, scale: np.ndarray | float, negative_points: np.ndarray
    ) -> Prompt:
        """Return a prompt with the bounding box of `mask` and well-separated interior points.

        `scale` converts mask pixels to image pixels. `negative_points` (M, 2) are in image pixels.
        """
        pixel_coords = np.argwhere(mask)[:, ::-1]
        boundary_distances = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1][mask].clip(
            max=_MAX_INTERIOR_DISTANCE
        )
        points, point_distances = [], np.full(len(pixel_coords), float(len(mask)))
        for _ in range(_PROMPT_POINT_COUNT):
            points.append(pixel_coords[(point_distances * boundary_distances).argmax()])
            point_distances = np.minimum(
                point_distances, np.linalg.norm(pixel_coords - points[-1], axis=1)
            )
        left, top, right, bottom = (
            (np.array([pixel_coords.min(0), pixel_coords.max(0) + 1]) * scale).ravel().tolist()
        )
        return Prompt((np.array(points) + 0.5) * scale, negative_points, (left, top, right, bottom))


class Segmenter:
    """SAM 2.1 Hiera tiny. The weights are loaded on first use."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    @cached_property
    def _model(self) -> Any:
        with require_library("transformers", "Segmenting a photo"):
            from transformers import Sam2Model
        model = load_pretrained(Sam2Model, SAM_CONFIG, SAM, self._runtime)
        return model.to(self._runtime.get_device(_WORKING_BYTES))

    @torch.no_grad()
    def encode_image(
        self,
        image: np.ndarray,
        heartbeat: Callable[[], None],
        input_size: tuple[int, int] = DEFAULT_INPUT_SIZE,
    ) -> ImageEmbedding:
        """Return the embedding of a uint8 RGB or RGBA `image`.

        The image is stretched to `input_size` (width, height), two multiples of `INPUT_MULTIPLE`.
        `heartbeat` is called after each encoder block, and may raise to cancel.
        """
        model = self._model
        pixels = (resize_image(image[..., :3], *input_size) / 255 - IMAGENET_MEAN) / IMAGENET_STD
        batch = torch.tensor(pixels, dtype=torch.float32, device=model.device)
        model.backbone_feature_sizes = [
            (input_size[1] // stride, input_size[0] // stride) for stride in _FEATURE_STRIDES
        ]
        with ExitStack() as hooks, autocast_bfloat16(model.device):
            for block in model.vision_encoder.backbone.blocks:
                hooks.enter_context(block.register_forward_hook(lambda *_: heartbeat()))
            features = model.get_image_embeddings(batch.permute(2, 0, 1)[None])
        return self.restore_embedding(
            [level[0].half().cpu().numpy() for level in features], *image.shape[1::-1]
        )

    def restore_embedding(
        self, features: Sequence[np.ndarray], width: int, height: int
    ) -> ImageEmbedding:
        """Return the embedding with `features` of an image of `width` by `height` pixels."""
        return ImageEmbedding(self._model, tuple(features), width, height)


@dataclass(frozen=True, eq=False)
class MaskProposal:
    """One mask from SAM's decoder, with its confidence."""

    logits: np.ndarray  # over the whole image, at a quarter of the encoder's input size
    confidence: float  # SAM's predicted IoU times the stability score, 0 to 1

    @property
    def mask(self) -> np.ndarray:
        """The boolean mask, at the resolution of `logits`."""
        return self.logits > 0


@dataclass(frozen=True, eq=False)
class ImageEmbedding:
    """An encoded image, from which a prompt is decoded in a few hundredths of the encoding time."""

    model: Any
    features: tuple[np.ndarray, ...]  # float16 (C, H, W) for each of `_FEATURE_STRIDES`
    width: int
    height: int

    def predict_mask(self, prompt: Prompt) -> np.ndarray:
        """Return the (H, W) soft mask for `prompt`, 0 to 1."""
        return self.upsample_logits(self.decode_prompt(prompt, multimask=False)[0].logits)

    def predict_proposals(self, prompt: Prompt) -> list[MaskProposal]:
        """Return the single-mask proposal for `prompt`, then the three multimask proposals."""
        return self.decode_prompt(prompt, multimask=False) + self.decode_prompt(
            prompt, multimask=True
        )

    def predict_point_masks(self, points: np.ndarray) -> list[MaskProposal]:
        """Return three proposals (whole, part, subpart) for each of `points` (N, 2), in pixels."""
        return self._decode_masks(points[:, None], np.ones((len(points), 1)), True)

    def upsample_logits(self, logits: np.ndarray) -> np.ndarray:
        """Upsample a proposal's `logits` to an (H, W) soft mask, 0 to 1."""
        return expit(resize_image(logits, self.width, self.height))

    def decode_prompt(self, prompt: Prompt, multimask: bool) -> list[MaskProposal]:
        """Return three proposals for `prompt` if `multimask` is true, and otherwise one."""
        labels = [1] * len(prompt.positive_points) + [0] * len(prompt.negative_points)
        points = np.vstack([prompt.positive_points, prompt.negative_points])
        box = None if prompt.box is None else np.array([prompt.box])
        return self._decode_masks(
            points[None], np.array([labels]), multimask, box, prompt.prior_logits
        )

    @cached_property
    def _device_features(self) -> list[torch.Tensor]:
        return [
            torch.tensor(level[None], device=self.model.device).float() for level in self.features
        ]

    @torch.no_grad()
    def _decode_masks(
        self,
        points: np.ndarray,
        labels: np.ndarray,
        multimask: bool,
        boxes: np.ndarray | None = None,
        prior_logits: np.ndarray | None = None,
    ) -> list[MaskProposal]:
        prompt_encoder, features = self.model.prompt_encoder, self._device_features
        prompt_encoder.image_embedding_size = tuple(features[-1].shape[2:])
        prompt_encoder.mask_input_size = tuple(features[0].shape[2:])
        scale = prompt_encoder.input_image_size / np.array([self.width, self.height])
        output = self.model(
            image_embeddings=features,
            input_points=features[0].new_tensor(points * scale)[None],
            input_labels=torch.tensor(labels, dtype=torch.int64, device=self.model.device)[None],
            input_boxes=(
                None if boxes is None else features[0].new_tensor(boxes * np.tile(scale, 2))[None]
            ),
            input_masks=(
                None if prior_logits is None else features[0].new_tensor(prior_logits)[None, None]
            ),
            multimask_output=multimask,
        )
        logits = output.pred_masks[0].flatten(0, 1).cpu().numpy()
        stability_scores = (logits > _STABILITY_OFFSET).sum((1, 2)) / (
            (logits > -_STABILITY_OFFSET).sum((1, 2)) + 1
        )
        confidences = stability_scores * output.iou_scores.ravel().cpu().numpy().clip(0, 1)
        return list(map(MaskProposal, logits, confidences.tolist()))
