"""The node that renders studio stills."""

from typing import Any

import torch
from comfy_api.latest import Types, io

from ..gsvton_core.errors import TryOnError
from ..gsvton_core.pipeline.still_settings import STILL_SETTINGS, StillSettings
from ..gsvton_core.pipeline.stills import StillScene, render_stills
from ..gsvton_core.scene.subject import Subject
from .input_builders import create_input
from .runtime import CanvasRuntime
from .sockets import SUBJECT
from .type_conversion import from_host_splat

_DEFAULT_ANGLES = "front, three-quarter-left, back"


class StudioStills(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_StudioStills",
            display_name="Studio Stills",
            category="GS-VTON/output",
            description="Renders product images from named angles, on a colour or on transparency, "
            "with a soft floor shadow.",
            inputs=[
                SUBJECT.Input("subject", optional=True, tooltip="Connect the dressed subject."),
                SUBJECT.Input(
                    "original",
                    optional=True,
                    tooltip="Connect the subject from before it was dressed, so that every "
                    "product gets exactly the same framing.",
                ),
                io.Splat.Input(
                    "splat",
                    optional=True,
                    tooltip="Connect an upright splat if you have no subject.",
                ),
                create_input(STILL_SETTINGS["angles"], default=_DEFAULT_ANGLES),
                *(
                    create_input(STILL_SETTINGS[name])
                    for name in ("width", "height", "background", "shadow")
                ),
            ],
            outputs=[
                io.Image.Output(
                    "images", tooltip="They have an alpha channel if the background is transparent."
                )
            ],
        )

    @classmethod
    def execute(
        cls,
        subject: Subject | None = None,
        original: Subject | None = None,
        splat: Types.SPLAT | None = None,
        **values: Any,
    ) -> io.NodeOutput:
        settings = StillSettings(**values)
        if not settings.yaws:
            raise TryOnError(f"'angles' is empty. List at least one, such as {_DEFAULT_ANGLES}.")
        if subject is not None and splat is None:
            scene = StillScene.from_subject(subject, original)
        elif splat is not None and subject is None and original is None:
            scene = StillScene.from_splat(from_host_splat(splat))
        else:
            raise TryOnError("Connect either 'subject', with or without 'original', or 'splat'.")
        channel_count = 3 if settings.background_colour else 4
        images = torch.empty(len(settings.yaws), settings.height, settings.width, channel_count)
        for index, image in enumerate(render_stills(scene, settings, CanvasRuntime())):
            images[index] = torch.from_numpy(image)
        return io.NodeOutput(images.div_(255))
