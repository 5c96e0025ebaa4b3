"""The parts of the body model that no shape changes: triangles, skinning weights and regions."""

from dataclasses import dataclass

import numpy as np

from ..scene.body import BONE_NAMES, BodyRegion
from ..scene.skeleton import Joint
from .anny_files import BASE_VERTEX_COUNT, AnnyBone, BaseMesh

# Base mesh indices. Anny's default topology removes the nipples, and so does this one.
_NIPPLE_VERTICES = np.r_[1778:1794, 8450:8466]

# Each bone's region, and the bones of Anny's rig that it replaces, with their descendants. Its
# pivot is the mean of theirs. "{}" is the side.
_FINGER_INDICES = range(2, 6)
_BONE_SOURCES = {
    "PELVIS": (BodyRegion.TORSO, ["spine05"]),
    "WAIST": (BodyRegion.TORSO, ["spine04"]),
    "ABDOMEN": (BodyRegion.TORSO, ["spine02"]),
    "CHEST": (BodyRegion.TORSO, ["spine01"]),
    "NECK": (BodyRegion.NECK, ["neck01"]),
    "HEAD": (BodyRegion.HEAD, ["head"]),
    "CLAVICLE": (BodyRegion.TORSO, ["clavicle.{}"]),
    "UPPER_ARM": (BodyRegion.UPPER_ARM, ["upperarm01.{}"]),
    "FOREARM": (BodyRegion.FOREARM, ["lowerarm01.{}"]),
    "FOREARM_TWIST": (BodyRegion.FOREARM, ["lowerarm02.{}"]),
    "HAND": (BodyRegion.HAND, ["wrist.{}"]),
    "THUMB": (BodyRegion.HAND, ["finger1-1.{}"]),
    "FINGERS": (BodyRegion.HAND, [f"finger{index}-1.{{}}" for index in _FINGER_INDICES]),
    "FINGERTIPS": (BodyRegion.HAND, [f"finger{index}-2.{{}}" for index in _FINGER_INDICES]),
    "THIGH": (BodyRegion.THIGH, ["upperleg01.{}"]),
    "SHIN": (BodyRegion.SHIN, ["lowerleg01.{}"]),
    "FOOT": (BodyRegion.FOOT, ["foot.{}"]),
}
# The bone that carries each joint of a `Skeleton`.
_KEYPOINT_BONES = {
    "NOSE": "HEAD",
    "EAR": "HEAD",
    "SHOULDER": "CLAVICLE",
    "ELBOW": "UPPER_ARM",
    "WRIST": "FOREARM_TWIST",
    "INDEX": "HAND",
    "HIP": "PELVIS",
    "KNEE": "THIGH",
    "ANKLE": "SHIN",
    "FOOT_INDEX": "FOOT",
}


@dataclass(frozen=True, eq=False)
class Topology:
    """The model's points are its V vertices, then one keypoint per `Joint`."""

    base_indices: np.ndarray  # (V,), each vertex's index in the base mesh
    faces: np.ndarray  # (F, 3)
    regions: np.ndarray  # (V,) uint8
    point_weights: np.ndarray  # (V + len(Joint), B), skinning weights
    # (len(Joint) + B, BASE_VERTEX_COUNT): the keypoints and then the bones' pivots
    regressor: np.ndarray

    @property
    def vertex_count(self) -> int:
        return len(self.base_indices)

    def convert_base_points(self, base_points: np.ndarray) -> np.ndarray:
        """Return the vertices, keypoints and pivots of the base meshes `base_points`."""
        parts = [base_points[..., self.base_indices, :], self.regressor @ base_points]
        return np.concatenate(parts, axis=-2)


def split_side(name: str) -> tuple[str, str]:
    """Return the prefix of a bone or joint `name` ("LEFT_", "RIGHT_" or "") and the remainder."""
    prefix = next((side for side in ("LEFT_", "RIGHT_") if name.startswith(side)), "")
    return prefix, name.removeprefix(prefix)


