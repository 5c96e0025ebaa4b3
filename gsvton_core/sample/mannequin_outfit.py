"""The mannequin's visible surfaces: skin, T-shirt, trousers and shoes. Lengths are in metres.

Skin and clothes are copies of the body's mesh, displaced in the rest pose and trimmed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.special import logsumexp

from ..body.body_model import BodyModel
from ..body.measurement import CENTIMETRES_PER_METRE
from ..drape.worn_cloth import WornCloth
from ..scene.body import (
    ARM_REGIONS,
    BONE_NAMES,
    Body,
    BodyRegion,
    build_averaging_matrix,
    compute_vertex_normals,
)
from ..scene.similarity import normalize_vectors
from ..scene.subject import Label
from ..scene.voxel_grid import VoxelGrid
from .mannequin_form import Patch, find_bust_patches, round_patches

type Profile = tuple[list[float], list[float]]  # heights, and the values at them

# Heights are above the soles, in the rest pose, on a body that is 177 cm tall.
_SLEEVE_FRACTION = 0.6  # of the upper arm
_NECKLINE_DROP = 0.032  # below the neck's pivot
_NECKLINE_SLOPE, _NECKLINE_CURVATURE = 0.4, 5.0  # it dips at the front and rises at the sides
_OVERLAP = 0.006  # of a surface beyond the edge of the one that covers it

_SEARCH_INTERVAL = 4  # iterations between searches for the nearest skin, over which cloth slides
_FOLD_WAVES = np.array([[52.0, 9, 20], [-38, 14, 47], [21, -17, -58]])  # radians per metre
_EYELID_ITERATIONS = 200  # of smoothing, which closes the empty eye sockets
_EYE_OFFSET = np.array([0.031, -0.04, -0.085])  # of the left eye from the head's pivot
_EYE_RADIUS = 0.026

_SHOE_EDGE_RADIUS = 0.003  # the scale of the smooth maximum over the hull's planes
_SHOE_PLANE_COUNT = 300
_SHOE_VOXEL_SIZE, _SHOE_MARGIN = 0.01, 0.03

_NAVEL_RADIUS, _EYE_PATCH_RADIUS = 0.08, 0.04  # of the patches that a fitted outfit rounds
_WAISTBAND_FRACTION = 0.62  # of a fitted outfit's waistband, from the crotch to the waist


@dataclass(frozen=True, eq=False)
class OutfitCut:
    """The defaults are the sample mannequin's loose outfit."""

    hem_height: float = 0.923  # of the T-shirt
    cuff_height: float = 0.105  # of the trousers
    top_gaps: Profile = [0.92, 1.1, 1.3, 1.45], [0.018, 0.02, 0.012, 0.007]  # from the skin
    trouser_gaps: Profile = [0.1, 0.25, 0.85, 0.92], [0.018, 0.009, 0.01, 0.006]
    leg_radii: Profile = [0.1, 0.5, 0.75], [0.05, 0.067, 0.07]  # the trousers' minimum
    tension_iterations: int = 33  # of smoothing; 33 bridge hollows up to about 10 cm wide
    fold_depth_ratio: float = 0.3  # the folds' amplitude over the gap
    shoe_height: float = 0.1  # above the floor
    shoe_padding: float = 0.01
    shoe_overlap: float = _OVERLAP  # of the skin below the shoe's top
    eye_mask: np.ndarray | None = None  # (V,); None locates the eyes on the body itself
    top_patches: Sequence[Patch] = ()  # they are rounded
    skin_patches: Sequence[Patch] = ()


_LOOSE_CUT = OutfitCut()


