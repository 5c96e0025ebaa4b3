"""Locates the scanned object in a splat that also contains background: sky, ground or walls.

A scan concentrates Gaussians on the object. The result does not depend on the splat's axes or
units.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from .similarity import normalize_vectors

_SAMPLE_COUNT = 30_000  # points; enough to resolve an object of the minimum size
_SEED_COUNT = 1000  # candidates for the densest point
_MIN_FOREGROUND_FRACTION = 0.03  # of all points; a sky sphere alone can hold over 90%
_MIN_SECOND_OBJECT_FRACTION = 0.1  # a second object's dense points over all of the first one's
_MIN_BACKGROUND_FRACTION = 0.001  # of all points; framing already ignores fewer as floaters
_MIN_BACKGROUND_DISTANCE = 2.0  # in foreground radii; anything nearer is a base or an outline
# Within an object, doubling the radius multiplies the point count by 2 (a limb) to 4 (a surface).
_MAX_PLATEAU_GROWTH = 1.35
_SHELL_RATIO = 1.15  # outer over inner radius of a step outwards
_MIN_SHELL_COUNT = 8  # points; a shell with fewer is empty space
_RECENTRE_COUNT = 3  # iterations; the densest point may lie at one end of the object
# Second principal variance of unit directions: 1/3 for a sphere, 1/2 for a horizon, 0 for a limb.
_MIN_DIRECTION_VARIANCE = 0.1
_SECTOR_COUNT = 16
_MIN_OCCUPIED_SECTORS = 13  # a head and four spread limbs occupy up to 10
_MIN_SECTOR_FRACTION = 0.005  # of the points, for a sector to be occupied


@dataclass(frozen=True, eq=False)
class BoundingSphere:
    centre: np.ndarray
    radius: float

    def contains_points(self, points: np.ndarray) -> np.ndarray:
        """Return an (N,) bool mask of the (N, 3) `points` that are inside the sphere."""
        return np.linalg.norm(points - self.centre, axis=1) <= self.radius

    def merge(self, other: BoundingSphere) -> BoundingSphere:
        """Return the smallest sphere that contains this sphere and `other`."""
        distance = float(np.linalg.norm(other.centre - self.centre))
        min_offset = min(-self.radius, distance - other.radius)
        max_offset = max(self.radius, distance + other.radius)
        centre = (
            self.centre
            + normalize_vectors(other.centre - self.centre) * (min_offset + max_offset) / 2
        )
        return BoundingSphere(centre, (max_offset - min_offset) / 2)


def find_foreground(points: np.ndarray) -> BoundingSphere | None:
    """Return the object's bounding sphere in (N, 3) `points`, or None with no background."""
    if len(points) * _MIN_FOREGROUND_FRACTION < _MIN_SHELL_COUNT:
        return None
    rng = np.random.default_rng(0)
    points = points[rng.choice(len(points), min(len(points), _SAMPLE_COUNT), replace=False)]
    points, min_count = points.astype(np.float64), int(_MIN_FOREGROUND_FRACTION * len(points))
    seeds = points[:_SEED_COUNT]
    seed_radii = KDTree(points).query(seeds, [min_count])[0][:, 0]
    sphere = _find_cluster(points, seeds[seed_radii.argmin()], min_count)
    # A second object that is as dense as the first belongs to the foreground too.
    is_inside = sphere.contains_points(seeds) | (seed_radii == seed_radii.min())
    is_second_object = ~is_inside & (seed_radii <= np.median(seed_radii[is_inside]))
    if is_second_object.sum() > _MIN_SECOND_OBJECT_FRACTION * is_inside.sum():
        second_seed = seeds[is_second_object][seed_radii[is_second_object].argmin()]
        sphere = sphere.merge(_find_cluster(points, second_seed, min_count))
    offsets = points - sphere.centre
    distances = np.linalg.norm(offsets, axis=1)
    background_distances = distances[distances > _MIN_BACKGROUND_DISTANCE * sphere.radius]
    if len(background_distances) < max(_MIN_BACKGROUND_FRACTION * len(points), _MIN_SHELL_COUNT):
        return None
    # A dense detail, such as a watch, is surrounded by the body's near half but not its far half.
    is_far = distances >= np.median(background_distances)
    return sphere if _is_surrounding(offsets[is_far]) else None


def _find_cluster(points: np.ndarray, seed: np.ndarray, min_count: int) -> BoundingSphere:
    sphere = _grow_sphere(points, seed, min_count)
    for _ in range(_RECENTRE_COUNT):
        sphere = _grow_sphere(
            points, np.median(points[sphere.contains_points(points)], axis=0), min_count
        )
    return sphere


def _grow_sphere(points: np.ndarray, centre: np.ndarray, min_count: int) -> BoundingSphere:
    """Return a sphere around `centre`, expanded until the count of `points` inside plateaus.

    The sphere then expands along parts that extend to one side, such as legs with fewer Gaussians
    than the torso.
    """
    offsets = points - centre
    distances = np.linalg.norm(offsets, axis=1)
    radii = np.sort(distances)
    growth = np.searchsorted(radii, 2 * radii, "right") / np.arange(1, len(radii) + 1)
    radius = float(radii[min_count:][np.argmax(growth[min_count:] < _MAX_PLATEAU_GROWTH)])

    def select_shell(inner_radius: float) -> np.ndarray:
        return offsets[(distances > inner_radius) & (distances <= _SHELL_RATIO * inner_radius)]

    while True:
        shell, outer_shell = select_shell(radius), select_shell(_MIN_BACKGROUND_DISTANCE * radius)
        if len(shell) < _MIN_SHELL_COUNT:
            return BoundingSphere(centre, _SHELL_RATIO * radius)
        # Shoulders surround a head too, but unlike the ground they end before the outer shell.
        if _is_surrounding(shell) and (
            len(outer_shell) < _MIN_SHELL_COUNT or _is_surrounding(outer_shell)
        ):
            return BoundingSphere(centre, radius)
        radius *= _SHELL_RATIO


def _is_surrounding(offsets: np.ndarray) -> bool:
    """Return whether the (N, 3) `offsets` surround the origin, in a plane or in space."""
    directions = normalize_vectors(offsets)
    variances, axes = np.linalg.eigh(np.cov(directions.T))
    azimuths = np.arctan2(*((directions - directions.mean(0)) @ axes[:, 1:]).T)
    counts, _ = np.histogram(azimuths, _SECTOR_COUNT, (-np.pi, np.pi))
    occupied_count = (counts > _MIN_SECTOR_FRACTION * len(offsets)).sum()
    return bool(variances[1] > _MIN_DIRECTION_VARIANCE and occupied_count >= _MIN_OCCUPIED_SECTORS)
