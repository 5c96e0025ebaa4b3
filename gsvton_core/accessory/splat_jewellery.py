"""Adds a necklace, earrings or a ring to a subject, as new Gaussians."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline

from ..anchors.forearm import Forearm
from ..anchors.subject_ears import Earlobe
from ..anchors.subject_neck import NeckSurface
from ..body.body_model import select_spaced_points
from ..drape.lighting import estimate_lighting
from ..errors import TryOnError
from ..imaging.colour import LUMA_WEIGHTS
from ..imaging.resample import make_pixel_grid
from ..scene.camera import DOWN_AXIS
from ..scene.curve import compute_arc_lengths
from ..scene.similarity import normalize_vectors
from ..scene.splat import Splat
from ..scene.subject import Subject
from .accessory_texture import AccessoryTexture
from .chain_relaxation import relax_chain
from .compositing import blur_mask
from .earring_texture import EarringTexture
from .jewellery_cutout import GAMMA, sample_rgba, unpremultiply_colours
from .necklace_texture import NecklaceTexture, compute_default_length
from .splat_accessory import append_accessory, build_band_splat, remove_added_accessories

# Lengths are in metres.
_SPACING = 0.0004  # between Gaussians
_SURFEL_RADIUS, _SURFEL_THICKNESS_RATIO = 0.6 * _SPACING, 0.8  # nearly round, to show edge-on
_MIN_ALPHA = 0.55
_OPACITY = 0.6  # several Gaussians cover each pixel; a higher one would close the links' holes
_MAX_HALF_THICKNESS = 0.0012  # of a part, which is rounded like a wire up to this
_EXPOSURE = 0.88  # a product photo is lit more brightly than a person
_RING_EXPOSURE = 1.0  # a stone and a polished band mirror the light sources
_FACET_SIGMA = 0.025  # of a ring's diameter; about the size of a facet
_MIN_LUMA = 0.01  # keeps the gain of a black stone finite
_REVERSE_GAIN = 0.7  # the brightness of the side that the product photo does not show
_CLEARANCE = 0.003  # above the median depth; a splat's nearer Gaussians would veil a lower part
_MAX_NECKLACE_DISTANCE, _MAX_EARRING_DISTANCE = 0.15, 0.045  # to the centroid of a replaced one
_MAX_RING_DISTANCE = 0.011  # likewise; less than the distance to the next finger
_NECKLACE_CENTROID_DROP = 0.13  # below the neck's joint; the centre of that search

# The contact shadow: dark, faint Gaussians on the surface below the jewellery.
_SHADOW_SPACING, _SHADOW_RADIUS, _SHADOW_OPACITY = 0.001, 0.0011, 0.075
_SHADOW_DROP, _SHADOW_HEIGHT = 0.0012, 0.0012
_RING_SHADOW_RADIUS = 0.0015  # wider, because it has no offset and must show beside the band
_SHADOW_COLOUR = 0.06, 0.03, 0.02  # light scattered through skin is red


def add_necklace_to_subject(
    subject: Subject,
    texture: NecklaceTexture,
    neck: NeckSurface,
    size_mm: float = 0.0,
    length_mm: float = 0.0,
) -> Subject:
    """Return `subject` with `texture` resting on `neck`, in place of a necklace that was added.

    A `size_mm` or `length_mm` of 0 selects the default.
    """
    scale = texture.compute_mm_per_pixel(size_mm) / 1000
    length = (length_mm or compute_default_length(1000 * neck.girth)) / 1000
    points, normals = relax_chain(neck, length, _CLEARANCE, bool(texture.pendants))
    knots = compute_arc_lengths(points)
    knots -= knots[len(knots) // 2]
    spline = CubicSpline(knots, np.hstack([points, normals]), bc_type="periodic")

    def compute_frames(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the chain's points, outward axes and normals at the arc `lengths`."""
        values, tangents = spline(lengths), normalize_vectors(spline(lengths, 1)[..., :3])
        outward = normalize_vectors(np.cross(tangents, values[..., 3:]))
        return values[..., :3], outward, np.cross(outward, tangents)

    radius = scale * texture.max_offset
    lengths, offsets = (
        np.arange(knots[0], knots[-1], _SPACING),
        np.arange(-radius, radius, _SPACING),
    )
    rgba = texture.sample_chain(*np.meshgrid(lengths / scale, offsets / scale), _SPACING / scale)
    centres, outward, chain_normals = compute_frames(lengths)
    light = _compute_light(subject)
    parts = [
        _inflate_sheet(light * rgba, centres + offsets[:, None, None] * outward, chain_normals)
    ]
    for pendant in texture.pendants:
        centre, outward, normal = compute_frames(scale * pendant.chain_coords[0])
        pivot = centre + scale * pendant.chain_coords[1] * outward
        down_axis = _compute_resting_axis(neck, pivot, normal, scale * len(pendant.image))
        parts.append(
            _build_rigid_part(light * pendant.image, pendant.pivot, scale, pivot, down_axis, normal)
        )
    necklace = parts[0].concatenate(*parts[1:])
    if not len(necklace):
        raise TryOnError("The necklace is too small to show. Give it a larger size.")
    centre = neck.origin + _NECKLACE_CENTROID_DROP * DOWN_AXIS
    subject = remove_added_accessories(subject, centre, _MAX_NECKLACE_DISTANCE)
    return append_accessory(subject, necklace.concatenate(_build_necklace_shadow(necklace, neck)))


