"""Hangs a necklace or earrings on the anchors of a portrait, as premultiplied RGBA patches."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..anchors.portrait import Portrait
from ..imaging.image_patch import Patch
from ..imaging.opencv import import_opencv
from ..imaging.oriented_crop import Box, compute_bounding_box
from ..imaging.resample import make_pixel_grid
from ..scene.curve import compute_arc_lengths, resample_curve
from ..scene.similarity import normalize_vectors
from .earring_texture import EarringTexture
from .jewellery_cutout import sample_rgba
from .necklace_texture import NecklaceTexture, compute_default_length

_MIN_SAMPLES_PER_MM = 2.5  # resolves a fine chain's links before they are averaged
_MARGIN_MM = 8.0  # round each patch, for its shadow

# The chain's curve, in millimetres.
_NAPE_LENGTH_PER_NECK_WIDTH = 1.4  # of the hidden part behind the neck
_DROPS_MM = np.geomspace(25, 600, 40)  # the candidates for the lowest point, below the neck's base
# The chest's distance in front of the neck's sides, by drop.
_PROFILE_DROPS_MM, _PROFILE_DEPTHS_MM = [0, 15, 45, 100, 180, 600], [0, 25, 52, 78, 105, 110]
# One half as a cubic Bezier curve, from the neck's side (1, 0) to the lowest point (0, 1).
_CHAIN_CONTROL_POINTS = np.array([(1, 0), (1.2, 0.3), (0.72, 1), (0, 1)])
_PENDANT_CONTROL_POINTS = np.array([(1, 0), (1.14, 0.25), (0.5, 0.82), (0, 1)])
_CURVE_POINT_COUNT = 64  # per half
_APEX_SIGMA_MM = 2.5  # rounds the corner at a pendant
# By distance from either end, where the chain turns edge-on and passes behind the neck.
_END_DISTANCES_MM, _END_WIDTHS, _END_GAINS = [0, 6, 22], [0.3, 0.7, 1], [0.25, 0.6, 1]

_EARRING_YAW = np.radians(30)  # outward from the face's direction
_MIN_EARRING_WIDTH = 0.7  # of its full width; a turned earring shows its thickness


def warp_necklace(
    texture: NecklaceTexture,
    portrait: Portrait,
    shape: tuple[int, ...],
    size_mm: float,
    length_mm: float,
) -> Patch:
    """Return `texture` as it hangs in a photo of `shape`. A size or length of 0 is the default."""
    scale, mm_per_texel = portrait.pixels_per_mm, texture.compute_mm_per_pixel(size_mm)
    curve = _compute_chain_curve(portrait.points / scale, length_mm, bool(texture.pendants))
    # Lengths are measured in the image, because foreshortening would flatten round beads.
    lengths = compute_arc_lengths(curve[:, :2])
    end_distances = np.minimum(lengths, lengths[-1] - lengths)
    lengths = (lengths - lengths[curve[:, 2].argmax()]) / mm_per_texel
    curve = curve[:, :2]
    tangents = normalize_vectors(np.gradient(curve, axis=0))
    normals = tangents[:, ::-1] * (-1, 1)
    pivots, corners = [], [curve]
    for pendant in texture.pendants:
        index = np.abs(lengths - pendant.chain_coords[0]).argmin()
        pivots.append(curve[index] + mm_per_texel * pendant.chain_coords[1] * normals[index])
        size = np.array([(0, 0), pendant.image.shape[1::-1]])
        corners.append(pivots[-1] + mm_per_texel * (size - pendant.pivot))
    radius = mm_per_texel * texture.max_offset

    def sample_necklace(pixel_coords: np.ndarray, spacing: float) -> np.ndarray:
        coords, texel_spacing = pixel_coords / scale, spacing / scale / mm_per_texel
        rgba = np.zeros((*coords.shape[:2], 4), np.float32)
        near_mask, step = np.zeros(coords.shape[:2], np.uint8), spacing / scale
        polyline = ((curve - coords[0, 0]) / step).round().astype(np.int32)
        import_opencv().polylines(near_mask, [polyline], False, 1, 2 * int(radius / step) + 3)
        is_near = near_mask > 0
        indices = KDTree(curve).query(coords[is_near])[1]
        offsets = (coords[is_near] - curve[indices]) / mm_per_texel
        along, outward = (np.vecdot(offsets, axes[indices]) for axes in (tangents, normals))
        outward /= np.interp(end_distances[indices], _END_DISTANCES_MM, _END_WIDTHS)
        chain = texture.sample_chain(lengths[indices] + along, outward, texel_spacing)
        chain[:, :3] *= np.interp(end_distances[indices], _END_DISTANCES_MM, _END_GAINS)[:, None]
        rgba[is_near] = chain * end_distances[indices, None].clip(max=1)
        for pendant, pivot, bounds in zip(texture.pendants, pivots, corners[1:], strict=True):
            region = compute_bounding_box((bounds - coords[0, 0]) / step, coords.shape, 2)
            texel_coords = (coords[region] - pivot) / mm_per_texel + pendant.pivot
            layer = sample_rgba(pendant.image, texel_coords, texel_spacing)
            rgba[region] += layer - layer[..., 3:] * rgba[region]
        return rgba

    box = compute_bounding_box(scale * np.vstack(corners), shape, scale * (radius + _MARGIN_MM))
    return _render_supersampled(box, scale, sample_necklace)


def warp_earring(
    texture: EarringTexture,
    portrait: Portrait,
    lobe: np.ndarray,
    sign: int,
    shape: tuple[int, ...],
    size_mm: float,
) -> Patch:
    """Return `texture` hanging plumb from `lobe`, on the side `sign`: -1 for the image's left."""
    mm_per_texel = texture.compute_mm_per_pixel(size_mm)
    yaw = sign * _EARRING_YAW + (np.arcsin(portrait.head.axes[0, 2]) if portrait.head else 0)
    scales = (
        portrait.pixels_per_mm * mm_per_texel * np.array([max(np.cos(yaw), _MIN_EARRING_WIDTH), 1])
    )
    pivot = texture.find_pivot(mm_per_texel)
    corners = lobe + scales * (np.array([(0, 0), texture.image.shape[1::-1]]) - pivot)
    return _render_supersampled(
        compute_bounding_box(corners, shape, portrait.pixels_per_mm * _MARGIN_MM),
        portrait.pixels_per_mm,
        lambda pixel_coords, spacing: sample_rgba(
            texture.image, (pixel_coords - lobe) / scales + pivot, spacing / scales[1]
        ),
    )


def _compute_chain_curve(points: np.ndarray, length_mm: float, has_pendant: bool) -> np.ndarray:
    """Return the visible chain (N, 3) from left to right: x, y and the distance toward the camera.

    `points` are the three anchors. All lengths are in millimetres.
    """
    centre, half_span = points[:2].mean(0), (points[1] - points[0]) / 2
    neck_width = 2 * np.linalg.norm(half_span)
    chest_offset = points[2] - centre
    t = np.linspace(0, 1, _CURVE_POINT_COUNT)[:, None]
    basis = np.array([1, 3, 3, 1]) * t ** np.arange(4) * (1 - t) ** np.arange(3, -1, -1)
    half = basis @ (_PENDANT_CONTROL_POINTS if has_pendant else _CHAIN_CONTROL_POINTS)
    lateral, fractions = np.vstack([half * (-1, 1), half[-2::-1]]).T

    def build_curve(drop: float) -> np.ndarray:
        depths = np.interp(drop * fractions, _PROFILE_DROPS_MM, _PROFILE_DEPTHS_MM)
        # In a turned chest, the sideways shift is proportional to the depth.
        shifts = (
            chest_offset[0]
            * depths
            / np.interp(chest_offset[1], _PROFILE_DROPS_MM, _PROFILE_DEPTHS_MM)
        )
        offsets = lateral[:, None] * half_span + np.column_stack([shifts, drop * fractions])
        # The small slope makes the lowest point the unique deepest one.
        return np.column_stack([centre + offsets, depths + 1e-3 * fractions])

    length_mm = length_mm or compute_default_length(np.pi * neck_width)
    visible_lengths = [compute_arc_lengths(build_curve(drop))[-1] for drop in _DROPS_MM]
    drop = np.interp(
        length_mm - _NAPE_LENGTH_PER_NECK_WIDTH * neck_width, visible_lengths, _DROPS_MM
    )
    curve = resample_curve(build_curve(drop), 1 / _MIN_SAMPLES_PER_MM)
    return ndimage.gaussian_filter1d(curve, _APEX_SIGMA_MM * _MIN_SAMPLES_PER_MM, 0, mode="nearest")


def _render_supersampled(
    box: Box, pixels_per_mm: float, sample: Callable[[np.ndarray, float], np.ndarray]
) -> Patch:
    """Return the mean in each pixel of `box` of `sample(pixel_coords, spacing)`."""
    cv2, factor = import_opencv(), int(np.ceil(_MIN_SAMPLES_PER_MM / pixels_per_mm))
    height, width = (span.stop - span.start for span in box)
    pixel_coords = make_pixel_grid((factor * height, factor * width)) / factor
    samples = sample(pixel_coords + np.array([box[1].start, box[0].start]), 1 / factor)
    return Patch(box, cv2.resize(samples, (width, height), interpolation=cv2.INTER_AREA))
