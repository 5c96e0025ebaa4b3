"""The PLY container: a header, then tables of named columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ...errors import TryOnError

_TYPE_CODES = {"char": "i1", "uchar": "u1", "int": "i4", "uint": "u4", "float": "f4"}
_ENCODINGS = "ascii", "binary_little_endian", "binary_big_endian"
_MAX_HEADER_BYTES = 1 << 16  # bounds the search for end_header in a corrupt file


@dataclass
class Element:
    row_count: int
    columns: list[tuple[str, np.dtype]] = field(default_factory=list)


@dataclass(frozen=True)
class PlyFile:
    file: BinaryIO  # positioned after the header
    is_text: bool
    elements: dict[str, Element]
    comments: list[str]

    def compute_min_size(self) -> int:
        """Return the minimum file size in bytes. An ASCII value takes at least two bytes."""
        return self.file.tell() + sum(
            element.row_count * (2 if self.is_text else dtype.itemsize)
            for element in self.elements.values()
            for _, dtype in element.columns
        )

    def read_vertices(self) -> np.ndarray:
        """Return the vertex element, which must be the first element, as a structured array."""
        if list(self.elements)[:1] != ["vertex"]:
            raise ValueError("it does not begin with vertices")
        element = self.elements["vertex"]
        if not self.is_text or element.row_count == 0:
            return np.fromfile(self.file, np.dtype(element.columns), element.row_count)
        table = np.loadtxt(
            self.file, np.dtype(element.columns), max_rows=element.row_count, ndmin=1
        )
        if len(table) < element.row_count:
            raise ValueError(f"it is truncated after {len(table):,} of {element.row_count:,} rows")
        return table


@contextmanager
def open_ply(path: Path, expected_content: str) -> Iterator[PlyFile]:
    """Yield the PLY file at `path`, positioned after the header.

    Content errors in the block become a `TryOnError` that names `expected_content`.
    """
    if not path.is_file():
        raise TryOnError(f"{path} does not exist. Check the name.")
    with path.open("rb") as file:
        try:
            ply = _read_header(file)
            if (file_size := path.stat().st_size) < ply.compute_min_size() - ply.is_text:
                raise TryOnError(
                    f"{path.name} is truncated: it has {file_size:,} of {ply.compute_min_size():,} "
                    "bytes. Copy or export it again."
                )
            yield ply
        except (ValueError, IndexError, TypeError) as error:
            raise TryOnError(
                f"{path.name} is not {expected_content} in PLY format ({error}). "
                "Export it again as one."
            ) from error


def select_columns(table: np.ndarray, *names: str) -> np.ndarray:
    """Return the columns `names` of the structured array `table`, as (N, len(names)) float32."""
    if missing_names := [name for name in names if name not in (table.dtype.names or ())]:
        raise ValueError(f"it has no column {missing_names[0]}")
    return structured_to_unstructured(table[list(names)], np.float32)


def _read_header(file: BinaryIO) -> PlyFile:
    if file.readline(8).strip() != b"ply":
        raise ValueError("it does not start with 'ply'")
    elements: dict[str, Element] = {}
    comments: list[str] = []
    encoding = ""
    while file.tell() < _MAX_HEADER_BYTES and (line := file.readline(_MAX_HEADER_BYTES)):
        match line.decode("latin-1").split():
            case ["end_header"] if not encoding:
                raise ValueError("its header has no format line")
            case ["end_header"]:
                return PlyFile(file, encoding == "ascii", elements, comments)
            case ["format", name, version]:
                if name not in _ENCODINGS or version not in ("1", "1.0"):
                    raise ValueError(f"it has format {name} {version}; only PLY 1.0 is read")
                encoding = name
            case ["comment", *words]:
                comments.append(" ".join(words))
            case ["element", name, row_count] if row_count.isdigit():
                elements[name] = Element(int(row_count))
            case ["property", "list", *_] if list(elements.values())[-1].row_count:
                raise ValueError("it holds a mesh")
            case ["property", type_name, name]:
                dtype = np.dtype(_TYPE_CODES.get(type_name, type_name))
                if dtype.kind not in "iuf":
                    raise ValueError(f"{type_name} is not a PLY type")
                stored_dtype = dtype.newbyteorder(">") if encoding == "binary_big_endian" else dtype
                list(elements.values())[-1].columns.append((name, stored_dtype))
    raise ValueError("its header is truncated")
