"""Extracts the viewer's prebuilt libraries from their pinned npm archives."""

import tarfile
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ..errors import TryOnError
from ..models.download import find_weights, get_weights_digest, obtain_weights
from ..models.weights import FFLATE, SPARK, THREE, VIEWER_ARCHIVES, Weights
from ..runtime import Runtime

# Each archive's modules, by the specifier with which they are imported. Dependencies come first.
_MODULE_PATHS = {
    THREE: {
        "./three.core.js": "build/three.core.js",
        "three": "build/three.module.js",
        "three/addons/postprocessing/Pass.js": "examples/jsm/postprocessing/Pass.js",
    },
    SPARK: {"@sparkjsdev/spark": "dist/spark.module.min.js"},
    FFLATE: {},
}
_LICENCE_PATH = "LICENSE"


@dataclass(frozen=True, eq=False)
class Library:
    name: str  # with its version
    licence_text: str
    modules: dict[str, bytes]  # zlib-compressed JavaScript, by import specifier


def are_libraries_installed(runtime: Runtime) -> bool:
    """Return whether `load_libraries` needs no download."""
    return all(find_weights(archive, runtime.model_directories) for archive in VIEWER_ARCHIVES)


def load_libraries(runtime: Runtime) -> list[Library]:
    """Return the libraries in dependency order, downloading them on first use.

    Unlike weights, a local copy must match its checksum, since its code is published in the page.
    """
    libraries = []
    for archive in _MODULE_PATHS:
        path = obtain_weights(archive, runtime)
        if get_weights_digest(archive, runtime.model_directories) != archive.sha256:
            raise TryOnError(
                f"{path} has the wrong SHA-256 checksum. Delete it, so that it is downloaded again."
            )
        libraries.append(_extract_library(archive, path))
    return libraries


@lru_cache(len(VIEWER_ARCHIVES))
def _extract_library(archive: Weights, path: Path) -> Library:
    module_paths, contents = _MODULE_PATHS[archive], {}
    with tarfile.open(path) as tar:
        for member in tar:
            name = member.name.removeprefix("package/")
            if name in (_LICENCE_PATH, *module_paths.values()) and (
                file := tar.extractfile(member)
            ):
                contents[name] = file.read()
    return Library(
        path.stem,
        contents[_LICENCE_PATH].decode(),
        {specifier: zlib.compress(contents[name]) for specifier, name in module_paths.items()},
    )
