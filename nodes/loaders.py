"""Model loader nodes. They validate the files; weights are loaded on first use."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from comfy_api.latest import io

from ..gsvton_core.diffusion.idm_model import TryOnModel, open_try_on_unet
from ..gsvton_core.diffusion.inpainter import Inpainter
from ..gsvton_core.diffusion.settings import DOWNLOAD, declare_model_source
from ..gsvton_core.errors import TryOnError
from ..gsvton_core.models import repository as repositories
from ..gsvton_core.models.captioner import Captioner
from ..gsvton_core.models.clothes_parser import ClothesParser
from ..gsvton_core.models.densepose import DensePose
from . import file_options, host_paths, sockets
from .input_builders import create_input
from .queued_prompt import QueuedNode, get_queued_node
from .runtime import CanvasRuntime

_DRESS_CODE_INPUT = "dress_code_model"
_validated_fingerprints: set[str] = set()  # of the directories that passed validation


async def run_validation(check: Callable[[QueuedNode], None]) -> bool | str:
    """Run `check` on the queued node in a thread. Return True, or the error message."""
    try:
        if node := get_queued_node():
            await asyncio.to_thread(check, node)
    except TryOnError as error:
        return str(error)
    return True


class _Loader(io.ComfyNode):
    TITLE: ClassVar[str]
    SUMMARY: ClassVar[str]
    SOCKET: ClassVar[Any]
    MODEL_CLASS: ClassVar[Callable[..., object]]  # takes a directory or None per source
    SOURCES: ClassVar[dict[str, repositories.Repository]]  # by input name; "model" is required
    HAS_FIXED_SOURCE: ClassVar[bool] = False

    @classmethod
    def define_schema(cls) -> io.Schema:
        sources = [
            _create_source_input(
                name, repository, "" if name == "model" else "Leave it empty to use none."
            )
            for name, repository in cls.SOURCES.items()
            if not cls.HAS_FIXED_SOURCE
        ]
        licence_summary = cls._format_licence_summary()
        download = create_input(DOWNLOAD, tooltip=f"{DOWNLOAD.help} {licence_summary}")
        return io.Schema(
            node_id=f"GSVTON_{cls.__name__}",
            display_name=f"Load {cls.TITLE}",
            category="GS-VTON/loaders",
            description=f"{cls.SUMMARY} {licence_summary}",
            inputs=[*sources, download, *cls._define_optional_inputs()],
            outputs=[cls.SOCKET.Output("model")],
        )

    @classmethod
    async def validate_inputs(cls, model: str | None) -> bool | str:
        """Validate the model files when the prompt is queued, before any node executes."""
        return await run_validation(cls._check_queued_node)

    @classmethod
    def fingerprint_inputs(cls, **values: Any) -> str:
        return cls._compute_fingerprint(cls._get_sources(values))

    @classmethod
    def execute(cls, **values: Any) -> io.NodeOutput:
        return io.NodeOutput(cls._build_model(cls._obtain_directories(values)))

    @classmethod
    def _build_model(cls, directories: Mapping[repositories.Repository, Path]) -> object:
        return cls.MODEL_CLASS(*map(directories.get, cls.SOURCES.values()))

    @classmethod
    def _format_licence_summary(cls) -> str:
        return " ".join(map(_format_size_and_licence, cls.SOURCES.values()))

    @classmethod
    def _define_optional_inputs(cls) -> list[io.Input]:
        """Return the inputs after `download`. Saved workflows store widget values by position."""
        return []

    @classmethod
    def _format_download_hint(cls) -> str:
        return f"turn on 'download' on Load {cls.TITLE}"

    @classmethod
    def _get_sources(cls, values: Mapping[str, Any]) -> dict[repositories.Repository, str]:
        """Return each repository's source in `values`, except empty optional or linked inputs."""
        if cls.HAS_FIXED_SOURCE:
            return {repository: repository.hub_id for repository in cls.SOURCES.values()}
        return {
            repository: source
            for name, repository in cls.SOURCES.items()
            if isinstance(source := values.get(name), str) and (source.strip() or name == "model")
        }

    @classmethod
    def _obtain_directories(cls, values: Mapping[str, Any]) -> dict[repositories.Repository, Path]:
        return host_paths.create_model_resolver(values["download"]).obtain_models(
            cls._get_sources(values), CanvasRuntime(), cls._format_download_hint()
        )

    @classmethod
    def _compute_fingerprint(cls, sources: Mapping[repositories.Repository, str]) -> str:
        digests = [cls.__name__]
        for repository, source in sources.items():
            with suppress(TryOnError):
                directory = host_paths.create_model_resolver().find_model(repository, source)
                digests += repository.hub_id, file_options.compute_listing_digest(directory)
        return " ".join(digests)

    @classmethod
    def _require_sources(
        cls, node: QueuedNode, sources: Mapping[repositories.Repository, str]
    ) -> dict[repositories.Repository, Path]:
        # A `download` that another node computes may evaluate to True.
        resolver = host_paths.create_model_resolver(node.get_value("download") is not False)
        return resolver.require_models(
            sources, CanvasRuntime().is_offline, cls._format_download_hint()
        )

    @classmethod
    def _check_queued_node(cls, node: QueuedNode) -> None:
        sources = cls._get_sources({name: node.get_value(name) for name in cls.SOURCES})
        directories = cls._require_sources(node, sources)
        if len(directories) < len(sources) or cls.SOURCES["model"] not in directories:
            return
        if (fingerprint := cls._compute_fingerprint(sources)) not in _validated_fingerprints:
            cls._build_model(directories)
            _validated_fingerprints.add(fingerprint)


