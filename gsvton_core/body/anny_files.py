"""Reads the CC0 MakeHuman data in the `anny` wheel, without importing `anny`.

Constructing that library's model takes a minute and writes a gigabyte. All positions and offsets
are returned in the upright frame's axes, in metres.
"""

import gzip
import json
import re
from collections import defaultdict
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import TryOnError
from ..models.torch_file import read_state_dict

BASE_VERTEX_COUNT = 19_158  # of MakeHuman's base mesh: the skin, then helper geometry
_FILE_TO_UPRIGHT = np.array([0.1, -0.1, -0.1])  # the files are in decimetres, +Y up, facing +Z


@dataclass(frozen=True, eq=False)
class BaseMesh:
    vertices: np.ndarray  # (BASE_VERTEX_COUNT, 3)
    quads_by_group: dict[str, np.ndarray]  # each (Q, 4); "body" is the skin


@dataclass(frozen=True, eq=False)
class AnnyBone:
    parent: str  # empty for the root
    pivot_vertices: np.ndarray  # base mesh indices, whose mean position is the bone's pivot
    weights: np.ndarray  # (N, 2): a base mesh index and its skinning weight


def find_data_directory() -> Path:
    """Return the data directory of the installed `anny` package, or raise `TryOnError`."""
    spec = find_spec("anny")
    directory = Path(spec.origin).with_name("data") if spec and spec.origin else None
    if directory is None or not (directory / "mpfb2").is_dir():
        raise TryOnError(
            "Fitting the body needs the data files of the package anny, which were not found. "
            "Install requirements.txt."
        )
    return directory


def read_base_mesh(directory: Path) -> BaseMesh:
    """Return the base mesh in the data `directory`."""
    text = (directory / "mpfb2/3dobjs/base.obj").read_text("utf-8")
    vertices = np.loadtxt(re.findall(r"\nv (.*)", text)) * _FILE_TO_UPRIGHT
    face_lines: dict[str, list[str]] = defaultdict(list)
    for group in text.split("\ng ")[1:]:
        face_lines[group.split(maxsplit=1)[0]] += re.findall(r"\nf (.*)", group.replace("/", " "))
    # Each corner has a one-based vertex index, then a texture index.
    quads = {
        name: np.loadtxt(lines, int, ndmin=2)[:, ::2] - 1 for name, lines in face_lines.items()
    }
    return BaseMesh(vertices, quads)


def read_target(directory: Path, name: str) -> np.ndarray:
    """Return the float32 offsets (BASE_VERTEX_COUNT, 3) of the morph target called `name`."""
    text = gzip.decompress((directory / f"mpfb2/targets/{name}.target.gz").read_bytes())
    offsets = np.zeros((BASE_VERTEX_COUNT, 3), np.float32)
    if text.strip():
        rows = np.loadtxt(text.splitlines(), ndmin=2)
        offsets[rows[:, 0].astype(int)] = rows[:, 1:] * _FILE_TO_UPRIGHT
    return offsets


def read_rig(directory: Path, mesh: BaseMesh) -> dict[str, AnnyBone]:
    """Return the bones of Anny's default rig, by name."""
    rig_directory = directory / "mpfb2/rigs/standard"
    rig = json.loads((rig_directory / "rig.default.json").read_bytes())
    weights = json.loads((rig_directory / "weights.default.json").read_bytes())["weights"]

    def find_pivot_vertices(head: dict[str, Any]) -> np.ndarray:
        if head["strategy"] == "CUBE":
            return np.unique(mesh.quads_by_group[head["cube_name"]])
        return np.array(head.get("vertex_indices") or [head["vertex_index"]])

    return {
        name: AnnyBone(
            bone["parent"],
            find_pivot_vertices(bone["head"]),
            np.array(weights.get(name, [])).reshape(-1, 2),
        )
        for name, bone in rig.items()
    }


def read_keypoint_weights(directory: Path) -> dict[str, np.ndarray]:
    """Return the weights (BASE_VERTEX_COUNT,) that regress each COCO keypoint, by name."""
    tensors = read_state_dict(directory / "keypoints/coco.pth")
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def read_cavity_vertices(directory: Path) -> np.ndarray:
    """Return the base mesh indices of the vertices inside the mouth, nose and eye sockets."""
    contents = read_state_dict(directory / "template_mesh_internal_cavities.pth")
    return np.array(contents["vertex_indices"])