def create_fitted_cut(model: BodyModel, body: Body) -> OutfitCut:
    """Return a smooth, close outfit with low shoes for `body`, which is 177 cm tall.

    It adds little under a new garment.
    """
    waist_height = -body.rest_vertices[model.tape.waist_indices, 1].mean()
    crotch_height = body.measurements.inseam_cm / CENTIMETRES_PER_METRE
    hem_height = float(crotch_height + _WAISTBAND_FRACTION * (waist_height - crotch_height))
    mean_points = model.shape_spaces["male"].mean
    head_pivot = mean_points[-len(BONE_NAMES) :][BONE_NAMES.index("HEAD")]
    is_eye = _find_eye_vertices(mean_points[: len(body.vertices)] - head_pivot)
    eyes = (np.flatnonzero(is_eye & (sign * body.rest_vertices[:, 0] > 0)) for sign in (1, -1))
    navel = Patch(model.tape.waist_indices[:1], _NAVEL_RADIUS)
    return OutfitCut(
        hem_height,
        cuff_height=0.135,
        top_gaps=([hem_height, 1.3, 1.45], [0.013, 0.012, 0.007]),
        trouser_gaps=([crotch_height, hem_height], [0.011, 0.007]),
        leg_radii=([0.1, 0.5, 0.6], [0.036, 0.055, 0.0]),
        tension_iterations=70,
        fold_depth_ratio=0.0,
        shoe_height=0.065,
        shoe_padding=0.01,
        shoe_overlap=0.03,
        eye_mask=is_eye,
        top_patches=[navel, *find_bust_patches(model)],
        skin_patches=[Patch(indices, _EYE_PATCH_RADIUS) for indices in eyes],
    )


def build_layers(body: Body, cut: OutfitCut = _LOOSE_CUT) -> dict[Label, WornCloth]:
    """Return the T-shirt, the trousers and the skin that they leave visible, in the body's pose."""
    averaging, heights = build_averaging_matrix(body.faces), -body.rest_vertices[:, 1]
    top = _offset_cloth(body, averaging, np.interp(heights, *cut.top_gaps), cut)
    top = round_patches(top, body.faces, cut.top_patches)
    skin = round_patches(_close_eyes(body, averaging, cut), body.faces, cut.skin_patches)
    trousers = _offset_cloth(body, averaging, np.interp(heights, *cut.trouser_gaps), cut)
    trousers = _straighten_legs(trousers, cut)
    trouser_heights = -trousers[:, 1]
    top_distances = np.minimum(_measure_opening_distances(body, top), -top[:, 1] - cut.hem_height)
    trouser_distances = np.minimum(
        cut.hem_height + _OVERLAP - trouser_heights, trouser_heights - cut.cuff_height
    )
    is_arm = np.isin(body.regions, ARM_REGIONS)
    trouser_distances[is_arm] = -np.abs(trouser_distances).max()
    skin_distances = np.where(
        is_arm | (heights > cut.hem_height),
        _OVERLAP - _measure_opening_distances(body, body.rest_vertices),
        np.minimum(
            cut.cuff_height + _OVERLAP - heights, heights - cut.shoe_height + cut.shoe_overlap
        ),
    )
    surfaces = {
        Label.UPPER: (top, top_distances),
        Label.LOWER: (trousers, trouser_distances),
        Label.SKIN: (skin, skin_distances),
    }
    return {
        label: WornCloth(
            replace(body, rest_vertices=vertices)
            .apply_pose(body.bone_rotations, body.joints[0])
            .vertices,
            body.faces,
            distances,
            np.arange(len(vertices)),
        )
        for label, (vertices, distances) in surfaces.items()
    }


def _measure_opening_distances(body: Body, vertices: np.ndarray) -> np.ndarray:
    """Return how far (V,) the rest `vertices` are inside the T-shirt's neckline and sleeves."""
    x, y, z = vertices.T
    neck, shoulder, elbow = (
        body.rest_joints[BONE_NAMES.index(name)]
        for name in ("NECK", "LEFT_UPPER_ARM", "LEFT_FOREARM")
    )
    neckline = neck[1] + _NECKLINE_DROP - _NECKLINE_SLOPE * (z - neck[2])
    neck_distances = y - neckline + _NECKLINE_CURVATURE * x**2
    neck_distances[body.regions == BodyRegion.HEAD] = -np.abs(neck_distances).max()
    sleeve_end = shoulder + _SLEEVE_FRACTION * (elbow - shoulder)
    mirrored = np.column_stack([np.abs(x), y, z])
    sleeve_distances = (sleeve_end - mirrored) @ normalize_vectors(elbow - shoulder)
    is_arm = np.isin(body.regions, ARM_REGIONS)
    return np.where(is_arm, sleeve_distances, neck_distances)


