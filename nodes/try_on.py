"""Nodes for 2D try-on with IDM-VTON, and for its inputs: masks, pose images and a caption."""

from typing import Any

import torch
from comfy_api.latest import io, ui

from ..gsvton_core.diffusion.idm_model import TryOnModel, needs_dress_code_unet
from ..gsvton_core.diffusion.settings import PHOTO_CROP_HEIGHT, TRY_ON_SETTINGS, TryOnSettings
from ..gsvton_core.diffusion.try_on import run_try_on
from ..gsvton_core.edit.parsed_mask import predict_try_on_masks
from ..gsvton_core.garment.garment import Garment
from ..gsvton_core.garment.garment_types import GARMENT_TYPES
from ..gsvton_core.models import densepose
from ..gsvton_core.models.captioner import Captioner
from ..gsvton_core.models.clothes_parser import ClothesParser
from ..gsvton_core.pipeline.defaults import EDIT_CATEGORY
from ..gsvton_core.pipeline.diffusion import add_caption
from ..gsvton_core.pipeline.previews import draw_mask_row
from .input_builders import create_input
from .loaders import TryOnModelLoader, run_validation
from .queued_prompt import QueuedNode
from .runtime import CanvasRuntime
from .sockets import CAPTIONER, DENSEPOSE, GARMENT, PARSER, TRY_ON_MODEL
from .type_conversion import from_host_images, from_host_masks, to_host_images, to_host_masks

_CATEGORY = "GS-VTON/diffusion"


class ReferenceAttentionVTON(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_ReferenceAttentionVTON",
            display_name="Reference Attention Try-On",
            category=_CATEGORY,
            description="Paints the garment onto one photo, or onto several views, with IDM-VTON. "
            "All views follow the first one, so that they match.",
            has_intermediate_output=True,
            inputs=[
                TRY_ON_MODEL.Input("model", tooltip="Connect the model from Load IDM-VTON."),
                io.Image.Input(
                    "images", tooltip="Connect the images from Key Views, or one photo of a person."
                ),
                io.Mask.Input(
                    "masks",
                    tooltip="Connect one mask for each image. It is white where the image is "
                    "repainted.",
                ),
                io.Image.Input(
                    "pose",
                    tooltip="Connect one pose image for each image, from DensePose Pictures. Pose "
                    "images from another node must use the Parula colour map.",
                ),
                GARMENT.Input(
                    "garment",
                    tooltip="Connect the garment. Its front photo and its caption are used.",
                ),
                create_input(TRY_ON_SETTINGS["seed"]),
                create_input(TRY_ON_SETTINGS["steps"]),
                create_input(PHOTO_CROP_HEIGHT, advanced=True),
                create_input(TRY_ON_SETTINGS["guidance"], advanced=True),
                create_input(TRY_ON_SETTINGS["reference_attention"], advanced=True),
                create_input(TRY_ON_SETTINGS["reference_share"], advanced=True),
                create_input(TRY_ON_SETTINGS["chunk"], advanced=True),
            ],
            outputs=[io.Image.Output("images")],
        )

    @classmethod
    async def validate_inputs(cls, model: None) -> bool | str:
        return await run_validation(_check_unet_for_garment)

    @classmethod
    def execute(
        cls,
        model: TryOnModel,
        images: torch.Tensor,
        masks: torch.Tensor,
        pose: torch.Tensor,
        garment: Garment,
        **settings: Any,
    ) -> io.NodeOutput:
        sources = from_host_images(images), from_host_masks(masks), from_host_images(pose)
        dressed_images = run_try_on(
            model, *sources, garment, TryOnSettings(**settings), CanvasRuntime()
        )
        batch = to_host_images(list(dressed_images))
        return io.NodeOutput(batch, ui=ui.PreviewImage(batch, cls=cls))


def _check_unet_for_garment(node: QueuedNode) -> None:
    """Validate the UNet for the garment category of `node`, unless the category is "auto".

    An "auto" category is still unknown when the prompt is queued.
    """
    loader, garment = node.get_source("model"), node.get_source("garment")
    if garment and garment.class_type == "GSVTON_CaptionGarment":
        garment = garment.get_source("garment")
    if (
        loader
        and loader.class_type == "GSVTON_TryOnModelLoader"
        and garment
        and garment.class_type == "GSVTON_Garment"
    ):
        garment_type = GARMENT_TYPES.get(str(garment.get_value("type")))
        category = garment_type.category if garment_type else garment.get_value("category")
        if needs_dress_code_unet(category):
            TryOnModelLoader.check_dress_code_model(loader)


class TryOnMask(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_TryOnMask",
            display_name="Try-On Mask",
            category=_CATEGORY,
            description="Creates a mask of the area that a try-on repaints, such as the garment, "
            "arms and neck. It leaves out the face, hair and hands.",
            has_intermediate_output=True,
            inputs=[
                PARSER.Input("parser", tooltip="Connect the model from Load Clothes Parser."),
                io.Image.Input("images", tooltip="Connect photos that each show one person."),
                create_input(EDIT_CATEGORY),
            ],
            outputs=[io.Mask.Output("masks")],
        )

    @classmethod
    def execute(cls, parser: ClothesParser, images: torch.Tensor, category: str) -> io.NodeOutput:
        photos, runtime = from_host_images(images), CanvasRuntime()
        masks = predict_try_on_masks(photos, parser, category, runtime)
        return io.NodeOutput(
            to_host_masks(masks), ui=runtime.create_preview(draw_mask_row(photos, masks))
        )


class DensePose(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_DensePose",
            display_name="DensePose Pictures",
            category=_CATEGORY,
            description="Draws a pose image of each person, with their body parts in the colours "
            "that IDM-VTON expects.",
            inputs=[
                DENSEPOSE.Input("model", tooltip="Connect the model from Load DensePose."),
                io.Image.Input(
                    "images", tooltip="Connect the images from Key Views, or photos of a person."
                ),
            ],
            outputs=[io.Image.Output("pose")],
        )

    @classmethod
    def execute(cls, model: densepose.DensePose, images: torch.Tensor) -> io.NodeOutput:
        pose_images = model.predict_pose_images(from_host_images(images), CanvasRuntime())
        return io.NodeOutput(to_host_images(list(pose_images)))


class CaptionGarment(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_CaptionGarment",
            display_name="Caption Garment",
            category=_CATEGORY,
            description="Writes a caption for a garment with the BLIP-2 model, so that you need "
            "not type one.",
            inputs=[
                CAPTIONER.Input(
                    "captioner", tooltip="Connect the model from Load BLIP-2 Captioner."
                ),
                GARMENT.Input("garment", tooltip="Connect the garment from the Garment node."),
            ],
            outputs=[GARMENT.Output("garment"), io.String.Output("caption")],
        )

    @classmethod
    def execute(cls, captioner: Captioner, garment: Garment) -> io.NodeOutput:
        captioned_garment = add_caption(garment, captioner, CanvasRuntime())
        return io.NodeOutput(captioned_garment, captioned_garment.caption)
