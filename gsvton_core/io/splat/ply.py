"""Reads and writes Gaussian splats in PLY: the standard and PlayCanvas compressed layouts."""

from pathlib import Path

import numpy as np

from ...scene.splat import Splat
from ...storage.atomic_write import write_atomically
from ...storage.input_limits import check_limit
from .ply_table import PlyFile, open_ply, select_columns
from .stored_splat import (
    StoredSplat,
    compute_spatial_order,
    convert_to_harmonics,
    convert_to_logits,
    flatten_log_scales,
    import_gsply,
)

_SURFEL_COMMENT = "splatrendermode: 2dgs"  # Brush's tag; a third scale is then a placeholder
_MIN_ACTIVATION_SAMPLE = 64  # Gaussians; with fewer, value ranges say nothing about the encoding
# Of the splat's diagonal. A larger median standard deviation would render as one flat colour.
_MAX_SCALE_FRACTION = 0.1
_MIN_BYTE_RANGE_FRACTION = 0.1  # of float colours above 2, for their range to be 0 to 255
_MAX_FLOAT_COLOUR = 2  # a trainer may overshoot 1, but a larger value suggests bytes
_MIN_LINEAR_OPACITY_SPAN = 0.5  # of the range from 0 to 1, for opacities to count as linear


def read_stored_ply(path: Path) -> StoredSplat:
    """Return the Gaussians of the standard or compressed PLY file at `path`."""
    with open_ply(path, "a Gaussian splat") as ply:
        check_limit(path.name, max(e.row_count for e in ply.elements.values()), "Gaussians")
        if "chunk" in ply.elements:
            content = _add_colour_ranges(path.read_bytes(), ply)
            stored = StoredSplat.from_gsply(import_gsply().decompress_from_bytes(content))
        else:
            stored = _decode_vertices(ply.read_vertices())
    if _SURFEL_COMMENT in map(str.lower, ply.comments):
        return stored._replace(log_scales=flatten_log_scales(stored.log_scales))
    return stored


def write_ply(path: Path, splat: Splat) -> None:
    """Write `splat` to `path` atomically in the standard, uncompressed layout."""
    with write_atomically(path) as temp_path:
        # `plywrite` would first import torch's compiler, which takes seconds.
        import_gsply().writer.write_uncompressed(
            temp_path, StoredSplat.from_splat(splat).to_gsply()
        )


def write_compressed_ply(path: Path, splat: Splat) -> None:
    """Write `splat` to `path` atomically in the compressed layout, which reorders Gaussians."""
    # Each chunk of 256 rows shares one quantisation range, so rows are sorted spatially.
    sorted_splat = splat.select(compute_spatial_order(splat))
    with write_atomically(path) as temp_path:
        temp_path.write_bytes(
            import_gsply().compress_to_bytes(StoredSplat.from_splat(sorted_splat).to_gsply())
        )


def read_points(path: Path) -> np.ndarray:
    """Return the finite positions of the point cloud at `path`, as (N, 3) float64."""
    with open_ply(path, "a point cloud") as ply:
        points = select_columns(ply.read_vertices(), "x", "y", "z").astype(np.float64)
    return points[np.isfinite(points).all(1)]


def _add_colour_ranges(content: bytes, ply: PlyFile) -> bytes:
    """Return `content` with a colour range of 0 to 1 per chunk, if `ply` declares no range.

    gsply requires the range, and early versions of compressed PLY omit it.
    """
    chunk, data_offset = ply.elements["chunk"], ply.file.tell()
    if "min_r" in dict(chunk.columns):
        return content
    table = np.frombuffer(content, "<f4", chunk.row_count * len(chunk.columns), data_offset)
    ranges = np.tile(np.array([0, 0, 0, 1, 1, 1], "<f4"), (chunk.row_count, 1))
    properties = "".join(
        f"property float {bound}_{channel}\n" for bound in ("min", "max") for channel in "rgb"
    )
    header = content[:data_offset].replace(
        b"element vertex", f"{properties}element vertex".encode()
    )
    extended_table = np.hstack([table.reshape(chunk.row_count, len(chunk.columns)), ranges])
    return header + extended_table.tobytes() + content[data_offset + table.nbytes :]


def _decode_vertices(table: np.ndarray) -> StoredSplat:
    """Return the Gaussians in the vertex `table`.

    gsply is not used, since it misreads files with an extra column of another type.
    """
    names = table.dtype.names or ()
    positions = select_columns(table, "x", "y", "z")
    scales = select_columns(table, "scale_0", "scale_1", *({"scale_2"} & set(names)))
    if "opacity_linear" in names:
        has_linear_scales = has_linear_opacities = False
        logits, notices = convert_to_logits(select_columns(table, "opacity_linear")[:, 0])
    else:
        opacities = select_columns(table, "opacity")[:, 0]
        has_linear_scales, has_linear_opacities = _detect_activation(positions, scales, opacities)
        logits, notices = convert_to_logits(opacities) if has_linear_opacities else (opacities, ())
    activated_names = ["scales"] * has_linear_scales + ["opacities"] * has_linear_opacities
    if activated_names:
        notices += (
            f"its {' and '.join(activated_names)} are already activated, so they were read as "
            "linear values. Standard PLY stores log scales and logit opacities.",
        )
    log_scales = np.log(scales) if has_linear_scales else scales
    return StoredSplat(
        positions,
        log_scales if "scale_2" in names else flatten_log_scales(log_scales),
        select_columns(table, "rot_0", "rot_1", "rot_2", "rot_3"),
        logits,
        _decode_harmonics(table),
        notices,
    )


def _decode_harmonics(table: np.ndarray) -> np.ndarray:
    names = table.dtype.names or ()
    if "f_dc_0" not in names and "red" in names:
        colours, dtype = select_columns(table, "red", "green", "blue"), table.dtype["red"]
        if dtype.kind == "u" and dtype.itemsize <= 2:
            return convert_to_harmonics(colours / np.iinfo(dtype).max)
        # Other types hold either byte values or fractions, which a trainer may overshoot a little.
        has_byte_range = (
            dtype.kind != "f" or (colours > _MAX_FLOAT_COLOUR).mean() > _MIN_BYTE_RANGE_FRACTION
        )
        return convert_to_harmonics(colours / 255 if has_byte_range else colours)
    coefficient_count = sum(name.startswith("f_rest_") for name in names) // 3
    # The coefficients above degree 0 are stored in channel-major order.
    rest_names = [
        f"f_rest_{channel * coefficient_count + index}"
        for index in range(coefficient_count)
        for channel in range(3)
    ]
    return select_columns(table, "f_dc_0", "f_dc_1", "f_dc_2", *rest_names).reshape(
        len(table), coefficient_count + 1, 3
    )


def _detect_activation(
    positions: np.ndarray, scales: np.ndarray, opacities: np.ndarray
) -> tuple[bool, bool]:
    """Return whether `scales` and `opacities` are linear instead of logarithms and logits."""
    if len(positions) < _MIN_ACTIVATION_SAMPLE:
        return False, False
    is_in_unit_range = not ((opacities < 0) | (opacities > 1)).any()
    # Trained logits spread over several units; they never fill just the range from 0 to 1.
    fills_unit_range = (
        is_in_unit_range and np.nanmax(opacities) - np.nanmin(opacities) > _MIN_LINEAR_OPACITY_SPAN
    )
    if (scales < 0).any():
        return False, bool(fills_unit_range)
    extent = np.linalg.norm(np.nanmax(positions, axis=0) - np.nanmin(positions, axis=0))
    is_oversized = np.exp(np.nanmedian(scales)) > _MAX_SCALE_FRACTION * extent
    has_linear_scales = bool(fills_unit_range or is_oversized)
    return has_linear_scales, has_linear_scales and is_in_unit_range