def _straighten_legs(vertices: np.ndarray, cut: OutfitCut) -> np.ndarray:
    """Return the rest `vertices` (V, 3) with each leg widened to at least a cone."""
    vertices = vertices.copy()
    heights = -vertices[:, 1]
    is_leg = (heights > cut.cuff_height - _OVERLAP) & (heights < cut.leg_radii[0][-1])
    for side_mask in is_leg & (vertices[:, 0] > 0), is_leg & (vertices[:, 0] < 0):
        design = np.column_stack([heights[side_mask], np.ones(side_mask.sum())])
        axis_points = design @ np.linalg.lstsq(design, vertices[side_mask])[0]
        offsets = vertices[side_mask] - axis_points
        radii = np.maximum(np.linalg.norm(offsets, axis=1), np.interp(design[:, 0], *cut.leg_radii))
        vertices[side_mask] = axis_points + radii[:, None] * normalize_vectors(offsets)
    return vertices


def _offset_cloth(
    body: Body, averaging: sparse.csr_array, gaps: np.ndarray, cut: OutfitCut
) -> np.ndarray:
    """Return the rest vertices (V, 3) of a taut surface that is about `gaps` (V,) off the body."""
    skin, tree = body.rest_vertices, KDTree(body.rest_vertices)
    normals = normalize_vectors(averaging @ (averaging @ compute_vertex_normals(skin, body.faces)))
    vertices = skin + gaps[:, None] * normals
    for iteration in range(cut.tension_iterations):
        vertices = averaging @ vertices
        if iteration % _SEARCH_INTERVAL == 0:
            nearest = tree.query(vertices)[1]
        depths = gaps[nearest] - np.vecdot(vertices - skin[nearest], normals[nearest])
        vertices += depths.clip(0)[:, None] * normals[nearest]
    folds = cut.fold_depth_ratio * gaps * np.sin(vertices @ _FOLD_WAVES.T).mean(1)
    return averaging @ (averaging @ vertices) + folds[:, None] * normals[nearest]


def _find_eye_vertices(offsets: np.ndarray) -> np.ndarray:
    """Return a mask (V,) of the eye sockets, given the rest `offsets` from the head's pivot."""
    mirrored = np.column_stack([np.abs(offsets[:, 0]), offsets[:, 1:]])
    return np.linalg.norm(mirrored - _EYE_OFFSET, axis=1) < _EYE_RADIUS


def _close_eyes(body: Body, averaging: sparse.csr_array, cut: OutfitCut) -> np.ndarray:
    """Return the rest vertices (V, 3) with a smooth membrane over each eye socket."""
    vertices = body.rest_vertices.copy()
    if (is_eye := cut.eye_mask) is None:
        is_eye = _find_eye_vertices(vertices - body.rest_joints[BONE_NAMES.index("HEAD")])
    eye_averaging = averaging[is_eye]
    for _ in range(_EYELID_ITERATIONS):
        vertices[is_eye] = eye_averaging @ vertices
    return vertices


def sample_shoes(
    body: Body, spacing: float, cut: OutfitCut = _LOOSE_CUT
) -> tuple[np.ndarray, np.ndarray]:
    """Return points (N, 3) about `spacing` apart on each foot's rounded hull, and their normals."""
    directions = normalize_vectors(np.random.default_rng(0).normal(size=(_SHOE_PLANE_COUNT, 3)))
    is_foot, is_left = -body.vertices[:, 1] < cut.shoe_height, body.rest_vertices[:, 0] > 0
    samples = []
    for foot in body.vertices[is_foot & is_left], body.vertices[is_foot & ~is_left]:
        grid = VoxelGrid.from_points(foot, _SHOE_MARGIN, _SHOE_VOXEL_SIZE)
        centres = grid.get_voxel_centres()
        plane_distances = centres @ directions.T - (foot @ directions.T).max(0)
        hull_distances = _SHOE_EDGE_RADIUS * logsumexp(plane_distances / _SHOE_EDGE_RADIUS, axis=1)
        field = np.maximum(hull_distances - cut.shoe_padding, centres[:, 1]).reshape(grid.shape)
        samples.append(grid.extract_surface(field, round(_SHOE_VOXEL_SIZE / spacing)))
    points, normals = map(np.concatenate, zip(*samples, strict=True))
    return points, normals
