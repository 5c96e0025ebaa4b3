"""DensePose as TorchScript, with the part visualisation that IDM-VTON was trained on."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ..errors import TryOnError, require_library
from ..imaging.opencv import import_opencv
from ..imaging.rectangle import extract_rectangle, fit_rectangle_to_mask
from ..imaging.resample import resize_image
from ..runtime import Runtime, track_progress
from .read_errors import summarize_error, translate_read_errors
from .repository import DENSEPOSE_FILE

# Pixels. IDM-VTON passes a 3:4 photo to detectron2, whose predictor scales it to these limits.
# The TorchScript file holds the network without that predictor.
_INPUT_SHORT_SIDE, _INPUT_MAX_LONG_SIDE = 800, 1333
_CROP_SIZE = 800, 1067
_CROP_MARGIN = 0.1  # of the person's height, so that the detector receives the full silhouette
_PART_COUNT = 24
_WORKING_BYTES = 2 << 30
_CPU = torch.device("cpu")


class DensePose:
    def __init__(self, directory: Path) -> None:
        self._path = directory / DENSEPOSE_FILE
        with translate_read_errors(self._path):
            self._cpu_network = self._load_network(_CPU)

    @torch.no_grad()
    def predict_pose_images(self, images: np.ndarray, runtime: Runtime) -> np.ndarray:
        """Return the largest person's parts in Parula colours on black, for each of `images`.

        `images` and the result are (N, H, W, 3) uint8.
        """
        device = runtime.get_device(_WORKING_BYTES)
        if device.type != "cpu":
            try:
                return _draw_poses(self._load_network(device), device, images, runtime)
            # TorchScript reports a missing operator, a device mismatch and low memory all alike.
            except RuntimeError as error:
                runtime.notify(
                    f"DensePose cannot run on {device} ({summarize_error(error)}), so it runs on "
                    "the CPU."
                )
        return _draw_poses(self._cpu_network, _CPU, images, runtime)

    def _load_network(self, device: torch.device) -> Any:
        """Return the network loaded onto `device`; `Module.to` does not move traced constants."""
        with require_library("torchvision and TorchScript", "DensePose"):
            import torchvision  # noqa: F401  (registers the operators that the file calls)

            # Private, and so imported only here: torch 2.16 no longer exports torch.jit.load.
            from torch.jit._serialization import load
        with warnings.catch_warnings(action="ignore"), self._path.open("rb") as file:
            return load(file, device).eval()


def _draw_poses(
    network: Any, device: torch.device, images: np.ndarray, runtime: Runtime
) -> np.ndarray:
    poses = []
    for index, image in enumerate(track_progress(list(images), "DensePose", runtime)):
        if (pose := _draw_pose(network, device, image)) is None:
            raise TryOnError(f"DensePose found no person in image {index + 1}.")
        poses.append(pose)
    return np.stack(poses).round().astype(np.uint8)


def _draw_pose(network: Any, device: torch.device, image: np.ndarray) -> np.ndarray | None:
    """Return the pose image of the person in `image`, or None if `network` detects no person.

    The body parts are predicted again on a crop around the person.
    """
    height, width = image.shape[:2]
    scale = min(_INPUT_SHORT_SIDE / min(height, width), _INPUT_MAX_LONG_SIDE / max(height, width))
    input_size = max(1, round(scale * width)), max(1, round(scale * height))
    parts = _predict_parts(network, device, resize_image(image, *input_size))
    if not (person_mask := resize_image(parts > 0, width, height) > 0).any():
        return None
    rectangle = fit_rectangle_to_mask(person_mask, _CROP_SIZE, _CROP_MARGIN)
    left, top, right, bottom = rectangle
    if right - left < width or bottom - top < height:
        crop_parts = _predict_parts(
            network, device, extract_rectangle(image, rectangle, _CROP_SIZE)
        )
        if crop_parts.any():
            pose = np.zeros((height, width, 3), np.float32)
            colours = resize_image(_apply_colour_map(crop_parts), right - left, bottom - top)
            # The crop may extend past the image on any side.
            inside = colours[max(-top, 0) : height - top, max(-left, 0) : width - left]
            pose[max(top, 0) : bottom, max(left, 0) : right] = inside
            return pose
    return resize_image(_apply_colour_map(parts), width, height)


def _predict_parts(network: Any, device: torch.device, image: np.ndarray) -> np.ndarray:
    """Return the largest person's part index per pixel, else 0, for RGB `image` (0 to 255)."""
    bgr_planes = torch.from_numpy(image.round().astype(np.uint8)).flip(-1).permute(2, 0, 1)
    boxes, coarse_logits, fine_logits, _, _ = network(bgr_planes.to(device))
    parts = np.zeros(image.shape[:2], np.int32)
    if len(boxes):
        largest_index = int((boxes[:, 2:] - boxes[:, :2]).prod(1).argmax())
        left, top, right, bottom = boxes[largest_index].clamp_min(0).int().tolist()
        box_parts = parts[top:bottom, left:right]
        if box_parts.size:
            coarse, fine = (
                functional.interpolate(logits[[largest_index]], box_parts.shape, mode="bilinear")
                for logits in (coarse_logits, fine_logits)
            )
            box_parts[:] = (fine[0].max(0).indices * (coarse[0].max(0).indices > 0)).cpu().numpy()
    return parts


def _apply_colour_map(parts: np.ndarray) -> np.ndarray:
    cv2 = import_opencv()
    levels = (parts * 255 // _PART_COUNT).astype(np.uint8)
    return cv2.applyColorMap(levels, cv2.COLORMAP_PARULA)[..., ::-1] * (parts > 0)[..., None]
