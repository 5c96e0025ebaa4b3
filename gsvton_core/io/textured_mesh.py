"""A triangle mesh with one texture, and its GLB writer."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..storage.atomic_write import write_atomically
from .splat.gltf import import_trimesh


@dataclass(frozen=True, eq=False)
class TexturedMesh:
    """A mesh in glTF's conventions: metres, Y up, and UV (0, 0) at the texture's top left."""

    vertices: np.ndarray  # (V, 3)
    normals: np.ndarray  # (V, 3), of unit length
    uvs: np.ndarray  # (V, 2)
    faces: np.ndarray  # (F, 3), anticlockwise from outside
    texture: np.ndarray  # (H, W, 3) uint8 sRGB albedo


def write_mesh_glb(path: Path, mesh: TexturedMesh) -> None:
    """Write `mesh` to `path` atomically, with a matte, double-sided material."""
    trimesh = import_trimesh()
    material = trimesh.visual.material.PBRMaterial(
        name="cloth",
        baseColorTexture=Image.fromarray(mesh.texture),
        metallicFactor=0.0,
        roughnessFactor=1.0,
        doubleSided=True,
    )
    # trimesh has V up, and flips it on export.
    visual = trimesh.visual.TextureVisuals(mesh.uvs * (1, -1) + (0, 1), material)
    geometry = trimesh.Trimesh(
        mesh.vertices, mesh.faces, vertex_normals=mesh.normals, visual=visual, process=False
    )
    content = trimesh.Scene({"garment": geometry}).export(file_type="glb", include_normals=True)
    with write_atomically(path) as temp_path:
        temp_path.write_bytes(content)
