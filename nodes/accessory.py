"""Nodes that put a watch, a bracelet or a ring on a photo or a subject."""

from typing import Any

import numpy as np
import torch
from comfy_api.latest import io

from ..gsvton_core.accessory.compositing import composite_accessory
from ..gsvton_core.accessory.splat_accessory import add_accessory_to_subject
from ..gsvton_core.accessory.worn_rendering import warp_accessory
from ..gsvton_core.anchors import settings
from ..gsvton_core.anchors.settings import COMPOSITE_SETTINGS, PLACEMENT_SETTINGS, USE_SAM
from ..gsvton_core.anchors.wrist import Wrist
from ..gsvton_core.anchors.wrist_localization import LocalizationHints, locate_wrist
from ..gsvton_core.diffusion.settings import SEED
from ..gsvton_core.errors import TryOnError
from ..gsvton_core.glamtry.conditioning import ConditioningImages
from ..gsvton_core.glamtry.inference import generate_image_with_alias, warp_accessory_with_gmm
from ..gsvton_core.imaging.image_patch import Patch
from ..gsvton_core.models.clothes_parser import ClothesParser
from ..gsvton_core.pipeline.point_editor_content import build_wrist_content
from ..gsvton_core.pipeline.previews import render_wrist_row
from ..gsvton_core.runtime import LoadedModel
from ..gsvton_core.scene.subject import Subject
from . import sockets
from .accessory_inputs import (
    CATEGORY,
    convert_composite_inputs,
    convert_conditioning_inputs,
    convert_photo_mask,
    create_composite_inputs,
    create_composite_output,
    create_conditioning_inputs,
    create_old_item_input,
    create_product_inputs,
    create_side_input,
    create_subject_input,
    extract_product_texture,
)
from .input_builders import create_input
from .point_editor import PointEditor, create_points_input
from .runtime import CanvasRuntime
from .type_conversion import (
    from_host_image,
    to_host_images,
    to_host_masks,
    to_host_splat,
)


class HandLandmarkWatchMask(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_HandLandmarkWatchMask",
            display_name="Find Wrist Or Finger",
            search_aliases=["Hand Landmark Watch Mask"],
            category=CATEGORY,
            description="Finds a hand in a photo, and measures the wrist or finger where the "
            "accessory will go.",
            inputs=[
                io.Image.Input("image", tooltip="Connect a photo that shows a hand."),
                create_input(PLACEMENT_SETTINGS["kind"]),
                create_input(PLACEMENT_SETTINGS["hand"]),
                create_input(PLACEMENT_SETTINGS["number"], advanced=True),
                create_input(PLACEMENT_SETTINGS["finger"], advanced=True),
                create_input(PLACEMENT_SETTINGS["rule"], advanced=True),
                create_points_input(PLACEMENT_SETTINGS["points"]),
                create_input(PLACEMENT_SETTINGS["shift_mm"], advanced=True),
                create_input(PLACEMENT_SETTINGS["limb_mm"], advanced=True),
                create_input(USE_SAM, advanced=True),
                sockets.PARSER.Input(
                    "parser",
                    optional=True,
                    tooltip="Connect Load Clothes Parser to find the arm with that model instead.",
                ),
                io.Mask.Input(
                    "arm_mask",
                    optional=True,
                    tooltip="Connect your own mask, white on the arm, if the arm is not found "
                    "correctly.",
                ),
                create_old_item_input(),
            ],
            outputs=[
                sockets.WRIST.Output("wrist"),
                io.Mask.Output("mask"),
                io.Image.Output("agnostic"),
                io.Image.Output("pose"),
                io.String.Output("summary"),
            ],
        )

    @classmethod
    def execute(
        cls,
        image: torch.Tensor,
        points: str,
        use_sam: bool,
        parser: ClothesParser | None = None,
        arm_mask: torch.Tensor | None = None,
        old_item: torch.Tensor | None = None,
        **placement_values: Any,
    ) -> io.NodeOutput:
        runtime, photo = CanvasRuntime(), from_host_image(image, "image")[..., :3]
        arm_region, old_accessory_region = (
            convert_photo_mask(mask, photo.shape) for mask in (arm_mask, old_item)
        )
        if arm_region is None and parser is not None:
            arm_region = parser.predict_masks(photo, runtime)["arms"]
        editor = PointEditor(photo, runtime)
        placement = settings.Placement(points=editor.validate_points(points), **placement_values)
        try:
            wrist = locate_wrist(
                photo,
                "the photo",
                placement,
                runtime,
                LocalizationHints(arm_region, use_sam, old_accessory_region),
            )
        except TryOnError:
            editor.send_failure_ui(build_wrist_content(photo, None, placement.shift_mm))
            raise
        conditioning = ConditioningImages.from_photo(photo, wrist)
        return io.NodeOutput(
            wrist,
            to_host_masks(wrist.mask.to_full_image(wrist.shape)[None]),
            to_host_images([conditioning.agnostic]),
            to_host_images([conditioning.pose]),
            wrist.format_summary(),
            ui=editor.create_ui(build_wrist_content(photo, wrist, placement.shift_mm)),
        )


