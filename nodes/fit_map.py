"""The node that shows where a draped garment is tight."""

import json

from comfy_api.latest import InputImpl, io

from ..gsvton_core.drape.drape import Drape
from ..gsvton_core.drape.fit_map import measure_fit
from ..gsvton_core.io.media.video_writer import write_video
from ..gsvton_core.pipeline.defaults import FRAME_RATE
from ..gsvton_core.pipeline.fit_map import FitMapScene
from ..gsvton_core.pipeline.still_settings import TURNTABLE_SETTINGS, TurntableSettings
from .input_builders import create_input
from .runtime import CanvasRuntime
from .sockets import CLOTH
from .temp_files import create_temp_path
from .type_conversion import to_host_images

_CATEGORY = "GS-VTON/output"


def _create_cloth_input() -> io.Input:
    return CLOTH.Input("cloth", tooltip="Connect the cloth from Drape Garment.")


class FitMap(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_FitMap",
            display_name="Fit Map",
            category=_CATEGORY,
            description="Colours a draped garment by its strain and by its distance from the body, "
            "from the front, the side and the back.",
            is_output_node=True,
            inputs=[_create_cloth_input()],
            outputs=[
                io.Image.Output("image"),
                io.String.Output("report", tooltip="These are statistics of both maps, as JSON."),
            ],
        )

    @classmethod
    def execute(cls, cloth: Drape) -> io.NodeOutput:
        runtime, fit_map = CanvasRuntime(), measure_fit(cloth.draped)
        image = FitMapScene.from_fit_map(fit_map, runtime).render_overview()
        report = json.dumps(fit_map.to_report(), indent=2)
        return io.NodeOutput(to_host_images([image]), report, ui=runtime.create_preview(image))


class FitMapTurntable(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_FitMapTurntable",
            display_name="Fit Map Turntable",
            category=_CATEGORY,
            description="Renders a video that circles a draped garment, coloured by its strain on "
            "the left and by its distance from the body on the right.",
            inputs=[_create_cloth_input(), *map(create_input, TURNTABLE_SETTINGS.values())],
            outputs=[io.Video.Output("video")],
        )

    @classmethod
    def execute(cls, cloth: Drape, width: int, height: int) -> io.NodeOutput:
        runtime, size = CanvasRuntime(), TurntableSettings(width, height).size
        scene = FitMapScene.from_fit_map(measure_fit(cloth.draped), runtime)
        path = create_temp_path(".mp4")
        write_video(path, scene.render_turntable(size, runtime), FRAME_RATE)
        return io.NodeOutput(InputImpl.VideoFromFile(str(path)))
