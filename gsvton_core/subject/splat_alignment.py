"""Finds the transform that aligns a splat with the photos of its capture."""

import numpy as np

from ..errors import TryOnError
from ..imaging.resample import to_float32
from ..render import render_splat
from ..scene.capture_views import CaptureViews
from ..scene.scale_search import search_scale
from ..scene.similarity import Similarity
from ..scene.skeleton import Skeleton
from ..scene.splat import Splat
from ..scene.views import Views
from .silhouette import draw_body_mask

_MAX_COLOUR_ERROR = 0.16  # mean absolute error over the body, with channels from 0 to 1
_VIEW_COUNT, _MAX_IMAGE_SIDE = 6, 192  # of the photos compared, and their size in pixels
_MIN_COVERED_ALPHA = 0.5  # a more transparent pixel counts as empty
_BODY_MASK_SCALE = 0.5  # of the limb radii, so that the mask stays inside the silhouette


def align_splat(splat: Splat, views: Views, skeleton: Skeleton, to_upright: Similarity) -> Splat:
    """Return `splat` in the frame of the upright `views`; the same object if already aligned."""
    return _apply_transform(splat, find_splat_transform(splat, views, skeleton, to_upright))


def find_splat_transform(
    splat: Splat, views: Views, skeleton: Skeleton, to_upright: Similarity
) -> Similarity | None:
    """Return the transform from the frame of `splat` to the frame of the upright `views`.

    Returns None if `splat` is already aligned. The candidates are the upright frame at any scale,
    the capture's frame, and the frames that a trainer derives from the capture's.
    Raises `TryOnError` if none matches.
    """
    photos = [view.read_image(_MAX_IMAGE_SIDE) for view in views.sample_evenly(_VIEW_COUNT)]

    def measure_error(transform: Similarity | None) -> float:
        """Return the mean colour error over the body, with `transform` applied to the splat.

        An uncovered pixel has an error of 1.
        """
        inverse, errors = (transform or Similarity.create_identity()).compute_inverse(), []
        for camera, photo in photos:
            rendering = render_splat(splat, camera.apply_transform(inverse))
            error = np.abs(rendering.image.numpy() - to_float32(photo[..., :3])).mean(-1)
            is_covered = rendering.alpha.numpy() > _MIN_COVERED_ALPHA
            errors.append(
                np.where(is_covered, error, 1)[draw_body_mask(camera, skeleton, _BODY_MASK_SCALE)]
            )
        return float(np.concatenate(errors).mean())

    upright_error, capture_error = measure_error(None), measure_error(to_upright)
    if capture_error < upright_error and capture_error <= _MAX_COLOUR_ERROR:
        return to_upright
    if upright_error > _MAX_COLOUR_ERROR and isinstance(views, CaptureViews):
        errors = list(map(measure_error, views.splat_transforms))
        if errors and min(errors) <= _MAX_COLOUR_ERROR:
            return views.splat_transforms[int(np.argmin(errors))]
    scale, error = search_scale(
        lambda scale: measure_error(Similarity.from_scale(scale)), _MAX_COLOUR_ERROR
    )
    if error <= _MAX_COLOUR_ERROR:
        return None if scale == 1 else Similarity.from_scale(scale)
    raise TryOnError(
        f"The splat does not line up with the photos of {views.name}. Use a splat that was "
        "trained on these cameras and not moved since, or fit a new one from the photos. If "
        "nerfstudio trained it, copy that run's dataparser_transforms.json into the capture."
    )


def _apply_transform(splat: Splat, transform: Similarity | None) -> Splat:
    return splat if transform is None else splat.apply_transform(transform)
