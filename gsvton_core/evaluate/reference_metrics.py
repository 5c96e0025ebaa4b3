"""Metrics that compare rendered views with ground-truth images."""

import warnings
from collections.abc import Iterable

import numpy as np
import torch

from ..errors import require_library
from ..imaging.resample import to_float32
from ..models.dino import Dino
from ..models.lpips import Lpips
from ..runtime import Runtime
from .scores import Scores

_MIN_DISTRIBUTION_PAIRS = 4  # FID and KID are omitted for fewer image pairs
_MAX_PSNR = 100  # dB; identical images would give infinity


class _PrecomputedFeatures(torch.nn.Identity):
    """An identity feature extractor with the `num_features` attribute that torchmetrics reads."""

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.num_features = feature_count


class ReferenceScorer:
    """Accumulates the features of every pair, so that FID and KID can span several subjects."""

    def __init__(self, network: Dino, runtime: Runtime) -> None:
        self._network, self._lpips = network, Lpips(runtime)
        self._features: list[torch.Tensor] = []

    @torch.no_grad()
    def __call__(self, pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> Scores:
        """Return mean PSNR, SSIM and LPIPS, and FID and KID if there are enough `pairs`.

        Each pair is a rendered image and its ground truth, both uint8 and of the same size.
        """
        with require_library("torchmetrics", "Scoring against images"):
            from torchmetrics.functional import image as image_metrics
        start_index, pair_metrics = len(self._features), []
        for pair in pairs:
            predicted, reference = (torch.from_numpy(to_float32(image[..., :3])) for image in pair)
            batches = [image.permute(2, 0, 1)[None] for image in (predicted, reference)]
            psnr = image_metrics.peak_signal_noise_ratio(
                batches[0], batches[1], data_range=1.0
            ).clamp(max=_MAX_PSNR)
            ssim = image_metrics.structural_similarity_index_measure(
                batches[0], batches[1], data_range=1.0
            )
            pair_metrics.append(torch.tensor([psnr, ssim, self._lpips(predicted, reference)]))
            self._features.append(self._network.extract_features(pair))
        means = zip(
            ("psnr", "ssim", "lpips"), torch.stack(pair_metrics).mean(0).tolist(), strict=True
        )
        return {name: round(value, 4) for name, value in means} | self.compute_distribution_metrics(
            start_index
        )

    def compute_distribution_metrics(self, start_index: int = 0) -> Scores:
        """Return FID and KID over the pairs from `start_index` on, or {} if there are too few."""
        from torchmetrics.image.fid import FrechetInceptionDistance
        from torchmetrics.image.kid import KernelInceptionDistance

        if (pair_count := len(self._features) - start_index) < _MIN_DISTRIBUTION_PAIRS:
            return {}
        predicted, reference = torch.stack(self._features[start_index:], 1)
        extractor = _PrecomputedFeatures(predicted.shape[1])
        with warnings.catch_warnings(action="ignore"):  # KID warns that it stores all features
            fid, kid = (
                FrechetInceptionDistance(extractor),
                KernelInceptionDistance(extractor, 1, pair_count),
            )
        for metric in fid, kid:
            metric.update(predicted, real=False)
            metric.update(reference, real=True)
        return {"fid": round(float(fid.compute()), 3), "kid": round(float(kid.compute()[0]), 4)}
