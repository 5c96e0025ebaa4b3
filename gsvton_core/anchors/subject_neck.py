"""The surface round a subject's neck: located by the body, and measured on the splat."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..imaging.resample import make_pixel_grid
from ..render import render_depth
from ..scene.body import BONE_NAMES, BodyRegion, compute_vertex_normals
from ..scene.camera import DOWN_AXIS, Camera
from ..scene.orbit import compute_orbit_direction
from ..scene.similarity import normalize_vectors
from ..scene.splat import Splat
from ..scene.subject import Label, Subject
from .body_frames import compute_bone_axes, create_camera, require_body

# Lengths are in metres.
_NECK_VIEW_ANGLES = [(yaw, 25.0) for yaw in range(0, 360, 45)]  # degrees: yaw and pitch
_NECK_VIEW_SIZE, _NECK_VIEW_SPAN = 150, 0.6  # 4 mm per pixel; reaches the end of a long chain
_NECK_VIEW_DROP = 0.12  # from the neck's joint to the views' centre
_MAX_CHEST_OFFSET = 0.17  # sideways from the neck; excludes the arms
_MIN_FACING_COSINE = 0.35  # a more oblique pixel has an unreliable depth
_MAX_SURFACE_GAP = 0.02  # where no captured surface is this near, the body replaces it
_PLANE_NEIGHBOUR_COUNT = 12  # surface samples whose mean plane is the local surface
_BASE_GIRTH_RATIO = 1.15  # the girth at the base of the neck, over its median girth
_NECK_LABELS = Label.SKIN, Label.UPPER, Label.FACE


@dataclass(frozen=True, eq=False)
class NeckSurface:
    """The outermost surface of the neck and the upper body, without the hair."""

    origin: np.ndarray  # (3,), the neck's joint
    axes: np.ndarray  # (3, 3), the chest's rows: the person's left, down and back
    girth: float  # at the base of the body's neck, in metres
    tree: KDTree  # of the surface's N samples
    normals: np.ndarray  # (N, 3), outward

    def measure_heights(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the signed heights (P,) of `points` (P, 3), and the surface's normals (P, 3)."""
        indices = self.tree.query(points, _PLANE_NEIGHBOUR_COUNT)[1]
        normals = normalize_vectors(self.normals[indices].sum(1))
        return np.vecdot(points - self.tree.data[indices].mean(1), normals), normals


def find_neck_surface(subject: Subject) -> NeckSurface:
    """Return the surface that a necklace rests on, including any garment that was draped."""
    body = require_body(subject, "necklace")
    origin, axes = body.joints[BONE_NAMES.index("NECK")], compute_bone_axes(body, "CHEST")
    offsets = (subject.splat.positions.numpy() - origin) @ axes.T
    centre = origin + _NECK_VIEW_DROP * DOWN_AXIS
    splat = subject.splat.select(
        np.isin(subject.labels, _NECK_LABELS)
        & (np.abs(offsets[:, 0]) < _MAX_CHEST_OFFSET)
        & (np.abs(offsets[:, 1] - _NECK_VIEW_DROP) < _NECK_VIEW_SPAN / 2)
    )
    cameras = [
        create_camera(centre, compute_orbit_direction(*angles), _NECK_VIEW_SIZE, _NECK_VIEW_SPAN)
        for angles in _NECK_VIEW_ANGLES
    ]
    samples = np.vstack([_sample_surface(splat, camera) for camera in cameras])
    is_trunk = np.isin(body.regions, (BodyRegion.NECK, BodyRegion.TORSO))
    body_samples = np.hstack([body.vertices, compute_vertex_normals(body.vertices, body.faces)])
    body_samples = body_samples[is_trunk]
    gaps = KDTree(samples[:, :3]).query(body_samples[:, :3])[0]
    samples = np.vstack([samples, body_samples[gaps > _MAX_SURFACE_GAP]])
    neck = body.rest_vertices[body.regions == BodyRegion.NECK][:, [0, 2]]
    girth = 2 * np.pi * _BASE_GIRTH_RATIO * np.median(np.linalg.norm(neck - neck.mean(0), axis=1))
    return NeckSurface(origin, axes, float(girth), KDTree(samples[:, :3]), samples[:, 3:])


def _sample_surface(splat: Splat, camera: Camera) -> np.ndarray:
    """Return the positions and the normals (N, 6) of the surface that faces `camera`."""
    depth = render_depth(splat, camera)
    points = camera.unproject(make_pixel_grid(depth.shape).reshape(-1, 2), depth.ravel())
    points = np.where(depth[..., None] > 0, points.reshape(*depth.shape, 3), np.nan)
    normals = np.cross(*np.gradient(points, axis=(0, 1)))
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    is_facing = (depth > 0) & (-normals @ camera.rotation[2] > _MIN_FACING_COSINE)
    return np.hstack([points[is_facing], normals[is_facing]])
