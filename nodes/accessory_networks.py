"""Nodes that load GlamTry's GMM and ALIAS networks, and train the GMM."""

import inspect
from pathlib import Path
from typing import Any, ClassVar

from comfy_api.latest import io

from ..gsvton_core.anchors.settings import (
    GMM_TRAINING_SETTINGS,
    PLACEMENT_SETTINGS,
    SYNTHETIC_PAIR_COUNT,
    SYNTHETIC_PAIR_SEED,
    GmmTraining,
)
from ..gsvton_core.errors import TryOnError
from ..gsvton_core.glamtry.alias import AliasGenerator
from ..gsvton_core.glamtry.checkpoint import read_network
from ..gsvton_core.glamtry.dataset import is_dataset, write_dataset
from ..gsvton_core.glamtry.gmm import Gmm
from ..gsvton_core.glamtry.photo_pairs import iter_photo_pairs
from ..gsvton_core.glamtry.training import train_gmm
from ..gsvton_core.imaging.loss_chart import plot_loss_curve
from ..gsvton_core.models.download import get_weights_digest
from ..gsvton_core.models.weights import HANDS, POSE
from ..gsvton_core.sample.wrists import generate_synthetic_pairs
from ..gsvton_core.scene.views import compute_digest
from ..gsvton_core.storage.cache import CacheKey, NamedSource, load_or_compute_directory
from . import file_options, host_paths, sockets
from .accessory_inputs import CATEGORY
from .input_builders import create_input, create_upload_input
from .runtime import CanvasRuntime
from .type_conversion import to_host_images

_SYNTHETIC_OPTION = "(synthetic)"


class _NetworkLoader(io.ComfyNode):
    TITLE: ClassVar[str]
    SOCKET: ClassVar[Any]
    NETWORK_CLASS: ClassVar[type[Gmm] | type[AliasGenerator]]
    FILE_DESCRIPTION: ClassVar[str]

    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id=f"GSVTON_{cls.__name__}",
            display_name=f"Load {cls.TITLE}",
            category="GS-VTON/loaders",
            description=f"Loads {cls.FILE_DESCRIPTION}.",
            inputs=[
                io.Combo.Input(
                    "file",
                    options=list(file_options.list_accessory_networks()),
                    tooltip="Selects the network's file. The list shows the files in "
                    "models/gsvton/accessory, and the networks that Train GMM saved.",
                )
            ],
            outputs=[cls.SOCKET.Output("model")],
        )

    @classmethod
    def validate_inputs(cls, file: str | None) -> bool | str:
        return (
            file is None
            or file in file_options.list_accessory_networks()
            or cls._format_missing_file_error(file)
        )

    @classmethod
    def fingerprint_inputs(cls, file: str) -> str:
        path = file_options.list_accessory_networks().get(file)
        return file_options.compute_listing_digest(path) if path else ""

    @classmethod
    def execute(cls, file: str) -> io.NodeOutput:
        if (path := file_options.list_accessory_networks().get(file)) is None:
            raise TryOnError(cls._format_missing_file_error(file))
        return io.NodeOutput(read_network(cls.NETWORK_CLASS, path))

    @classmethod
    def _format_missing_file_error(cls, file: str) -> str:
        return (
            f"'{file}' is missing. Put {cls.FILE_DESCRIPTION} in models/gsvton/accessory and "
            "press R."
        )


class GMMLoader(_NetworkLoader):
    TITLE, SOCKET, NETWORK_CLASS = "GMM", sockets.GMM, Gmm
    FILE_DESCRIPTION = "a trained GMM, or the gmm_final.pth of VITON-HD or CP-VTON+"


class ALIASLoader(_NetworkLoader):
    TITLE, SOCKET, NETWORK_CLASS = "ALIAS", sockets.ALIAS, AliasGenerator
    FILE_DESCRIPTION = "VITON-HD's alias_final.pth"


