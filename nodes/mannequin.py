"""The node that builds a mannequin of a given build."""

import json

from comfy_api.latest import io

from ..gsvton_core.body.settings import KnownMeasurements
from ..gsvton_core.pipeline.previews import render_poster
from ..gsvton_core.sample.custom_mannequin import build_custom_mannequin, describe_mannequin
from ..gsvton_core.sample.mannequin_settings import (
    FINISH,
    MEASUREMENT_SETTINGS,
    POSE,
    SEX,
    WEIGHT,
    MannequinSettings,
)
from .input_builders import create_input
from .runtime import CanvasRuntime
from .sockets import SUBJECT
from .type_conversion import to_host_splat


class Mannequin(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_Mannequin",
            display_name="Mannequin",
            category="GS-VTON/capture",
            description="Builds a mannequin of the size that you set, ready to dress. It needs no "
            "capture and no download.",
            inputs=[*map(create_input, (SEX, POSE, FINISH, WEIGHT, *MEASUREMENT_SETTINGS))],
            outputs=[
                SUBJECT.Output("subject"),
                io.Splat.Output("splat"),
                io.String.Output(
                    "report", tooltip="These are the requested and the measured values, as JSON."
                ),
            ],
        )

    @classmethod
    def execute(
        cls, sex: str, pose: str, finish: str, weight_kg: float, **measurements: float
    ) -> io.NodeOutput:
        settings = MannequinSettings(
            sex, weight_kg, pose, finish, KnownMeasurements(**measurements)
        )
        runtime = CanvasRuntime()
        subject = build_custom_mannequin(settings, runtime)
        return io.NodeOutput(
            subject,
            to_host_splat(subject.splat),
            json.dumps(describe_mannequin(settings, subject), indent=2),
            ui=runtime.create_preview(render_poster(subject)),
        )
