"""Writes viewer.html: the libraries, the person and every result in one offline file."""

import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader

from ..errors import TryOnError
from ..runtime import Runtime, track_progress
from ..scene.splat import Splat
from ..scene.subject import Subject
from ..storage.atomic_write import write_atomically
from .libraries import Library, are_libraries_installed, load_libraries
from .orbit_limits import compute_orbit_limits
from .size_limit import encode_within_limit
from .splat_codec import compute_encoding_order, encode_splat
from .splat_delta import SplatDelta, compute_delta, read_delta

VIEWER_NAME = "viewer.html"
MAX_SINGLE_RESULT_BYTES = 6_000_000  # of a page with one result
MAX_PAGE_BYTES = 50_000_000  # a phone must hold the whole page in memory
_ASSET_DIRECTORY = Path(__file__).with_name("assets")
_OWN_MODULES = "splat_codec.js", "orbit.js", "controls.js", "stage.js", "app.js"  # in import order
_MARKUP_BYTES = 50_000  # bounds the template, the manifest and the pack's own modules
_BASE85_RATIO = 5 / 4
# The 85 characters from "(", with "~" for "<", which could end a script element.
_BASE85_DIGITS = np.frombuffer(bytes(range(40, 125)).replace(b"<", b"~"), np.uint8)


class ViewerResult(NamedTuple):
    product: str
    size: str | None
    dressed: Splat | Path  # in the subject's upright frame, or a file from `write_delta`


def write_viewer(
    path: Path, subject: Subject, results: Sequence[ViewerResult], runtime: Runtime
) -> None:
    """Write a page that shows `results` on the undressed `subject` to `path`, atomically.

    Unreadable results, and products beyond `MAX_PAGE_BYTES`, are omitted with a notice. Raises
    `TryOnError` if no result remains, or if the libraries cannot be obtained.
    """
    libraries = load_libraries(runtime)
    modules = {name: code for library in libraries for name, code in library.modules.items()}
    fixed_bytes = sum(map(len, modules.values())) + _MARKUP_BYTES
    modules |= {
        f"./{name}": zlib.compress((_ASSET_DIRECTORY / name).read_bytes()) for name in _OWN_MODULES
    }
    products = _collect_products(subject, results, runtime)
    deltas = [delta for sizes in products.values() for _, delta in sizes]
    removal_counts = np.sum([delta.removed_mask for delta in deltas], axis=0)
    # Gaussians that only some results remove need a mask per result, so they cannot be merged.
    indices = np.flatnonzero((removal_counts > 0) & (removal_counts < len(deltas)))
    indices = indices[compute_encoding_order(subject.splat.select(indices))]
    max_common_bytes = int(MAX_SINGLE_RESULT_BYTES / _BASE85_RATIO) - fixed_bytes
    max_common_bytes -= max(len(delta.added_chunk) for delta in deltas)
    common_splat = subject.splat.select(removal_counts == 0)
    payloads: list[bytes] = []

    def add_payload(content: bytes) -> int:
        payloads.append(content)
        return len(payloads) - 1

    def describe_size(name: str | None, delta: SplatDelta) -> dict[str, object]:
        removed_bits = np.packbits(delta.removed_mask[indices], bitorder="little").tobytes()
        return {
            "name": name,
            "removed": add_payload(zlib.compress(removed_bits)),
            "added": add_payload(delta.added_chunk),
        }

    manifest = {
        "modules": [[specifier, add_payload(code)] for specifier, code in modules.items()],
        "orbit": compute_orbit_limits(subject),
        "common": add_payload(
            encode_within_limit(common_splat, max_common_bytes, subject.skeleton, runtime)
        ),
        "removable": add_payload(encode_splat(subject.splat.select(indices))),
        "products": [
            {"name": name, "sizes": [describe_size(*size) for size in sizes]}
            for name, sizes in products.items()
        ],
    }
    with write_atomically(path) as temp_path:
        page = _render_page(manifest, payloads, libraries)
        temp_path.write_text(page, encoding="utf-8", newline="\n")


def try_write_viewer(
    path: Path,
    subject: Subject,
    results: Sequence[ViewerResult],
    runtime: Runtime,
    may_download: bool = True,
) -> bool:
    """Call `write_viewer`, with a notice in place of its error. Return whether `path` was written.

    Without `may_download`, nothing is written or reported unless the libraries are installed.
    """
    if not may_download and not are_libraries_installed(runtime):
        return False
    try:
        write_viewer(path, subject, results, runtime)
    except TryOnError as error:
        runtime.notify(f"{path.name} was not written. {error}")
        return False
    return True


def _collect_products(
    subject: Subject, results: Sequence[ViewerResult], runtime: Runtime
) -> dict[str, list[tuple[str | None, SplatDelta]]]:
    """Return the size names and deltas of the first products of `results` that fit in a page."""
    grouped: dict[str, list[ViewerResult]] = {}
    for result in results:
        grouped.setdefault(result.product, []).append(result)
    products: dict[str, list[tuple[str | None, SplatDelta]]] = {}
    # The reserve holds the libraries, the person and the masks.
    free_bytes = (MAX_PAGE_BYTES - 1.5 * MAX_SINGLE_RESULT_BYTES) / _BASE85_RATIO
    for name in track_progress(list(grouped), "Building the viewer", runtime):
        sizes = list(_iter_deltas(subject, grouped[name], runtime))
        free_bytes -= sum(len(delta.added_chunk) for _, delta in sizes)
        if free_bytes < 0 and products:
            runtime.notify(
                f"The viewer shows the first {len(products)} of {len(grouped)} products, since a "
                f"page is limited to {MAX_PAGE_BYTES / 1e6:g} MB."
            )
            break
        if sizes:
            products[name] = sizes
    if not products:
        raise TryOnError("There is no dressed result to show in the viewer.")
    return products


def _iter_deltas(
    subject: Subject, results: Iterable[ViewerResult], runtime: Runtime
) -> Iterable[tuple[str | None, SplatDelta]]:
    for product, size, dressed in results:
        if isinstance(dressed, Splat):
            yield size, compute_delta(subject, dressed, runtime)
            continue
        try:
            yield size, read_delta(dressed, subject)
        except TryOnError as error:
            name = f"{product} in size {size}" if size else product
            runtime.notify(f"The viewer omits {name}: {error}.")


def _render_page(
    manifest: dict[str, object], payloads: Sequence[bytes], libraries: Sequence[Library]
) -> str:
    environment = Environment(loader=FileSystemLoader(_ASSET_DIRECTORY), autoescape=True)
    return environment.get_template("page.html").render(
        manifest=manifest,
        payloads=[(len(content), _encode_base85(content)) for content in payloads],
        libraries=libraries,
    )


def _encode_base85(content: bytes) -> str:
    """Return five digits, most significant first, per big-endian word of zero-padded `content`."""
    words = np.frombuffer(content + bytes(-len(content) % 4), ">u4")
    digits = words[:, None] // 85 ** np.arange(4, -1, -1, dtype=np.uint32) % 85
    return _BASE85_DIGITS[digits].tobytes().decode("ascii")
