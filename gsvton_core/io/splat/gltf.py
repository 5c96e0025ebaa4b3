"""The GLB container: its JSON document, accessors and node hierarchy."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...errors import require_library
from ...storage.input_limits import check_limit
from .stored_splat import UnsupportedFormatError

_HEADER = struct.Struct("<4sII")  # magic, container version, file bytes
_CHUNK_HEADER = struct.Struct("<I4s")  # payload bytes, type
_COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}


def import_trimesh() -> ModuleType:
    """Import and return trimesh, which writes GLB, or raise an error that names the library."""
    with require_library("trimesh", "Writing GLB"):
        import trimesh
    return trimesh


@dataclass(frozen=True)
class GlbFile:
    path: Path
    document: dict[str, Any]
    binary_offset: int  # of the BIN chunk's payload in the file

    @staticmethod
    def from_path(path: Path) -> GlbFile:
        """Return the GLB at `path` with its JSON chunk parsed. The BIN chunk is read on demand."""
        with path.open("rb") as file:
            magic, version, declared_size = _HEADER.unpack(file.read(_HEADER.size))
            if magic != b"glTF":
                raise ValueError("it does not start with 'glTF'")
            if version != 2:
                raise UnsupportedFormatError(f"GLB version {version}; version 2 is read")
            if (size := path.stat().st_size) < declared_size:
                raise ValueError(f"it is truncated to {size:,} of {declared_size:,} bytes")
            json_size, _ = _CHUNK_HEADER.unpack(file.read(_CHUNK_HEADER.size))
            check_limit(path.name, json_size, "bytes of text")
            document = json.loads(file.read(json_size))
            binary_offset = file.tell() + _CHUNK_HEADER.size
        # Minor versions are forward compatible unless the file sets minVersion.
        asset = document["asset"]
        if not asset["version"].startswith("2.") or asset.get("minVersion", "2.0") != "2.0":
            version = asset.get("minVersion", asset["version"])
            raise UnsupportedFormatError(f"glTF version {version}; version 2.0 is read")
        return GlbFile(path, document, binary_offset)

    def get_element_count(self, accessor_index: int) -> int:
        """Return the number of elements in accessor `accessor_index`."""
        return self.document["accessors"][accessor_index]["count"]

    def read_accessor(self, accessor_index: int) -> np.ndarray:
        """Return accessor `accessor_index` as a (count, components) array.

        Only normalised integers are converted to float32.
        """
        accessor = self.document["accessors"][accessor_index]
        if "sparse" in accessor or "bufferView" not in accessor:
            raise UnsupportedFormatError("a sparse or compressed glTF accessor")
        view = self.document["bufferViews"][accessor["bufferView"]]
        if view["buffer"] != 0 or "uri" in self.document["buffers"][0]:
            raise UnsupportedFormatError("a glTF buffer outside its BIN chunk")
        dtype = np.dtype(_COMPONENT_TYPES[accessor["componentType"]])
        shape = accessor["count"], _COMPONENT_COUNTS[accessor["type"]]
        strides = view.get("byteStride", shape[1] * dtype.itemsize), dtype.itemsize
        offset = self.binary_offset + view.get("byteOffset", 0)
        # Memory-mapped, since interleaved attributes share a view. NumPy checks both ranges.
        buffer = np.memmap(self.path, np.uint8, "r", offset, view["byteLength"])
        values = np.ndarray(shape, dtype, buffer, accessor.get("byteOffset", 0), strides).copy()
        if accessor.get("normalized"):
            return (values / np.float32(np.iinfo(dtype).max)).clip(-1)
        return values

    def iter_primitives(self) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
        """Yield each primitive instance in the default scene, with its 4 x 4 world transform."""
        meshes = self.document.get("meshes", [])
        if not self.document.get("scenes"):
            yield from (
                (primitive, np.eye(4)) for mesh in meshes for primitive in mesh["primitives"]
            )
            return
        scene = self.document["scenes"][self.document.get("scene", 0)]
        pending, visited = [(index, np.eye(4)) for index in scene.get("nodes", [])[::-1]], set()
        while pending:
            index, parent_matrix = pending.pop()
            if index in visited:
                raise ValueError(f"node {index} occurs twice in its hierarchy")
            visited.add(index)
            node = self.document["nodes"][index]
            matrix = parent_matrix @ _compute_local_matrix(node)
            if "mesh" in node:
                yield from ((primitive, matrix) for primitive in meshes[node["mesh"]]["primitives"])
            pending += [(child, matrix) for child in node.get("children", [])[::-1]]


def _compute_local_matrix(node: dict[str, Any]) -> np.ndarray:
    if "EXT_mesh_gpu_instancing" in node.get("extensions", {}):
        raise UnsupportedFormatError("the glTF extension EXT_mesh_gpu_instancing")
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    matrix = np.eye(4)
    rotation = Rotation.from_quat(node.get("rotation", (0, 0, 0, 1))).as_matrix()
    matrix[:3, :3] = rotation * np.array(node.get("scale", 1), float)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix
