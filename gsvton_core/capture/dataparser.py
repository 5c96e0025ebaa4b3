"""The coordinate frames of nerfstudio's dataparser, which its splat export does not invert.

Three frames occur: COLMAP's original one, that of transforms.json (the original after
`applied_transform`), and the dataparser's (then oriented, centred and scaled).
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..scene.camera import Camera
from ..scene.similarity import Similarity, normalize_vectors
from ..storage.read_scope import ReadScope
from .camera_json import open_document

# In the capture directory, or where training leaves it: outputs/EXPERIMENT/METHOD/TIMESTAMP/.
_SAVED_PATTERNS = "dataparser_transforms.json", "outputs/*/*/*/dataparser_transforms.json"
_MAX_SAVED_COUNT = 8  # training runs tried; each costs six renders
# What nerfstudio applies to a COLMAP model, and what its early releases applied implicitly.
_COLMAP_TRANSFORM = [[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0]]
_LEGACY_COLMAP_TRANSFORM = [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0]]
_UP_AXIS = np.array([0.0, 0.0, 1.0])
_PARALLEL_TOLERANCE = 1e-6  # nerfstudio's, on the L1 norm of a cross product


def read_splat_transforms(
    directory: Path, transforms_path: Path | None, cameras: Sequence[Camera], scope: ReadScope
) -> tuple[Similarity, ...]:
    """Return the transform to the frame of `cameras` from each candidate frame of a trained splat.

    `transforms_path` is the file that the cameras came from, or None if they are in COLMAP's frame.
    """
    applied_scale, is_oriented = 1.0, True
    if transforms_path is None:
        original_to_cameras = Similarity.create_identity()
        cameras_to_input = _parse_transform(_COLMAP_TRANSFORM)
    else:
        has_model = (directory / "colmap/sparse/0").exists()
        implicit_transform = _LEGACY_COLMAP_TRANSFORM if has_model else np.eye(4)
        with open_document(transforms_path) as document:
            original_to_cameras = _parse_transform(
                document.get("applied_transform", implicit_transform)
            )
            applied_scale = float(document.get("applied_scale", 1))
            is_oriented = document.get("orientation_override") != "none"
        cameras_to_input = Similarity.create_identity()
    transforms = []
    paths = [path for pattern in _SAVED_PATTERNS for path in sorted(directory.glob(pattern))[::-1]]
    for path in paths[:_MAX_SAVED_COUNT]:
        with open_document(scope.check_path(path)) as saved_document:
            original_to_splat = _parse_transform(
                saved_document["transform"], saved_document["scale"] / applied_scale
            )
        transforms.append(original_to_cameras.compose(original_to_splat.compute_inverse()))
    input_cameras = [camera.apply_transform(cameras_to_input) for camera in cameras]
    if input_to_splat := _compute_default_transform(input_cameras, is_oriented):
        transforms.append(input_to_splat.compose(cameras_to_input).compute_inverse())
    # Other trainers read the COLMAP model in the same capture as a transforms.json.
    return (*transforms, original_to_cameras)


def _parse_transform(rows: Any, scale: float = 1.0) -> Similarity:
    """Return the rigid 3 x 4 or 4 x 4 matrix `rows`, followed by `scale`, as a similarity."""
    matrix = np.array(rows, float)
    return Similarity(matrix[:3, :3], scale * matrix[:3, 3], scale)


def _compute_default_transform(cameras: Sequence[Camera], is_oriented: bool) -> Similarity | None:
    """Return the dataparser's default transform, or None if all `cameras` have one position.

    The transform rotates the mean up vector of `cameras` to +Z if `is_oriented`, then centres the
    camera positions and scales them into [-1, 1].
    """
    positions = np.array([camera.position for camera in cameras])
    up_axis = (
        normalize_vectors(-np.mean([camera.rotation[1] for camera in cameras], axis=0))
        if is_oriented
        else _UP_AXIS
    )
    axis = np.cross(up_axis, _UP_AXIS)
    if np.abs(axis).sum() < _PARALLEL_TOLERANCE:
        axis = np.cross(up_axis, (1, 0, 0))
    rotation = Rotation.from_rotvec(
        normalize_vectors(axis) * np.arccos(np.clip(up_axis @ _UP_AXIS, -1, 1))
    ).as_matrix()
    centre = positions.mean(0)
    half_extent = float(np.abs((positions - centre) @ rotation.T).max())
    if half_extent == 0:
        return None
    return Similarity(rotation, -rotation @ centre / half_extent, 1 / half_extent)
