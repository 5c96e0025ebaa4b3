"""The paper's try-on mask, from a human parser and a 2D pose."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from ..errors import TryOnError
from ..imaging.masks import dilate_mask
from ..imaging.resample import downscale_image, make_pixel_grid, resize_image, to_uint8
from ..models.clothes_parser import ClothesParser
from ..models.pose import open_pose_detector
from ..runtime import Runtime, track_progress
from ..scene.similarity import normalize_vectors
from ..scene.skeleton import Joint, Skeleton
from .key_views import KeyViews

_LONGEST_SIDE = 1024  # pixels; bounds the cost of parsing and pose detection
_MASK_DILATION = 0.05  # torso lengths; allows for a looser garment
_LIMB_WIDTH = 0.27  # torso lengths, of the lines drawn along arms and legs
_HAND_RADIUS = 0.45  # torso lengths from the wrist, within which arm pixels can be hand
_CHIN_FRACTION = 0.45  # of the distance from the nose to the shoulders


def predict_try_on_masks(
    photos: np.ndarray, parser: ClothesParser, category: str, runtime: Runtime
) -> np.ndarray:
    """Return boolean try-on masks (N, H, W) for uint8 `photos` of one person each."""
    masks = []
    with open_pose_detector(runtime) as detect_pose:
        for photo_number, photo in enumerate(
            track_progress(list(photos), "Parsing", runtime), start=1
        ):
            downscaled = to_uint8(downscale_image(photo, _LONGEST_SIDE) / 255)
            if (pose := detect_pose(downscaled)) is None:
                raise TryOnError(
                    f"No person was found in image {photo_number}. "
                    "Keep head and shoulders in frame."
                )
            mask = build_try_on_mask(
                parser.predict_masks(downscaled, runtime), pose.pixel_coords, category
            )
            masks.append(resize_image(mask, *photo.shape[1::-1]) > 0.5)
    return np.stack(masks)


def apply_parsed_masks(
    views: KeyViews, skeleton: Skeleton, parser: ClothesParser, runtime: Runtime
) -> KeyViews:
    """Return `views` with masks built from the output of `parser` and the projected `skeleton`."""
    pairs = list(zip(views.images, views.cameras, strict=True))
    masks = [
        build_try_on_mask(
            parser.predict_masks(image, runtime), camera.project(skeleton.joints)[0], views.category
        )
        for image, camera in track_progress(pairs, "Parsing", runtime)
    ]
    return replace(views, masks=np.stack(masks))


def build_try_on_mask(
    class_masks: dict[str, np.ndarray], joints: np.ndarray, category: str
) -> np.ndarray:
    """Return the boolean (H, W) mask to inpaint for a garment of `category`.

    `class_masks` is the parser's output. `joints` holds pixel coordinates, indexed by `Joint`.
    """

    def get_joint_pair(name: str) -> np.ndarray:
        return joints[Joint.get_pair(name)]

    def draw_limbs(*names: str) -> np.ndarray:
        canvas = Image.new("1", class_masks["face"].shape[::-1])
        for polyline in np.stack([get_joint_pair(name) for name in names], axis=1):
            width = round(_LIMB_WIDTH * torso_length)
            ImageDraw.Draw(canvas).line(polyline.ravel().tolist(), 1, width, "curve")
        return np.array(canvas)

    nose, shoulders = joints[Joint.NOSE], get_joint_pair("SHOULDER").mean(0)
    torso_length = float(np.linalg.norm(shoulders - get_joint_pair("HIP").mean(0)))
    pixel_coords = make_pixel_grid(class_masks["face"].shape)
    below_chin = (pixel_coords - nose) @ (shoulders - nose) > _CHIN_FRACTION * np.square(
        shoulders - nose
    ).sum()
    protected = class_masks["untouchable"] | (class_masks["face"] & ~below_chin)
    # Most parsers label the hand as arm, and the neck as face.
    for elbow, wrist in zip(get_joint_pair("ELBOW"), get_joint_pair("WRIST"), strict=True):
        is_near = np.linalg.norm(pixel_coords - wrist, axis=-1) < _HAND_RADIUS * torso_length
        protected |= (
            class_masks["arms"]
            & is_near
            & ((pixel_coords - wrist) @ normalize_vectors(wrist - elbow) > 0)
        )

    skin = class_masks["arms"] | class_masks["neck"] | class_masks["face"] & below_chin
    upper_mask = class_masks["upper"] | skin | draw_limbs("SHOULDER", "ELBOW", "WRIST")
    lower_mask = class_masks["lower"] | class_masks["legs"] | draw_limbs("HIP", "KNEE", "ANKLE")
    included, excluded = {
        "upper": (upper_mask | class_masks["dress"], class_masks["lower"]),
        "lower": (lower_mask, class_masks["upper"] | skin),
        "dress": (upper_mask | lower_mask | class_masks["dress"], protected),
    }[category]
    return (
        ndimage.binary_fill_holes(dilate_mask(included, _MASK_DILATION * torso_length))
        & ~protected
        & ~excluded
    )
