"""Writers for synthetic captures in the nerfstudio and COLMAP formats."""

import json
import shutil

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from gsvton_core.scene.orbit import build_orbit_cameras, compute_orbit_angles


def create_camera_ring(count=4, width=96, height=64):
    return build_orbit_cameras(
        np.array([[-1.0, -1, -1], [1, 1, 1]]), compute_orbit_angles(count, 15), width, height
    )


def write_photos(directory, cameras, image=None):
    (directory / "images").mkdir(parents=True)
    for index, camera in enumerate(cameras):
        uniform_image = np.full((camera.height, camera.width, 3), 40 + 9 * index, np.uint8)
        Image.fromarray(uniform_image if image is None else image).save(
            directory / f"images/{index}.png"
        )


def write_nerfstudio(directory, cameras, image=None, **extra_fields):
    write_photos(directory, cameras, image)
    first_camera = cameras[0]
    intrinsics = {
        "fl_x": first_camera.fx,
        "fl_y": first_camera.fy,
        "cx": first_camera.cx,
        "cy": first_camera.cy,
    }
    frames = [
        {
            "file_path": f"images/{index}.png",
            "transform_matrix": (np.linalg.inv(camera.world_to_camera) * (1, -1, -1, 1)).tolist(),
        }
        for index, camera in enumerate(cameras)
    ]
    document = {
        "w": first_camera.width,
        "h": first_camera.height,
        **intrinsics,
        "frames": frames,
        **extra_fields,
    }
    (directory / "transforms.json").write_text(json.dumps(document))
    return directory


def edit_transforms(directory, mutate):
    document = json.loads((directory / "transforms.json").read_text())
    mutate(document)
    (directory / "transforms.json").write_text(json.dumps(document))


def copy_subsampled_capture(source, directory, stride):
    """Copy every `stride`-th frame of the nerfstudio capture `source` to `directory`."""
    document = json.loads((source / "transforms.json").read_text())
    document["frames"] = document["frames"][::stride]
    (directory / "images").mkdir(parents=True)
    for frame in document["frames"]:
        shutil.copy(source / frame["file_path"], directory / frame["file_path"])
    (directory / "transforms.json").write_text(json.dumps(document))
    return directory


def write_colmap(directory, cameras, image=None, model="PINHOLE", distortion=()):
    write_photos(directory, cameras, image)
    sparse_directory = directory / "sparse" / "0"
    sparse_directory.mkdir(parents=True)
    first_camera = cameras[0]
    camera_parameters = (
        first_camera.width,
        first_camera.height,
        first_camera.fx,
        first_camera.fy,
        first_camera.cx,
        first_camera.cy,
        *distortion,
    )
    (sparse_directory / "cameras.txt").write_text(
        f"1 {model} {' '.join(map(str, camera_parameters))}\n"
    )
    lines = []
    for index, camera in enumerate(cameras):
        pose = (
            *Rotation.from_matrix(camera.rotation).as_quat(scalar_first=True),
            *camera.translation,
        )
        lines.append(f"{index + 1} {' '.join(map(str, pose))} 1 {index}.png\n5 5 1\n")
    (sparse_directory / "images.txt").write_text("".join(lines))
    track = " ".join(f"{index + 1} 0" for index in range(len(cameras)))
    (sparse_directory / "points3D.txt").write_text(f"1 0.25 0.5 0.75 9 9 9 0.1 {track}\n")
    return directory
