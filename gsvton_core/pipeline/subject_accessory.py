"""Adds an accessory of any kind to a subject, and previews the result."""

from dataclasses import dataclass

import numpy as np

from ..accessory.accessory_texture import AccessoryTexture, extract_accessory_texture
from ..accessory.necklace_texture import NecklaceTexture
from ..accessory.splat_accessory import add_accessory_to_subject
from ..accessory.splat_jewellery import (
    add_earrings_to_subject,
    add_necklace_to_subject,
    add_ring_to_subject,
)
from ..anchors.settings import PORTRAIT_KINDS
from ..anchors.subject_ears import find_earlobes
from ..anchors.subject_finger import find_finger
from ..anchors.subject_neck import find_neck_surface
from ..errors import TryOnError
from ..render import render_image
from ..runtime import Runtime
from ..scene.orbit import build_orbit_cameras
from ..scene.subject import Label, Subject
from .jewellery import Jewellery, extract_jewellery
from .previews import BACKGROUND, render_wrist_row

_PREVIEW_YAWS = 0.0, 55.0, -55.0  # degrees
_PREVIEW_SIZE = 384  # pixels
_PREVIEW_RADIUS = 0.15  # metres; shows the head and the chest


@dataclass(frozen=True)
class WearSettings:
    side: str = "left"  # of a watch, a bracelet or a ring
    finger: str = "ring"
    size_mm: float = 0.0
    length_mm: float = 0.0


def extract_product(
    photo: np.ndarray, name: str, kind: str, mask: np.ndarray | None, flip: bool, runtime: Runtime
) -> AccessoryTexture | Jewellery:
    """Return the accessory of `kind` in the uint8 product `photo`, which `name` identifies.

    `mask` (H, W) is an optional foreground mask, and `flip` rotates the product by 180 degrees.
    """
    if kind in PORTRAIT_KINDS:
        return extract_jewellery(photo, name, kind, mask, runtime, flip)
    texture = extract_accessory_texture(photo, name, kind, mask, runtime)
    return texture.rotate_180_degrees() if flip else texture


def wear_product(
    subject: Subject,
    product: AccessoryTexture | Jewellery,
    settings: WearSettings,
    runtime: Runtime,
) -> tuple[Subject, np.ndarray]:
    """Return `subject` with `product`, and a row of close-ups of it as uint8 RGB."""
    if isinstance(product, AccessoryTexture):
        if product.kind == "ring":
            limb = find_finger(subject, settings.side, settings.finger, runtime)
            result = add_ring_to_subject(subject, product, limb, settings.size_mm)
        else:
            result, limb = add_accessory_to_subject(
                subject, product, settings.side, settings.size_mm
            )
        return result, render_wrist_row(result, limb)
    if isinstance(product, NecklaceTexture):
        neck = find_neck_surface(subject)
        result = add_necklace_to_subject(
            subject, product, neck, settings.size_mm, settings.length_mm
        )
        return result, _render_close_ups(result, neck.origin)
    lobes = find_earlobes(subject)
    if not lobes:
        raise TryOnError(
            "No earlobe is visible in the capture: hair hides both, or the head was not captured."
        )
    if len(lobes) == 1:
        runtime.notify(
            f"Only the {lobes[0].side} earlobe is visible, so the other gets no earring."
        )
    result = add_earrings_to_subject(subject, product, lobes, settings.size_mm)
    return result, _render_close_ups(result, np.mean([lobe.position for lobe in lobes], axis=0))


def _render_close_ups(subject: Subject, centre: np.ndarray) -> np.ndarray:
    """Return a row of views of the person in `subject` round `centre` (3,), as uint8 RGB."""
    corners = centre + _PREVIEW_RADIUS * np.array([[-1, -1, -1], [1, 1, 1]])
    angles = [(yaw, 0.0) for yaw in _PREVIEW_YAWS]
    cameras = build_orbit_cameras(corners, angles, _PREVIEW_SIZE, _PREVIEW_SIZE)
    splat = subject.splat.select(subject.labels != Label.OTHER)
    return np.hstack([render_image(splat, camera, BACKGROUND) for camera in cameras])
