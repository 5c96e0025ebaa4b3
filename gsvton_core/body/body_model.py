"""A compact Anny: one linear shape space for each sex, built from the wheel's data on each use."""

from dataclasses import dataclass

import numpy as np

from ..runtime import Runtime, track_progress
from ..scene.body import BONE_NAMES
from . import anny_files
from .measurement import MeasuringTape, build_tape
from .population import SEXES, sample_target_weights
from .pose_prior import PosePrior, build_pose_prior
from .topology import Topology, build_topology

COMPONENT_COUNT = 40  # about one per varied parameter; the rest are their weak interactions
_SAMPLE_SPACING = 0.012  # metres; thins the dense face, hands and feet to the torso's density


@dataclass(frozen=True, eq=False)
class ShapeSpace:
    """Rest shapes in metres, whose coefficients have a standard normal prior.

    The rows are the vertices, the keypoints and then the bones' pivots.
    """

    mean: np.ndarray  # (P, 3)
    basis: np.ndarray  # (P, 3, COMPONENT_COUNT)

    def compute_points(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the rest positions (P, 3) for `coefficients` (COMPONENT_COUNT,)."""
        offsets = self.basis.reshape(-1, COMPONENT_COUNT) @ coefficients.astype(np.float32)
        return self.mean + offsets.reshape(-1, 3)


@dataclass(frozen=True, eq=False)
class BodyModel:
    topology: Topology
    shape_spaces: dict[str, ShapeSpace]  # by sex
    sample_indices: np.ndarray  # of evenly spaced vertices on the outer skin
    pose_prior: PosePrior
    tape: MeasuringTape


def load_body_model(runtime: Runtime | None = None) -> BodyModel:
    """Return the body model. It is built in about two seconds, so nothing is written to disk."""
    directory = anny_files.find_data_directory()
    weights_by_sex = {sex: sample_target_weights(sex) for sex in SEXES}
    names = sorted({name for weights in weights_by_sex.values() for name in weights})
    tracked_names = track_progress(names, "Loading the body model", runtime) if runtime else names
    targets = {name: anny_files.read_target(directory, name) for name in tracked_names}
    mesh = anny_files.read_base_mesh(directory)
    rig = anny_files.read_rig(directory, mesh)
    topology = build_topology(mesh, rig, anny_files.read_keypoint_weights(directory))
    vertices = mesh.vertices[topology.base_indices]
    is_cavity = np.isin(topology.base_indices, anny_files.read_cavity_vertices(directory))
    outer_indices = np.flatnonzero(~is_cavity)
    sample_indices = outer_indices[select_spaced_points(vertices[outer_indices], _SAMPLE_SPACING)]
    shape_spaces = {
        sex: _build_shape_space(mesh.vertices, targets, weights, topology, sample_indices)
        for sex, weights in weights_by_sex.items()
    }
    index_knuckle, little_knuckle = (
        mesh.vertices[rig[name].pivot_vertices].mean(0) for name in ("finger2-1.L", "finger5-1.L")
    )
    joints = topology.convert_base_points(mesh.vertices)[-len(BONE_NAMES) :]
    pose_prior = build_pose_prior(joints, little_knuckle - index_knuckle)
    tape = build_tape(topology, vertices)
    return BodyModel(topology, shape_spaces, sample_indices, pose_prior, tape)


def select_spaced_points(points: np.ndarray, spacing: float) -> np.ndarray:
    """Return the sorted indices of the first of `points` (N, 3) in each voxel of side `spacing`."""
    cells = ((points - points.min(0)) / spacing).astype(np.int64)
    keys = np.ravel_multi_index(tuple(cells.T), tuple(cells.max(0) + 1))
    return np.sort(np.unique(keys, return_index=True)[1])


def _build_shape_space(
    base_vertices: np.ndarray,
    targets: dict[str, np.ndarray],
    weights_by_name: dict[str, np.ndarray],
    topology: Topology,
    sample_indices: np.ndarray,
) -> ShapeSpace:
    """Return the principal components of the bodies that `weights_by_name` describes."""
    offsets = np.stack([targets[name] for name in weights_by_name])
    weights = np.stack(list(weights_by_name.values()))
    variances, directions = np.linalg.eigh(np.cov(weights))
    whitened = (directions * np.sqrt(variances.clip(0))).T
    sampled = whitened @ offsets[:, topology.base_indices[sample_indices]].reshape(len(offsets), -1)
    components = np.linalg.eigh(sampled @ sampled.T)[1][:, : -COMPONENT_COUNT - 1 : -1]
    mixing = np.vstack([weights.mean(1), components.T @ whitened]).astype(np.float32)
    shapes = topology.convert_base_points(np.tensordot(mixing, offsets, 1))
    mean = topology.convert_base_points(base_vertices) + shapes[0]
    return ShapeSpace(mean, np.ascontiguousarray(shapes[1:].transpose(1, 2, 0)))
