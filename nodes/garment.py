"""Nodes that extract a garment from its product photo and drape it on a subject."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from comfy_api.latest import io
from comfy_execution.graph import DynamicPrompt
from comfy_execution.graph_utils import is_link
from comfy_execution.utils import get_executing_context

from ..gsvton_core.drape.drape import compute_drape
from ..gsvton_core.drape.size_report import build_size_report, summarize_size_report
from ..gsvton_core.errors import NothingFoundError
from ..gsvton_core.garment import garment as core
from ..gsvton_core.garment.photo_reading import ProductPhoto
from ..gsvton_core.garment.preview import render_garment_preview
from ..gsvton_core.garment.product_photo import GarmentHints, GarmentReader
from ..gsvton_core.garment.settings import (
    COLOUR,
    CUT_SETTINGS,
    FABRIC,
    SHADING,
    STYLE_SETTINGS,
    WEAR,
)
from ..gsvton_core.garment.size_choice import SizeChoice
from ..gsvton_core.garment.style import Style
from ..gsvton_core.imaging.resample import resize_image, to_uint8
from ..gsvton_core.models.download import find_weights
from ..gsvton_core.models.weights import SAM, SAM_CONFIG, SIGLIP
from ..gsvton_core.pattern.size_selection import SizeTooSmallError
from ..gsvton_core.pipeline.defaults import (
    GARMENT_CAPTION,
    GARMENT_CATEGORY,
    GARMENT_POINTS,
    GARMENT_TYPE,
)
from ..gsvton_core.pipeline.point_editor_content import build_failure_content, build_garment_content
from ..gsvton_core.pipeline.previews import render_close_up_row
from ..gsvton_core.scene.subject import Subject
from .host_paths import get_model_directories
from .input_builders import create_cutout_mask_input, create_drape_inputs, create_input
from .point_editor import PointEditor, create_points_input
from .runtime import CanvasRuntime
from .skipped_subject import create_skipped_outputs
from .sockets import CLOTH, GARMENT, SIZE, STYLE, SUBJECT
from .type_conversion import from_host_image, from_optional_host_mask, to_host_images, to_host_splat

_CATEGORY = "GS-VTON/garment"
_SAMPLE_NODE_ID = "GSVTON_SampleScene"
# The host merges the `ui` of a list's items by key, so each item needs the keys of a preview.
_EMPTY_PREVIEW = {"images": (), "animated": ()}


class Garment(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_Garment",
            display_name="Garment",
            category=_CATEGORY,
            description="Cuts a garment out of its product photo, recognises its type, and "
            "measures its parts, such as the sleeves and the neckline.",
            hidden=[io.Hidden.dynprompt],
            inputs=[
                io.Image.Input(
                    "front",
                    tooltip="Connect a photo of the garment alone, upright and seen from the "
                    "front.",
                ),
                create_input(GARMENT_CATEGORY),
                io.Image.Input(
                    "back",
                    optional=True,
                    tooltip="Connect a photo of the garment's back. Without one, the fabric of "
                    "the front is continued around the body.",
                ),
                create_cutout_mask_input("front_mask"),
                create_cutout_mask_input("back_mask"),
                create_input(GARMENT_CAPTION, optional=True),
                create_points_input(GARMENT_POINTS, optional=True),
                create_input(GARMENT_TYPE, optional=True),
            ],
            outputs=[
                GARMENT.Output("garment"),
                io.Image.Output("cutout"),
                io.Image.Output("found"),
                io.String.Output("points"),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, **_: object) -> str:
        """Return which weights exist, so that a reading made without them is recomputed."""
        directories = get_model_directories()
        return str([bool(find_weights(entry, directories)) for entry in (SAM, SAM_CONFIG, SIGLIP)])

    @classmethod
    def execute(
        cls,
        front: torch.Tensor,
        category: str,
        back: torch.Tensor | None = None,
        front_mask: torch.Tensor | None = None,
        back_mask: torch.Tensor | None = None,
        caption: str = "",
        points: str = "",
        type: str = GARMENT_TYPE.default,
    ) -> io.NodeOutput:
        runtime = CanvasRuntime()
        if _has_leftover_sample_back(cls.hidden.dynprompt):
            runtime.notify(
                "'back' is still connected to Sample Scene, so it is ignored and the fabric of "
                "your front is continued. Connect a photo of your garment's back if you have one."
            )
            back = None
        photos = (
            _convert_product_photo("front", front, front_mask),
            None if back is None else _convert_product_photo("back", back, back_mask),
        )
        editor = PointEditor(photos[0].image, runtime)
        hints = GarmentHints(category, type, editor.validate_points(points), caption)
        # The built-in photos are drawings, so that the demo downloads nothing.
        reader = GarmentReader(runtime, uses_models=not _has_sample_photos(cls.hidden.dynprompt))
        try:
            garment = reader.read_garment(*photos, hints)
        except NothingFoundError as error:
            editor.send_failure_ui(build_failure_content(error.image))
            raise
        previews = (
            to_host_images([render_garment_preview(garment, is_marked)])
            for is_marked in (False, True)
        )
        editor_ui = editor.create_ui(build_garment_content(garment))
        return io.NodeOutput(garment, *previews, garment.format_landmarks(), ui=editor_ui)


def _has_sample_photos(prompt: DynamicPrompt) -> bool:
    """Return whether each photo of the executing node comes directly from a Sample Scene."""
    node_inputs = prompt.get_node(get_executing_context().node_id)["inputs"]
    return all(
        is_link(link) and prompt.get_node(link[0])["class_type"] == _SAMPLE_NODE_ID
        for link in (node_inputs["front"], node_inputs.get("back", node_inputs["front"]))
    )


def _has_leftover_sample_back(prompt: DynamicPrompt) -> bool:
    """Return whether the executing node's `back`, but not `front`, comes from a Sample Scene."""
    node_inputs = prompt.get_node(get_executing_context().node_id)["inputs"]
    is_back_sample, is_front_sample = (
        _depends_on_sample(prompt, node_inputs.get(name)) for name in ("back", "front")
    )
    return is_back_sample and not is_front_sample


