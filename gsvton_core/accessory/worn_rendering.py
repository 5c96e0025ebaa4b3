"""Renders an accessory's solid model on a limb in a photo, by ray marching. Uses no network."""

import numpy as np

from ..anchors.adjacent_fingers import compute_adjacent_finger_heights
from ..anchors.wrist import Wrist
from ..imaging.image_patch import Patch
from ..imaging.opencv import import_opencv
from ..imaging.oriented_crop import build_rotation_2d, compute_bounding_box
from .accessory_texture import AccessoryTexture
from .worn_model import WornModel, build_worn_model

_MIN_RENDER_WIDTH = 200  # pixels across the limb; a narrower limb is supersampled
_MAX_RENDER_WIDTH = 640  # across the limb or the accessory; a product photo resolves no more
_MAX_SUPERSAMPLING = 5  # samples per pixel along each axis; bounds the cost
_STEP_COUNT = 14  # samples along each ray, between which the surface is interpolated
_RAY_MARGIN_MM = 0.05  # starts each ray outside the solid
# Millimetres toward the fingertips per millimetre of height. A hand is usually seen slightly from
# the elbow, so a band curves toward the elbow at the limb's edges.
_VIEW_SHEARS = {"watch": 0.13, "bracelet": 0.15, "ring": 0.2}
_EDGE_SIGMA = 0.6  # render pixels; antialiases the silhouette
_EDGE_SAMPLE_HALF_LENGTH = 0.3  # limb widths; beyond it, the limb's edges are held constant
_EDGE_FOLLOWING_COORDS = 0.7, 1.0  # lateral; over this range, the band moves to the traced edges
# By depth below the face in millimetres: a side wall's weight, and its brightness, which has a
# highlight on the upper edge and falls toward the skin.
_WALL_DEPTHS_MM, _WALL_WEIGHTS = (0.1, 0.6), (0, 1)
_WALL_GAIN_DEPTHS_MM, _WALL_GAINS = (0, 1, 2.5, 6), (0.85, 1, 0.72, 0.5)


def warp_accessory(accessory: AccessoryTexture, wrist: Wrist, size_mm: float = 0.0) -> Patch:
    """Return `accessory` worn on `wrist`, as an RGBA patch with straight alpha in [0, 1].

    The centrepiece is on the back of the hand, so it turns with the hand. `size_mm` is its width; 0
    selects a default size.
    """
    cv2, photo_pixels_per_mm = import_opencv(), wrist.width / wrist.width_mm
    supersampling = int(np.clip(np.ceil(_MIN_RENDER_WIDTH / wrist.width), 1, _MAX_SUPERSAMPLING))
    length_mm = accessory.compute_mm_per_pixel(size_mm, wrist.width_mm) * accessory.image.shape[1]
    pixels_per_mm = min(
        supersampling * photo_pixels_per_mm, _MAX_RENDER_WIDTH / max(wrist.width_mm, length_mm)
    )
    x_axis = wrist.crown_direction
    axes, sign = np.array([x_axis, -build_rotation_2d(x_axis)[0]]), x_axis @ wrist.direction
    model = build_worn_model(
        accessory, size_mm, wrist.width_mm, wrist.estimate_roll(axes[1]), pixels_per_mm
    )
    view, depths, x, y = _march_rays(model, sign * _VIEW_SHEARS[accessory.kind])
    if wrist.kind == "ring":
        pixel_coords = np.dstack(np.meshgrid(x, y)) @ axes * photo_pixels_per_mm + wrist.centre
        heights = compute_adjacent_finger_heights(wrist, pixel_coords)
        view *= (depths * photo_pixels_per_mm > heights)[..., None]
    # Only the silhouette is blurred, so that the dial stays sharp.
    blurred = cv2.GaussianBlur(view, (3, 3), _EDGE_SIGMA)
    np.copyto(view, blurred, where=blurred[..., 3:] < 0.999)

    corners = np.dstack(np.meshgrid(x[[0, -1]], y[[0, -1]])) @ axes * photo_pixels_per_mm
    box = compute_bounding_box(wrist.centre + corners, wrist.shape, 0.1 * wrist.width)
    rows, columns = (
        (np.arange(span.start * supersampling, span.stop * supersampling) + 0.5) / supersampling
        - centre
        for span, centre in zip(box, wrist.centre[::-1], strict=True)
    )
    axial, lateral = (
        np.add.outer(rows * axis[1], columns * axis[0], dtype=np.float32) for axis in axes
    )
    lateral -= _compute_edge_offsets(wrist, -sign * axial, sign * lateral) * sign
    map_x, map_y = (
        (coords / photo_pixels_per_mm - samples[0]) * pixels_per_mm
        for coords, samples in ((axial, x), (lateral, y))
    )
    rgba = cv2.remap(view, map_x.astype(np.float32), map_y.astype(np.float32), cv2.INTER_LINEAR)
    size = len(columns) // supersampling, len(rows) // supersampling
    rgba = cv2.resize(rgba, size, interpolation=cv2.INTER_AREA)
    rgba[..., :3] /= rgba[..., 3:].clip(1e-6)
    return Patch(box, rgba.clip(0, 1))


