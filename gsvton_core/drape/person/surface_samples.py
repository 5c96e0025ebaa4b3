"""Samples renders of a subject at the vertices of the body's surface."""

from dataclasses import dataclass

import numpy as np
import torch

from ...render.renderer import render_depth, render_splat
from ...runtime import Runtime, track_progress
from ...scene.body import ARM_REGIONS
from ...scene.camera import Camera
from ...scene.orbit import build_orbit_cameras
from ...scene.similarity import normalize_vectors
from ...scene.splat import Splat
from ...scene.subject import SKIN_LABELS, Label, Subject
from .body_surface import BodySurface

# What can lie directly on the body. `Label.SKIN` includes the face and the hands.
LAYER_LABELS = Label.SKIN, Label.UPPER, Label.LOWER, Label.SHOES
_LAYER_SOURCES = SKIN_LABELS, (Label.UPPER,), (Label.LOWER,), (Label.SHOES,)
_LOWER_INDEX = LAYER_LABELS.index(Label.LOWER)

_VIEW_COUNT = 12  # around a full circle
_ARC_VIEW_COUNT = 6
_VIEW_PITCHES = 0, 25, -12  # degrees; cycled, to cover upward and downward surfaces
_IMAGE_SIDE = 512  # pixels, about 4 mm each
_CROP_MARGIN = 0.15  # metres around the body in each view
_MIN_FACING_COSINE = 0.35  # a view is too oblique to measure a vertex below this
_FACING_EXPONENT = 4  # favours head-on views, which have no parallax between cloth and body
_OCCLUDER_RADIUS = 0.006  # metres; surfels of this size close the body's surface
_OCCLUSION_DEPTH = 0.03  # metres; a vertex this far behind the body's depth map is hidden
# Metres from the body, per layer. A surface outside this range belongs to another body part.
_MIN_OFFSET, _MAX_OFFSETS = -0.03, np.array([0.03, 0.15, 0.15, 0.06])
# So does a surface beyond this offset whose distance from the body is much less than its offset.
_MAX_UNAMBIGUOUS_OFFSET, _MIN_DISTANCE_RATIO = 0.015, 0.6
_MIN_LAYER_FRACTION = 0.7  # of a pixel; less is a boundary, hair or an object
_MIN_LOWER_VOTE = 0.2  # of the views; a real part of the top hides the lower garment in all of them
_FULL_WEIGHT = 0.15  # of all views together; one view at about 50 degrees from the normal
_MIN_WEIGHT = 1e-9  # avoids a division by zero


@dataclass(frozen=True, eq=False)
class SurfaceSamples:
    """What the capture shows at each of S vertices."""

    confidences: np.ndarray  # (S,), from 0 where no view shows the vertex to 1
    layer_indices: np.ndarray  # (S,), into `LAYER_LABELS`
    offsets: np.ndarray  # (S,), metres along the normal to the median depth surface
    colours: np.ndarray  # (S, 3), RGB from 0 to 1
    # (N,), the Gaussians of the top that head-on views show within the lower garment's outline
    is_behind_lower: np.ndarray

    def get_weights(self, label: Label) -> np.ndarray:
        """Return the confidences (S,) of the vertices that show `label`, and 0 for the others."""
        return self.confidences * (self.layer_indices == LAYER_LABELS.index(label))


