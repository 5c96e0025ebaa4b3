"""Reads and writes Niantic's SPZ. SPZ has Y up and Z back; PLY has Y down and Z forward."""

import gzip
import struct
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from scipy.special import logit

from ...errors import require_library
from ...scene.similarity import Similarity
from ...scene.splat import Splat
from ...storage.atomic_write import write_atomically
from ...storage.input_limits import check_limit
from .stored_splat import (
    MAX_STORED_DEGREE,
    StoredSplat,
    UnsupportedFormatError,
    import_gsply,
    insert_largest_component,
)

SPZ_AXIS_FLIP = Similarity(np.diag([1.0, -1.0, -1.0]), np.zeros(3))
_HEADER = struct.Struct("<4sIIBBBB")
_HEADER_TAIL = struct.Struct("<I12x")  # version 4: the offset of the stream table
_STREAM_ENTRY = struct.Struct("<QQ")  # compressed and decompressed bytes
_EXTENSION_RECORD = struct.Struct("<II")  # type and payload bytes
_EXTENSIONS_FLAG = 0x2
_MAX_EXTENSION_BYTES = 1 << 20  # bounds what a gzip stream may expand to after its Gaussians
_POSITION_BITS = 23  # and a sign bit
_COLOUR_SCALE = 0.15  # the byte range over a degree 0 coefficient's
_COORDINATE_EXTENSION = 0xADBE0003
# Where X, Y and Z point, by that extension's value. 0 is unspecified, which means the default.
_COORDINATE_SYSTEMS = (
    *("RUB", "LDB", "RDB", "LUB", "RUB", "LDF", "RDF", "LUF", "RUF"),
    *("LFD", "RFD", "LFU", "RFU", "LBD", "RBD", "LBU", "RBU"),
)
_PLY_DIRECTIONS = dict(zip("RDFLUB", np.vstack([np.eye(3), -np.eye(3)]), strict=True))
_MAX_FRACTIONAL_BITS = 14  # of a written coordinate; a step of 0.06 mm if the unit is a metre


class _Header(NamedTuple):
    magic: bytes
    version: int
    gaussian_count: int
    degree: int
    fractional_bits: int
    flags: int
    stream_count: int

    @property
    def row_sizes(self) -> list[int]:
        """Bytes per Gaussian of position, opacity, colour, scale, rotation and harmonics."""
        sizes = [9, 1, 3, 3, 3 if self.version == 2 else 4, 3 * ((self.degree + 1) ** 2 - 1)]
        return sizes if self.degree else sizes[:-1]


def read_stored_spz(path: Path) -> StoredSplat:
    """Return the Gaussians of the SPZ file at `path`, of version 2, 3 or 4.

    gsply is not used, since it rejects degree 4 and ignores the coordinate system extension.
    """
    with path.open("rb") as file:
        is_gzip = file.peek(2)[:2] == b"\x1f\x8b"
        stream = gzip.GzipFile(fileobj=file) if is_gzip else file
        header = _Header(*_HEADER.unpack(stream.read(_HEADER.size)))
        _check_header(header, is_gzip)
        check_limit(path.name, header.gaussian_count, "Gaussians")
        if isinstance(stream, gzip.GzipFile):
            sections, extensions = _read_gzip_sections(stream, header)
        else:
            sections, extensions = _read_zstd_sections(file, header)
    to_ply_axes = _read_axes(extensions if header.flags & _EXTENSIONS_FLAG else b"")
    return _decode_sections(sections, header)._replace(to_ply_axes=to_ply_axes)


def write_spz(path: Path, splat: Splat) -> None:
    """Write `splat` to `path` atomically as SPZ version 3, the newest that ComfyUI reads.

    Positions use as many fractional bits as the largest coordinate allows.
    """
    max_coordinate = float(splat.positions.abs().max()) + 1
    fractional_bits = min(
        _POSITION_BITS - int(np.ceil(np.log2(max_coordinate))), _MAX_FRACTIONAL_BITS
    )
    if fractional_bits < 1:
        raise ValueError("its positions are too far from the origin")
    gsply_data = StoredSplat.from_splat(splat.apply_transform(SPZ_AXIS_FLIP)).to_gsply()
    with write_atomically(path) as temp_path:
        import_gsply().write_spz(temp_path, gsply_data, fractional_bits=fractional_bits)


