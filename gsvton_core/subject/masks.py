"""Per-view garment masks, predicted by SAM or supplied by the user."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..errors import TryOnError
from ..imaging.resample import downscale_image
from ..scene.camera import Camera
from ..scene.splat import Splat
from ..scene.subject import Label
from ..scene.views import Views
from .label_preview import draw_masks_preview
from .sam_prompts import segment_view
from .view_embedding import ViewEmbedder

_LONGEST_SIDE = 1024  # pixels; bounds the cost of lifting a mask


@dataclass(frozen=True, eq=False)
class ViewMasks:
    """The masks of one view, at the resolution of `camera`."""

    camera: Camera
    masks: dict[Label, np.ndarray]  # (H, W), 0 to 1; a label that this view cannot assess is absent


def segment_garment_masks(
    splat: Splat, is_skin: np.ndarray, embedder: ViewEmbedder, count: int
) -> list[ViewMasks]:
    """Return SAM's garment and hair masks for up to `count` views, omitting views with no prompt.

    `is_skin` (N,) marks the Gaussians of `splat` that have the colour of skin.
    """
    selected_views, view_masks = embedder.label_views[:count], []
    report_progress = partial(
        embedder.runtime.report_progress, "Finding the garment", total=len(selected_views)
    )
    for view_index, view in enumerate(selected_views):
        crop = embedder.embed_view(view, partial(report_progress, view_index))
        if masks := segment_view(splat, is_skin, embedder.skeleton, crop.camera, crop.embedding):
            view_masks.append(ViewMasks(crop.camera, masks))
        report_progress(view_index + 1, preview=partial(draw_masks_preview, crop.image, masks))
    return view_masks


def convert_user_masks(views: Views, masks: Sequence[np.ndarray], label: Label) -> list[ViewMasks]:
    """Return the non-blank `masks` of `label`, each paired with its camera in `views`.

    `masks` has one (H, W) array from 0 to 1 per view, at any resolution. Raise TryOnError if the
    counts differ or all are blank.
    """
    if len(masks) != len(views):
        raise TryOnError(
            f"There are {len(masks)} masks for {len(views)} photos. Give one per photo, in the "
            "same order; leave blank those that you do not want to paint."
        )
    view_masks = []
    for view, mask in zip(views, masks, strict=True):
        if mask.max() > 0.5:
            downscaled = downscale_image(mask, _LONGEST_SIDE)
            view_masks.append(
                ViewMasks(view.camera.resize(*downscaled.shape[::-1]), {label: downscaled})
            )
    if not view_masks:
        raise TryOnError(
            f"Every mask of the {label.name.lower()} garment is blank. Paint it white in at least "
            "two of them."
        )
    return view_masks


def override_label(
    view_masks: Sequence[ViewMasks], overrides: Sequence[ViewMasks], label: Label
) -> list[ViewMasks]:
    """Return `view_masks` with the masks of `label` removed, followed by `overrides`."""
    return [
        ViewMasks(view.camera, {key: mask for key, mask in view.masks.items() if key != label})
        for view in view_masks
    ] + list(overrides)
