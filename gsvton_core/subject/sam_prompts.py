"""Prompts SAM for the hair, shoes and garments, using only points that the camera sees."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage

from ..imaging.resample import make_pixel_grid, resize_image
from ..models.sam import ImageEmbedding, Prompt
from ..render import render_splat
from ..scene.camera import Camera
from ..scene.skeleton import BodyPart, Joint, Skeleton
from ..scene.splat import Splat
from ..scene.subject import Label

_NO_PART = 255
_MAX_BODY_DISTANCE = 0.12  # metres outside every capsule; further pixels belong to no part
_MAP_LONGEST_SIDE = 384  # pixels; prompts need no finer map
_MIN_REGION_RADIUS = 2  # map pixels; a thinner region gives no prompt
# Bands of the torso, as fractions of its length below the shoulders.
_CHEST_BANDS = (0.1, 0.35), (0.35, 0.6)
_THIGH_BAND = 1.2, 1.7  # below the hem of most tops, and above that of most shorts
_MIN_CLOTH_FRACTION = 0.25  # of a region; with less, the garment itself has the colour of skin
_MIN_CROWN_HEIGHT = 0.07  # metres above the ears
_MIN_OCCIPUT_DISTANCE = 0.15  # metres from the nose
_FACE_RADIUS = 0.06  # metres around the nose
_FACE_SCORE = -5  # per pixel; outweighs the rest of the face and the neck
_UPPER_BOX_MARGIN, _LOWER_BOX_MARGIN = 0.1, 0.14  # metres around the joints
_MIN_BOXED_CONFIDENCE = 0.6  # of that without the box, which may select only part of a garment
_MIN_PART_CONFIDENCE = 0.6  # of SAM's proposal for the hair or a shoe
_MAX_ADJACENT_FRACTION = 0.55  # of the visible torso or shins; a larger mask includes a garment
_MAX_STRAY_FRACTION = 0.15  # of the mask may be on the background or on other parts


@dataclass(frozen=True, eq=False)
class _SurfaceMap:
    """What one camera sees of the person. Each array is (H, W), at a reduced resolution."""

    scale: np.ndarray  # (x, y) image pixels per map pixel
    points: np.ndarray  # (H, W, 3)
    parts: np.ndarray  # a `BodyPart`, or `_NO_PART`
    drop: np.ndarray  # below the shoulders, in torso lengths
    is_left: np.ndarray
    is_skin: np.ndarray
    is_covered: np.ndarray

    def select_points(self, *regions: np.ndarray) -> np.ndarray:
        """Return the image coordinates (N, 2) of the innermost pixel of each region, per side."""
        coords = []
        for half in (region & side for region in regions for side in (self.is_left, ~self.is_left)):
            distance = ndimage.distance_transform_cdt(np.pad(half, 1))[1:-1, 1:-1]
            if distance.max() >= _MIN_REGION_RADIUS:
                innermost = np.argwhere(distance == distance.max())
                coords.append((innermost[len(innermost) // 2, ::-1] + 0.5) * self.scale)
        return np.reshape(coords, (-1, 2))

    def find_parts(self, *parts: int) -> np.ndarray:
        return np.isin(self.parts, parts)

    def find_band(self, band: tuple[float, float]) -> np.ndarray:
        return (self.drop > band[0]) & (self.drop < band[1])

    def resize_mask(self, values: np.ndarray) -> np.ndarray:
        return resize_image(values, *self.parts.shape[::-1])


def segment_view(
    splat: Splat, is_skin: np.ndarray, skeleton: Skeleton, camera: Camera, embedding: ImageEmbedding
) -> dict[Label, np.ndarray]:
    """Return a soft (H, W) mask for the hair, the shoes and each garment that `camera` sees.

    `is_skin` (N,) marks the Gaussians of `splat` that have the colour of skin.
    """
    surface = _render_surface_map(splat, is_skin, skeleton, camera)
    part_masks = {
        Label.HAIR: _segment_hair(surface, skeleton, embedding),
        Label.SHOES: _segment_shoes(surface, embedding),
    }
    masks = {label: mask for label, mask in part_masks.items() if mask is not None}
    claimed = np.max([np.zeros((camera.height, camera.width), np.float32), *masks.values()], axis=0)
    is_claimed = surface.resize_mask(claimed) > 0.5
    for label, prompt in _build_garment_prompts(surface, is_claimed, skeleton, camera).items():
        # The box spans whole limbs, so it helps with trousers but misleads about shorts.
        boxed, unboxed = (
            embedding.decode_prompt(variant, multimask=False)[0]
            for variant in (prompt, replace(prompt, box=None))
        )
        best_proposal = (
            boxed if boxed.confidence > _MIN_BOXED_CONFIDENCE * unboxed.confidence else unboxed
        )
        masks[label] = embedding.upsample_logits(best_proposal.logits) * (1 - claimed)
    return masks


def _segment_hair(
    surface: _SurfaceMap, skeleton: Skeleton, embedding: ImageEmbedding
) -> np.ndarray | None:
    """Return the largest mask of the top and back of the head that excludes face and clothes.

    Colour is not used, because brown hair has the colour of skin in shadow.
    """
    is_head = surface.find_parts(BodyPart.HEAD)
    height = skeleton.get_midpoint("EAR")[1] - surface.points[..., 1]
    nose_distance = np.linalg.norm(surface.points - skeleton.joints[Joint.NOSE], axis=-1)
    is_scalp = is_head & (height > 0) & (nose_distance > _MIN_OCCIPUT_DISTANCE)
    points = surface.select_points(is_scalp, is_head & (height > _MIN_CROWN_HEIGHT))
    is_face = is_head & (nose_distance < _FACE_RADIUS)
    prompt = Prompt(points, surface.select_points(is_face))
    pixel_scores = np.where(is_face, _FACE_SCORE, 1)
    return _segment_part(surface, embedding, prompt, pixel_scores, BodyPart.HEAD, BodyPart.TORSO)


def _segment_shoes(surface: _SurfaceMap, embedding: ImageEmbedding) -> np.ndarray | None:
    """Return the mask of each foot's shoe or boot, which may reach part of the way up the shin."""
    is_foot, masks = surface.find_parts(BodyPart.FOOT), []
    pixel_scores = np.where(surface.is_skin, -1, 1)
    for point in surface.select_points(is_foot & ~surface.is_skin):
        prompt = Prompt(point[None], np.empty((0, 2)))
        mask = _segment_part(surface, embedding, prompt, pixel_scores, BodyPart.FOOT, BodyPart.SHIN)
        if mask is not None:
            masks.append(mask)
    return np.max(masks, axis=0) if masks else None