def _compute_edge_offsets(wrist: Wrist, axial: np.ndarray, lateral: np.ndarray) -> np.ndarray:
    """Return the lateral shift that moves a cylinder's edges onto the traced edges of `wrist`.

    `axial` is in pixels toward the elbow, and `lateral` in pixels toward the contour's right edge.
    """
    limit, radius = _EDGE_SAMPLE_HALF_LENGTH * wrist.width, wrist.width / 2
    samples = np.linspace(-limit, limit, 16)
    left, right = (wrist.limb.interpolate_edges(samples) - (-radius, radius)).T
    offsets = np.where(lateral < 0, *(np.interp(axial, samples, edge) for edge in (left, right)))
    start, stop = _EDGE_FOLLOWING_COORDS
    return offsets * ((np.abs(lateral) / radius - start) / (stop - start)).clip(0, 1)


def _interpolate_outline(outline: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the near and far z of the closed, clockwise `outline` (N, 2) at each `y`."""
    outline = np.roll(outline, -outline[:, 0].argmin(), axis=0)
    near, far = np.split(np.vstack([outline, outline[0]]), [outline[:, 0].argmax() + 1])
    return tuple(
        np.interp(y, np.maximum.accumulate(side[:, 0]), side[:, 1]) for side in (near, far[::-1])
    )


def _march_rays(
    model: WornModel, shear: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return an orthographic view of `model`: premultiplied RGBA, z, column x and row y.

    A point appears `shear` millimetres further along x per millimetre of z.
    """
    cv2, resolution, envelope = import_opencv(), model.pixels_per_mm, model.compute_envelope()
    (min_y, _), (max_y, top) = envelope.min(0), envelope.max(0)
    y = np.arange(np.floor(min_y * resolution) - 2, max_y * resolution + 3) / resolution
    half_count = model.heights.shape[1] // 2 + round(abs(shear) * top * resolution)
    x = (np.arange(-half_count, half_count) + 0.5) / resolution
    near, far = _interpolate_outline(envelope, y)
    is_on_limb = np.abs(y) < model.limb_outline[:, 0].max()
    far = np.where(is_on_limb, _interpolate_outline(model.limb_outline, y)[0], far)
    z = np.linspace(near + _RAY_MARGIN_MM, far, _STEP_COUNT, dtype=np.float32)
    band_coords = model.to_band_coords(np.stack(np.broadcast_arrays(y, z), -1))
    rows, heights = (values.astype(np.float32)[..., None] for values in band_coords)
    # The nearest point keeps its position, so that the centrepiece is centred on the limb.
    shifts = (shear * (top - z) * resolution).astype(np.float32)[..., None]
    columns = (x * resolution + model.heights.shape[1] / 2 - 0.5).astype(np.float32)

    def sample_map(image: np.ndarray, map_x: np.ndarray, map_y: np.ndarray) -> np.ndarray:
        return cv2.remap(image, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    # The field is positive inside the solid: below the surface, and within the outline.
    fields = np.empty((_STEP_COUNT, len(y), len(x)), np.float32)
    steps, is_hit = np.zeros(fields.shape[1:], np.uint8), np.zeros(fields.shape[1:], bool)
    for step, field in enumerate(fields):
        coords = columns + shifts[step], np.repeat(rows[step] - 0.5, len(x), axis=1)
        surface, distances = (
            sample_map(image, *coords) for image in (model.heights, model.distances)
        )
        np.minimum(surface - heights[step], distances, out=field)
        is_hit |= field > 0
        steps += ~is_hit

    # Only the rays that hit are shaded, at the field's zero crossing.
    hit_rows, hit_columns = np.nonzero(is_hit)
    hit_steps = steps[is_hit].clip(1)
    before, after = (fields[hit_steps - offset, hit_rows, hit_columns] for offset in (1, 0))
    fractions = (before / np.minimum(before - after, -1e-6)).clip(0, 1)

    def interpolate_hits(values: np.ndarray) -> np.ndarray:
        first, second = (values[hit_steps - offset, hit_rows, 0] for offset in (1, 0))
        result = np.zeros(is_hit.shape, np.float32)
        result[is_hit] = first + fractions * (second - first)
        return result

    # The path's two ends are adjacent, so a ray may cross from the last row to the first.
    rows = np.unwrap(rows, period=len(model.heights), axis=0)
    hit_coords = (
        columns + interpolate_hits(shifts),
        interpolate_hits(rows) % len(model.heights) - 0.5,
    )
    colours = sample_map(model.colours, *hit_coords)
    wall_depths = sample_map(model.heights, *hit_coords) - interpolate_hits(heights)
    is_wall = is_hit & (wall_depths > _WALL_DEPTHS_MM[0])
    wall_depths = wall_depths[is_wall, None]
    wall_colours = sample_map(model.wall_colours, *hit_coords)[is_wall]
    colours[is_wall] += np.interp(wall_depths, _WALL_DEPTHS_MM, _WALL_WEIGHTS) * (
        np.interp(wall_depths, _WALL_GAIN_DEPTHS_MM, _WALL_GAINS) * wall_colours - colours[is_wall]
    )
    alpha = is_hit.astype(np.float32)
    return cv2.merge([colours * alpha[..., None], alpha]), interpolate_hits(z[..., None]), x, y
