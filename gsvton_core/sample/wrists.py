"""Synthetic photos of an arm, with and without a watch, and the ground-truth wrist."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..accessory.accessory_texture import AccessoryTexture, extract_accessory_texture
from ..accessory.compositing import composite_accessory
from ..accessory.worn_rendering import warp_accessory
from ..anchors.limb_contour import LimbContour
from ..anchors.settings import CompositeSettings
from ..anchors.wrist import Wrist, compute_band_mask
from ..glamtry.conditioning import compute_network_crop
from ..glamtry.dataset import TrainingPair, create_training_pair
from ..imaging.image_patch import Patch
from ..imaging.masks import dilate_mask
from ..imaging.opencv import import_opencv
from ..imaging.oriented_crop import IMAGE_DOWN_AXIS, build_rotation_2d, rotate_direction
from ..imaging.resample import resize_image, to_uint8
from ..models.hands import FINGERS, Hand
from ..runtime import Runtime, track_progress
from .watches import draw_watch_photo

_IMAGE_SIZE = 448  # pixels
_PAIR_SIZE = 384, 512  # width and height of a training pair, in pixels
_WRIST_WIDTH_MM = 60.0  # sets the physical scale of every sample
_WATCH_SIZE_RANGE_MM = 36, 44  # of the watch's case
_MIN_WATCH_ALPHA = 0.1  # pixels with a higher alpha are masked as the watch
_WATCH_MASK_DILATION = 2  # pixels, to cover the watch's soft edge
# Crop jitter, which makes the GMM locate the wrist.
_MAX_CENTRE_JITTER = 0.15  # wrist widths
_MAX_ANGLE_JITTER = 0.35  # radians
_SCALE_JITTER_RANGE = 0.9, 1.25  # factors
_LIGHTEST_SKIN, _DARKEST_SKIN = np.array([0.94, 0.76, 0.66]), np.array([0.3, 0.19, 0.14])
# The back of a left hand. Per finger: base position, angle in radians and bone length, with
# positions and lengths in wrist widths.
_FINGER_GEOMETRY = [
    ((0.35, -0.2), 0.85, 0.42),
    ((0.42, -1.32), 0.18, 0.38),
    ((0.1, -1.39), 0.02, 0.42),
    ((-0.2, -1.32), -0.12, 0.39),
    ((-0.47, -1.17), -0.32, 0.31),
]


@dataclass(frozen=True, eq=False)
class WornScene:
    bare_image: np.ndarray  # uint8 RGB (H, W, 3)
    worn_image: np.ndarray  # the same image with the watch
    wrist: Wrist
    texture: AccessoryTexture
    watch_alpha: Patch  # the watch's alpha in `worn_image`, 0 to 1


def draw_bare_arm(seed: int) -> tuple[np.ndarray, Wrist]:
    """Return the random arm for `seed` as uint8 RGB (448, 448, 3), and its ground-truth wrist."""
    cv2, rng, shape = import_opencv(), np.random.default_rng([seed, 1]), (_IMAGE_SIZE, _IMAGE_SIZE)
    width, down_axis = (
        rng.uniform(62, 92),
        rotate_direction(IMAGE_DOWN_AXIS, rng.uniform(-np.pi, np.pi)),
    )
    wrist_joint, side = (
        _IMAGE_SIZE / 2 + 0.45 * width * down_axis,
        ("left", "right")[rng.integers(2)],
    )
    axial_coords = np.linspace(0, 6, 13) * width
    half_widths = width / 2 + axial_coords * rng.uniform(0.01, 0.09)
    forearm = LimbContour(
        wrist_joint, down_axis, axial_coords, np.column_stack([-half_widths, half_widths])
    )

    points = [np.zeros(2)]
    for base, angle, bone_length in _FINGER_GEOMETRY:
        points += [
            np.array(base) + joint_index * bone_length * rotate_direction(-IMAGE_DOWN_AXIS, -angle)
            for joint_index in range(4)
        ]
    axes = build_rotation_2d(rotate_direction(down_axis, rng.uniform(-0.55, 0.55))) * [
        [1 if side == "left" else -1],
        [1],
    ]
    pixels = wrist_joint + np.array(points) @ axes * width
    mask = np.zeros(shape, np.uint8)
    forearm_corners = [
        forearm.to_pixel_coords(axial_coords[row], lateral_coord)
        for row, lateral_coord in ((0, -1), (-1, -1), (-1, 1), (0, 1))
    ]
    palm = np.vstack([pixels[[1, 2, 5, 9, 13, 17]], forearm_corners[0], forearm_corners[3]])
    for corners in np.array(forearm_corners), palm:
        cv2.fillConvexPoly(mask, cv2.convexHull((16 * corners - 8).astype(np.int32)), 1, shift=4)
    fingers = [pixels[list(joints)].astype(np.int32) for joints in FINGERS.values()]
    cv2.polylines(mask, fingers, False, 1, round(0.27 * width))

    def sample_value_noise(cell_count: int, channel_count: int) -> np.ndarray:
        return resize_image(rng.uniform(-1, 1, (cell_count, cell_count, channel_count)), *shape)

    height_map = ndimage.gaussian_filter(mask.astype(np.float32), 0.15 * width)
    shading = (
        0.55
        + 0.45 * height_map
        + 0.2 * width * np.dstack(np.gradient(height_map)) @ rng.normal(0, 0.5, 2)
    )
    skin = (
        (_DARKEST_SKIN + rng.random() * (_LIGHTEST_SKIN - _DARKEST_SKIN))
        * shading[..., None]
        * (1 + 0.03 * sample_value_noise(200, 1))
    )
    background = rng.uniform(0.15, 0.9, 3) + rng.uniform(0, 0.25) * sample_value_noise(
        int(rng.integers(3, 24)), 3
    )
    alpha = ndimage.gaussian_filter(mask.astype(np.float32), 0.7)[..., None]
    limb = forearm.rebase_axis(rng.uniform(0.25, 0.5) * width, down_axis)
    hand = Hand(np.column_stack([pixels, np.zeros(len(pixels))]), side)
    wrist = Wrist(
        "watch",
        shape,
        limb,
        _WRIST_WIDTH_MM,
        compute_band_mask(limb, "watch", shape, None),
        side,
        hand,
    )
    return to_uint8(background + alpha * (skin - background)), wrist


def build_worn_scene(seed: int) -> WornScene:
    """Return the arm for `seed` before and after compositing a random watch onto it."""
    bare_image, wrist = draw_bare_arm(seed)
    texture = extract_accessory_texture(draw_watch_photo(seed), "the sample watch", "watch")
    warped = warp_accessory(
        texture, wrist, np.random.default_rng([seed, 2]).uniform(*_WATCH_SIZE_RANGE_MM)
    )
    worn_image = composite_accessory(bare_image, wrist, warped, CompositeSettings()).paste_onto(
        bare_image
    )
    return WornScene(
        bare_image, worn_image, wrist, texture, Patch(warped.box, warped.values[..., 3])
    )


def generate_synthetic_pairs(
    count: int, seed: int, runtime: Runtime
) -> Iterator[tuple[str, TrainingPair]]:
    """Yield `count` named training pairs, with jittered crops so the GMM must locate the wrist."""
    for index in track_progress(range(count), "Making pairs", runtime):
        rng = np.random.default_rng([seed, index])
        scene = build_worn_scene(int(rng.integers(2**62)))
        watch_mask = Patch(
            scene.watch_alpha.box,
            dilate_mask(scene.watch_alpha.values > _MIN_WATCH_ALPHA, _WATCH_MASK_DILATION).astype(
                np.float32
            ),
        )
        wrist = replace(
            scene.wrist,
            mask=compute_band_mask(scene.wrist.limb, "watch", scene.wrist.shape, watch_mask),
        )
        crop = compute_network_crop(wrist, size=_PAIR_SIZE)
        crop = replace(
            crop,
            centre=crop.centre
            + rng.uniform(-_MAX_CENTRE_JITTER, _MAX_CENTRE_JITTER, 2) * wrist.width,
            down_axis=rotate_direction(
                crop.down_axis, rng.uniform(-_MAX_ANGLE_JITTER, _MAX_ANGLE_JITTER)
            ),
            scale=crop.scale * rng.uniform(*_SCALE_JITTER_RANGE),
        )
        yield (
            f"synthetic {index}",
            create_training_pair(scene.worn_image, wrist, scene.watch_alpha, scene.texture, crop),
        )
