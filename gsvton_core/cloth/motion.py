"""The collider's keyframes in a reference frame that follows its translation and yaw.

Gravity is the same in that frame, so the cloth comes to the same rest, and a body that turns or
travels does not throw it. The origin is near the cloth, where float32 is most precise.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ..render.cpu.jit import compile_kernel
from ..scene.body import compute_vertex_normals
from .collider import NO_PART, Collider
from .vectors import pack_rows

_DISABLED_CLEARANCE = -100.0  # m; deeper than any part, so cloth is never inside it


@dataclass(frozen=True, eq=False)
class ColliderMotion:
    surfaces: np.ndarray  # (K, V, 4) float32: position and clearance
    normals: np.ndarray  # (K, V, 4) float32
    final_rotation: np.ndarray  # (3, 3), from the reference frame to the last keyframe's
    final_translation: np.ndarray  # (3,)


def build_motion(collider: Collider, anchors: np.ndarray, origin: np.ndarray) -> ColliderMotion:
    """Return the motion about `origin` that keeps the vertices `anchors` still on average."""
    keyframes = collider.keyframes.astype(np.float64)
    first = keyframes[0, anchors] - origin
    first_centre = first.mean(axis=0)
    first -= first_centre
    aligned = []
    for keyframe in keyframes:
        centre = keyframe[anchors].mean(axis=0)
        covariance = np.einsum("vi,vj->ij", keyframe[anchors] - centre, first)
        yaw = np.arctan2(covariance[0, 2] - covariance[2, 0], covariance[0, 0] + covariance[2, 2])
        rotation = Rotation.from_rotvec([0, yaw, 0]).as_matrix()
        translation = centre - rotation @ first_centre
        aligned.append(np.einsum("vi,ij->vj", keyframe - translation, rotation))
    clearances = np.where(collider.part_ids == NO_PART, _DISABLED_CLEARANCE, collider.clearances)
    normals = np.stack([compute_vertex_normals(vertices, collider.faces) for vertices in aligned])
    return ColliderMotion(
        pack_rows(np.stack(aligned), clearances), pack_rows(normals), rotation, translation
    )


@compile_kernel
def _blend_rows(first: np.ndarray, second: np.ndarray, fraction: float, output: np.ndarray) -> None:
    for index in range(len(output)):
        output[index] = first[index] + fraction * (second[index] - first[index])


def interpolate_keyframes(keyframes: np.ndarray, pose: float) -> np.ndarray:
    """Return float32 `keyframes` (K, ...) at the fractional index `pose`."""
    index = int(pose)
    if index == pose:
        return keyframes[index]
    output = np.empty_like(keyframes[0])
    first, second = keyframes[index].ravel(), keyframes[index + 1].ravel()
    _blend_rows(first, second, np.float32(pose - index), output.ravel())
    return output
