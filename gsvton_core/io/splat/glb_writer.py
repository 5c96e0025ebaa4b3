"""Writes a splat as GLB with KHR_gaussian_splatting, in float32."""

from pathlib import Path
from typing import Any

import numpy as np

from ...scene.similarity import Similarity, normalize_vectors
from ...scene.splat import Splat
from ...storage.atomic_write import write_atomically
from .glb import EXTENSION, GLTF_TO_PLY, SRGB_SPACES, list_coefficient_names
from .gltf import import_trimesh

_FLOAT_COMPONENT = 5126
_VERTEX_BUFFER_TARGET = 34962
_ACCESSOR_TYPES = {1: "SCALAR", 3: "VEC3", 4: "VEC4"}  # by component count


def write_glb(path: Path, splat: Splat) -> None:
    """Write `splat` to `path` atomically as one point primitive, with no node transform."""
    splat = splat.apply_transform(Similarity(GLTF_TO_PLY[:3, :3].T, np.zeros(3)))
    attributes = {
        "ROTATION": np.roll(normalize_vectors(splat.wxyz.numpy()), -1, axis=1),
        "SCALE": splat.scales.numpy(),
        "OPACITY": splat.opacities.numpy()[:, None],
    }
    names = [name for degree in range(splat.degree + 1) for name in list_coefficient_names(degree)]
    attributes |= dict(zip(names, splat.harmonics.numpy().swapaxes(0, 1), strict=True))

    def add_attributes(buffers: dict[Any, bytes], document: dict[str, Any]) -> None:
        primitive, accessors = document["meshes"][0]["primitives"][0], document["accessors"]
        for name, values in attributes.items():
            primitive["attributes"][f"{EXTENSION}:{name}"] = len(accessors)
            accessors[name] = {
                "bufferView": len(buffers),
                "componentType": _FLOAT_COMPONENT,
                "count": len(values),
                "type": _ACCESSOR_TYPES[values.shape[1]],
            }
            buffers[name] = values.astype("<f4").tobytes()
        primitive["extensions"] = {EXTENSION: {"kernel": "ellipse", "colorSpace": SRGB_SPACES[0]}}
        document["extensionsUsed"] = [EXTENSION]

    def add_targets(document: dict[str, Any]) -> None:
        for view in document["bufferViews"]:
            view["target"] = _VERTEX_BUFFER_TARGET

    trimesh = import_trimesh()
    content = trimesh.Scene({"splat": trimesh.PointCloud(splat.positions.numpy())}).export(
        file_type="glb", buffer_postprocessor=add_attributes, tree_postprocessor=add_targets
    )
    with write_atomically(path) as temp_path:
        temp_path.write_bytes(content)
