"""An accessory as a solid: a height field on a band that is wrapped around an elliptical limb.

Lengths are millimetres. The limb's axis is x. In its cross-section, y is lateral and z points to
the camera. The band's path is flat under the case or centrepiece, which therefore stays rigid.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree

from ..anchors.wrist import LIMB_ASPECTS
from ..imaging.opencv import import_opencv
from ..scene.curve import compute_arc_lengths, interpolate_curve
from ..scene.similarity import normalize_vectors
from .accessory_texture import AccessoryTexture


@dataclass(frozen=True)
class _Profile:
    """The typical dimensions of one kind of accessory, which a front view does not show."""

    band_height_mm: float  # of the band's surface above the skin
    shoulder_height: float  # where the band meets the centrepiece, per centrepiece width
    rise: float  # of the centrepiece above the shoulder, per centrepiece width
    bevel_mm: float  # the radius of the band's rounded edges


_PROFILES = {
    "watch": _Profile(1.8, 0.13, 0.1, 0.9),
    "bracelet": _Profile(1.6, 0.0, 0.12, 0.9),
    "ring": _Profile(0.8, 0.15, 0.2, 0.8),
}
_PATH_POINT_COUNT = 720
_CORNER_SIGMA = 0.006  # of the path's length; rounds the shoulders
_MAX_RIGID_HALF_LENGTH = 0.42  # limb widths; a longer centrepiece bends
_CENTREPIECE_BEVEL = 0.15  # of its radius; the width of its sloping rim
# The cosine of the band's slope at which a closed band's photo becomes too foreshortened to use.
_MIN_FORESHORTENING = 0.62
_SEAM_HALF_LENGTH = 0.02  # of the path's length; the band's two ends are blended over this
_WALL_SIGMA_MM = 1.0  # blurs the face's colours, which the side walls take


@dataclass(frozen=True, eq=False)
class WornModel:
    """An accessory on a limb. The maps' rows follow the band, and their columns follow x."""

    limb_outline: np.ndarray  # (N, 2): the skin's cross-section
    path: np.ndarray  # (N, 2): the band's surface, evenly spaced, from the palm side round to it
    pixels_per_mm: float  # of the maps
    colours: np.ndarray  # (H, W, 3), 0 to 1
    wall_colours: np.ndarray  # (H, W, 3), 0 to 1
    heights: np.ndarray  # (H, W): of the surface above `path`
    distances: np.ndarray  # (H, W): to the outline, positive inside it

    @property
    def normals(self) -> np.ndarray:
        """The (N, 2) outward unit normals of `path`."""
        return _compute_normals(self.path)

    def compute_envelope(self) -> np.ndarray:
        """Return (N, 2) points whose convex hull contains every cross-section of the solid."""
        heights = self.heights.max(1).clip(0)
        rows = np.linspace(0, len(heights) - 1, len(self.path)).astype(int)
        return self.path + heights[rows, None] * self.normals

    def to_band_coords(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the map rows of cross-section `points` (..., 2), and the heights above `path`."""
        indices = KDTree(self.path).query(points)[1]
        offsets, normals = points - self.path[indices], self.normals[indices]
        along = offsets[..., 0] * normals[..., 1] - offsets[..., 1] * normals[..., 0]
        rows = indices * len(self.heights) / len(self.path) + along * self.pixels_per_mm
        return rows, (offsets * normals).sum(-1)


def build_worn_model(
    texture: AccessoryTexture, size_mm: float, width_mm: float, roll: float, pixels_per_mm: float
) -> WornModel:
    """Return `texture` wrapped around a limb whose projected width is `width_mm`.

    `size_mm` is the centrepiece's width, or 0 for a default. `roll` is the angle in radians from
    the camera to the centrepiece, toward positive y.
    """
    cv2, profile, aspect = import_opencv(), _PROFILES[texture.kind], LIMB_ASPECTS[texture.kind]
    limb_width = width_mm / np.hypot(np.cos(roll), aspect * np.sin(roll))
    scale = texture.compute_mm_per_pixel(size_mm, limb_width)
    if texture.kind != "watch" and not texture.is_flat:
        texture = texture.remove_perspective()
    half_width = scale * texture.half_width
    half_length = min(scale * texture.rigid_half_length, _MAX_RIGID_HALF_LENGTH * limb_width)
    if texture.kind == "watch":  # the lugs bend around a narrow wrist, but the dial does not
        half_length = max(half_length, min(half_width, scale * texture.rigid_half_length))
    # A wide band has no centrepiece, and so no rise.
    head_width = (
        2 * min(half_width, half_length) * (texture.kind == "watch" or texture.has_centrepiece)
    )

    angles = np.linspace(0, 2 * np.pi, _PATH_POINT_COUNT, endpoint=False)
    directions, semi_axes = (
        np.c_[np.sin(angles), np.cos(angles)],
        np.array([1, aspect]) * limb_width / 2,
    )
    top = semi_axes[1] + max(profile.shoulder_height * head_width, profile.band_height_mm)
    plate = np.array([[-half_length, top], [half_length, top]])[: 2 if head_width else 0]
    path, length = _trace_hull(
        np.vstack([directions * (semi_axes + profile.band_height_mm), plate])
    )

    row_count = 2 * round(length * pixels_per_mm / 2)
    rates = (
        np.ones(row_count)
        if texture.is_flat
        else np.interp(
            np.linspace(0, len(path), row_count), range(len(path)), _compute_normals(path)[:, 1]
        ).clip(_MIN_FORESHORTENING)
    )
    y = (rates.cumsum() - rates / 2 - rates[: row_count // 2].sum())[:, None] * length / row_count
    column_count = int(scale * texture.image.shape[1] / 2 * pixels_per_mm) + 3
    x = (np.arange(-column_count, column_count)[None] + 0.5) / pixels_per_mm
    rgba = texture.sample_rgba(x / scale, y / scale, 1 / (scale * pixels_per_mm))
    seam_weights = np.linspace(0.5, 0, round(_SEAM_HALF_LENGTH * row_count))[:, None, None]
    ends = rgba[: len(seam_weights)], rgba[: -len(seam_weights) - 1 : -1]
    difference = seam_weights * (ends[1] - ends[0])
    ends[0][:], ends[1][:] = ends[0] + difference, ends[1] - difference

    is_inside = rgba[..., 3] > 0.5
    inner, outer = (
        cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)
        for mask in (is_inside, ~is_inside)
    )
    distances = (inner - outer + rgba[..., 3] - 0.5 - np.where(is_inside, 1, -1)).astype(
        np.float32
    ) / pixels_per_mm
    heights = profile.bevel_mm * (
        np.sqrt(1 - (1 - distances / profile.bevel_mm).clip(0, 1) ** 2) - 1
    )
    if head_width:
        radii = np.sqrt(np.add((x / half_width) ** 2, (y / half_length) ** 2, dtype=np.float32))
        heights += profile.rise * head_width * ((1 - radii) / _CENTREPIECE_BEVEL).clip(0, 1)
    colours = np.ascontiguousarray(rgba[..., :3])
    window = round(3 * _WALL_SIGMA_MM * pixels_per_mm) | 1
    rotation = np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]])
    return WornModel(
        directions * semi_axes @ rotation,
        path @ rotation,
        pixels_per_mm,
        colours,
        cv2.blur(colours, (window, window)),
        heights,
        distances,
    )


def _trace_hull(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Return evenly spaced points on the rounded convex hull of `points`, and the hull's length.

    They run clockwise from the point on the negative z axis, so that y increases along the top.
    """
    hull = points[ConvexHull(points).vertices[::-1]]
    hull = np.roll(hull, -hull[:, 1].argmin(), axis=0)
    hull = np.vstack([hull, hull[0]])
    length = float(compute_arc_lengths(hull)[-1])
    path = interpolate_curve(hull, np.linspace(0, length, _PATH_POINT_COUNT, endpoint=False))
    sigma = _CORNER_SIGMA * _PATH_POINT_COUNT
    return ndimage.gaussian_filter1d(path, sigma, axis=0, mode="wrap"), length


def _compute_normals(path: np.ndarray) -> np.ndarray:
    tangents = np.roll(path, -1, axis=0) - np.roll(path, 1, axis=0)
    return normalize_vectors(tangents[:, ::-1] * (-1, 1))
