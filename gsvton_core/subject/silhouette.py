"""Rasterises the silhouette of a skeleton's capsules."""

from collections.abc import Collection

import numpy as np
from PIL import Image, ImageDraw

from ..scene.camera import Camera
from ..scene.skeleton import BodyPart, Skeleton

_HAND_LENGTH_SCALE = 1.6  # the hand bone ends at the knuckle; this extends it to the fingertips
_CIRCLES_PER_BONE = 24  # overlapping circles approximate each capsule
_MIN_DEPTH = 0.1  # metres; nearer circles are culled


def draw_body_mask(
    camera: Camera,
    skeleton: Skeleton,
    radius_scale: float,
    parts: Collection[BodyPart] = tuple(BodyPart),
) -> np.ndarray:
    """Return a boolean (H, W) mask of the capsules of `skeleton`, projected into `camera`.

    Only `parts` are drawn. Their radii are multiplied by `radius_scale`.
    """
    canvas = Image.new("1", (camera.width, camera.height))
    draw = ImageDraw.Draw(canvas)
    for bone in skeleton.build_bones():
        if bone.part not in parts:
            continue
        length_scale = _HAND_LENGTH_SCALE if bone.part == BodyPart.HAND else 1.0
        centres, depths = camera.project(
            bone.start
            + np.linspace(0, length_scale, _CIRCLES_PER_BONE)[:, None] * (bone.end - bone.start)
        )
        for (x, y), depth in zip(
            centres[depths > _MIN_DEPTH], depths[depths > _MIN_DEPTH], strict=True
        ):
            radius = radius_scale * bone.radius * camera.fx / depth
            draw.ellipse((x - radius, y - radius, x + radius, y + radius), fill=1)
    return np.array(canvas)