class TrainingPairs(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_TrainingPairs",
            display_name="Training Pairs",
            category=CATEGORY,
            description="Prepares data for Train GMM. Each pair is a photo of a product being "
            "worn and a photo of it alone. It can also generate synthetic pairs.",
            inputs=[
                create_upload_input(
                    "source",
                    (_SYNTHETIC_OPTION, *file_options.list_pair_directories()),
                    "folder",
                    "Selects a directory in ComfyUI's input directory that holds worn/ and "
                    "product/ photos, or pairs that are already prepared. '(synthetic)' generates "
                    "pairs instead.",
                ),
                create_input(PLACEMENT_SETTINGS["kind"], advanced=True),
                create_input(SYNTHETIC_PAIR_COUNT),
                create_input(SYNTHETIC_PAIR_SEED, advanced=True),
            ],
            outputs=[sockets.PAIRS.Output("pairs")],
        )

    @classmethod
    def fingerprint_inputs(cls, source: str, **_: Any) -> str:
        return file_options.compute_fingerprint(file_options.list_pair_directories().get(source))

    @classmethod
    def execute(cls, source: str, kind: str, count: int, seed: int) -> io.NodeOutput:
        runtime = CanvasRuntime()
        pair_directory = (
            None
            if source == _SYNTHETIC_OPTION
            else file_options.resolve_option(source, file_options.list_pair_directories())
        )
        if pair_directory and is_dataset(pair_directory):
            return io.NodeOutput(pair_directory)
        if pair_directory:
            cache_source = NamedSource(
                pair_directory.name, file_options.compute_listing_digest(pair_directory)
            )
            model_digests = [
                get_weights_digest(weights, runtime.model_directories) for weights in (HANDS, POSE)
            ]
            generator_file = inspect.getfile(iter_photo_pairs)
            key_parts: tuple[object, ...] = kind, model_digests
            pairs = iter_photo_pairs(pair_directory, kind, host_paths.get_read_scope(), runtime)
        else:
            cache_source = NamedSource("synthetic pairs", compute_digest(count, seed))
            generator_file, key_parts = inspect.getfile(generate_synthetic_pairs), (count, seed)
            pairs = generate_synthetic_pairs(count, seed, runtime)

        def write_pairs(directory: Path) -> None:
            if drop_reasons := list(write_dataset(directory, pairs)["dropped"].values()):
                runtime.notify(f"{len(drop_reasons)} photos were dropped. {drop_reasons[0]}")

        key = CacheKey(
            "pairs", generator_file, cache_source, (cache_source.source_digest, *key_parts)
        )
        return io.NodeOutput(load_or_compute_directory(key, write_pairs, runtime))


class TrainGMM(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        settings = GMM_TRAINING_SETTINGS
        return io.Schema(
            node_id="GSVTON_TrainGMM",
            display_name="Train GMM",
            category=CATEGORY,
            description="Trains the GMM network, which bends a product onto a wrist. A training "
            "with the same name continues where it stopped.",
            inputs=[
                sockets.PAIRS.Input("pairs", tooltip="Connect the pairs from Training Pairs."),
                io.String.Input(
                    "name",
                    default="watches",
                    tooltip="Names this training. It is saved in a directory of this name under "
                    "output/gsvton/gmm.",
                ),
                create_input(settings["steps"]),
                create_input(settings["width"]),
                create_input(settings["batch"], advanced=True),
                create_input(settings["learning_rate"], advanced=True, round=False),
                create_input(settings["decay_every"], advanced=True),
                create_input(settings["regularity"], advanced=True),
                create_input(settings["seed"], advanced=True),
            ],
            outputs=[
                sockets.GMM.Output("gmm"),
                io.Image.Output("loss"),
                io.String.Output("summary"),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, pairs: Path, name: str, **settings: Any) -> io.NodeOutput:
        runtime = CanvasRuntime()
        result = train_gmm(
            pairs,
            host_paths.get_training_directory(name),
            GmmTraining(**settings),
            host_paths.get_read_scope(),
            runtime,
        )
        runtime.notify(
            f"{result.format_summary()} Saved {host_paths.describe_output(result.weights_path)}."
        )
        loss_chart = plot_loss_curve(result.losses)
        return io.NodeOutput(
            read_network(Gmm, result.weights_path),
            to_host_images([loss_chart]),
            result.format_summary(),
            ui=runtime.create_preview(loss_chart),
        )