class GMMWarp(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_GMMWarp",
            display_name="Wrap Accessory",
            search_aliases=["GMM Warp"],
            category=CATEGORY,
            description="Cuts the product out of its photo and bends it around the wrist or "
            "finger.",
            inputs=[
                sockets.WRIST.Input(
                    "wrist", tooltip="Connect the wrist from Find Wrist Or Finger."
                ),
                *create_product_inputs(),
                sockets.GMM.Input(
                    "gmm",
                    optional=True,
                    tooltip="Connect a trained GMM network to predict the bend. Without one, the "
                    "bend is fitted to the measured wrist.",
                ),
                *create_conditioning_inputs(optional=True),
            ],
            outputs=[io.Image.Output("warped"), io.Mask.Output("warped_mask")],
        )

    @classmethod
    def execute(
        cls,
        wrist: Wrist,
        product: torch.Tensor,
        size_mm: float,
        flip: bool,
        whole_photo: bool,
        product_mask: torch.Tensor | None = None,
        gmm: LoadedModel | None = None,
        agnostic: torch.Tensor | None = None,
        pose: torch.Tensor | None = None,
    ) -> io.NodeOutput:
        runtime, texture = (
            CanvasRuntime(),
            extract_product_texture(product, product_mask, wrist.kind, flip),
        )
        if gmm is None:
            warped_patch = warp_accessory(texture, wrist, size_mm)
        else:
            warped_patch = warp_accessory_with_gmm(
                gmm,
                texture,
                wrist,
                convert_conditioning_inputs(agnostic, pose, whole_photo),
                runtime,
            )
        warped_image, alpha = torch.ones(1, *wrist.shape, 3), warped_patch.values[..., 3]
        warped_image[0][warped_patch.box] = torch.from_numpy(
            np.where(alpha[..., None] > 0, warped_patch.values[..., :3], 1)
        )
        mask = to_host_masks(Patch(warped_patch.box, alpha).to_full_image(wrist.shape)[None])
        return io.NodeOutput(
            warped_image, mask, ui=runtime.create_preview(texture.render_preview())
        )


class CompositeAccessory(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_CompositeAccessory",
            display_name="Blend Accessory",
            search_aliases=["Composite Accessory"],
            category=CATEGORY,
            description="Blends the warped product into the photo, matches the lighting and adds "
            "a shadow.",
            inputs=[
                *create_composite_inputs(),
                create_input(COMPOSITE_SETTINGS["shadow"], advanced=True),
                create_input(COMPOSITE_SETTINGS["light"], advanced=True),
                create_input(COMPOSITE_SETTINGS["remove_old"]),
            ],
            outputs=[io.Image.Output("image"), io.Mask.Output("mask")],
        )

    @classmethod
    def execute(
        cls,
        image: torch.Tensor,
        wrist: Wrist,
        warped: torch.Tensor,
        warped_mask: torch.Tensor,
        **composite_values: Any,
    ) -> io.NodeOutput:
        photo, layer = convert_composite_inputs(image, wrist, warped, warped_mask)
        return create_composite_output(
            image,
            wrist,
            composite_accessory(
                photo, wrist, layer, settings.CompositeSettings(**composite_values)
            ),
            CanvasRuntime(),
        )


class ALIAS(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_ALIAS",
            display_name="ALIAS",
            category=CATEGORY,
            description="Paints the accessory into the masked area with VITON-HD's ALIAS "
            "generator. The rest of the photo is unchanged.",
            inputs=[
                sockets.ALIAS.Input("model", tooltip="Connect the generator from Load ALIAS."),
                *create_composite_inputs(),
                *create_conditioning_inputs(optional=False),
                create_input(SEED, advanced=True),
            ],
            outputs=[io.Image.Output("image"), io.Mask.Output("mask")],
        )

    @classmethod
    def execute(
        cls,
        model: LoadedModel,
        image: torch.Tensor,
        wrist: Wrist,
        warped: torch.Tensor,
        warped_mask: torch.Tensor,
        seed: int,
        **conditioning_inputs: Any,
    ) -> io.NodeOutput:
        runtime, (photo, layer) = (
            CanvasRuntime(),
            convert_composite_inputs(image, wrist, warped, warped_mask),
        )
        patch = generate_image_with_alias(
            model,
            photo,
            wrist,
            layer,
            convert_conditioning_inputs(**conditioning_inputs),
            seed,
            runtime,
        )
        return create_composite_output(image, wrist, patch, runtime)


class WatchOnSplat(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_WatchOnSplat",
            display_name="Watch On Splat",
            category=CATEGORY,
            description="Adds a watch or bracelet in 3D, wrapped around the person's wrist.",
            inputs=[
                create_subject_input(),
                create_input(
                    PLACEMENT_SETTINGS["kind"], options=list(settings.ACCESSORY_KINDS[:2])
                ),
                create_side_input(),
                *create_product_inputs(),
                io.Float.Input(
                    "turn",
                    default=0.0,
                    min=-180,
                    max=180,
                    step=1.0,
                    advanced=True,
                    tooltip="Moves the dial around the wrist by this many degrees.",
                ),
            ],
            outputs=[sockets.SUBJECT.Output("subject"), io.Splat.Output("splat")],
        )

    @classmethod
    def execute(
        cls,
        subject: Subject,
        kind: str,
        side: str,
        product: torch.Tensor,
        size_mm: float,
        flip: bool,
        turn: float,
        product_mask: torch.Tensor | None = None,
    ) -> io.NodeOutput:
        texture = extract_product_texture(product, product_mask, kind, flip)
        edited_subject, forearm = add_accessory_to_subject(subject, texture, side, size_mm, turn)
        return io.NodeOutput(
            edited_subject,
            to_host_splat(edited_subject.splat),
            ui=CanvasRuntime().create_preview(render_wrist_row(edited_subject, forearm)),
        )
