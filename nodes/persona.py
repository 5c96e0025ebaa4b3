"""Nodes that train a LoRA on the edited key views, and edit the splat with it."""

from dataclasses import replace
from typing import Any

import torch
from comfy_api.latest import io

from ..gsvton_core.diffusion.inpainter import Inpainter
from ..gsvton_core.diffusion.lora_training import train_lora
from ..gsvton_core.diffusion.persona import Persona, read_persona, write_persona
from ..gsvton_core.diffusion.persona_edit import require_controlnet, run_persona_edit
from ..gsvton_core.diffusion.settings import (
    EDIT_SETTINGS,
    EDIT_STEPS_OVERRIDE,
    EDIT_VIEWS_OVERRIDE,
    LORA_SETTINGS,
    LORA_STEPS_OVERRIDE,
    PRESET,
    PRESETS,
    LoraSettings,
)
from ..gsvton_core.edit.key_views import KeyViews
from ..gsvton_core.garment.garment import Garment
from ..gsvton_core.imaging.loss_chart import plot_loss_curve
from ..gsvton_core.optimize.settings import BAKE_SETTINGS, BakeSettings
from ..gsvton_core.pipeline.previews import render_close_up_row
from ..gsvton_core.scene.subject import Subject
from ..gsvton_core.storage.output_guard import guard_file
from . import file_options, host_paths
from .input_builders import create_input
from .loaders import run_validation
from .queued_prompt import QueuedNode
from .runtime import CanvasRuntime
from .sockets import GARMENT, INPAINTER, KEY_VIEWS, PERSONA, SUBJECT
from .type_conversion import from_host_images, to_host_images, to_host_splat

_CATEGORY = "GS-VTON/diffusion"


def _check_controlnet(edit_node: QueuedNode) -> None:
    loader = edit_node.get_source("inpainter")
    if loader and loader.class_type == "GSVTON_InpainterLoader":
        source = loader.get_value("controlnet")
        is_empty = isinstance(source, str) and not source.strip()
        require_controlnet(bool(edit_node.get_value("controlnet")), not is_empty)


def _check_consumers(train_node: QueuedNode) -> None:
    for consumer in train_node.list_consumers("persona"):
        _check_controlnet(consumer)


def _check_edit_without_training(edit_node: QueuedNode) -> None:
    """Validate the ControlNet input of `edit_node`, unless an upstream training node does so."""
    source = edit_node.get_source("persona")
    if source is None or source.class_type != "GSVTON_TrainLoRA":
        _check_controlnet(edit_node)


class TrainLoRA(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_TrainLoRA",
            display_name="Train Persona LoRA",
            category=_CATEGORY,
            description="Trains a LoRA that teaches the inpainting model this person in this "
            "garment. If you cancel it, the next run resumes the training.",
            is_output_node=True,
            inputs=[
                INPAINTER.Input("inpainter", tooltip="Connect the model from Load Inpainter."),
                io.Image.Input(
                    "images",
                    tooltip="Connect the edited key views, which show the person in the new "
                    "garment.",
                ),
                GARMENT.Input(
                    "garment",
                    tooltip="Connect the garment. Its caption is used as the training prompt.",
                ),
                create_input(PRESET),
                io.String.Input(
                    "filename_prefix",
                    default="gsvton/persona",
                    tooltip="Sets the start of the LoRA file's name in the output directory. A "
                    "number is added, so nothing is overwritten.",
                ),
                create_input(LORA_STEPS_OVERRIDE, advanced=True),
                create_input(LORA_SETTINGS["batch"], advanced=True),
                create_input(LORA_SETTINGS["rank"], advanced=True),
                create_input(LORA_SETTINGS["learning_rate"], advanced=True),
                create_input(LORA_SETTINGS["seed"], advanced=True),
            ],
            outputs=[PERSONA.Output("persona"), io.Image.Output("loss_curve")],
        )

    @classmethod
    async def validate_inputs(cls, inpainter: None) -> bool | str:
        """Validate the downstream edit nodes: the host runs an output node despite their errors."""
        return await run_validation(_check_consumers)

    @classmethod
    def execute(
        cls,
        inpainter: Inpainter,
        images: torch.Tensor,
        garment: Garment,
        preset: str,
        filename_prefix: str,
        steps: int,
        **setting_values: Any,
    ) -> io.NodeOutput:
        next(
            host_paths.iter_output_paths(filename_prefix, ".safetensors")
        )  # validates the prefix early
        runtime = CanvasRuntime()
        settings = LoraSettings(steps or PRESETS[preset].lora.steps, **setting_values)
        persona, losses = train_lora(
            inpainter, from_host_images(images), garment.description, settings, runtime
        )
        path, _ = next(host_paths.iter_output_paths(filename_prefix, ".safetensors"))
        with guard_file(path, job=None) as staged_path:
            write_persona(staged_path, persona)
        runtime.notify(f"Saved {host_paths.describe_output(path)}.")
        loss_chart = plot_loss_curve(losses.tolist())
        return io.NodeOutput(
            persona, to_host_images([loss_chart]), ui=runtime.create_preview(loss_chart)
        )


