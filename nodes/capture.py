"""Nodes that fit a splat to views and prepare a subject from it."""

import torch
from comfy_api.latest import Types, io

from ..gsvton_core.body.settings import BODY_SETTINGS, KnownMeasurements
from ..gsvton_core.optimize.settings import FIT_SETTINGS, FitSettings
from ..gsvton_core.pipeline.defaults import (
    DEFAULT_MASK_VIEW_COUNT,
    FITTED_SPLAT_BACKDROP,
    SAMPLE_GARMENT,
    SUPPLIED_SPLAT_BACKDROP,
)
from ..gsvton_core.pipeline.subject_preparation import (
    fit_person,
    label_subject,
    locate_person,
    measure_subject,
)
from ..gsvton_core.sample.garments import draw_garment_photo
from ..gsvton_core.sample.mannequin import build_mannequin
from ..gsvton_core.scene.views import Views
from ..gsvton_core.subject.label_preview import render_labels_preview, render_subject_preview
from .input_builders import create_input
from .runtime import CanvasRuntime
from .sockets import SUBJECT, VIEWS
from .type_conversion import from_host_masks, from_host_splat, to_host_images, to_host_splat

_CATEGORY = "GS-VTON/capture"


class SampleScene(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_SampleScene",
            display_name="Sample Scene",
            category=_CATEGORY,
            description="Provides a built-in mannequin, ready to dress, and photos of a T-shirt. "
            "It needs no download.",
            inputs=[create_input(SAMPLE_GARMENT)],
            outputs=[
                SUBJECT.Output("subject"),
                io.Splat.Output("splat"),
                io.Image.Output("front"),
                io.Image.Output("back"),
            ],
        )

    @classmethod
    def execute(cls, garment: str) -> io.NodeOutput:
        subject = build_mannequin()
        photos = (
            to_host_images([draw_garment_photo(garment, is_front)]) for is_front in (True, False)
        )
        return io.NodeOutput(subject, to_host_splat(subject.splat), *photos)


class FitSplat(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_FitSplat",
            display_name="Fit Splat",
            category=_CATEGORY,
            description="Builds an upright 3D Gaussian splat of the person from their photos. The "
            "result is cached on disk.",
            inputs=[
                VIEWS.Input(
                    "views",
                    tooltip="Connect the views from Multi-View Loader, Solve Cameras or Views "
                    "From Splat.",
                ),
                create_input(FIT_SETTINGS["steps"]),
                create_input(FIT_SETTINGS["max_gaussians"], advanced=True),
                create_input(FIT_SETTINGS["longest_side"], advanced=True),
                create_input(FIT_SETTINGS["harmonics_degree"], advanced=True),
                create_input(FIT_SETTINGS["seed"], advanced=True),
                create_input(FITTED_SPLAT_BACKDROP, optional=True),
            ],
            outputs=[io.Splat.Output("splat")],
        )

    @classmethod
    def execute(
        cls, views: Views, backdrop: str = FITTED_SPLAT_BACKDROP.default, **settings: int
    ) -> io.NodeOutput:
        runtime = CanvasRuntime()
        splat = fit_person(
            locate_person(views, runtime), FitSettings(**settings), runtime, backdrop == "keep"
        )
        return io.NodeOutput(to_host_splat(splat))


class PrepareSubject(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_PrepareSubject",
            display_name="Prepare Subject",
            category=_CATEGORY,
            description="Finds the person's clothes in a splat and fits a body under them, so "
            "that they can be dressed. The result is cached on disk.",
            has_intermediate_output=True,
            inputs=[
                VIEWS.Input(
                    "views",
                    tooltip="Connect the views from Multi-View Loader, Solve Cameras or Views "
                    "From Splat.",
                ),
                io.Splat.Input(
                    "splat",
                    tooltip="Connect the splat from Fit Splat, or one that was trained with the "
                    "same cameras.",
                ),
                io.Int.Input(
                    "mask_views",
                    default=DEFAULT_MASK_VIEW_COUNT,
                    min=2,
                    max=8,
                    advanced=True,
                    tooltip="Sets in how many photos Segment Anything looks for the clothes. More "
                    "photos take longer and are more reliable.",
                ),
                io.Mask.Input(
                    "masks",
                    optional=True,
                    tooltip="Connect your own masks, white on the top, if it is not found "
                    "correctly. Give one for each photo; blank masks are ignored.",
                ),
                create_input(SUPPLIED_SPLAT_BACKDROP, optional=True),
                io.Mask.Input(
                    "lower_masks",
                    optional=True,
                    tooltip="Connect your own masks, white on the trousers or skirt, if they are "
                    "not found correctly. Give one for each photo.",
                ),
                *(
                    create_input(setting, optional=True, advanced=name != "height_cm")
                    for name, setting in BODY_SETTINGS.items()
                ),
            ],
            outputs=[
                SUBJECT.Output("subject"),
                io.Splat.Output("splat"),
                io.Image.Output("selection"),
            ],
        )

    @classmethod
    def execute(
        cls,
        views: Views,
        splat: Types.SPLAT,
        mask_views: int,
        masks: torch.Tensor | None = None,
        backdrop: str = SUPPLIED_SPLAT_BACKDROP.default,
        lower_masks: torch.Tensor | None = None,
        **measurements: float,
    ) -> io.NodeOutput:
        runtime, known = CanvasRuntime(), KnownMeasurements(**measurements)
        upper_arrays, lower_arrays = (
            None if batch is None else from_host_masks(batch) for batch in (masks, lower_masks)
        )
        person = locate_person(views, runtime)
        subject = label_subject(
            person,
            from_host_splat(splat),
            runtime,
            upper_arrays,
            mask_views,
            backdrop == "keep",
            lower_arrays,
        )
        subject = measure_subject(subject, known, runtime)
        label_preview = render_labels_preview(subject)
        outputs = subject, to_host_splat(subject.splat), to_host_images([label_preview])
        return io.NodeOutput(
            *outputs, ui=runtime.create_preview(render_subject_preview(subject, label_preview))
        )
