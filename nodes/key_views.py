"""Nodes that output key views for 2D editing, and bake the edited images into the splat."""

from typing import Any

import torch
from comfy_api.latest import io

from ..gsvton_core.edit import key_views as core
from ..gsvton_core.edit.bake import bake_edited_views
from ..gsvton_core.edit.edited_images import register_edited_key_views
from ..gsvton_core.edit.parsed_mask import apply_parsed_masks
from ..gsvton_core.garment.garment import Garment
from ..gsvton_core.models.clothes_parser import ClothesParser
from ..gsvton_core.optimize.settings import BAKE_SETTINGS, BakeSettings
from ..gsvton_core.pipeline.defaults import (
    EDIT_CATEGORY,
    KEY_VIEW_COUNT,
    KEY_VIEW_HEIGHT,
    KEY_VIEW_WIDTH,
)
from ..gsvton_core.pipeline.previews import draw_mask_row, render_close_up_row
from ..gsvton_core.scene.subject import Subject
from .input_builders import create_input
from .runtime import CanvasRuntime
from .sockets import GARMENT, KEY_VIEWS, PARSER, SUBJECT
from .type_conversion import from_host_images, to_host_images, to_host_masks, to_host_splat

_CATEGORY = "GS-VTON/views"


class KeyViews(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_KeyViews",
            display_name="Key Views",
            category=_CATEGORY,
            description="Gives close views from around the person, with masks of the clothing to "
            "replace. Edit them with any 2D method, and then bake them into the splat.",
            inputs=[
                SUBJECT.Input(
                    "subject",
                    tooltip="Connect the person from Prepare Subject, or the result of an earlier "
                    "edit.",
                ),
                create_input(EDIT_CATEGORY),
                create_input(KEY_VIEW_COUNT),
                create_input(KEY_VIEW_WIDTH),
                create_input(KEY_VIEW_HEIGHT),
                PARSER.Input(
                    "parser",
                    optional=True,
                    tooltip="Connect Load Clothes Parser to make the masks with that model, "
                    "instead of from the clothes that Prepare Subject found.",
                ),
                GARMENT.Input(
                    "garment",
                    optional=True,
                    tooltip="Connect a garment to use its category instead of the 'category' "
                    "setting.",
                ),
            ],
            outputs=[
                KEY_VIEWS.Output("key_views"),
                io.Image.Output("images"),
                io.Mask.Output("masks"),
            ],
        )

    @classmethod
    def execute(
        cls,
        subject: Subject,
        category: str,
        count: int,
        width: int,
        height: int,
        parser: ClothesParser | None = None,
        garment: Garment | None = None,
    ) -> io.NodeOutput:
        runtime, category = CanvasRuntime(), garment.category if garment else category
        views = core.build_key_views(subject, category, count, (width, height), runtime)
        if parser is not None:
            views = apply_parsed_masks(views, subject.skeleton, parser, runtime)
        preview = runtime.create_preview(draw_mask_row(views.images, views.masks))
        images = to_host_images(list(views.images))
        return io.NodeOutput(views, images, to_host_masks(views.masks), ui=preview)


class BakeViews(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_BakeViews",
            display_name="Bake Views",
            category=_CATEGORY,
            description="Bakes edited key views into the splat, so that the 2D edit can be seen "
            "in 3D from any angle.",
            inputs=[
                SUBJECT.Input(
                    "subject", tooltip="Connect the same person that you connected to Key Views."
                ),
                KEY_VIEWS.Input("key_views", tooltip="Connect the key_views output of Key Views."),
                io.Image.Input(
                    "images",
                    tooltip="Connect the edited key views, in their original order. They may have "
                    "any size.",
                ),
                create_input(BAKE_SETTINGS["steps"]),
                create_input(BAKE_SETTINGS["grow"]),
                create_input(BAKE_SETTINGS["max_gaussians"], advanced=True),
                create_input(BAKE_SETTINGS["longest_side"], advanced=True),
                create_input(BAKE_SETTINGS["full_lpips"], advanced=True),
                create_input(BAKE_SETTINGS["seed"], advanced=True),
            ],
            outputs=[SUBJECT.Output("subject"), io.Splat.Output("splat")],
        )

    @classmethod
    def execute(
        cls, subject: Subject, key_views: core.KeyViews, images: torch.Tensor, **settings: Any
    ) -> io.NodeOutput:
        runtime, category = CanvasRuntime(), key_views.category
        edited_images = register_edited_key_views(subject, key_views, from_host_images(images))
        dressed_subject = bake_edited_views(
            subject, edited_images, category, BakeSettings(**settings), runtime
        ).apply_to_subject(subject)
        preview = runtime.create_preview(render_close_up_row(dressed_subject, category))
        return io.NodeOutput(dressed_subject, to_host_splat(dressed_subject.splat), ui=preview)
