"""DensePose's input crop and label alignment, with a TorchScript stub."""

import importlib.util
import sys
import warnings

import cv2
import numpy as np
import pytest
import torch

from gsvton_core.errors import TryOnError
from gsvton_core.models.densepose import DensePose
from gsvton_core.models.repository import DENSEPOSE_FILE

PIXELS_PER_PART = 50


class RedRegionDetector(torch.nn.Module):
    """Detects the red region of a BGR image; the part index encodes the region's height."""

    def forward(self, image):
        points = torch.nonzero(image[2] > 127).flip(1).float()
        boxes, part = torch.zeros(0, 4), 0
        if len(points) > 0:
            boxes = torch.cat([points.amin(0), points.amax(0) + 1])[None]
            part = int(boxes[0, 3] - boxes[0, 1]) // 50
        fine = (torch.arange(25) == part).float().view(1, 25, 1, 1)
        coarse = torch.arange(2.0).view(1, 2, 1, 1)
        return boxes, coarse, fine, fine, fine


@pytest.fixture(scope="module")
def densepose(tmp_path_factory):
    directory = tmp_path_factory.mktemp("densepose")
    with warnings.catch_warnings(action="ignore"):
        torch.jit._script.script(RedRegionDetector()).save(directory / DENSEPOSE_FILE)
    return DensePose(directory)


def draw_person(width, height, box):
    images = np.zeros((1, height, width, 3), np.uint8)
    images[0, box[1] : box[3], box[0] : box[2], 0] = 255
    return images


def get_part_index(colour):
    levels = np.uint8([np.arange(25) * 255 // 24])
    (index,) = np.flatnonzero(
        (cv2.applyColorMap(levels, cv2.COLORMAP_PARULA)[0, :, ::-1] == colour).all(1)
    )
    return index


@pytest.mark.parametrize(
    ("width", "height", "box"),
    [
        (1920, 1080, (1500, 600, 1600, 900)),  # a distant person in a wide photo
        (1000, 600, (0, 300, 100, 600)),  # in a corner
        (200, 1000, (50, 100, 150, 500)),  # the 3:4 crop is wider than the photo
        (384, 512, (100, 30, 280, 480)),  # upstream's own input
    ],
)
def test_person_fills_the_model_input_and_labels_align_with_the_source(
    densepose, runtime, width, height, box
):
    images = draw_person(width, height, box)
    (pose,) = densepose.predict_pose_images(images, runtime)
    label_mask, person_mask = pose.max(-1) > pose.max() / 2, images[0, ..., 0] > 0
    assert (label_mask & person_mask).sum() / (label_mask | person_mask).sum() > 0.97
    input_person_height = PIXELS_PER_PART * get_part_index(
        pose[(box[1] + box[3]) // 2, box[0] + 50]
    )
    assert 850 <= input_person_height <= 1067


def test_an_image_without_a_person_is_named(densepose, runtime):
    images = draw_person(60, 80, (20, 10, 40, 70))
    with pytest.raises(TryOnError, match="no person in image 2"):
        densepose.predict_pose_images(np.concatenate([images, 0 * images]), runtime)


def test_unsupported_device_falls_back_to_the_cpu(densepose, runtime):
    images = draw_person(60, 80, (20, 10, 40, 70))
    expected = densepose.predict_pose_images(images, runtime)
    runtime.network_device = "meta"  # has no kernel for `nonzero`
    assert np.array_equal(densepose.predict_pose_images(images, runtime), expected)
    assert "DensePose cannot run on meta" in runtime.notices[-1]


def test_the_private_torch_module_is_imported_only_on_use(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.jit._serialization", None)
    spec = importlib.util.find_spec(DensePose.__module__)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    with pytest.raises(TryOnError, match="DensePose needs torchvision and TorchScript"):
        module.DensePose(tmp_path)
