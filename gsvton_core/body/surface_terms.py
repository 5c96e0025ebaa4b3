"""The fit's terms that compare the body with the captured surface.

Skin lies on the body. Nothing lies inside it. Cloth lies at a gap from it, which `cloth_gap`
predicts.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..scene.body import BodyRegion
from ..scene.similarity import normalize_vectors
from ..scene.skeleton import Joint
from ..scene.subject import SKIN_LABELS, Label
from .least_squares import NormalEquations
from .observation import POINT_SPACING, Observation
from .posed_model import PosedModel

# Lengths are in the upright frame's units, which are about metres.
SURFACE_DEVIATION = 0.004  # of a splat's median depth about the true surface
# Errors of the model and of the surface are correlated over about this distance, so a patch of
# this side counts as one observation.
_CORRELATION_LENGTH = 0.06
POINT_WEIGHT = (POINT_SPACING / _CORRELATION_LENGTH) ** 2
_NORMAL_LENGTH = 0.04  # the distance that costs as much in a match as normals 60 degrees apart
_MAX_MATCH_DISTANCE = 0.25  # further points belong to a skirt, a cape or a missing limb
_SHOE_GAP, _SHOE_DEVIATION = 0.012, 0.012  # from a foot to the outside of its shoe
_MIN_CLEARANCE = 0.002  # from the body to the outside of anything that covers it
_MAX_PENETRATION = 0.08  # bounds the search for the nearest vertex
_SILHOUETTE_STRIDE = 3  # of the sampled vertices; bounds the cost of projecting them
_SILHOUETTE_TOLERANCE = 1.0  # pixels; the rasterisation error of a silhouette
_CROP_MARGIN = 0.15  # above the lowest point of a cropped person, where the splat is ragged


@dataclass(frozen=True, eq=False)
class Matches:
    """Surface points, each paired with a nearby vertex that faces the same way."""

    labels: np.ndarray  # (N,)
    points: np.ndarray  # (N, 3)
    vertex_indices: np.ndarray  # (N,)
    gaps: np.ndarray  # (N,), from the vertex to the point along the vertex's normal
    jacobian: np.ndarray  # (N, PARAMETER_COUNT), of `gaps`


def match_points(posed: PosedModel, observation: Observation, stride: int) -> Matches:
    """Match every `stride`-th point of `observation` to a vertex of `posed`.

    Comparing normals keeps a limb from matching the surface that it touches.
    """
    points, normals = observation.points[::stride], observation.normals[::stride]
    samples = posed.model.sample_indices
    features = np.hstack([posed.points[samples], _NORMAL_LENGTH * posed.normals[samples]])
    distances, nearest = _build_tree(features).query(
        np.hstack([points, _NORMAL_LENGTH * normals]), distance_upper_bound=_MAX_MATCH_DISTANCE
    )
    is_matched = np.isfinite(distances)
    indices = samples[nearest[is_matched]]
    gaps = np.vecdot(points[is_matched] - posed.points[indices], posed.normals[indices])
    jacobian = posed.compute_jacobian(indices, -posed.normals[indices])
    labels = observation.labels[::stride][is_matched]
    return Matches(labels, points[is_matched], indices, gaps, jacobian)


def add_skin_and_shoes(
    equations: NormalEquations, posed: PosedModel, matches: Matches, stride: int, blur: float
) -> None:
    """Pull the body to bare skin, and the feet into the shoes. `blur` widens each deviation."""
    is_foot = posed.model.topology.regions[matches.vertex_indices] == BodyRegion.FOOT
    for mask, gap, deviation in (
        (np.isin(matches.labels, SKIN_LABELS), 0.0, SURFACE_DEVIATION),
        ((matches.labels == Label.SHOES) & is_foot, _SHOE_GAP, _SHOE_DEVIATION),
    ):
        equations.add_robust(
            matches.gaps[mask] - gap,
            matches.jacobian[mask],
            np.hypot(deviation, blur),
            stride * POINT_WEIGHT,
        )


def add_penetration(
    equations: NormalEquations,
    posed: PosedModel,
    observation: Observation,
    noise: float,
    blur: float,
) -> None:
    """Push the body back wherever clothes, hair or shoes are inside it by more than `noise`."""
    points = observation.points[~np.isin(observation.labels, SKIN_LABELS)]
    samples = posed.model.sample_indices
    distances, nearest = _build_tree(posed.points[samples]).query(
        points, distance_upper_bound=_MAX_PENETRATION
    )
    points, indices = points[np.isfinite(distances)], samples[nearest[np.isfinite(distances)]]
    gaps = np.vecdot(points - posed.points[indices], posed.normals[indices])
    clearances = gaps + noise - _MIN_CLEARANCE
    indices, clearances = indices[clearances < 0], clearances[clearances < 0]
    jacobian = posed.compute_jacobian(indices, -posed.normals[indices])
    deviation = math.hypot(SURFACE_DEVIATION, noise, 3 * blur)
    equations.add_robust(clearances, jacobian, deviation, POINT_WEIGHT)


def add_silhouettes(
    equations: NormalEquations,
    posed: PosedModel,
    observation: Observation,
    is_bone_captured: np.ndarray,
    blur: float,
) -> None:
    """Pull each vertex into the silhouette that it is furthest outside of.

    Parts that the capture cuts off are exempt: uncaptured arms, and everything near or below the
    lowest point of a person without feet.
    """
    indices = posed.model.sample_indices[::_SILHOUETTE_STRIDE]
    is_included = is_bone_captured[posed.model.topology.point_weights[indices].argmax(1)]
    if not observation.is_joint_captured[Joint.get_pair("ANKLE")].any():
        is_included &= posed.points[indices, 1] < observation.points[:, 1].max() - _CROP_MARGIN
    indices = indices[is_included]
    points = posed.points[indices]
    excess, directions = np.zeros(len(points)), np.zeros_like(points)
    for silhouette in observation.silhouettes:
        camera = silhouette.camera
        pixels, depths, _ = camera.project_to_indices(points)
        pixel_distances = silhouette.distances.ravel()[pixels] - _SILHOUETTE_TOLERANCE
        distances = pixel_distances * depths / camera.fx
        is_further = distances > excess
        nearest_pixels = silhouette.nearest_pixels.reshape(-1, 2)[pixels[is_further]]
        targets = camera.unproject(nearest_pixels, depths[is_further])
        excess[is_further] = distances[is_further]
        directions[is_further] = normalize_vectors(points[is_further] - targets)
    is_outside = excess > 0
    jacobian = posed.compute_jacobian(indices[is_outside], directions[is_outside])
    deviation = np.hypot(SURFACE_DEVIATION, blur)
    equations.add_robust(excess[is_outside], jacobian, deviation, POINT_WEIGHT)


def _build_tree(points: np.ndarray) -> KDTree:
    """Return a tree that is quick to build, since each is queried once."""
    return KDTree(points, balanced_tree=False, compact_nodes=False)
