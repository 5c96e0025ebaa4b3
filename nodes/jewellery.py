"""Nodes that put jewellery on a portrait or a subject."""

from typing import Any

import torch
from comfy_api.latest import io

from ..gsvton_core.accessory.old_jewellery_removal import remove_old_jewellery
from ..gsvton_core.anchors import settings
from ..gsvton_core.anchors.portrait_localization import locate_portrait
from ..gsvton_core.anchors.settings import COMPOSITE_SETTINGS, PLACEMENT_SETTINGS, PORTRAIT_KINDS
from ..gsvton_core.errors import TryOnError
from ..gsvton_core.pipeline.jewellery import extract_jewellery, render_jewellery_patch
from ..gsvton_core.pipeline.point_editor_content import build_portrait_content
from ..gsvton_core.pipeline.subject_accessory import WearSettings, extract_product, wear_product
from ..gsvton_core.scene.subject import Subject
from . import sockets
from .accessory_inputs import (
    CATEGORY,
    convert_photo_mask,
    create_old_item_input,
    create_side_input,
    create_subject_input,
    paste_patch,
)
from .input_builders import create_cutout_mask_input, create_input
from .point_editor import PointEditor, create_points_input
from .runtime import CanvasRuntime
from .type_conversion import from_host_image, from_optional_host_mask, to_host_splat

_PRODUCT_NAME = "the product image"


def _create_product_inputs(kinds: tuple[str, ...]) -> list[io.Input]:
    return [
        io.Image.Input(
            "product", tooltip="Connect an upright photo of the product alone, seen from the front."
        ),
        create_input(PLACEMENT_SETTINGS["kind"], options=list(kinds), default=kinds[0]),
        create_input(settings.JEWELLERY_SIZE_MM),
        create_input(settings.LENGTH_MM),
        create_cutout_mask_input("product_mask"),
    ]


class JewelleryOnPhoto(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_JewelleryOnPhoto",
            display_name="Jewellery On Photo",
            category=CATEGORY,
            description="Puts a necklace or earrings on a portrait. The rest of the photo is "
            "unchanged.",
            inputs=[
                io.Image.Input("image", tooltip="Connect a photo that shows a face and a neck."),
                *_create_product_inputs(PORTRAIT_KINDS),
                create_points_input(settings.PORTRAIT_POINTS),
                create_input(COMPOSITE_SETTINGS["shadow"], advanced=True),
                create_input(COMPOSITE_SETTINGS["light"], advanced=True),
                create_input(COMPOSITE_SETTINGS["remove_old"], advanced=True, optional=True),
                create_old_item_input(),
            ],
            outputs=[io.Image.Output("image"), io.Mask.Output("mask")],
        )

    @classmethod
    def execute(
        cls,
        image: torch.Tensor,
        product: torch.Tensor,
        kind: str,
        size_mm: float,
        length_mm: float,
        points: str,
        product_mask: torch.Tensor | None = None,
        old_item: torch.Tensor | None = None,
        **composite_values: Any,
    ) -> io.NodeOutput:
        runtime, photo = CanvasRuntime(), from_host_image(image, "image")[..., :3]
        jewellery = extract_jewellery(
            from_host_image(product, "product"),
            _PRODUCT_NAME,
            kind,
            from_optional_host_mask(product_mask),
            runtime,
        )
        composite_settings = settings.CompositeSettings(**composite_values)
        editor = PointEditor(photo, runtime, kind)
        try:
            portrait = locate_portrait(
                photo, "the photo", kind, editor.validate_points(points), runtime
            )
            old_mask = convert_photo_mask(old_item, photo.shape)
            removals = (
                remove_old_jewellery(photo, portrait, old_mask, runtime)
                if composite_settings.remove_old
                else []
            )
            patch = render_jewellery_patch(
                photo, portrait, jewellery, size_mm, length_mm, composite_settings, removals
            )
        except TryOnError:
            editor.send_failure_ui(build_portrait_content(photo, kind, None))
            raise
        content = build_portrait_content(patch.paste_onto(photo), kind, portrait)
        return io.NodeOutput(*paste_patch(image, patch), ui=editor.create_ui(content))


class JewelleryOnSplat(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_JewelleryOnSplat",
            display_name="Jewellery On Splat",
            category=CATEGORY,
            description="Adds a necklace, earrings or a ring to the person in 3D.",
            inputs=[
                create_subject_input(),
                *_create_product_inputs((*PORTRAIT_KINDS, "ring")),
                create_side_input(),
                create_input(PLACEMENT_SETTINGS["finger"]),
            ],
            outputs=[sockets.SUBJECT.Output("subject"), io.Splat.Output("splat")],
        )

    @classmethod
    def execute(
        cls,
        subject: Subject,
        product: torch.Tensor,
        kind: str,
        product_mask: torch.Tensor | None = None,
        **wear_values: Any,
    ) -> io.NodeOutput:
        runtime, mask = CanvasRuntime(), from_optional_host_mask(product_mask)
        texture = extract_product(
            from_host_image(product, "product"), _PRODUCT_NAME, kind, mask, False, runtime
        )
        result, preview = wear_product(subject, texture, WearSettings(**wear_values), runtime)
        return io.NodeOutput(
            result, to_host_splat(result.splat), ui=runtime.create_preview(preview)
        )
