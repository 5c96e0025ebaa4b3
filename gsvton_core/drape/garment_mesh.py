"""Converts a draped garment to one textured triangle mesh, for other 3D tools."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..imaging.resample import to_uint8
from ..io.textured_mesh import TexturedMesh
from ..scene.body import compute_vertex_normals
from ..scene.similarity import normalize_vectors
from .cloth_gaussians import DrapedPiece
from .draped_garment import DrapedGarment
from .gathering import inflate_gathers
from .piece_fields import CELL_SIZE, MAX_SUBDIVISION_COUNT
from .trimming import trim_cloth
from .worn_cloth import WornCloth

GARMENT_MESH_NAME = "garment.glb"
# Centimetres that remain beyond a free edge. The tabulated distance is that inexact on a piece's
# own outline, which must not be trimmed.
_EDGE_TOLERANCE = 0.08
_UPRIGHT_TO_GLTF = np.array([1.0, -1.0, -1.0])  # glTF has Y up, and an asset's front faces +Z
_TEXEL_SIZE = CELL_SIZE / MAX_SUBDIVISION_COUNT  # centimetres


@dataclass(frozen=True, eq=False)
class _PieceMesh:
    vertices: np.ndarray  # (V, 3)
    normals: np.ndarray  # (V, 3)
    texel_coords: np.ndarray  # (V, 2), x and y in `texture`
    faces: np.ndarray  # (F, 3)
    texture: np.ndarray  # (H, W, 3) uint8


def build_garment_mesh(draped: DrapedGarment) -> TexturedMesh:
    """Return the pieces and trims of `draped` in metres and glTF's axes, with an albedo atlas.

    The pieces have their simulated shape. The drape's own pieces are pressed inwards wherever the
    person's other clothes hide them, which would show on a mesh by itself.
    """
    cloth_mesh = draped.simulated.mesh
    positions = inflate_gathers(cloth_mesh, draped.simulated.state.positions)
    normals = compute_vertex_normals(positions, cloth_mesh.faces)
    pieces = [
        replace(draped.pieces[key], vertices=positions[indices], normals=normals[indices])
        for key, indices in cloth_mesh.vertex_indices.items()
    ]
    meshes = [_build_piece_mesh(piece) for piece in (*pieces, *draped.trims)]
    atlas, corners = _pack_textures([mesh.texture for mesh in meshes])
    first_indices = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
    texel_coords = np.vstack(
        [mesh.texel_coords + corner for mesh, corner in zip(meshes, corners, strict=True)]
    )
    return TexturedMesh(
        np.vstack([mesh.vertices for mesh in meshes]) * _UPRIGHT_TO_GLTF,
        np.vstack([mesh.normals for mesh in meshes]) * _UPRIGHT_TO_GLTF,
        texel_coords / atlas.shape[1::-1],
        np.vstack([mesh.faces + index for mesh, index in zip(meshes, first_indices, strict=True)]),
        atlas,
    )


def _build_piece_mesh(piece: DrapedPiece) -> _PieceMesh:
    points, faces = piece.flat.points, piece.flat.faces
    attributes = np.column_stack([piece.vertices, piece.normals, points.real, points.imag])
    if not piece.is_trim:
        # A strap can be narrower than a simulated triangle.
        attributes, faces = _subdivide_faces(attributes, faces)
        distances = piece.fields.sample(attributes[:, 6:] @ (1, 1j)).edge_distances
        # `trim_cloth` interpolates every column of the vertices, and ignores the body.
        attributes, faces = trim_cloth(
            WornCloth(attributes, faces, distances + _EDGE_TOLERANCE, np.zeros(len(distances), int))
        )
    used_indices, faces = np.unique(faces, return_inverse=True)
    vertices, normals, coords = np.hsplit(attributes[used_indices], [3, 6])
    corner = piece.fields.corner
    return _PieceMesh(
        vertices,
        normalize_vectors(normals),
        (coords - (corner.real, corner.imag)) / _TEXEL_SIZE,
        faces.reshape(-1, 3),
        _sample_texture(piece),
    )


def _subdivide_faces(attributes: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return vertex `attributes` (V, A) and `faces` (F, 3), with each face divided in four."""
    edges = np.sort(np.stack([faces, np.roll(faces, -1, 1)], -1).reshape(-1, 2))
    edges, edge_indices = np.unique(edges, axis=0, return_inverse=True)
    midpoints = len(attributes) + edge_indices.reshape(-1, 3)
    corner_faces = np.stack([faces, midpoints, np.roll(midpoints, 1, 1)], -1).reshape(-1, 3)
    return np.vstack([attributes, attributes[edges].mean(1)]), np.vstack([corner_faces, midpoints])


def _sample_texture(piece: DrapedPiece) -> np.ndarray:
    """Return the uint8 albedo on the grid of `piece.fields`, whose margin pads the outline."""
    grid = piece.fields.create_grid(MAX_SUBDIVISION_COUNT)
    points = grid.ravel()
    colours = piece.sample_colours(points, piece.fields.sample_panel_coords(points))
    return to_uint8(colours.reshape(*grid.shape, 3))


def _pack_textures(textures: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return an atlas with `textures` in rows, and the x and y (N, 2) of each top left corner."""
    sizes = np.array([texture.shape[1::-1] for texture in textures])
    max_width = max(sizes[:, 0].max(), np.sqrt(2 * sizes.prod(1).sum()))
    corners, x, y, bottom = np.zeros_like(sizes), 0, 0, 0
    for index in np.argsort(-sizes[:, 1], kind="stable"):
        width, height = sizes[index]
        if x + width > max_width:
            x, y = 0, bottom
        corners[index] = x, y
        x, bottom = x + width, max(bottom, y + height)
    # Unused texels have the mean colour, since they bleed into the coarsest mipmaps.
    atlas = np.full((*(corners + sizes).max(0)[::-1], 3), textures[0].mean((0, 1)), np.uint8)
    for texture, (x, y), (width, height) in zip(textures, corners, sizes, strict=True):
        atlas[y : y + height, x : x + width] = texture
    return atlas, corners
