"""Compares a fitted body with the captured clothes and with the measurements that were given."""

import numpy as np
from scipy.spatial import KDTree

from ..runtime import Runtime
from ..scene.body import Body, BodyRegion, compute_vertex_normals
from ..scene.subject import Label
from .observation import Observation
from .settings import KnownMeasurements

PROTRUSION_TOLERANCE = 0.005  # metres of body outside the clothes; about a splat's depth noise
_MEASUREMENT_TOLERANCE_CM = 1.0
_MAX_PROTRUDING_FRACTION = 0.05  # of the cloth on the trunk; an unconstrained fit stays below it
_CANDIDATE_FACE_COUNT = 12  # faces with the nearest centroids, searched for the nearest point


def compute_signed_distances(body: Body, points: np.ndarray) -> np.ndarray:
    """Return the distance (N,) from each of `points` to the posed mesh, negative inside it."""
    triangles = body.vertices[body.faces]
    faces = KDTree(triangles.mean(1)).query(points, _CANDIDATE_FACE_COUNT)[1]
    corners, targets = triangles[faces], points[:, None, None]
    edges = np.roll(corners, -1, axis=2) - corners
    fractions = (np.vecdot(targets - corners, edges) / np.vecdot(edges, edges)).clip(0, 1)
    edge_offsets = targets - corners - fractions[..., None] * edges
    distances = np.linalg.norm(edge_offsets, axis=3).min(2)
    normals = np.cross(edges[:, :, :1], edges[:, :, 1:2])
    is_over_face = (np.vecdot(np.cross(edges, targets - corners), normals) >= 0).all(2)
    heights = (
        np.vecdot(targets - corners, normals)[..., 0] / np.linalg.norm(normals, axis=3)[..., 0]
    )
    distances = np.where(is_over_face, np.abs(heights), distances)
    nearest = np.arange(len(points)), distances.argmin(1)
    vertex_normals = compute_vertex_normals(body.vertices, body.faces)[body.faces[faces[nearest]]]
    sides = np.vecdot(edge_offsets[nearest], vertex_normals).sum(1)
    return np.copysign(distances[nearest], np.where(is_over_face[nearest], heights[nearest], sides))


def check_known_measurements(
    body: Body, observation: Observation, known: KnownMeasurements, runtime: Runtime
) -> None:
    """Notify the user if `body` misses a value in `known`, or protrudes in order to meet one."""
    given_values = known.get_given_values()
    scale = given_values.pop("height_cm", body.measurements.height_cm) / body.measurements.height_cm
    for name, value in given_values.items():
        fitted_value = scale * getattr(body.measurements, name)
        if abs(fitted_value - value) > _MEASUREMENT_TOLERANCE_CM:
            runtime.notify(
                f"The body cannot reach {name} {value:g}; it has {fitted_value:.0f}. Check the "
                "given measurements."
            )
    if not given_values:
        return
    points = observation.points[np.isin(observation.labels, [Label.UPPER, Label.LOWER])]
    regions = body.regions[KDTree(body.vertices).query(points)[1]]
    points = points[np.isin(regions, [BodyRegion.TORSO, BodyRegion.THIGH])]
    if len(points) == 0:
        return
    fraction = (scale * compute_signed_distances(body, points) < -PROTRUSION_TOLERANCE).mean()
    if fraction > _MAX_PROTRUDING_FRACTION:
        listing = ", ".join(f"{name} {value:g}" for name, value in given_values.items())
        advice = "height_cm too" if known.height_cm else "give height_cm, which sets the scale"
        runtime.notify(
            f"With {listing}, the body protrudes through {fraction:.0%} of the captured clothes "
            f"on the trunk. Check the given measurements, and {advice}."
        )
