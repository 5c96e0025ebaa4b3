"""Reprojects a photo into another camera at the same position."""

import numpy as np

from ..imaging.resample import make_pixel_grid, sample_image, to_float32, to_uint8
from ..scene.camera import Camera
from ..scene.views import View


def reproject_photo(view: View, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Return the photo of `view` reprojected into `camera`, and a mask (H, W) of valid pixels.

    The image is uint8 RGB, composited over white.
    """
    source_camera, shape = view.camera, (camera.height, camera.width)
    scaled_camera, rgba = view.read_image(
        max(source_camera.width, source_camera.height) * camera.fx / source_camera.fx
    )
    pixel_coords = make_pixel_grid(shape).reshape(-1, 2)
    ray_points = camera.unproject(pixel_coords, np.ones(len(pixel_coords)))
    x, y = scaled_camera.project(ray_points)[0].T.reshape(2, *shape)
    rgba = sample_image(to_float32(rgba), x, y, "bicubic")
    on_white = 1 + rgba[..., 3:] * (rgba[..., :3] - 1)
    return to_uint8(on_white), scaled_camera.project_to_indices(ray_points)[2].reshape(shape)
