"""Converts IMAGE inputs to sRGB, since the host's Load Image ignores a file's colour profile."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import folder_paths
import numpy as np
import torch
from comfy_execution.graph import DynamicPrompt
from comfy_execution.graph_utils import is_link
from PIL import Image

from ..gsvton_core.errors import TryOnError
from ..gsvton_core.io.media import image_file
from . import host_paths
from .type_conversion import from_host_images, to_host_images

type Link = list[Any]  # the source node's id, and the index of its output

_LOADER_TYPES = "LoadImage", "LoadImageOutput"
_IMAGE_OUTPUT_INDEX = 0  # of the loaders, and of the nodes below
_OWN_NODE_PREFIX = "GSVTON_"
# Host nodes that only resample, select or concatenate images, and so keep their colour space.
_COLOUR_PRESERVING_TYPES = (
    "BatchImagesNode",
    "ImageBatch",
    "ImageCrop",
    "ImageCropV2",
    "ImageFlip",
    "ImageFromBatch",
    "ImageRotate",
    "ImageScale",
    "ImageScaleBy",
    "ImageScaleToMaxDimension",
    "ImageScaleToTotalPixels",
    "RepeatImageBatch",
    "ResizeAndPadImage",
    "ResizeImageMaskNode",
)
_IMAGE_INPUT_PREFIXES = "image", "input"  # of those nodes: image, image1, images.image0, input


def convert_inputs_to_srgb(
    inputs: Mapping[str, Any], prompt: DynamicPrompt, node_id: str
) -> dict[str, Any]:
    """Return the node's `inputs`, with each image that comes from Load Image converted to sRGB.

    An input that other packs' nodes computed from the file of a converted input is converted too,
    so that a photo and its edited version stay comparable.
    """
    links = {
        name: link
        for name, link in prompt.get_node(node_id)["inputs"].items()
        if is_link(link) and _is_image_batch(inputs.get(name))
    }
    sources = {name: _trace_source_files(prompt, link) for name, link in links.items()}
    loaded_paths = [path for paths in sources.values() for path in paths if path]
    converted = dict(inputs)
    for name, link in links.items():
        # The host reads some formats that the core does not, such as GIF and EXR.
        with suppress(TryOnError):
            if path := _get_loaded_file(prompt, link):
                converted[name] = _reload_image(inputs[name], path)
                continue
            paths = sources[name]
            if not any(paths):
                ancestors = set(_iter_ancestor_files(prompt, link))
                paths = [next((path for path in loaded_paths if path in ancestors), None)]
            converted[name] = _apply_file_profiles(inputs[name], paths)
    return converted


def _is_image_batch(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.ndim == 4 and value.shape[-1] in (3, 4)


def _get_loaded_file(prompt: DynamicPrompt, link: Link) -> Path | None:
    """Return the path of the loaded file if `link` is a loader's IMAGE output, or else None."""
    node = prompt.get_node(link[0])
    if node["class_type"] not in _LOADER_TYPES or link[1] != _IMAGE_OUTPUT_INDEX:
        return None
    if not isinstance(name := node["inputs"].get("image"), str):  # wired, so not in the prompt
        return None
    path = Path(folder_paths.get_annotated_filepath(name))
    return path if host_paths.get_read_scope().is_allowed(path) else None


def _trace_source_files(prompt: DynamicPrompt, link: Link) -> list[Path | None]:
    """Return the file of each source concatenated in `link`, in batch order; None if computed."""
    node = prompt.get_node(link[0])
    if node["class_type"] not in _COLOUR_PRESERVING_TYPES or link[1] != _IMAGE_OUTPUT_INDEX:
        return [_get_loaded_file(prompt, link)]
    names = [name for name in node["inputs"] if name.startswith(_IMAGE_INPUT_PREFIXES)]
    names.sort(key=lambda name: (len(name), name))  # image2 before image10
    return [
        path
        for name in names
        if is_link(node["inputs"][name])
        for path in _trace_source_files(prompt, node["inputs"][name])
    ]


def _iter_ancestor_files(prompt: DynamicPrompt, link: Link) -> Iterator[Path]:
    """Yield the files upstream of `link`, without traversing any node of this pack."""
    pending, visited = [link], set()
    while pending:
        if tuple(link := pending.pop()) in visited:
            continue
        visited.add(tuple(link))
        node = prompt.get_node(link[0])
        if path := _get_loaded_file(prompt, link):
            yield path
        elif not node["class_type"].startswith(_OWN_NODE_PREFIX):
            pending += filter(is_link, node["inputs"].values())


def _reload_image(batch: torch.Tensor, path: Path) -> torch.Tensor:
    """Return the image at `path`, read as the command line does, or `batch` if already sRGB."""
    with image_file.open_image(path) as image:
        if not image_file.needs_colour_conversion(image):
            return batch
    reloaded = to_host_images([image_file.read_image(path)])
    # An animation, or an orientation that the host ignores, must keep the shape of its MASK.
    is_same_shape = reloaded.shape == batch.shape
    return reloaded.to(batch) if is_same_shape else _apply_file_profiles(batch, [path])


def _apply_file_profiles(batch: torch.Tensor, paths: list[Path | None]) -> torch.Tensor:
    """Convert `batch` to sRGB from the RGB profile that all `paths` share, or one per image."""
    profiles = [image_file.read_colour_profile(path) if path else None for path in paths]
    if len(set(profiles)) == 1:
        profiles = profiles[:1] * len(batch)
    if not any(profiles) or len(profiles) != len(batch):
        return batch
    converted = batch.clone()
    for index, profile in enumerate(profiles):
        if profile:
            image = Image.fromarray(from_host_images(batch[index, None])[0])
            image.info["icc_profile"] = profile
            converted[index, ..., :3] = to_host_images(
                [np.asarray(image_file.convert_to_rgba(image))]
            )[0]
    return converted
