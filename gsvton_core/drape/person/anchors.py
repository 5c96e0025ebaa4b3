"""Assigns each Gaussian to the vertex of the body part that wears it."""

import numpy as np
from scipy.spatial import KDTree

from ...scene.body import ARM_REGIONS
from ...scene.subject import Label
from .body_surface import BodySurface

# Lengths are in metres.
_MAX_ANCHOR_DISTANCE = 0.3  # a Gaussian further from the body belongs to none of its vertices
_SLEEVE_END_QUANTILE = 0.96  # a loose sleeve's rim hangs lower on the arm's far side
_MAX_SIDE_DISTANCE = 0.12  # from the trunk, of the side of a loose top


def find_anchors(surface: BodySurface, positions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return a vertex (N,) for each of `positions`, or -1 if there is none near it.

    It is the nearest one, except for cloth on the trunk or a leg that an arm hangs beside.
    """
    distances, anchors = surface.tree.query(
        positions, distance_upper_bound=_MAX_ANCHOR_DISTANCE, workers=-1
    )
    anchors[np.isinf(distances)] = -1
    is_arm = surface.select_regions(*ARM_REGIONS)
    is_near_arm, others = (anchors >= 0) & is_arm[anchors], np.flatnonzero(~is_arm)
    trunk_tree = KDTree(surface.vertices[others])
    is_misplaced = is_near_arm & (labels == Label.LOWER)
    rows = np.flatnonzero(is_near_arm & (labels == Label.UPPER))
    is_misplaced[rows] = _find_sides_of_top(surface, trunk_tree, positions[rows], anchors[rows])
    anchors[is_misplaced] = others[trunk_tree.query(positions[is_misplaced])[1]]
    return anchors


def _find_sides_of_top(
    surface: BodySurface, trunk_tree: KDTree, points: np.ndarray, anchors: np.ndarray
) -> np.ndarray:
    """Return which `points` (P, 3) of a top, whose `anchors` are on the arms, are not a sleeve's.

    They are between an arm and the trunk, and beyond the end of the sleeve on the arm's far side.
    """
    vertices, indices = np.unique(anchors, return_inverse=True)
    trunk_points = trunk_tree.data[trunk_tree.query(surface.vertices[vertices])[1]][indices]
    arm_points = surface.vertices[anchors]
    is_inner = np.vecdot(points - arm_points, trunk_points - arm_points) > 0
    is_side, is_left = np.zeros(len(points), bool), surface.rest_vertices[:, 0] > 0
    for is_limb in is_left, ~is_left:
        arm = surface.rest_vertices[is_limb & surface.select_regions(*ARM_REGIONS)]
        axis = np.linalg.svd(arm - arm.mean(0), full_matrices=False)[2][0]
        # The arms of the rest pose point outwards and down.
        lengths = surface.rest_vertices[anchors] @ (axis * np.sign(axis[0] * arm[0, 0]))
        if (is_outer := is_limb[anchors] & ~is_inner).any():
            end = np.quantile(lengths[is_outer], _SLEEVE_END_QUANTILE)
            is_side |= is_limb[anchors] & is_inner & (lengths > end)
    is_side[is_side] = trunk_tree.query(points[is_side])[0] < _MAX_SIDE_DISTANCE
    return is_side
