"""PlayCanvas's SOG, versions 1 to 3: a meta.json and WebP textures, in a directory or a zip."""

import io
import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...storage.input_limits import check_limit
from ...storage.read_scope import ReadScope
from .stored_splat import (
    MAX_STORED_DEGREE,
    StoredSplat,
    UnsupportedFormatError,
    convert_to_logits,
    flatten_log_scales,
    insert_largest_component,
)

META_FILE = "meta.json"
_MAX_MEMBER_BYTES = 1 << 28  # bounds what a zip member may expand to
CODEBOOK_SIZE = 256
PALETTE_ENTRIES_PER_ROW = 64
FIRST_QUATERNION_TAG = 252  # versions 1 and 2: alpha is this plus the omitted component's index
_OPAQUE_BYTE = 204  # version 3: opacity is the square of the byte over this

type _ReadMember = Callable[[str], bytes]


def read_stored_sog(path: Path, scope: ReadScope) -> StoredSplat:
    """Return the Gaussians of the SOG at `path`, which is the zip or the meta.json."""
    if path.name == META_FILE:
        return _decode_sog(
            path.name, lambda name: scope.check_path(path.parent / name).read_bytes()
        )
    with zipfile.ZipFile(path) as archive:
        if any(member.file_size > _MAX_MEMBER_BYTES for member in archive.infolist()):
            raise ValueError("a file in it is too large")
        return _decode_sog(path.name, archive.read)


def _decode_sog(file_name: str, read_member: _ReadMember) -> StoredSplat:
    meta = json.loads(read_member(META_FILE))
    if (version := meta.get("version", 1)) not in (1, 2, 3):
        raise UnsupportedFormatError(f"SOG version {version}; versions 1 to 3 are read")
    gaussian_count = meta["means"]["shape"][0] if version == 1 else meta["count"]
    check_limit(file_name, gaussian_count, "Gaussians")

    def read_texture(attribute: str, file_index: int = 0) -> np.ndarray:
        content = read_member(meta[attribute]["files"][file_index])
        with Image.open(io.BytesIO(content), formats=["WEBP"]) as image:
            # Writers pad a texture, but never to twice its Gaussians.
            check_limit(file_name, image.width * image.height / 2, "Gaussians")
            return np.asarray(image.convert("RGBA"))

    def read_texels(attribute: str, file_index: int = 0) -> np.ndarray:
        texels = read_texture(attribute, file_index).reshape(-1, 4)
        if not 0 <= gaussian_count <= len(texels):
            raise ValueError(
                f"its {attribute} texture is too small for {gaussian_count:,} Gaussians"
            )
        return texels[:gaussian_count]

    fixed_point = read_texels("means")[:, :3] + np.float32(256) * read_texels("means", 1)[:, :3]
    log_positions = _interpolate_range(meta["means"], fixed_point / 65535)
    log_scales = _dequantize_codes(meta["scales"], read_texels("scales")[:, :3], version)
    colour_texels = read_texels("sh0")
    colours = _dequantize_codes(meta["sh0"], colour_texels, version)
    notices: tuple[str, ...] = ()
    if version == 1:
        logits = colours[:, 3]
    else:
        alpha = colour_texels[:, 3].astype(np.float32)
        opacities = alpha / 255 if version == 2 else np.square(alpha / _OPAQUE_BYTE)
        logits, notices = convert_to_logits(opacities)
    harmonics = colours[:, None, :3]
    if "shN" in meta:
        higher_harmonics = _decode_palette(
            meta["shN"], read_texture("shN"), read_texels("shN", 1), version
        )
        harmonics = np.concatenate([harmonics, higher_harmonics], axis=1)
    decode_rotations = _decode_exponential_map if version == 3 else _decode_smallest_three
    return StoredSplat(
        np.sign(log_positions) * np.expm1(np.abs(log_positions)),
        flatten_log_scales(log_scales) if meta.get("model") == "2dgs" else log_scales,
        decode_rotations(read_texels("quats")),
        logits,
        harmonics,
        notices,
    )


def _interpolate_range(entry: dict[str, Any], fractions: np.ndarray) -> np.ndarray:
    minimum, maximum = (np.array(entry[key], np.float32) for key in ("mins", "maxs"))
    return minimum + (maximum - minimum) * fractions


def _dequantize_codes(entry: dict[str, Any], codes: np.ndarray, version: int) -> np.ndarray:
    if version == 1:
        return _interpolate_range(entry, codes / np.float32(255))
    codebook = np.array(entry["codebook"], np.float32)
    if codebook.shape != (CODEBOOK_SIZE,):
        raise ValueError(f"a codebook does not have {CODEBOOK_SIZE} entries")
    return codebook[codes]


def _decode_smallest_three(texels: np.ndarray) -> np.ndarray:
    if (texels[:, 3] < FIRST_QUATERNION_TAG).any():
        raise ValueError("its quats texture does not have the encoding of its version")
    components = (texels[:, :3] / np.float32(127.5) - 1) * np.float32(np.sqrt(0.5))
    return insert_largest_component(components, texels[:, 3] - FIRST_QUATERNION_TAG)


def _decode_exponential_map(texels: np.ndarray) -> np.ndarray:
    """Return (N, 4) wxyz quaternions from `texels`, whose RGB is the rotation vector over pi.

    A byte of 128 is zero, with 127 steps in each direction.
    """
    half_vectors = (texels[:, :3] - np.float32(128)) * np.float32(np.pi / 2 / 127)
    half_angles = np.linalg.norm(half_vectors, axis=1, keepdims=True)
    return np.hstack([np.cos(half_angles), half_vectors * np.sinc(half_angles / np.pi)])


def _decode_palette(
    entry: dict[str, Any], centroids: np.ndarray, label_texels: np.ndarray, version: int
) -> np.ndarray:
    """Return the harmonics above degree 0, (N, coefficient count, 3).

    Each of `label_texels` is an index into the palette `centroids`.
    """
    coefficient_count = centroids.shape[1] / PALETTE_ENTRIES_PER_ROW
    if np.sqrt(coefficient_count + 1) not in range(2, MAX_STORED_DEGREE + 2):
        raise ValueError(f"a palette {centroids.shape[1]} texels wide matches no harmonic degree")
    codes = centroids[..., :3].reshape(-1, int(coefficient_count), 3)
    label_bytes = 3 if version == 3 else 2
    labels = label_texels[:, :label_bytes] @ 256 ** np.arange(label_bytes)
    return _dequantize_codes(entry, codes, version)[labels]