def _depends_on_sample(prompt: DynamicPrompt, value: object) -> bool:
    """Return whether the input `value` is a link with a Sample Scene upstream in `prompt`."""
    pending: list[Any] = [value]
    visited_ids = set()
    while pending:
        if is_link(link := pending.pop()) and link[0] not in visited_ids:
            visited_ids.add(link[0])
            source = prompt.get_node(link[0])
            if source["class_type"] == _SAMPLE_NODE_ID:
                return True
            pending.extend(source["inputs"].values())
    return False


def _convert_product_photo(
    side: str, image: torch.Tensor, masks: torch.Tensor | None
) -> ProductPhoto:
    return ProductPhoto(
        from_host_image(image, side), f"the {side} image", from_optional_host_mask(masks)
    )


class GarmentStyle(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_GarmentStyle",
            display_name="Garment Style",
            category=_CATEGORY,
            description="Changes the colour, fabric or print of a draped garment, or adds a logo "
            "to it.",
            inputs=[
                create_input(COLOUR),
                io.Image.Input(
                    "swatch",
                    optional=True,
                    tooltip="Connect an image of a fabric. It is repeated over the garment in "
                    "place of the garment's own fabric.",
                ),
                io.Image.Input(
                    "logo",
                    optional=True,
                    tooltip="Connect an image to put on the front of a top, dress or skirt.",
                ),
                io.Mask.Input(
                    "logo_mask",
                    optional=True,
                    tooltip="Connect the logo's mask from Load Image. It is white where the logo "
                    "is transparent.",
                ),
                *create_drape_inputs(STYLE_SETTINGS),
            ],
            outputs=[STYLE.Output("style")],
        )

    @classmethod
    def execute(
        cls,
        colour: str,
        swatch: torch.Tensor | None = None,
        logo: torch.Tensor | None = None,
        logo_mask: torch.Tensor | None = None,
        **style_values: float,
    ) -> io.NodeOutput:
        swatch_image, logo_image = (
            None if image is None else from_host_image(image, name)
            for name, image in (("swatch", swatch), ("logo", logo))
        )
        if (
            logo_image is not None
            and (transparency := from_optional_host_mask(logo_mask)) is not None
        ):
            logo_image = np.dstack(
                [
                    logo_image[..., :3],
                    to_uint8(1 - resize_image(transparency, logo_image.shape[1], len(logo_image))),
                ]
            )
        return io.NodeOutput(Style.from_controls(colour, swatch_image, logo_image, **style_values))


class DrapeGarment(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_DrapeGarment",
            display_name="Drape Garment",
            category=_CATEGORY,
            description="Puts the garment on the person in 3D, using the pixels and the cut of "
            "its product photo. It needs no diffusion model.",
            inputs=[
                SUBJECT.Input(
                    "subject", tooltip="Connect the person from Prepare Subject or Sample Scene."
                ),
                GARMENT.Input("garment", tooltip="Connect the garment from the Garment node."),
                create_input(SHADING, advanced=True),
                *create_drape_inputs(CUT_SETTINGS),
                STYLE.Input(
                    "style",
                    optional=True,
                    tooltip="Connect Garment Style to change the colour, fabric or print, or to "
                    "add a logo.",
                ),
                create_input(FABRIC, optional=True),
                create_input(WEAR, optional=True),
                SIZE.Input(
                    "size",
                    optional=True,
                    tooltip="Connect Garment Size to sew ready-made sizes. Without it, the "
                    "garment is made to the person's measure.",
                ),
            ],
            outputs=[SUBJECT.Output("subject"), io.Splat.Output("splat"), CLOTH.Output("cloth")],
        )

    @classmethod
    def execute(
        cls,
        subject: Subject,
        garment: core.Garment,
        shading: float,
        style: Style | None = None,
        size: SizeChoice | None = None,
        **cut_values: Any,
    ) -> io.NodeOutput:
        runtime = CanvasRuntime()
        style = replace(style or Style(), size=size, **cut_values)
        try:
            drape = compute_drape(subject, garment, runtime, shading, style)
        except SizeTooSmallError as error:
            # An exception would abort the other sizes of the list.
            runtime.notify(str(error))
            return io.NodeOutput(*create_skipped_outputs(cls), ui=_EMPTY_PREVIEW)
        if size:
            report = build_size_report(drape.simulated)
            for message in *report["notices"], summarize_size_report(report):
                runtime.notify(message)
        dressed_subject = drape.apply_to(subject)
        preview = runtime.create_preview(render_close_up_row(dressed_subject, garment.category))
        return io.NodeOutput(
            dressed_subject, to_host_splat(dressed_subject.splat), drape, ui=preview
        )
