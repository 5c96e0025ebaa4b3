"""The fit's term that keeps the limbs out of the trunk and out of each other."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..scene.body import BodyRegion
from .flesh_constraints import assign_part_ids
from .least_squares import NormalEquations
from .posed_model import PosedModel
from .surface_terms import SURFACE_DEVIATION

# Lengths are in the upright frame's units, which are about metres.
# How far the soft tissue of each region can be indented. The other regions are rigid.
_TISSUE_DEPTHS = {BodyRegion.TORSO: 0.01, BodyRegion.UPPER_ARM: 0.015, BodyRegion.THIGH: 0.01}
_MAX_DEPTH = 0.1  # about the radius of a thigh; bounds the search for the nearest vertex
_JUNCTION_RADIUS = 0.12  # in the rest pose; nearer vertices overlap through skinning, not the pose
_MIN_NORMAL_COSINE = 0.6  # a more oblique offset from the nearest vertex does not give the side
_SAMPLE_STRIDE = 2  # of the sampled vertices; gives about the spacing of the surface points


@dataclass(frozen=True, eq=False)
class Overlaps:
    """Vertices that are inside another part of the body by more than soft tissue allows."""

    vertex_indices: np.ndarray  # (N,)
    surface_indices: np.ndarray  # (N,), the nearest vertex of the other part
    depths: np.ndarray  # (N,), beyond the soft tissue


def find_overlaps(posed: PosedModel) -> Overlaps:
    """Return the overlaps between the trunk and the four limbs of `posed`."""
    samples, points = posed.model.sample_indices, posed.points
    regions, part_ids = posed.model.topology.regions, assign_part_ids(posed.to_body())[samples]
    pairs = []
    for part_id in np.unique(part_ids):
        queries, others = samples[part_ids == part_id], samples[part_ids != part_id]
        queries = queries[::_SAMPLE_STRIDE]
        distances, nearest = KDTree(points[others]).query(
            points[queries], distance_upper_bound=_MAX_DEPTH
        )
        is_found = np.isfinite(distances)
        pairs.append([queries[is_found], others[nearest[is_found]]])
    inner, outer = np.hstack(pairs)
    offsets = points[outer] - points[inner]
    depths = np.vecdot(offsets, posed.normals[outer])
    is_inside = depths > _MIN_NORMAL_COSINE * np.linalg.norm(offsets, axis=1)
    tissue_depths = np.array([_TISSUE_DEPTHS.get(region, 0.0) for region in BodyRegion])
    depths -= tissue_depths[regions[[inner, outer]]].sum(0)
    rest_distances = np.linalg.norm(posed.rest_points[outer] - posed.rest_points[inner], axis=1)
    mask = is_inside & (depths > 0) & (rest_distances > _JUNCTION_RADIUS)
    return Overlaps(inner[mask], outer[mask], depths[mask])


def add_self_penetration(equations: NormalEquations, posed: PosedModel) -> None:
    """Add the depth of each overlap of `posed`, along the normal of the penetrated surface."""
    overlaps = find_overlaps(posed)
    normals = posed.normals[overlaps.surface_indices]
    jacobian = posed.compute_jacobian(overlaps.surface_indices, normals)
    jacobian -= posed.compute_jacobian(overlaps.vertex_indices, normals)
    equations.add_gaussian(overlaps.depths, jacobian, SURFACE_DEVIATION)
