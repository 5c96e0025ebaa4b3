"""Reads Gaussian splats from GLB, as KHR_gaussian_splatting and its drafts specify them."""

from pathlib import Path
from typing import Any

import numpy as np

from ...errors import TryOnError
from ...scene.harmonics import CONSTANT_BASIS
from ...storage.input_limits import check_limit
from .gltf import GlbFile
from .stored_splat import (
    MAX_STORED_DEGREE,
    StoredSplat,
    UnsupportedFormatError,
    convert_to_harmonics,
    convert_to_logits,
)

EXTENSION = "KHR_gaussian_splatting"
# Required extensions that need no decoder: quantised accessors, and what only meshes use.
_SUPPORTED_EXTENSIONS = EXTENSION, "KHR_mesh_quantization"
_MESH_EXTENSION_PREFIXES = "KHR_materials_", "KHR_texture_", "EXT_texture_", "KHR_lights_"
GLTF_TO_PLY = np.diag([-1.0, -1.0, 1.0, 1.0])  # glTF has X left and Y up
# Each colour space's name in the specification, then in its drafts.
SRGB_SPACES = "srgb_rec709_display", "BT.709-sRGB", "BT.709"
_LINEAR_SPACES = "lin_rec709_display", "BT.709-linear"
_SRGB_LINEAR_LIMIT = 0.0031308  # where sRGB's transfer function changes from a line to a power
_MIN_NEGATIVE_SCALE_FRACTION = 0.5  # of all scales, for them to be read as logarithms


def read_stored_glb(path: Path) -> list[StoredSplat]:
    """Return one `StoredSplat` per splat primitive instance in the default scene of `path`."""
    glb = GlbFile.from_path(path)
    instances = [
        (primitive, matrix)
        for primitive, matrix in glb.iter_primitives()
        # A zero scale is how glTF hides a node.
        if EXTENSION in primitive.get("extensions", {}) and np.linalg.det(matrix) != 0
    ]
    if not instances:
        raise TryOnError(
            f"{path.name} has no {EXTENSION} primitive in its scene, so it is not a Gaussian "
            "splat. Meshes and point clouds are not read."
        )
    for name in glb.document.get("extensionsRequired", []):
        if name not in _SUPPORTED_EXTENSIONS and not name.startswith(_MESH_EXTENSION_PREFIXES):
            raise UnsupportedFormatError(f"the glTF extension {name}")
    total_count = sum(
        max(map(glb.get_element_count, _list_accessors(primitive))) for primitive, _ in instances
    )
    check_limit(path.name, total_count, "Gaussians")
    return [
        _decode_primitive(glb, primitive)._replace(to_ply_axes=GLTF_TO_PLY @ matrix)
        for primitive, matrix in instances
    ]


def list_coefficient_names(degree: int) -> list[str]:
    """Return the attribute names of the harmonics of `degree`, without the extension's prefix."""
    return [f"SH_DEGREE_{degree}_COEF_{index}" for index in range(2 * degree + 1)]


def _list_accessors(primitive: dict[str, Any]) -> list[int]:
    indices = [primitive["indices"]] if "indices" in primitive else []
    return [*primitive["attributes"].values(), *indices]


def _decode_primitive(glb: GlbFile, primitive: dict[str, Any]) -> StoredSplat:
    options = primitive["extensions"][EXTENSION]
    colour_space = options.get("colorSpace", SRGB_SPACES[0])
    if (kernel := options.get("kernel", "ellipse")) != "ellipse":
        raise UnsupportedFormatError(f"the {EXTENSION} kernel '{kernel}'")
    if colour_space not in (*SRGB_SPACES, *_LINEAR_SPACES):
        raise UnsupportedFormatError(f"the {EXTENSION} colour space '{colour_space}'")
    # Early drafts prefix attribute names with an underscore instead of the extension's name.
    accessors = {
        name.removeprefix(f"{EXTENSION}:").removeprefix("_"): index
        for name, index in primitive["attributes"].items()
    }
    rows = glb.read_accessor(primitive["indices"])[:, 0] if "indices" in primitive else slice(None)

    def read_attribute(name: str) -> np.ndarray:
        if name not in accessors:
            raise ValueError(f"it has no {name} attribute")
        return glb.read_accessor(accessors[name])[rows].astype(np.float32, copy=False)

    # Drafts keep the base colour and the opacity in COLOR_0, which later became a fallback.
    if "SH_DEGREE_0_COEF_0" in accessors:
        coefficients = [read_attribute("SH_DEGREE_0_COEF_0")]
    else:
        coefficients = [convert_to_harmonics(read_attribute("COLOR_0")[:, :3])[:, 0]]
    for degree in range(1, MAX_STORED_DEGREE + 1):
        names = list_coefficient_names(degree)
        if accessors.keys().isdisjoint(names):
            break
        coefficients += map(read_attribute, names)
    harmonics = np.stack(coefficients, axis=1)
    opacities = read_attribute("OPACITY" if "OPACITY" in accessors else "COLOR_0")
    logits, notices = convert_to_logits(opacities[:, 0 if "OPACITY" in accessors else 3])
    scales = read_attribute("SCALE")
    # Some writers of the drafts store logarithms. A linear scale is never negative.
    if is_logarithmic := (scales < 0).mean() > _MIN_NEGATIVE_SCALE_FRACTION:
        notices += ("its scales are negative, so they were read as logarithms.",)
    if colour_space in _LINEAR_SPACES:
        harmonics = _encode_srgb_harmonics(harmonics)
        notices += ("converted its linear colours to sRGB; blended colours differ slightly.",)
    return StoredSplat(
        read_attribute("POSITION"),
        scales if is_logarithmic else np.log(np.abs(scales)),
        np.roll(read_attribute("ROTATION"), 1, axis=1),
        logits,
        harmonics,
        notices,
    )


def _encode_srgb_harmonics(harmonics: np.ndarray) -> np.ndarray:
    """Convert linear `harmonics` to sRGB: exact for degree 0, first order for higher degrees."""
    linear = harmonics[:, 0] * CONSTANT_BASIS + 0.5
    is_dark, clamped = linear < _SRGB_LINEAR_LIMIT, linear.clip(_SRGB_LINEAR_LIMIT)
    power = 1.055 * clamped ** (1 / 2.4)
    colours = np.where(is_dark, 12.92 * linear, power - 0.055)
    slopes = np.where(is_dark, 12.92, power / (2.4 * clamped))
    return np.hstack([convert_to_harmonics(colours), harmonics[:, 1:] * slopes[:, None]])