def build_topology(
    mesh: BaseMesh, rig: dict[str, AnnyBone], coco_weights: dict[str, np.ndarray]
) -> Topology:
    """Return the closed skin of `mesh`, skinned to a subset of `rig`."""
    base_indices, faces = np.unique(_triangulate_skin(mesh), return_inverse=True)
    sources = [
        [template.format(side[:1]) for template in _BONE_SOURCES[name][1]]
        for side, name in map(split_side, BONE_NAMES)
    ]
    weights = _merge_weights(rig, sources)[base_indices]
    weights /= weights.sum(1, keepdims=True)
    bone_regions = [_BONE_SOURCES[split_side(name)[1]][0] for name in BONE_NAMES]
    regions = (weights @ np.eye(len(BodyRegion))[bone_regions]).argmax(1).astype(np.uint8)

    rows, keypoint_bones = [], []
    for side, name in (split_side(joint.name) for joint in Joint):
        bone_name = _KEYPOINT_BONES[name]
        keypoint_bones.append(BONE_NAMES.index(side * (bone_name not in BONE_NAMES) + bone_name))
        if name == "INDEX":  # COCO has no hand keypoints
            rows.append(_build_pivot_row(rig, [f"finger2-1.{side[0]}"]))
        else:
            rows.append(coco_weights[(side + name).lower().replace("foot_index", "big_toe")])
    rows += [_build_pivot_row(rig, names) for names in sources]
    point_weights = np.vstack([weights, np.eye(len(BONE_NAMES))[keypoint_bones]])
    faces = faces.reshape(-1, 3).astype(np.int32)
    return Topology(base_indices, faces, regions, point_weights, np.array(rows, np.float32))


def _triangulate_skin(mesh: BaseMesh) -> np.ndarray:
    """Return the skin's triangles (F, 3), with each nipple replaced by a flat cap."""
    quads = mesh.quads_by_group["body"]
    quads = quads[~np.isin(quads, _NIPPLE_VERTICES).any(1)]
    corners = mesh.vertices[quads]
    diagonals = np.linalg.norm(corners[:, :2] - corners[:, 2:], axis=2)
    quads = np.where(diagonals[:, :1] <= diagonals[:, 1:], quads, np.roll(quads, 1, axis=1))
    starts, ends = quads.ravel(), np.roll(quads, -1, 1).ravel()
    is_boundary = ~np.isin(ends * BASE_VERTEX_COUNT + starts, starts * BASE_VERTEX_COUNT + ends)
    boundary_edges = np.column_stack([starts, ends])[is_boundary].tolist()
    successors = {end: start for start, end in sorted(boundary_edges)}
    caps = []
    while successors:
        apex, vertex = successors.popitem()
        while (successor := successors.pop(vertex)) != apex:
            caps.append((apex, vertex, successor))
            vertex = successor
    return np.vstack([quads[:, :3], quads[:, [0, 2, 3]], caps])


def _merge_weights(rig: dict[str, AnnyBone], sources: list[list[str]]) -> np.ndarray:
    """Return weights (BASE_VERTEX_COUNT, B), moving each bone's to its nearest kept ancestor."""
    columns = {name: index for index, names in enumerate(sources) for name in names} | {"": 0}
    weights = np.zeros((BASE_VERTEX_COUNT, len(sources)))
    for name, bone in rig.items():
        while name not in columns:
            name = rig[name].parent
        weights[bone.weights[:, 0].astype(int), columns[name]] += bone.weights[:, 1]
    return weights


def _build_pivot_row(rig: dict[str, AnnyBone], names: list[str]) -> np.ndarray:
    row = np.zeros(BASE_VERTEX_COUNT)
    for name in names:
        row[rig[name].pivot_vertices] += 1 / (len(rig[name].pivot_vertices) * len(names))
    return row
