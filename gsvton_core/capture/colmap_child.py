"""Child script: reads a COLMAP model directory and writes it to standard output as NPZ."""

import io
import re
import runpy
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pycolmap

_COMMA_SEPARATED_LINE = re.compile(rb"^\d+, ", re.MULTILINE)


def read_reconstruction(model_directory: Path) -> pycolmap.Reconstruction:
    """Return the reconstruction in `model_directory`, accepting comma-separated text models."""
    images_path = model_directory / "images.txt"
    if (model_directory / "images.bin").is_file() or not _COMMA_SEPARATED_LINE.search(
        images_path.read_bytes()
    ):
        return pycolmap.Reconstruction(model_directory)
    # kapture puts commas between the values, which older COLMAP versions accepted.
    with TemporaryDirectory() as temp_directory:
        for path in model_directory.glob("*.txt"):
            Path(temp_directory, path.name).write_bytes(
                re.sub(rb"(?<=\d), ", b" ", path.read_bytes())
            )
        return pycolmap.Reconstruction(temp_directory)


def main(model_directory: str) -> None:
    lens_module = runpy.run_path(str(Path(__file__).with_name("lens.py")))
    model = read_reconstruction(Path(model_directory))
    images = [image for image in model.images.values() if image.has_pose]
    arrays = {
        "names": np.array([image.name for image in images]),
        "image_ids": np.array([image.image_id for image in images]),
        "camera_ids": np.array([image.camera_id for image in images]),
        "poses": np.array([image.cam_from_world().matrix() for image in images]),
        "points": np.array([point.xyz for point in model.points3D.values()]).reshape(-1, 3),
    }
    for camera_id, camera in model.cameras.items():
        size = camera.width, camera.height
        pinhole = [*size, *camera.calibration_matrix()[[0, 1, 0, 1], [0, 1, 2, 2]]]
        arrays[f"pinhole_{camera_id}"] = np.array(pinhole)
        if camera.model.name not in ("PINHOLE", "SIMPLE_PINHOLE"):
            pixels = camera.img_from_cam(lens_module["compute_table_rays"](*pinhole))
            arrays[f"lens_{camera_id}"] = lens_module["build_lens_table"](
                np.nan_to_num(pixels), *size
            )
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    sys.stdout.buffer.write(buffer.getvalue())


if __name__ == "__main__":
    main(sys.argv[1])