class LoadPersona(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_LoadPersona",
            display_name="Load Persona LoRA",
            category="GS-VTON/loaders",
            description="Loads a LoRA that Train Persona LoRA saved.",
            inputs=[
                io.Combo.Input(
                    "file",
                    options=list(file_options.list_lora_files()),
                    tooltip="Selects a LoRA file in ComfyUI's output, input or loras directory.",
                )
            ],
            outputs=[PERSONA.Output("persona")],
        )

    @classmethod
    def fingerprint_inputs(cls, file: str) -> str:
        return file_options.compute_fingerprint(file_options.list_lora_files().get(file))

    @classmethod
    def execute(cls, file: str) -> io.NodeOutput:
        return io.NodeOutput(
            read_persona(file_options.resolve_option(file, file_options.list_lora_files()))
        )


class PersonaAware3DGSEdit(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_PersonaAware3DGSEdit",
            display_name="Persona-Aware 3DGS Edit",
            category=_CATEGORY,
            description="Repaints views from all around the person to match the edited key views, "
            "and bakes them into the splat.",
            has_intermediate_output=True,
            inputs=[
                SUBJECT.Input(
                    "subject", tooltip="Connect the same person that you connected to Key Views."
                ),
                KEY_VIEWS.Input("key_views", tooltip="Connect the key_views output of Key Views."),
                io.Image.Input(
                    "images", tooltip="Connect the edited key views, in their original order."
                ),
                GARMENT.Input(
                    "garment", tooltip="Connect the garment. Its photo guides the ControlNet."
                ),
                INPAINTER.Input("inpainter", tooltip="Connect the model from Load Inpainter."),
                PERSONA.Input(
                    "persona",
                    optional=True,
                    tooltip="Connect the LoRA from Train Persona LoRA or Load Persona LoRA. "
                    "Without one, the inpainting model is used as it is.",
                ),
                create_input(PRESET),
                create_input(EDIT_SETTINGS["seed"]),
                create_input(EDIT_SETTINGS["start_from_drape"]),
                create_input(EDIT_SETTINGS["rounds"], advanced=True),
                create_input(EDIT_SETTINGS["strength"], advanced=True),
                create_input(EDIT_VIEWS_OVERRIDE, advanced=True),
                create_input(EDIT_STEPS_OVERRIDE, advanced=True),
                create_input(EDIT_SETTINGS["persona_attention"], advanced=True),
                create_input(EDIT_SETTINGS["own_weight"], advanced=True),
                create_input(EDIT_SETTINGS["persona_share"], advanced=True),
                create_input(EDIT_SETTINGS["controlnet"], advanced=True),
                create_input(EDIT_SETTINGS["controlnet_scale"], advanced=True),
                create_input(EDIT_SETTINGS["chunk"], advanced=True),
                create_input(BAKE_SETTINGS["steps"], id="bake_steps", advanced=True),
            ],
            outputs=[
                SUBJECT.Output("subject"),
                io.Splat.Output("splat"),
                io.Image.Output(
                    "images",
                    tooltip="These are the repainted views that were baked into the splat.",
                ),
            ],
        )

    @classmethod
    async def validate_inputs(cls, controlnet: bool | None) -> bool | str:
        return await run_validation(_check_edit_without_training)

    @classmethod
    def execute(
        cls,
        subject: Subject,
        key_views: KeyViews,
        images: torch.Tensor,
        garment: Garment,
        inpainter: Inpainter,
        preset: str,
        views: int,
        steps: int,
        bake_steps: int,
        persona: Persona | None = None,
        **setting_values: Any,
    ) -> io.NodeOutput:
        preset_settings, runtime = PRESETS[preset].edit, CanvasRuntime()
        settings = replace(
            preset_settings,
            views=views or preset_settings.views,
            steps=steps or preset_settings.steps,
            **setting_values,
        )
        edited_views, bake_settings = (
            key_views.replace_images(from_host_images(images)),
            BakeSettings(bake_steps, seed=settings.seed),
        )
        dressed_subject, inpainted_images = run_persona_edit(
            subject, edited_views, garment, inpainter, persona, settings, bake_settings, runtime
        )
        outputs = (
            dressed_subject,
            to_host_splat(dressed_subject.splat),
            to_host_images(list(inpainted_images)),
        )
        return io.NodeOutput(
            *outputs,
            ui=runtime.create_preview(render_close_up_row(dressed_subject, key_views.category)),
        )