def _check_header(header: _Header, is_gzip: bool) -> None:
    if header.magic != b"NGSP":
        raise ValueError("it does not start with 'NGSP'")
    if header.version not in ((2, 3) if is_gzip else (4,)):
        raise UnsupportedFormatError(
            f"SPZ version {header.version} {'in' if is_gzip else 'without'} gzip; versions 2 and 3 "
            "in gzip, and version 4, are read"
        )
    if header.degree > MAX_STORED_DEGREE or header.fractional_bits > _POSITION_BITS + 1:
        raise ValueError(
            f"its header gives degree {header.degree} and {header.fractional_bits} fractional bits"
        )


def _read_gzip_sections(stream: gzip.GzipFile, header: _Header) -> tuple[list[bytes], bytes]:
    sections = [stream.read(header.gaussian_count * size) for size in header.row_sizes]
    extensions = stream.read(_MAX_EXTENSION_BYTES)
    if stream.read(1):
        raise ValueError("it holds far more than its header says")
    return sections, extensions


def _read_zstd_sections(file: IO[bytes], header: _Header) -> tuple[list[bytes], bytes]:
    with require_library("zstandard", "Reading SPZ 4"):
        import zstandard
    (table_offset,) = _HEADER_TAIL.unpack(file.read(_HEADER_TAIL.size))
    file.seek(0)
    content = memoryview(file.read())
    offset = table_offset + header.stream_count * _STREAM_ENTRY.size
    entries, sections = _STREAM_ENTRY.iter_unpack(content[table_offset:offset]), []
    for (compressed_size, _), row_size in zip(entries, header.row_sizes, strict=False):
        reader = zstandard.ZstdDecompressor().stream_reader(content[offset:][:compressed_size])
        sections.append(reader.read(header.gaussian_count * row_size))
        offset += compressed_size
    return sections, bytes(content[_HEADER.size + _HEADER_TAIL.size : table_offset])


def _read_axes(extensions: bytes) -> np.ndarray:
    """Return the 4 x 4 transform from the coordinate system in `extensions` to PLY's axes."""
    system_index, offset = 0, 0
    while offset < len(extensions):
        record_type, payload_size = _EXTENSION_RECORD.unpack_from(extensions, offset)
        offset += _EXTENSION_RECORD.size
        if record_type == _COORDINATE_EXTENSION:
            (system_index,) = struct.unpack_from("<I", extensions, offset)
        offset += payload_size
    if system_index >= len(_COORDINATE_SYSTEMS):
        raise UnsupportedFormatError(f"the unknown SPZ coordinate system {system_index}")
    matrix = np.eye(4)
    matrix[:3, :3] = np.column_stack(
        [_PLY_DIRECTIONS[direction] for direction in _COORDINATE_SYSTEMS[system_index]]
    )
    return matrix


def _decode_sections(sections: list[bytes], header: _Header) -> StoredSplat:
    gaussian_count = header.gaussian_count
    if list(map(len, sections)) != [gaussian_count * size for size in header.row_sizes]:
        raise ValueError("it is truncated")
    positions, alphas, colours, scales, rotations, *harmonics_sections = (
        np.frombuffer(section, np.uint8).reshape(gaussian_count, size)
        for section, size in zip(sections, header.row_sizes, strict=True)
    )
    # A zero low byte makes each 24-bit coordinate a signed 32-bit integer, 256 times as large.
    padded = (
        np.pad(positions.reshape(-1, 3), ((0, 0), (1, 0))).view("<i4").reshape(gaussian_count, 3)
    )
    harmonics = [(colours / np.float32(255) - 0.5) / _COLOUR_SCALE]
    harmonics += [section / np.float32(128) - 1 for section in harmonics_sections]
    return StoredSplat(
        padded.astype(np.float32) / (256 << header.fractional_bits),
        scales / np.float32(16) - 10,
        np.roll(_decode_rotations(rotations), 1, axis=1),
        logit(alphas[:, 0] / np.float32(255)),
        np.hstack(harmonics).reshape(gaussian_count, (header.degree + 1) ** 2, 3),
    )


def _decode_rotations(rows: np.ndarray) -> np.ndarray:
    """Return (N, 4) xyzw quaternions from the packed bytes in `rows`.

    Version 2 stores xyz in a byte each. Later versions store the largest component's index in 2
    bits, then a sign bit and 9 bits of magnitude for each of the others.
    """
    if rows.shape[1] == 3:
        return insert_largest_component(rows / np.float32(127.5) - 1, np.full(len(rows), 3))
    packed = rows.view("<u4")
    fields = packed >> np.array([20, 10, 0], np.uint32)
    magnitudes = (fields & 511).astype(np.float32) * np.float32(np.sqrt(0.5) / 511)
    return insert_largest_component(
        np.where(fields & 512, -magnitudes, magnitudes), packed[:, 0] >> 30
    )