def _segment_part(
    surface: _SurfaceMap,
    embedding: ImageEmbedding,
    prompt: Prompt,
    pixel_scores: np.ndarray,
    part: BodyPart,
    adjacent_part: BodyPart,
) -> np.ndarray | None:
    """Return the confident mask for `prompt` with the largest sum of `pixel_scores`, or None.

    The mask must lie on `part`, and may cover some of `adjacent_part`.
    """
    if not len(prompt.positive_points):
        return None
    is_adjacent = surface.find_parts(adjacent_part)
    is_elsewhere = ~surface.is_covered | ~surface.find_parts(
        part, adjacent_part, BodyPart.UPPER_ARM, _NO_PART
    )
    best_score, best_logits = 0.0, None
    for proposal in embedding.predict_proposals(prompt):
        mask = surface.resize_mask(proposal.logits) > 0
        score = pixel_scores[mask].sum() * proposal.confidence
        if (
            score > best_score
            and proposal.confidence > _MIN_PART_CONFIDENCE
            and (mask & is_adjacent).sum() <= _MAX_ADJACENT_FRACTION * is_adjacent.sum()
            and (mask & is_elsewhere).sum() <= _MAX_STRAY_FRACTION * mask.sum()
        ):
            best_score, best_logits = score, proposal.logits
    return None if best_logits is None else embedding.upsample_logits(best_logits)


def _build_garment_prompts(
    surface: _SurfaceMap, is_claimed: np.ndarray, skeleton: Skeleton, camera: Camera
) -> dict[Label, Prompt]:
    """Return a prompt for each garment that is in view, avoiding the `is_claimed` pixels."""

    def select_cloth_points(*regions: np.ndarray) -> np.ndarray:
        """Return points on `regions`; on skin-coloured pixels only if nearly all of them are."""
        is_free = np.any(regions, axis=0) & ~is_claimed
        if (is_free & ~surface.is_skin).sum() > _MIN_CLOTH_FRACTION * is_free.sum():
            is_free &= ~surface.is_skin
        return surface.select_points(*(region & is_free for region in regions))

    def compute_box(names: Iterable[str], margin: float) -> tuple[int, int, int, int]:
        joints = np.vstack([skeleton.get_joint_pair(name) for name in names])
        return camera.compute_bounding_box(joints, margin)

    is_torso = surface.find_parts(BodyPart.TORSO)
    chest = select_cloth_points(*(is_torso & surface.find_band(band) for band in _CHEST_BANDS))
    is_thigh = surface.find_parts(BodyPart.THIGH)
    # A seated person's thighs are level with the hips.
    is_lower = is_thigh & surface.find_band(_THIGH_BAND)
    thighs = select_cloth_points(is_lower if is_lower.sum() > is_thigh.sum() / 5 else is_thigh)
    head, hands, feet = (
        surface.select_points(surface.find_parts(part))
        for part in (BodyPart.HEAD, BodyPart.HAND, BodyPart.FOOT)
    )
    prompts = {
        Label.UPPER: Prompt(
            chest,
            np.vstack([head, hands, thighs]),
            compute_box(("SHOULDER", "ELBOW", "WRIST", "HIP"), _UPPER_BOX_MARGIN),
        ),
        Label.LOWER: Prompt(
            thighs,
            np.vstack([chest, hands, feet]),
            compute_box(("HIP", "KNEE", "ANKLE"), _LOWER_BOX_MARGIN),
        ),
    }
    return {label: prompt for label, prompt in prompts.items() if len(prompt.positive_points)}


def _render_surface_map(
    splat: Splat, is_skin: np.ndarray, skeleton: Skeleton, camera: Camera
) -> _SurfaceMap:
    map_camera = camera.limit_resolution(_MAP_LONGEST_SIDE)
    values = torch.from_numpy(is_skin[:, None]).to(splat.positions.device)
    rendering = render_splat(splat, map_camera, values=values, median_depth=True)
    assert rendering.median_depth is not None
    depth = rendering.median_depth.cpu().numpy()
    points = map_camera.unproject(make_pixel_grid(depth.shape).reshape(-1, 2), depth.ravel())
    parts, distance = skeleton.find_nearest_parts(points)
    parts[(depth.ravel() == 0) | (distance > _MAX_BODY_DISTANCE)] = _NO_PART
    points = points.reshape(*depth.shape, 3)
    neck, hips = skeleton.get_midpoint("SHOULDER"), skeleton.get_midpoint("HIP")
    return _SurfaceMap(
        np.array([camera.width / map_camera.width, camera.height / map_camera.height]),
        points,
        parts.reshape(depth.shape),
        (points - neck) @ (hips - neck) / ((hips - neck) @ (hips - neck)),
        points[..., 0] > hips[0],
        rendering.image[..., 0].cpu().numpy() > 0.5,
        depth > 0,
    )