def _create_source_input(
    name: str, repository: repositories.Repository, note: str, **overrides: Any
) -> io.Input:
    setting = declare_model_source(name, repository)
    tooltip = f"{setting.help} The directory must be under models/gsvton. {note}".rstrip()
    return create_input(setting, tooltip=tooltip, **overrides)


def _format_size_and_licence(repository: repositories.Repository) -> str:
    return f"{repository.hub_id}: about {repository.gigabytes:g} GB, {repository.licence}."


class TryOnModelLoader(_Loader):
    TITLE, SOCKET, MODEL_CLASS = "IDM-VTON", sockets.TRY_ON_MODEL, TryOnModel
    SUMMARY = "Loads the IDM-VTON model, which paints a garment onto photos of a person."
    SOURCES: ClassVar = {"model": repositories.TRY_ON}

    @classmethod
    def fingerprint_inputs(cls, **values: Any) -> str:
        source = values.get(_DRESS_CODE_INPUT, repositories.DRESS_CODE.hub_id) or ""
        return cls._compute_fingerprint(
            cls._get_sources(values) | {repositories.DRESS_CODE: source}
        )

    @classmethod
    def execute(cls, **values: Any) -> io.NodeOutput:
        obtain_dress_code = partial(
            host_paths.create_model_resolver(values["download"]).obtain_model,
            repositories.DRESS_CODE,
            values.get(_DRESS_CODE_INPUT, repositories.DRESS_CODE.hub_id),
            cls._format_download_hint(),
        )
        directory = cls._obtain_directories(values)[repositories.TRY_ON]
        return io.NodeOutput(TryOnModel(directory, obtain_dress_code))

    @classmethod
    def check_dress_code_model(cls, node: QueuedNode) -> None:
        """Raise if the loader `node` cannot provide the UNet for trousers, skirts and dresses."""
        source = node.get_value(_DRESS_CODE_INPUT, repositories.DRESS_CODE.hub_id)
        if isinstance(source, str):
            for directory in cls._require_sources(node, {repositories.DRESS_CODE: source}).values():
                open_try_on_unet(directory)

    @classmethod
    def _format_licence_summary(cls) -> str:
        return (
            f"{_format_size_and_licence(repositories.TRY_ON)} Only for trousers, skirts and "
            "dresses, "
            f"{_format_size_and_licence(repositories.DRESS_CODE)}"
        )

    @classmethod
    def _define_optional_inputs(cls) -> list[io.Input]:
        return [
            _create_source_input(
                _DRESS_CODE_INPUT,
                repositories.DRESS_CODE,
                "It is never read or downloaded for a top.",
                optional=True,
                advanced=True,
            )
        ]


class InpainterLoader(_Loader):
    TITLE, SOCKET, MODEL_CLASS = "Inpainter", sockets.INPAINTER, Inpainter
    SUMMARY = (
        "Loads the Stable Diffusion model that repaints views of the person, with its ControlNet "
        "and VAE."
    )
    SOURCES: ClassVar = {
        "model": repositories.INPAINTER,
        "controlnet": repositories.CONTROLNET,
        "vae": repositories.VAE,
    }


class CaptionerLoader(_Loader):
    TITLE, SOCKET, MODEL_CLASS = "BLIP-2 Captioner", sockets.CAPTIONER, Captioner
    SUMMARY = "Loads the BLIP-2 model, which writes a caption for a garment."
    SOURCES: ClassVar = {"model": repositories.CAPTIONER}


class ParserLoader(_Loader):
    TITLE, SOCKET, MODEL_CLASS = "Clothes Parser", sockets.PARSER, ClothesParser
    SUMMARY = "Loads the model that finds clothes and body parts in a photo."
    SOURCES: ClassVar = {"model": repositories.PARSER}


class DensePoseLoader(_Loader):
    TITLE, SOCKET, MODEL_CLASS = "DensePose", sockets.DENSEPOSE, DensePose
    SUMMARY = "Loads the DensePose model, which draws the pose images that IDM-VTON needs."
    SOURCES: ClassVar = {"model": repositories.DENSEPOSE}
    # A TorchScript file is executable code, so a shared workflow must not select its source.
    HAS_FIXED_SOURCE = True

    @classmethod
    async def validate_inputs(cls, download: bool | None) -> bool | str:  # type: ignore[override]
        return await run_validation(cls._check_queued_node)
