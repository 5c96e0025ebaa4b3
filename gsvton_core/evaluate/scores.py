"""Scores a try-on result against the original subject and the product photo."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..drape.intersections import compute_tangle_ratio
from ..garment.garment import Garment
from ..models import dino
from ..render import get_render_device
from ..runtime import Runtime
from ..scene.camera import Camera
from ..scene.subject import Subject
from .cut_error import compute_cut_error
from .metrics import (
    compute_colour_error,
    compute_view_disagreement,
    crop_garment_on_white,
    detect_outside_changes,
)
from .rendered_view import RenderedView

type Scores = dict[str, float]
_RENDER_SIZE = 288, 512  # width and height in pixels
_PAIR_YAW_OFFSET = 20  # degrees between the front view and the view that it is compared with
_BACK_YAWS = 160, 180  # degrees; a second pair of views, if the capture covers the back
_PITCH = 5  # degrees


@dataclass(frozen=True)
class ScoreSpec:
    """The title, review threshold and ideal value of one metric."""

    title: str  # includes the unit, or the network that computes the score
    threshold: float | None = None  # results beyond this value are flagged for review
    best: float = 0.0

    def normalize_error(self, value: float) -> float:
        """Return `value` rescaled so that `best` is 0 and `threshold` is 1; 0 with no threshold."""
        return 0 if self.threshold is None else (value - self.best) / (self.threshold - self.best)


SCORES = {
    "outside_change": ScoreSpec("Changed outside the garment (%)", 1),
    "colour_error": ScoreSpec("Colour error (CIELAB)", 4.5),
    "similarity": ScoreSpec(f"Similarity to the product ({dino.MODEL_NAME})", 0.5, best=1),
    "cut_error": ScoreSpec("Cut error (%)", 25),
    "intersections": ScoreSpec("Cloth intersections (% of the limit)", 100),
    "view_disagreement": ScoreSpec("Disagreement of views (of 255)", 6),
    "psnr": ScoreSpec("PSNR (dB)"),
    "ssim": ScoreSpec("SSIM"),
    "lpips": ScoreSpec("LPIPS (VGG-16)"),
    "fid": ScoreSpec(f"FID ({dino.MODEL_NAME})"),
    "kid": ScoreSpec(f"KID ({dino.MODEL_NAME})"),
}


def compute_max_normalized_error(scores: Scores) -> float:
    """Return the largest normalised error of `scores`. Above 1, the result needs review."""
    return max((SCORES[name].normalize_error(value) for name, value in scores.items()), default=0)


def score_intersections(report: Mapping[str, Any]) -> Scores:
    """Return the intersections score of a try-on's `report`, or none if it simulated no cloth."""
    if (cloth := report.get("cloth")) is None:
        return {}
    fraction = compute_tangle_ratio(cloth["body_intersections"], cloth["self_intersections"])
    return {"intersections": round(100 * fraction, 1)}


def format_scores(scores: Scores) -> str:
    """Return one line for each of `scores`, marked as doubtful if beyond its threshold."""
    return "\n".join(
        f"{SCORES[name].title}: {value:g}"
        + " (doubtful)" * (SCORES[name].normalize_error(value) > 1)
        for name, value in scores.items()
    )


class Scorer:
    """Scores any number of results for one subject, and caches that subject's renders.

    The cache key is the category.
    """

    def __init__(self, before: Subject, network: dino.Dino, runtime: Runtime) -> None:
        self._before, self._network, self._device = before, network, get_render_device(runtime)
        self._baseline_views: dict[str, list[RenderedView]] = {}
        coverage = before.coverage
        front_yaw = coverage.clamp_yaw(0)
        candidate_yaws = (
            coverage.clamp_yaw(front_yaw + sign * _PAIR_YAW_OFFSET) for sign in (1, -1)
        )
        adjacent_yaw = max(candidate_yaws, key=lambda yaw: abs(yaw - front_yaw))
        yaws = [front_yaw, adjacent_yaw, *(_BACK_YAWS if coverage.is_full_circle else ())]
        self._cameras = before.create_orbit_cameras(
            before.sample_person_points(), [(yaw, _PITCH) for yaw in yaws], *_RENDER_SIZE
        )

    def __call__(
        self, after: Subject, category: str, garment: Garment | None, compares_cut: bool = True
    ) -> Scores:
        """Return the reference-free scores of `after`.

        The colour, similarity and cut scores require `garment`. Turn `compares_cut` off if the
        labels of `after` are copied from the original, and so have the old garment's outline.
        """
        if category not in self._baseline_views:
            self._baseline_views[category] = self._render_views(
                self._before, category, self._cameras[::2]
            )
        views = self._render_views(after, category, self._cameras)
        change_flags = [
            detect_outside_changes(before_view, after_view, self._before.skeleton, category)
            for before_view, after_view in zip(
                self._baseline_views[category], views[::2], strict=True
            )
        ]
        scores = {"outside_change": 100 * _compute_pooled_mean(change_flags)}
        if garment:
            front_view, product = views[0], garment.front
            pair = (
                crop_garment_on_white(front_view.image, front_view.is_garment),
                crop_garment_on_white(product.image, product.mask),
            )
            result_features, product_features = self._network.extract_features(pair)
            scores["colour_error"] = compute_colour_error(front_view, product)
            scores["similarity"] = float(
                torch.cosine_similarity(result_features, product_features, dim=0)
            )
            if compares_cut:
                scores["cut_error"] = compute_cut_error(after, garment.spec)
        scores["view_disagreement"] = _compute_pooled_mean(
            list(map(compute_view_disagreement, views[::2], views[1::2]))
        )
        return {name: round(value, 3) for name, value in scores.items()}

    def _render_views(
        self, subject: Subject, category: str, cameras: list[Camera]
    ) -> list[RenderedView]:
        return [
            RenderedView.from_subject(subject, category, camera, self._device) for camera in cameras
        ]


def _compute_pooled_mean(arrays: list[np.ndarray]) -> float:
    values = np.concatenate(arrays)
    return float(values.sum() / max(len(values), 1))
