"""Segments a garment from the model who wears it in its photo."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..imaging.masks import (
    compute_iou,
    dilate_mask,
    erode_mask,
    get_bounding_box,
    keep_largest_component,
    remove_small_components,
)
from ..imaging.oriented_crop import is_inside_image
from ..imaging.resample import inpaint_push_pull, resize_image, to_float32
from ..imaging.skin import SkinModel, to_log_opponent
from ..models.pose import Pose, open_pose_detector
from ..models.sam import ImageEmbedding, Prompt
from ..runtime import Runtime
from ..scene.skeleton import Joint
from .cluttered_background import upsample_mask
from .cutout import Cutout
from .product_image import ProductImage

_FIGURE_MARGIN, _MIN_PERSON_FRACTION = 0.1, 0.5  # of the image height; of the figure
_LOWEST_PROMPT = 0.98  # of the image height
_SHOULDER_INSET = 0.15  # of the way to the centre; an open jacket covers only the sides
# Fractions of the way along a bone.
_CHEST_FRACTIONS, _YOKE_FRACTION, _THIGH_FRACTION = (0.3, 0.55), 0.1, 0.3
_ARM_FRACTIONS = 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75  # the elbow is at 1 and the wrist at 2
_BOX_MARGIN, _FACE_DEVIATION = 0.22, 0.018  # of the torso's length
_FACE_SAMPLE_COUNT = 200
_MAX_SLEEVE_SKIN_SCORE, _MIN_SKIN_ILLUMINATION = 0.1, 0.6
_EDGE_INSET = 2  # pixels; skin and the adjacent garment blur into the outline
_MIN_PIECE_FRACTION = 0.1  # of the largest piece; an open jacket shows as two halves
# Of a top's height: its neck opening, and the rows that a gap must span to be an open front.
_OPEN_NECK_FRACTION, _MIN_OPEN_FRACTION = 0.3, 0.5
# For a figure without a pose: fractions of its height at which the garment is prompted.
_CROPPED_PROMPT_LEVELS = 0.35, 0.5, 0.65
_SKIN_CHROMA = (0.12, -0.5), (0.65, -0.03)  # bounds of log(red / green) and log(blue / green)
_MIN_SKIN_FRACTION, _MAX_SKIN_FRACTION = 0.002, 0.4  # of the figure: one patch, and all patches


def detect_wearer(product: ProductImage, figure_mask: np.ndarray, runtime: Runtime) -> Pose | None:
    """Return the pose of the person at `figure_mask`, if their shoulders are in `product`."""
    # Another figure beside this one is painted out.
    columns = get_bounding_box(figure_mask, round(_FIGURE_MARGIN * len(figure_mask)))[1]
    pixels = np.full_like(product.pixels, 255)
    pixels[:, columns] = product.pixels[:, columns]
    with open_pose_detector(runtime) as detect_pose:
        pose = detect_pose(pixels)
    if pose is None or not pose.is_upright:
        return None
    has_shoulders = (pose.pixel_coords[Joint.get_pair("SHOULDER"), 1] >= 0).any()
    # A person who is printed on the garment covers little of it.
    is_figure = (pose.person_mask[figure_mask] > 0.5).mean() > _MIN_PERSON_FRACTION
    return pose if has_shoulders and is_figure else None


def segment_worn_garment(
    pixels: np.ndarray, pose: Pose, category: str, embedding: ImageEmbedding
) -> np.ndarray:
    """Return the mask of the garment of `category` on the person with `pose` in uint8 `pixels`."""
    shoulders, elbows, wrists, hands, hips, knees, ankles, feet = (
        pose.pixel_coords[Joint.get_pair(name)]
        for name in ("SHOULDER", "ELBOW", "WRIST", "INDEX", "HIP", "KNEE", "ANKLE", "FOOT_INDEX")
    )
    head, size = pose.pixel_coords[[Joint.NOSE]], np.array(pixels.shape[1::-1])

    def create_prompt(
        positive: list[np.ndarray], negative: list[np.ndarray], extent: list[np.ndarray]
    ) -> Prompt:
        margin, joints = _BOX_MARGIN * pose.torso_length, np.vstack(extent)
        box = np.clip([joints.min(0) - margin, joints.max(0) + margin], 0, size)
        positive_points, negative_points = (
            points[is_inside_image(points, pixels.shape)]
            for points in map(np.vstack, (positive, negative))
        )
        return Prompt(positive_points, negative_points, tuple(box.ravel().tolist()))

    inward = shoulders + _SHOULDER_INSET * (shoulders.mean(0) - shoulders)
    chest = np.vstack([inward + fraction * (hips - inward) for fraction in _CHEST_FRACTIONS])
    yoke = shoulders + _YOKE_FRACTION * (elbows - shoulders)
    thighs = hips + _THIGH_FRACTION * (knees - hips)
    if (hips[:, 1] < len(pixels)).all():  # a photo often ends above that point of the thighs
        thighs[:, 1] = thighs[:, 1].clip(max=_LOWEST_PROMPT * len(pixels))
    body_prompt = create_prompt(
        *{
            "upper": ([chest, yoke], [head, hands, thighs], [shoulders, elbows, wrists, hips]),
            "lower": ([thighs], [head, chest, hands, feet], [hips, knees, ankles]),
            "dress": ([chest, thighs], [head, hands, feet], [shoulders, wrists, hips, ankles]),
        }[category]
    )
    # A second pass with its own mask as a prior makes SAM decide what it was in doubt about.
    prior_logits = embedding.decode_prompt(body_prompt, multimask=False)[0].logits
    prompts = [replace(body_prompt, prior_logits=prior_logits)]

    # A sleeve in another colour is left out unless it has a prompt of its own.
    face_offsets = np.random.default_rng(0).normal(size=(_FACE_SAMPLE_COUNT, 2))
    skin = SkinModel.from_image(pixels, head + _FACE_DEVIATION * pose.torso_length * face_offsets)
    for arm in [] if category == "lower" else np.stack([shoulders, elbows, wrists], axis=1):
        points = np.column_stack([np.interp(_ARM_FRACTIONS, range(3), axis) for axis in arm.T])
        points = points[is_inside_image(points, pixels.shape)]
        x, y = points.astype(int).T
        scores = skin.score_pixels(to_float32(pixels[y, x]), _MIN_SKIN_ILLUMINATION)
        is_sleeve = np.minimum.accumulate(scores < _MAX_SLEEVE_SKIN_SCORE)
        if is_sleeve.any():
            sleeve = points[is_sleeve]
            prompts.append(create_prompt([sleeve], [points[~is_sleeve], hands], [arm[:1], sleeve]))
    logits = np.max([embedding.decode_prompt(p, multimask=False)[0].logits for p in prompts], 0)
    return _refine_worn_mask(pixels, logits)


def segment_cropped_wearer(
    pixels: np.ndarray, figure_mask: np.ndarray, embedding: ImageEmbedding
) -> np.ndarray:
    """Return the main garment within `figure_mask`, a wearer whose pose cannot be detected.

    Such a photo is framed on the product, so it is the largest part across the figure's middle.
    """
    image, (rows, _) = to_float32(pixels), get_bounding_box(figure_mask)
    is_skin = _find_exposed_skin(image, figure_mask)
    is_dressed = erode_mask(figure_mask & ~is_skin, _EDGE_INSET)
    prompt_rows = np.interp(_CROPPED_PROMPT_LEVELS, (0, 1), (rows.start, rows.stop)).astype(int)
    points = np.array(
        [
            (x, row)
            for row in prompt_rows[is_dressed[prompt_rows].any(1)]
            for x in np.quantile(np.flatnonzero(is_dressed[row]), (0.25, 0.75), method="nearest")
        ]
    )
    if not len(points):
        return figure_mask
    skin_points = (
        Prompt.from_mask(is_skin, 1, points).positive_points if is_skin.any() else points[:0]
    )
    proposals = embedding.predict_point_masks(points)
    proposals += embedding.predict_proposals(Prompt(points, skin_points))
    size = proposals[0].logits.shape[::-1]
    dressed, skin = (resize_image(mask, *size) > 0.5 for mask in (is_dressed, is_skin))
    best = max(
        proposals,
        key=lambda proposal: (
            proposal.confidence**2
            * compute_iou(proposal.mask, dressed)
            * (1 - (proposal.mask & skin).sum() / (skin.sum() + 1))
        ),
    )
    return _refine_worn_mask(pixels, best.logits, ~dilate_mask(is_skin, _EDGE_INSET))


def _find_exposed_skin(image: np.ndarray, figure_mask: np.ndarray) -> np.ndarray:
    """Return the large patches on the outline of `figure_mask` that have the hue of skin.

    There is none if the garment has that hue too.
    """
    chroma = to_log_opponent(image)[..., 1:]
    is_skin = figure_mask & ((chroma > _SKIN_CHROMA[0]) & (chroma < _SKIN_CHROMA[1])).all(-1)
    if is_skin.sum() > _MAX_SKIN_FRACTION * figure_mask.sum():
        return np.zeros_like(is_skin)
    is_skin = remove_small_components(is_skin, _MIN_SKIN_FRACTION * figure_mask.sum())
    outline = ~erode_mask(np.pad(figure_mask, 1), 2 * _EDGE_INSET)[1:-1, 1:-1]
    return ndimage.binary_propagation(is_skin & outline, mask=is_skin)


def _refine_worn_mask(
    pixels: np.ndarray, logits: np.ndarray, is_allowed: np.ndarray | bool = True
) -> np.ndarray:
    # Colour may only remove pixels, since the adjacent garment may have the same colour.
    mask = upsample_mask(to_float32(pixels), logits) & is_allowed
    mask = erode_mask(mask & (resize_image(logits, *pixels.shape[1::-1]) > 0), _EDGE_INSET)
    return remove_small_components(mask, _MIN_PIECE_FRACTION * keep_largest_component(mask).sum())


def close_open_front(cutout: Cutout) -> Cutout:
    """Return the worn top `cutout` with its cloth continued across an open front, if it has one."""
    mask = cutout.mask
    height, width = mask.shape
    columns = np.arange(width)
    centre = round(np.median(np.nonzero(mask[height // 2 :])[1]) / 2 + width / 4)
    left = np.where(mask[:, :centre], columns[:centre], -1).max(1, keepdims=True, initial=-1)
    right = np.where(mask[:, centre:], columns[centre:], width).min(1, keepdims=True)
    is_gap = (left >= 0) & (right < width) & (columns > left) & (columns < right)
    is_gap[: round(_OPEN_NECK_FRACTION * height)] = False
    if is_gap.any(1).mean() < _MIN_OPEN_FRACTION:
        return cutout
    is_kept = (cutout.interior_mask | ~dilate_mask(is_gap, 2 * _EDGE_INSET))[..., None]
    image = np.where(is_kept, cutout.image, inpaint_push_pull(cutout.image, cutout.interior_mask))
    return Cutout(image, mask | is_gap)