def add_earrings_to_subject(
    subject: Subject,
    textures: tuple[EarringTexture, EarringTexture],
    lobes: Sequence[Earlobe],
    size_mm: float = 0.0,
) -> Subject:
    """Return `subject` with an earring plumb below each of `lobes`, in place of an added one.

    `textures` are the left and the right earring as a viewer sees them.
    """
    light = _compute_light(subject)
    for lobe in lobes:
        texture = textures[lobe.side == "left"]
        mm_per_pixel = texture.compute_mm_per_pixel(size_mm)
        earring = _build_rigid_part(
            light * texture.image,
            texture.find_pivot(mm_per_pixel),
            mm_per_pixel / 1000,
            lobe.position + _CLEARANCE * lobe.normal,
            DOWN_AXIS,
            lobe.normal,
        )
        if not len(earring):
            raise TryOnError("The earring is too small to show. Give it a larger size.")
        subject = remove_added_accessories(subject, lobe.position, _MAX_EARRING_DISTANCE)
        subject = append_accessory(subject, earring)
    return subject


def add_ring_to_subject(
    subject: Subject, texture: AccessoryTexture, finger: Forearm, size_mm: float = 0.0
) -> Subject:
    """Return `subject` with the ring `texture` on `finger`, in place of one that was added."""
    # This texture holds display colours, not linear ones.
    image = texture.image * _compute_light(subject, _RING_EXPOSURE) ** (1 / GAMMA)
    image[..., :3] *= _compute_facet_gains(image[..., :3], _FACET_SIGMA * len(image))
    lit_texture = replace(texture, image=image.clip(0, 1))
    ring = build_band_splat(lit_texture, finger, size_mm, is_crown_toward_hand=True)
    offsets = ring.positions.numpy() - finger.origin
    axial_offsets = np.outer(offsets @ finger.axes[0], finger.axes[0])
    normals = normalize_vectors(offsets - axial_offsets)
    points = finger.origin + axial_offsets + finger.radii.mean() * normals
    shadow = _build_shadow(points, normals, np.ones(len(points)), _RING_SHADOW_RADIUS)
    subject = remove_added_accessories(subject, finger.origin, _MAX_RING_DISTANCE)
    return append_accessory(subject, ring.concatenate(shadow))


def _compute_facet_gains(image: np.ndarray, sigma: float) -> np.ndarray:
    """Return gains (H, W, 1) that raise the local mean of the RGB `image` to that in linear light.

    A renderer averages display colours, which turns a diamond's facets grey. `sigma` is in pixels.
    """
    luma = (image @ LUMA_WEIGHTS).clip(_MIN_LUMA)
    return (blur_mask(luma**GAMMA, sigma) ** (1 / GAMMA) / blur_mask(luma, sigma))[..., None]


def _compute_light(subject: Subject, exposure: float = _EXPOSURE) -> np.ndarray:
    """Return the RGBA gains (4,) that give a product the exposure and colour cast of `subject`."""
    return np.append((exposure * estimate_lighting(subject).colour) ** GAMMA, 1).astype(np.float32)


def _compute_resting_axis(
    neck: NeckSurface, pivot: np.ndarray, normal: np.ndarray, height: float
) -> np.ndarray:
    """Return the unit direction from `pivot` to the tip of a pendant of `height` on `neck`."""
    tip = pivot + height * normalize_vectors(DOWN_AXIS - min(DOWN_AXIS @ normal, 0) * normal)
    heights, normals = neck.measure_heights(tip[None])
    return normalize_vectors(tip + max(_CLEARANCE - heights[0], 0) * normals[0] - pivot)


def _build_rigid_part(
    image: np.ndarray,
    pivot_coords: np.ndarray,
    scale: float,
    pivot: np.ndarray,
    down_axis: np.ndarray,
    normal: np.ndarray,
) -> Splat:
    """Return the RGBA `image` as a solid that faces `normal`, with `pivot_coords` at `pivot`.

    `scale` is in metres per pixel.
    """
    spacing = _SPACING / scale
    pixel_coords = spacing * make_pixel_grid(tuple(int(n / spacing) + 1 for n in image.shape[:2]))
    right_axis = normalize_vectors(np.cross(normal, down_axis))
    points = pivot + scale * (pixel_coords - pivot_coords) @ np.array([right_axis, down_axis])
    rgba = sample_rgba(image, pixel_coords, spacing)
    return _inflate_sheet(rgba, points, np.cross(down_axis, right_axis))


def _inflate_sheet(rgba: np.ndarray, points: np.ndarray, normals: np.ndarray) -> Splat:
    """Return a rounded solid with the premultiplied `rgba` (H, W, 4) at `points` (H, W, 3).

    The unit `normals` are broadcast to the shape of `points`, and point to the photographed side.
    """
    mask = rgba[..., 3] > _MIN_ALPHA
    edge_distances = _SPACING * (ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1] - 1)
    distances = edge_distances[mask].clip(max=_MAX_HALF_THICKNESS)
    heights = np.sqrt(distances * (2 * _MAX_HALF_THICKNESS - distances))[:, None]
    points, normals = points[mask], np.broadcast_to(normals, points.shape)[mask]
    colours, opacities = unpremultiply_colours(rgba[mask]), _OPACITY * rgba[mask, 3].clip(max=1)
    front, back = (
        Splat.from_surfels(
            points + sign * heights * normals,
            normals,
            gain * colours,
            _SURFEL_RADIUS,
            opacities,
            _SURFEL_THICKNESS_RATIO,
        )
        for sign, gain in ((1, 1.0), (-1, _REVERSE_GAIN))
    )
    return front.concatenate(back.select(distances > 0))


def _build_necklace_shadow(necklace: Splat, neck: NeckSurface) -> Splat:
    """Return the contact shadow of `necklace` on the parts of `neck` that it touches."""
    points = necklace.positions.numpy() + _SHADOW_DROP * DOWN_AXIS
    heights, normals = neck.measure_heights(points)
    points = points + (_SHADOW_HEIGHT - heights)[:, None] * normals
    strengths = (2 - heights / (2 * _CLEARANCE)).clip(0, 1)
    return _build_shadow(points, normals, strengths, _SHADOW_RADIUS)


def _build_shadow(
    points: np.ndarray, normals: np.ndarray, strengths: np.ndarray, radius: float
) -> Splat:
    """Return evenly spaced dark surfels at `points` (N, 3), with `strengths` (N,) from 0 to 1."""
    indices = select_spaced_points(points, _SHADOW_SPACING)
    colours = np.tile(_SHADOW_COLOUR, (len(indices), 1))
    opacities = _SHADOW_OPACITY * (_SHADOW_RADIUS / radius) * strengths[indices]
    return Splat.from_surfels(points[indices], normals[indices], colours, radius, opacities)