def sample_surface(
    subject: Subject,
    person_mask: np.ndarray,
    anchors: np.ndarray,
    surface: BodySurface,
    runtime: Runtime,
) -> SurfaceSamples:
    """Return the consensus of views of the Gaussians in `person_mask` (N,) over `surface`.

    `anchors` (N,) is the vertex of each Gaussian.
    """
    person, labels = subject.splat.select(person_mask).to("cpu"), subject.labels[person_mask]
    layer_masks = np.column_stack([np.isin(labels, sources) for sources in _LAYER_SOURCES])
    occluder = Splat.from_surfels(
        surface.vertices, surface.normals, surface.normals, _OCCLUDER_RADIUS, 1.0
    )
    top_rows = np.flatnonzero(person_mask & (subject.labels == Label.UPPER))
    top_points = subject.splat.positions.cpu().numpy()[top_rows]
    views, lower_votes = [], np.zeros(len(anchors))
    for camera in track_progress(_build_cameras(subject, surface), "Measuring the person", runtime):
        layer_image = render_splat(person, camera, values=torch.from_numpy(layer_masks)).image
        layer_pixels = layer_image.flatten(0, 1).numpy()
        views.append(_sample_view(person, layer_pixels, occluder, surface, camera))
        is_lower = (
            layer_pixels[camera.project_to_indices(top_points)[0], _LOWER_INDEX]
            > _MIN_LAYER_FRACTION
        )
        view_weights = views[-1][0][anchors[top_rows]] ** 2
        lower_votes[top_rows] += view_weights * (is_lower - _MIN_LOWER_VOTE)
    weights, layer_indices, offsets, colours = map(np.stack, zip(*views, strict=True))
    votes = [(weights * (layer_indices == index)).sum(0) for index in range(len(LAYER_LABELS))]
    majority = np.argmax(votes, axis=0)
    weights *= layer_indices == majority
    totals = weights.sum(0)
    order = offsets.argsort(0)
    median_ranks = (np.take_along_axis(weights, order, 0).cumsum(0) >= totals / 2).argmax(0)
    columns = np.arange(len(totals))
    return SurfaceSamples(
        (totals / _FULL_WEIGHT).clip(max=1),
        majority,
        offsets[order[median_ranks, columns], columns],
        (np.einsum("vs,vsc->sc", weights, colours) / (totals[:, None] + _MIN_WEIGHT)).clip(0, 1),
        lower_votes > 0,
    )


def _build_cameras(subject: Subject, surface: BodySurface) -> list[Camera]:
    coverage = subject.coverage
    count = _VIEW_COUNT if coverage.is_full_circle else _ARC_VIEW_COUNT
    yaws = coverage.distribute_yaws(np.linspace(0, 360, count, endpoint=False).tolist())
    angles = [(yaw, _VIEW_PITCHES[index % len(_VIEW_PITCHES)]) for index, yaw in enumerate(yaws)]
    return [
        camera.crop(*camera.compute_bounding_box(surface.vertices, _CROP_MARGIN))
        for camera in build_orbit_cameras(surface.vertices, angles, _IMAGE_SIDE, _IMAGE_SIDE)
    ]


def _sample_view(
    person: Splat, layer_pixels: np.ndarray, occluder: Splat, surface: BodySurface, camera: Camera
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the weight, layer index, offset and colour of each vertex as `camera` sees it.

    `layer_pixels` (H * W, 4) is the alpha of each of `LAYER_LABELS` in that view.
    """
    rendering = render_splat(person, camera, median_depth=True)
    assert rendering.median_depth is not None
    pixels, depths, _ = camera.project_to_indices(surface.vertices)
    alphas = rendering.alpha.numpy().ravel()[pixels, None] + _MIN_WEIGHT
    fractions = layer_pixels[pixels] / alphas
    colours = rendering.image.flatten(0, 1).numpy()[pixels] / alphas
    layer_indices = fractions.argmax(1)
    cosines = np.vecdot(surface.normals, normalize_vectors(camera.position - surface.vertices))
    offsets = cosines * (depths - rendering.median_depth.numpy().ravel()[pixels])
    is_valid = (
        (cosines > _MIN_FACING_COSINE)
        & (depths - render_depth(occluder, camera).ravel()[pixels] < _OCCLUSION_DEPTH)
        & (fractions.max(1) > _MIN_LAYER_FRACTION)
        & (offsets > _MIN_OFFSET)
        & (offsets < _MAX_OFFSETS[layer_indices])
    )
    is_valid &= (layer_indices != _LOWER_INDEX) | ~surface.select_regions(*ARM_REGIONS)
    far = np.flatnonzero(is_valid & (offsets > _MAX_UNAMBIGUOUS_OFFSET))
    rays = surface.vertices[far] - camera.position
    points = camera.position + rays * (1 - offsets[far] / (cosines * depths)[far])[:, None]
    is_valid[far] = surface.tree.query(points)[0] > _MIN_DISTANCE_RATIO * offsets[far]
    return is_valid * cosines**_FACING_EXPONENT, layer_indices, offsets, colours
