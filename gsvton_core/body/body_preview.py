"""Draws a fitted body over a ghosted render of the person."""

import numpy as np

from ..imaging.resample import to_uint8
from ..render.renderer import render_splat
from ..scene.body import Body, compute_vertex_normals
from ..scene.camera import Camera
from ..scene.similarity import normalize_vectors
from ..scene.splat import Splat

_BODY_COLOUR = np.array([0.35, 0.62, 0.95])  # RGB; unlike skin and most clothes
_BACKGROUND = 1.0, 1.0, 1.0
_AMBIENT_LEVEL = 0.3  # the brightness of a surface that faces away from the light
_LIGHT_DIRECTION = normalize_vectors(np.array([-0.4, -0.5, -1.0]))  # in camera axes: upper left
_GHOST_OPACITY = 0.55  # of the person, over the background
_BODY_OPACITY = 0.8  # leaves the clothes faintly visible over the body
# The barycentric coordinates of the centroids of a triangle's four subdivisions.
_SURFEL_COORDS = np.vstack([np.full(3, 1 / 3), (1 + 3 * np.eye(3)) / 6])
_SURFEL_RADIUS_PER_EDGE = 0.2  # of the longest edge; closes the gaps between surfels


def render_body_preview(body: Body, splat: Splat, camera: Camera) -> np.ndarray:
    """Return the shaded `body` over a faded `splat`, from `camera`, as uint8 RGB (H, W, 3)."""
    triangles = body.vertices[body.faces]
    vertex_normals = compute_vertex_normals(body.vertices, body.faces)
    normals = normalize_vectors(_SURFEL_COORDS @ vertex_normals[body.faces]).reshape(-1, 3)
    lighting = (normals @ camera.rotation.T @ _LIGHT_DIRECTION).clip(0)
    colours = (_AMBIENT_LEVEL + (1 - _AMBIENT_LEVEL) * lighting[:, None]) * _BODY_COLOUR
    longest_edges = np.linalg.norm(triangles - np.roll(triangles, 1, axis=1), axis=2).max(1)
    radii = _SURFEL_RADIUS_PER_EDGE * longest_edges.repeat(len(_SURFEL_COORDS))
    positions = (_SURFEL_COORDS @ triangles).reshape(-1, 3)
    rendering = render_splat(Splat.from_surfels(positions, normals, colours, radii, 1.0), camera)
    person = render_splat(splat, camera, background=_BACKGROUND).image.cpu().numpy()
    ghost = _GHOST_OPACITY * person + (1 - _GHOST_OPACITY) * np.array(_BACKGROUND)
    alpha = _BODY_OPACITY * rendering.alpha.numpy()[..., None]
    return to_uint8(_BODY_OPACITY * rendering.image.numpy() + (1 - alpha) * ghost)
