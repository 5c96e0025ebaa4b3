"""Reads JSON camera files.

These are the transforms.json of nerfstudio, instant-ngp and Blender scenes, and the cameras.json of
INRIA's trainer.
"""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import TryOnError
from ..imaging.opencv import import_opencv
from ..scene.camera import Camera
from ..scene.similarity import normalize_vectors
from ..storage.input_limits import check_limit
from .lens import build_lens_table, compute_table_rays
from .photo_file import CameraEntry

_OPENGL_TO_OPENCV = np.array([1.0, -1.0, -1.0])
_FISHEYE_MODEL = "OPENCV_FISHEYE"
_PERSPECTIVE_MODELS = (
    "OPENCV",
    "FULL_OPENCV",
    "PINHOLE",
    "SIMPLE_PINHOLE",
    "RADIAL",
    "SIMPLE_RADIAL",
)
_DISTORTION_KEYS = "k1", "k2", "k3", "k4", "p1", "p2"


type ImageSizeReader = Callable[[str], tuple[int, int]]


def read_transforms(
    path: Path, read_image_size: ImageSizeReader
) -> tuple[list[CameraEntry], str | None]:
    """Return the camera entries in `path`, and the sparse point cloud's path or None."""
    with open_document(path) as document:
        check_limit(path.name, len(document["frames"]), "cameras")
        camera_entries = [
            _parse_frame({**document, **frame}, read_image_size) for frame in document["frames"]
        ]
        points_path = document.get("ply_file_path")
        return camera_entries, str(points_path) if points_path else None


def read_inria_cameras(path: Path) -> list[CameraEntry]:
    """Return the camera entries of the cameras.json at `path`.

    Each camera is a pinhole with a centred principal point.
    """
    with open_document(path) as document:
        check_limit(path.name, len(document), "cameras")
        camera_entries = []
        for entry in document:
            width, height = int(entry["width"]), int(entry["height"])
            intrinsics = float(entry["fx"]), float(entry["fy"]), width / 2, height / 2
            rotation = np.array(entry["rotation"], float).T
            translation = -rotation @ np.array(entry["position"], float).reshape(3)
            camera = Camera(width, height, *intrinsics, rotation, translation)
            camera_entries.append(CameraEntry(str(entry["img_name"]), camera, None))
        return camera_entries


@contextmanager
def open_document(path: Path) -> Iterator[Any]:
    """Yield the JSON in `path`. Content errors in the block become a `TryOnError` naming `path`."""
    check_limit(path.name, path.stat().st_size, "bytes of text")
    try:
        yield json.loads(path.read_bytes())
    except KeyError as error:
        raise TryOnError(f"{path} has no {error}. Export the cameras again.") from error
    except (ValueError, TypeError, IndexError, ArithmeticError, RecursionError) as error:
        raise TryOnError(f"{path} is not valid ({error}). Export it again.") from error


def _parse_frame(entry: dict[str, Any], read_image_size: ImageSizeReader) -> CameraEntry:
    pose, name = np.array(entry["transform_matrix"], dtype=float), str(entry["file_path"])
    rotation = normalize_vectors((pose[:3, :3] * _OPENGL_TO_OPENCV).T)
    width, height = (int(entry["w"]), int(entry["h"])) if "w" in entry else read_image_size(name)
    fx = _parse_focal_length(entry, "x", width)
    fy = (
        _parse_focal_length(entry, "y", height) if entry.keys() & {"fl_y", "camera_angle_y"} else fx
    )
    cx, cy = float(entry.get("cx", width / 2)), float(entry.get("cy", height / 2))
    camera = Camera(width, height, fx, fy, cx, cy, rotation, -rotation @ pose[:3, 3])
    return CameraEntry(
        name, camera, _build_lens_table(camera, entry), str(entry.get("mask_path") or "")
    )


def _parse_focal_length(entry: dict[str, Any], axis: str, side_pixels: int) -> float:
    if f"fl_{axis}" in entry or f"camera_angle_{axis}" not in entry:
        return float(entry[f"fl_{axis}"])
    return side_pixels / 2 / math.tan(float(entry[f"camera_angle_{axis}"]) / 2)


def _build_lens_table(camera: Camera, entry: dict[str, Any]) -> np.ndarray | None:
    """Return the lens table of `camera` for the distortion in `entry`, or None if undistorted."""
    model = entry.get("camera_model", _FISHEYE_MODEL if entry.get("is_fisheye") else "OPENCV")
    if model != _FISHEYE_MODEL and model not in _PERSPECTIVE_MODELS:
        raise ValueError(f"the camera model {model} is not supported")
    coefficients = entry.get("distortion_params") or [entry.get(key, 0) for key in _DISTORTION_KEYS]
    k1, k2, k3, k4, p1, p2 = map(float, coefficients)
    if model != _FISHEYE_MODEL and not any((k1, k2, k3, p1, p2)):
        return None
    cv2 = import_opencv()
    rays = compute_table_rays(*camera.parameter_vector[:6])[None]
    pose_and_intrinsics = np.zeros(3), np.zeros(3), camera.intrinsics
    if model == _FISHEYE_MODEL:
        pixels, _ = cv2.fisheye.projectPoints(
            rays, *pose_and_intrinsics, np.array([k1, k2, k3, k4])
        )
    else:
        pixels, _ = cv2.projectPoints(rays, *pose_and_intrinsics, np.array([k1, k2, p1, p2, k3]))
    return build_lens_table(pixels, camera.width, camera.height)
