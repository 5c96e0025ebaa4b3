"""Dresses a skinned mesh in procedural clothes, and converts it to a labelled, noisy splat."""

from dataclasses import dataclass

import numpy as np

from gsvton_core.scene.body import BodyRegion, compute_vertex_normals, transform_vertices
from gsvton_core.scene.similarity import normalize_vectors
from gsvton_core.scene.splat import Splat
from gsvton_core.scene.subject import Label

# Lengths are in metres.
LOOSE_EASE_RANGE, TIGHT_EASE_RANGE = (0.10, 0.25), (0.0, 0.04)  # added to a girth
_THICKNESS_RANGE = 0.001, 0.004
_TAPER_RANGE = 0.0, 0.1  # how far a loose top moves inward per unit of its drop
_FOLD_RANGE = 0.2, 0.7  # the standard deviation of the folds, over the radial ease
_FOLD_WAVENUMBERS = 45, 10, 45  # radians per metre in x, y and z; folds run vertically
_WAVE_COUNT = 24
_HAIR_RANGE, _SHOE_THICKNESS = (0.005, 0.03), 0.012
_LEVEL_SPACING, _DIRECTION_COUNT = 0.015, 72
_DEPTH_NOISE = 0.003  # of each Gaussian along the normal
_DEPTH_OFFSET = -0.005  # puts the median depth, not the Gaussians' centres, on the surface
# At the chest, this fraction of the ease moves from the front and back to the sides, because cloth
# rests on the chest and shoulder blades. Half as much moves at the crotch.
_LATERAL_RANGE = 0.5, 1.0
_WRONG_LABEL_FRACTION = 0.03
_GAUSSIAN_OPACITY = 0.8
_LIGHT_DIRECTION = normalize_vectors(np.array([0.3, -0.7, -0.6]))


@dataclass(frozen=True, eq=False)
class Figure:
    """An unclothed body in the upright frame's axes."""

    rest_vertices: np.ndarray  # (V, 3)
    faces: np.ndarray  # (F, 3)
    regions: np.ndarray  # (V,)
    transforms: np.ndarray  # (V, 3, 4), from the rest pose


def dress_figure(
    figure: Figure, is_loose: bool, generator: np.random.Generator, gaussian_count: int = 80_000
) -> tuple[Splat, np.ndarray]:
    """Return the posed `figure` in a top, trousers, shoes and hair, and its uint8 labels."""
    vertices, regions = figure.rest_vertices, figure.regions
    y, normals = vertices[:, 1], compute_vertex_normals(vertices, figure.faces)
    torso_y = y[(regions == BodyRegion.TORSO) & (np.abs(vertices[:, 0]) < 0.03)]
    drop = (y - torso_y.min()) / np.ptp(torso_y)  # 0 at the nape, and 1 at the crotch
    labels = _assign_labels(figure, drop, generator)
    ease_range = LOOSE_EASE_RANGE if is_loose else TIGHT_EASE_RANGE
    top_gap, bottom_gap = generator.uniform(*ease_range, 2) / (2 * np.pi) * (1, 0.6)
    waves = generator.normal(size=(3, _WAVE_COUNT)) * np.array(_FOLD_WAVENUMBERS)[:, None]
    folds = np.sin(vertices @ waves + generator.uniform(0, 2 * np.pi, _WAVE_COUNT)).sum(1)
    folds *= generator.uniform(*_FOLD_RANGE) / np.sqrt(_WAVE_COUNT / 2)
    # A sleeve or trouser leg rests on top of its limb, and hangs below it.
    sag = np.einsum("vj,vj->v", figure.transforms[:, 1, :3], normals)
    slack = ((1 + sag) * (1 + folds)).clip(0)

    is_trunk = np.isin(regions, [BodyRegion.TORSO, BodyRegion.THIGH]) & (drop < 1)
    is_top, is_bottom = labels == Label.UPPER, labels == Label.LOWER
    gaps = np.select(
        [is_top & ~is_trunk, is_bottom, labels == Label.HAIR, labels == Label.SHOES],
        [
            0.6 * top_gap * slack,
            bottom_gap * slack,
            generator.uniform(*_HAIR_RANGE),
            _SHOE_THICKNESS,
        ],
    )
    gaps += (is_top | is_bottom) * generator.uniform(*_THICKNESS_RANGE)
    clothed = vertices + gaps[:, None] * normals
    is_hanging = is_top & is_trunk
    taper = generator.uniform(*_TAPER_RANGE) if is_loose else np.inf
    # The ease grows from nothing on the shoulders to all of it at the chest.
    ramp = ((drop[is_hanging] - 0.08) / 0.2).clip(0, 1)
    x, z = (vertices[is_hanging] - vertices[is_hanging].mean(0)).T[::2]
    lateral_fraction = generator.uniform(*_LATERAL_RANGE) * np.interp(drop, [0.35, 1], [1, 0.5])
    trunk_gaps = top_gap * (1 + folds[is_hanging])
    trunk_gaps *= 1 + lateral_fraction[is_hanging] * np.cos(2 * np.arctan2(z, x))
    hung = _hang_cloth(clothed[is_hanging], ramp == 1, trunk_gaps, taper)
    clothed[is_hanging] += ramp[:, None] * (hung - clothed[is_hanging])
    posed = transform_vertices(figure.transforms, clothed)
    return _sample_gaussians(posed, figure.faces, labels, generator, gaussian_count)


