"""Preview images of masks, Gaussian labels and the fitted body."""

from dataclasses import replace

import numpy as np
import torch

from ..body.body_preview import render_body_preview
from ..imaging.resample import to_float32, to_uint8
from ..render import render_image, render_splat
from ..scene.camera import Camera
from ..scene.harmonics import CONSTANT_BASIS
from ..scene.subject import Label, Subject

_TINTS = {
    Label.UPPER: (1.0, 0.25, 0.2),
    Label.LOWER: (0.2, 0.45, 1.0),
    Label.HAIR: (0.95, 0.8, 0.1),
    Label.SHOES: (0.1, 0.75, 0.35),
    Label.OBJECT: (0.75, 0.25, 0.95),
}
_TINT_STRENGTH = 0.55  # blend weight, 0 to 1; the original texture stays visible
_BACKGROUND = 0.78, 0.78, 0.78  # RGB
_PREVIEW_YAWS, _PREVIEW_PITCH = (0, 90, 180, 270), 5.0  # degrees
_PREVIEW_WIDTH, _PREVIEW_HEIGHT = 384, 640  # pixels per view


def render_label_mask(subject: Subject, label: Label, camera: Camera) -> np.ndarray:
    """Return the fraction (H, W), 0 to 1, of each pixel covered by the Gaussians with `label`."""
    has_label = torch.from_numpy(subject.labels == label)[:, None]
    return render_splat(subject.splat, camera, values=has_label).image[..., 0].numpy()


def draw_masks_preview(photo: np.ndarray, masks: dict[Label, np.ndarray]) -> np.ndarray:
    """Return the uint8 `photo` as RGB, tinted by label under each of `masks`."""
    image = to_float32(photo[..., :3])
    for label, mask in masks.items():
        image += _TINT_STRENGTH * mask[..., None] * (_TINTS[label] - image)
    return to_uint8(image)


def render_labels_preview(subject: Subject) -> np.ndarray:
    """Return four views of `subject` side by side as uint8 RGB, tinted by label except on skin."""
    colours = subject.splat.base_colours
    for label, tint in _TINTS.items():
        has_label = torch.from_numpy(subject.labels == label)
        colours[has_label] = colours[has_label].lerp(torch.tensor(tint), _TINT_STRENGTH)
    tinted_splat = replace(subject.splat, harmonics=(colours[:, None] - 0.5) / CONSTANT_BASIS)
    cameras = _create_preview_cameras(subject)
    return np.hstack([render_image(tinted_splat, camera, _BACKGROUND) for camera in cameras])


def render_subject_preview(subject: Subject, labels_preview: np.ndarray) -> np.ndarray:
    """Return `labels_preview` above the same views of the fitted body over the person."""
    assert subject.body is not None
    person = subject.splat.select(subject.labels != Label.OTHER)
    cameras = _create_preview_cameras(subject)
    body_views = [render_body_preview(subject.body, person, camera) for camera in cameras]
    return np.vstack([labels_preview, np.hstack(body_views)])


def _create_preview_cameras(subject: Subject) -> list[Camera]:
    angles = [(yaw, _PREVIEW_PITCH) for yaw in subject.coverage.distribute_yaws(_PREVIEW_YAWS)]
    return subject.create_orbit_cameras(
        subject.sample_person_points(), angles, _PREVIEW_WIDTH, _PREVIEW_HEIGHT
    )
