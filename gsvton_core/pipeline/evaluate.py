"""Prepares a splat file for scoring, whether this pack or another program wrote it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ..errors import TryOnError
from ..render import get_render_device, render_image
from ..runtime import Runtime, track_progress
from ..scene.scale_search import search_scale
from ..scene.similarity import Similarity
from ..scene.splat import Splat
from ..scene.subject import Provenance, Subject
from ..scene.views import Photo, View
from .previews import BACKGROUND

_MAX_IMAGE_SIZE = 768  # pixels along the longer side
_MAX_DISTANCE = 1.0  # metres; bounds the neighbour search
_MAX_MEDIAN_DISTANCE = 0.04  # metres from the person to the result; allows for looser clothes


def align_edited_splat(subject: Subject, splat: Splat, name: str) -> Subject:
    """Return `splat` as an upright edit of `subject`, labelled by nearest neighbour.

    `splat` may be upright or in the capture's coordinates. Raises `TryOnError` if it aligns with
    `subject` in neither.
    """
    person_points, tree = subject.sample_person_points()[::10], KDTree(splat.positions.numpy())

    def measure_distance(to_upright: Similarity) -> float:
        """Return the median distance in metres from the person to `splat` after `to_upright`."""
        points = to_upright.compute_inverse().transform_points(person_points)
        distances = tree.query(points, distance_upper_bound=_MAX_DISTANCE / to_upright.scale)[0]
        return float(np.median(distances)) * to_upright.scale

    # A result made with another height is upright at another scale.
    scale, _ = search_scale(
        lambda scale: measure_distance(Similarity.from_scale(scale)), _MAX_MEDIAN_DISTANCE
    )
    transform = min(Similarity.from_scale(scale), subject.to_upright, key=measure_distance)
    if measure_distance(transform) > _MAX_MEDIAN_DISTANCE:
        raise TryOnError(
            f"{name} does not line up with {subject.views.name}. Give a result of that capture, "
            "upright or in its coordinates."
        )
    upright = splat.apply_transform(transform)
    nearest_indices = KDTree(subject.splat.positions.numpy()).query(
        upright.positions.numpy(), workers=-1
    )[1]
    return replace(
        subject,
        splat=upright,
        labels=subject.labels[nearest_indices],
        provenance=Provenance.from_edit(upright),
    )


def create_reference_view(view: View, photo: Photo, size: Sequence[int]) -> View:
    """Return `view` with `photo`, and a camera resolution of at most the photo's `size` in pixels.

    An upsampled reference is blurred, and would penalise a sharp result.
    """
    return replace(view, camera=view.camera.limit_resolution(max(size)), photo=photo)


def iter_reference_pairs(
    dressed: Subject, references: Sequence[View], runtime: Runtime
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield (render of `dressed`, reference image) for each of `references`.

    Both images are (H, W, 3) uint8, on the default background.
    """
    device_splat = dressed.splat.to(get_render_device(runtime))
    for view in track_progress(references, "Comparing with the references", runtime):
        camera, reference = view.read_image(_MAX_IMAGE_SIZE)
        alpha = reference[..., 3:] / 255
        composited = reference[..., :3] * alpha + (1 - alpha) * np.multiply(BACKGROUND, 255)
        yield render_image(device_splat, camera, BACKGROUND), composited.round().astype(np.uint8)
