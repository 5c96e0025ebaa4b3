"""Writes a splat as SOG version 2, the version that most viewers read, in one zip."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...scene.similarity import normalize_vectors
from ...scene.splat import Splat
from ...storage.atomic_write import write_atomically
from .codebook import cluster_vectors
from .sog import CODEBOOK_SIZE, FIRST_QUATERNION_TAG, META_FILE, PALETTE_ENTRIES_PER_ROW
from .stored_splat import StoredSplat, compute_spatial_order

_MAX_PALETTE_SIZE = 1 << 16  # a label has two bytes
_CODEBOOK_RESOLUTION = 1 / 1024  # of a log scale or a coefficient; finer than 256 codes can be
_TEXTURE_ALIGNMENT = 4  # texels; the sides of PlayCanvas's own textures are multiples of it
_WEBP_EFFORT = {"method": 1, "quality": 25}  # a higher effort takes seconds to save a few percent


def write_sog(path: Path, splat: Splat) -> None:
    """Write `splat` to `path` atomically. The Gaussians are reordered, for better compression."""
    splat = splat.select(compute_spatial_order(splat))
    stored = StoredSplat.from_splat(splat)
    log_positions = np.sign(stored.positions) * np.log1p(np.abs(stored.positions), dtype=float)
    minimum, maximum = log_positions.min(0), log_positions.max(0)
    spans = np.where(maximum > minimum, maximum - minimum, 1)
    fixed_point = np.rint((log_positions - minimum) / spans * 65535).astype(np.uint16)
    scale_codebook, scale_codes = _quantize_scalars(stored.log_scales)
    colour_codebook, colour_codes = _quantize_scalars(stored.harmonics[:, 0])
    alphas = np.rint(255 * splat.opacities.numpy().clip(0, 1))
    textures = {
        "means_l.webp": _arrange_texels(fixed_point & 255),
        "means_u.webp": _arrange_texels(fixed_point >> 8),
        "scales.webp": _arrange_texels(scale_codes),
        "quats.webp": _arrange_texels(_encode_smallest_three(stored.wxyz)),
        "sh0.webp": _arrange_texels(np.column_stack([colour_codes, alphas])),
    }
    meta: dict[str, Any] = {
        "version": 2,
        "count": len(splat),
        "means": {
            "mins": minimum.tolist(),
            "maxs": maximum.tolist(),
            "files": ["means_l.webp", "means_u.webp"],
        },
        "scales": {"codebook": scale_codebook, "files": ["scales.webp"]},
        "quats": {"files": ["quats.webp"]},
        "sh0": {"codebook": colour_codebook, "files": ["sh0.webp"]},
    }
    if splat.degree:
        entry, palette_textures = _encode_palette(stored.harmonics[:, 1:])
        meta["shN"] = entry | {"bands": splat.degree, "files": list(palette_textures)}
        textures |= palette_textures
    with write_atomically(path) as temp_path, zipfile.ZipFile(temp_path, "w") as archive:
        # A ZipInfo has a fixed date, so the file is reproducible.
        archive.writestr(zipfile.ZipInfo(META_FILE), json.dumps(meta))
        for name, texels in textures.items():
            archive.writestr(zipfile.ZipInfo(name), _encode_webp(texels))


def _quantize_scalars(values: np.ndarray) -> tuple[list[float], np.ndarray]:
    """Return a sorted codebook of `CODEBOOK_SIZE` entries, and the uint8 code of each of `values`.

    Each distinct value has the same weight, so that rare values are as accurate as common ones.
    """
    distinct_values = np.unique(np.rint(values / _CODEBOOK_RESOLUTION)) * _CODEBOOK_RESOLUTION
    codebook = np.sort(cluster_vectors(distinct_values[:, None], CODEBOOK_SIZE)[0][:, 0])
    codes = np.searchsorted((codebook[1:] + codebook[:-1]) / 2, values).astype(np.uint8)
    return np.pad(codebook, (0, CODEBOOK_SIZE - len(codebook)), "edge").tolist(), codes


def _encode_smallest_three(wxyz: np.ndarray) -> np.ndarray:
    """Return a texel (N, 4) for each quaternion in `wxyz` (N, 4)."""
    wxyz = normalize_vectors(wxyz)
    indices = np.abs(wxyz).argmax(1)
    is_largest = np.arange(4) == indices[:, None]
    components = wxyz[~is_largest].reshape(-1, 3) * np.sign(wxyz[is_largest])[:, None]
    codes = np.rint((components * np.sqrt(2) + 1) * 127.5).clip(0, 255)
    return np.column_stack([codes, FIRST_QUATERNION_TAG + indices])


def _encode_palette(harmonics: np.ndarray) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the meta entry and the textures of `harmonics` (N, C, 3), the degrees above 0."""
    rows = np.ascontiguousarray(harmonics.reshape(len(harmonics), -1))
    # A drape has no view-dependent colour, so its rows are equal and need only one entry.
    _, first_indices, row_indices = np.unique(
        rows.view(f"V{rows[0].nbytes}")[:, 0], return_index=True, return_inverse=True
    )
    centroids, labels = cluster_vectors(rows[first_indices], _MAX_PALETTE_SIZE)
    labels = labels[row_indices]
    codebook, codes = _quantize_scalars(centroids)
    width = PALETTE_ENTRIES_PER_ROW * harmonics.shape[1]
    return {"count": len(centroids), "codebook": codebook}, {
        "shN_centroids.webp": _arrange_texels(codes.reshape(-1, 3), width),
        "shN_labels.webp": _arrange_texels(np.column_stack([labels & 255, labels >> 8])),
    }


def _arrange_texels(rows: np.ndarray, width: int | None = None) -> np.ndarray:
    """Return `rows` (N, at most 4) as a uint8 RGBA image, which is square if `width` is None."""
    alignment = 1 if width else _TEXTURE_ALIGNMENT
    width = width or int(np.ceil(np.sqrt(len(rows)) / alignment)) * alignment
    height = int(np.ceil(len(rows) / width / alignment)) * alignment
    texels = np.tile(np.array([0, 0, 0, 255], np.uint8), (height * width, 1))
    texels[: len(rows), : rows.shape[1]] = rows
    return texels.reshape(height, width, 4)


def _encode_webp(texels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    # Without `exact`, the encoder discards the RGB of texels whose alpha is 0.
    Image.fromarray(texels).save(buffer, "WEBP", lossless=True, exact=True, **_WEBP_EFFORT)
    return buffer.getvalue()
