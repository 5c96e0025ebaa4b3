"""Writes splat files byte by byte from their specifications, as other tools do."""

import gzip
import json
import struct

import numpy as np
import zstandard
from PIL import Image
from scipy.spatial.transform import Rotation

from gsvton_core.io.splat.stored_splat import StoredSplat

EXTENSION = "KHR_gaussian_splatting"
_PLY_TYPES = {"float32": "float", "uint8": "uchar", "uint16": "ushort"}
_COMPONENT_TYPES = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "float32": 5126}


def compute_covariances(splat):
    rotations = Rotation.from_quat(splat.wxyz.numpy(), scalar_first=True).as_matrix()
    axes = rotations * splat.scales.numpy()[:, None]
    return axes @ axes.transpose(0, 2, 1)


def get_ply_columns(splat):
    stored = StoredSplat.from_splat(splat)
    rest = stored.harmonics[:, 1:].transpose(0, 2, 1).reshape(len(splat), -1)
    names = "x y z scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3 opacity f_dc_0 f_dc_1 f_dc_2"
    names = [*names.split(), *(f"f_rest_{index}" for index in range(rest.shape[1]))]
    table = np.column_stack([*stored[:4], stored.harmonics[:, 0], rest]).astype(np.float32)
    return dict(zip(names, table.T, strict=True))


def write_ply_columns(path, columns, comment="", encoding="binary_little_endian 1.0"):
    table = np.rec.fromarrays(list(columns.values()), names=list(columns))
    lines = ["ply", f"format {encoding}", f"comment {comment}", f"element vertex {len(table)}"]
    lines += [
        f"property {_PLY_TYPES[column.dtype.name]} {name}" for name, column in columns.items()
    ]
    path.write_bytes("\n".join([*lines, "end_header\n"]).encode() + table.tobytes())
    return path


def get_glb_attributes(splat, prefix=f"{EXTENSION}:"):
    """Return the values of `splat` as glTF attributes, without axis conversion.

    `prefix` is prepended to every attribute name except POSITION.
    """
    attributes = {
        "ROTATION": np.roll(splat.wxyz.numpy(), -1, axis=1),
        "SCALE": splat.scales.numpy(),
        "OPACITY": splat.opacities.numpy()[:, None],
    }
    for degree in range(splat.degree + 1):
        for index in range(2 * degree + 1):
            values = splat.harmonics[:, degree**2 + index].numpy()
            attributes[f"SH_DEGREE_{degree}_COEF_{index}"] = values
    prefixed = {prefix + name: values for name, values in attributes.items()}
    return {"POSITION": splat.positions.numpy(), **prefixed}


def write_glb(path, attributes, options=None, indices=None, container_version=2, **overrides):
    """Write a GLB to `path` with one primitive, interleaving `attributes` in one buffer view."""
    rows, accessors = [], []
    for values in attributes.values():
        accessors.append(
            {
                "bufferView": 0,
                "byteOffset": sum(row.shape[1] for row in rows),
                "componentType": _COMPONENT_TYPES[values.dtype.name],
                "normalized": values.dtype.kind != "f",
                "count": len(values),
                "type": "SCALAR" if values.shape[1] == 1 else f"VEC{values.shape[1]}",
            }
        )
        row = np.ascontiguousarray(values).view(np.uint8)
        rows.append(np.pad(row, ((0, 0), (0, -row.shape[1] % 4))))
    table = np.hstack(rows)
    binary, views = table.tobytes(), [{"byteLength": table.size, "byteStride": table.shape[1]}]
    primitive = {
        "mode": 0,
        "attributes": {name: index for index, name in enumerate(attributes)},
        "extensions": {EXTENSION: options or {}},
    }
    if indices is not None:
        primitive["indices"] = len(accessors)
        count = len(indices)
        accessors.append({"bufferView": 1, "componentType": 5125, "count": count, "type": "SCALAR"})
        views.append({"byteOffset": len(binary), "byteLength": 4 * count})
        binary += np.array(indices, "<u4").tobytes()
    document = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [primitive]}],
        "accessors": accessors,
        "bufferViews": [{"buffer": 0, **view} for view in views],
        "buffers": [{"byteLength": len(binary)}],
    }
    text = json.dumps(document | overrides).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text
    chunks += struct.pack("<I4s", len(binary), b"BIN\0") + binary
    path.write_bytes(struct.pack("<4sII", b"glTF", container_version, 12 + len(chunks)) + chunks)
    return path


def write_one_gaussian_spz(path, version, extensions=b""):
    """Write an SPZ file of `version` to `path`, with one Gaussian at (1, 2, 3).

    The harmonics have degree 4, and byte values that increment from 100.
    """
    position = b"".join((value << 12).to_bytes(3, "little") for value in (1, 2, 3))
    rotation = struct.pack("<I", 3 << 30)
    sections = position, b"\xff", b"\x80" * 3, b"\x80" * 3, rotation, bytes(range(100, 172))
    header = struct.pack("<4sIIBBBB", b"NGSP", version, 1, 4, 12, 2 * bool(extensions), 6)
    if version < 4:
        path.write_bytes(gzip.compress(header + b"".join(sections) + extensions))
        return path
    streams = [zstandard.compress(section) for section in sections]
    table = [struct.pack("<QQ", len(a), len(b)) for a, b in zip(streams, sections, strict=True)]
    header += struct.pack("<I12x", 32 + len(extensions)) + extensions
    path.write_bytes(b"".join([header, *table, *streams]))
    return path


def write_one_gaussian_sog(directory, version, degree, label):
    """Write a SOG with one Gaussian to `directory`.

    The harmonics are palette entry `label`, whose coefficient k has the code 100 + k.
    """
    coefficient_count = (degree + 1) ** 2 - 1
    palette = np.zeros((64 * (label // 64 + 1), coefficient_count, 4), np.uint8)
    palette[label] = 100 + np.arange(coefficient_count)[:, None]
    palette[..., 3] = 255
    textures = {
        "means_l": [0, 255, 0, 255],
        "means_u": [0, 255, 0, 255],
        "scales": [0, 51, 102, 255],
        "quats": [128, 128, 255, 255],
        "sh0": [0, 51, 255, 102],
        "labels": [*label.to_bytes(3, "little"), 255],
    }
    images = {name: np.array([[texel]], np.uint8) for name, texel in textures.items()}
    images["centroids"] = palette.reshape(-1, 64 * coefficient_count, 4)
    directory.mkdir()
    for name, pixels in images.items():
        Image.fromarray(pixels).save(
            directory / f"{name}.webp", lossless=True, exact=True, method=0
        )
    # Every code c stands for c / 51 - 2, by a range in version 1 and by a codebook later.
    codebook = {"codebook": (np.arange(256) / 51 - 2).tolist()}
    quantization = {"mins": -2, "maxs": 3} if version == 1 else codebook
    positions = {"mins": [-np.log(3)] * 3, "maxs": [np.log(2)] * 3, "shape": [1, 3]}
    meta = {
        **({} if version == 1 else {"version": version, "count": 1}),
        "means": {**positions, "files": ["means_l.webp", "means_u.webp"]},
        "scales": {**quantization, "files": ["scales.webp"]},
        "quats": {"files": ["quats.webp"]},
        "sh0": {**quantization, "files": ["sh0.webp"]},
        "shN": {**quantization, "bands": degree, "count": len(palette)}
        | {"files": ["centroids.webp", "labels.webp"]},
    }
    (directory / "meta.json").write_text(json.dumps(meta))
    return directory