def _assign_labels(figure: Figure, drop: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    regions, (_, y, z) = figure.regions, figure.rest_vertices.T
    labels = np.full(len(regions), Label.SKIN, np.uint8)
    labels[np.isin(regions, [BodyRegion.TORSO, BodyRegion.THIGH, BodyRegion.SHIN])] = Label.LOWER
    labels[(labels == Label.LOWER) & (drop < generator.uniform(0.72, 0.9))] = Label.UPPER
    labels[regions == BodyRegion.UPPER_ARM] = Label.UPPER
    if generator.random() < 0.5:
        labels[regions == BodyRegion.FOREARM] = Label.UPPER
    labels[regions == BodyRegion.FOOT] = Label.SHOES
    is_head = regions == BodyRegion.HEAD
    hairline = y.min() + 0.05 + 0.7 * (z - z[is_head].min() - 0.04).clip(0)
    labels[is_head & (y < hairline)] = Label.HAIR
    return labels


def _hang_cloth(
    points: np.ndarray, is_support: np.ndarray, gaps: np.ndarray, taper: float
) -> np.ndarray:
    """Move trunk `points` out to their section's convex hull, plus `gaps`.

    Below a point in `is_support`, the hull shrinks by at most `taper` per unit of height.
    """
    centre = np.array([0.0, (points[:, 2].min() + points[:, 2].max()) / 2])
    offsets, y = points[:, ::2] - centre, points[:, 1]
    angles = np.linspace(0, 2 * np.pi, _DIRECTION_COUNT, endpoint=False)
    directions = np.stack([np.cos(angles), np.sin(angles)])
    levels = np.arange(y.min(), y.max() + _LEVEL_SPACING, _LEVEL_SPACING)
    extents, supports = offsets @ directions, np.zeros((len(levels), _DIRECTION_COUNT))
    for index, level in enumerate(levels):
        supports[index] = extents[np.abs(y - level) < _LEVEL_SPACING].max(0, initial=0)
        if level - _LEVEL_SPACING > y[is_support].min():
            supports[index] = np.maximum(
                supports[index], supports[index - 1] - taper * _LEVEL_SPACING
            )
    point_supports = np.column_stack([np.interp(y, levels, column) for column in supports.T])
    rays = normalize_vectors(offsets)
    radii = ((point_supports + gaps[:, None]) / (rays @ directions).clip(1e-6)).min(1)
    moved = points.copy()
    moved[:, ::2] = centre + rays * np.maximum(radii, np.linalg.norm(offsets, axis=1))[:, None]
    return moved


def _sample_gaussians(
    vertices: np.ndarray,
    faces: np.ndarray,
    labels: np.ndarray,
    generator: np.random.Generator,
    count: int,
) -> tuple[Splat, np.ndarray]:
    edges = vertices[faces[:, 1:]] - vertices[faces[:, :1]]
    areas = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1) / 2
    corners = faces[generator.choice(len(faces), count, p=areas / areas.sum())]
    coords = generator.dirichlet(np.ones(3), count)[..., None]
    normals = normalize_vectors((coords * compute_vertex_normals(vertices, faces)[corners]).sum(1))
    positions = (coords * vertices[corners]).sum(1)
    positions += generator.normal(_DEPTH_OFFSET, _DEPTH_NOISE, (count, 1)) * normals
    labels = labels[corners[np.arange(count), coords[..., 0].argmax(1)]]
    palette = generator.uniform(0.1, 0.8, (len(Label), 3))
    palette[Label.SKIN] = generator.uniform(0.55, 1) * np.array([0.92, 0.7, 0.58])
    palette[Label.HAIR] = 0.15, 0.1, 0.07
    colours = palette[labels] * (0.7 + 0.3 * normals @ _LIGHT_DIRECTION)[:, None]
    is_wrong = generator.random(count) < _WRONG_LABEL_FRACTION
    labels = np.where(is_wrong, generator.permutation(labels), labels)
    radius = float(np.sqrt(areas.sum() / count))
    return Splat.from_surfels(positions, normals, colours, radius, _GAUSSIAN_OPACITY), labels
