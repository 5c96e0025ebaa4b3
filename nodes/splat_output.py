"""Nodes that render and save a splat."""

from fractions import Fraction

from comfy_api.latest import InputImpl, Types, io
from PIL import ImageColor

from ..gsvton_core.io.media.video_writer import write_video
from ..gsvton_core.io.splat.ply import write_ply
from ..gsvton_core.pipeline.defaults import (
    BACKGROUND_GREY,
    FRAME_RATE,
    MAX_FILE_MB,
    SPLAT_FORMAT,
    TURNTABLE_FRAME_COUNT,
    TURNTABLE_SIZE,
)
from ..gsvton_core.pipeline.export import export_splat
from ..gsvton_core.pipeline.previews import check_batch_size, render_batch, render_frames
from ..gsvton_core.scene.camera import Camera
from ..gsvton_core.scene.orbit import build_foreground_orbit_cameras, compute_orbit_angles
from ..gsvton_core.scene.subject import Subject
from ..gsvton_core.storage.output_guard import guard_file
from .host_paths import iter_output_paths
from .input_builders import create_input
from .linked_outputs import find_linked_outputs
from .runtime import CanvasRuntime
from .sockets import CAMERAS, SUBJECT
from .temp_files import create_temp_path
from .type_conversion import from_host_splat, from_host_splats

_CATEGORY = "GS-VTON/output"
_DEFAULT_BACKGROUND = "#" + 3 * f"{round(255 * BACKGROUND_GREY):02x}"


def _create_angle_input(name: str, default: float, max_degrees: float, tooltip: str) -> io.Input:
    return io.Float.Input(
        name,
        default=default,
        min=-max_degrees,
        max=max_degrees,
        step=1.0,
        advanced=True,
        tooltip=tooltip,
    )


class OrbitCameras(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        width, height = TURNTABLE_SIZE
        return io.Schema(
            node_id="GSVTON_OrbitCameras",
            display_name="Orbit Cameras",
            category=_CATEGORY,
            description="Creates cameras that circle an upright splat and keep all of it in the "
            "frame.",
            inputs=[
                io.Splat.Input(
                    "splat", tooltip="Connect the splat that the cameras should circle."
                ),
                io.Int.Input(
                    "frames",
                    default=TURNTABLE_FRAME_COUNT,
                    min=1,
                    max=720,
                    tooltip="Sets the number of cameras. Each camera gives one frame of the video.",
                ),
                io.Int.Input(
                    "width",
                    default=width,
                    min=64,
                    max=4096,
                    step=8,
                    tooltip="Sets the width of each frame, in pixels.",
                ),
                io.Int.Input(
                    "height",
                    default=height,
                    min=64,
                    max=4096,
                    step=8,
                    tooltip="Sets the height of each frame, in pixels.",
                ),
                _create_angle_input(
                    "pitch",
                    5.0,
                    85.0,
                    "Raises the cameras this many degrees above the horizon. Negative values look "
                    "up from below.",
                ),
                _create_angle_input(
                    "start",
                    0.0,
                    360.0,
                    "Sets the angle of the first camera, in degrees. 0 faces the front of the "
                    "person.",
                ),
                _create_angle_input(
                    "sweep",
                    360.0,
                    360.0,
                    "Sets how many degrees the cameras travel around the splat. Negative values "
                    "go the other way.",
                ),
                io.Float.Input(
                    "zoom",
                    default=1.0,
                    min=0.1,
                    max=10.0,
                    step=0.05,
                    advanced=True,
                    tooltip="Values above 1 move closer to the splat, and values below 1 move "
                    "away from it.",
                ),
                SUBJECT.Input(
                    "subject",
                    optional=True,
                    tooltip="Connect the subject to frame only the person. A full turn is then "
                    "limited to the angles that were captured.",
                ),
            ],
            outputs=[CAMERAS.Output("cameras")],
        )

    @classmethod
    def execute(
        cls,
        splat: Types.SPLAT,
        frames: int,
        width: int,
        height: int,
        zoom: float,
        subject: Subject | None = None,
        **orbit_values: float,
    ) -> io.NodeOutput:
        angles = compute_orbit_angles(frames, **orbit_values)
        if subject is None:
            points = from_host_splat(splat).positions.numpy()
            return io.NodeOutput(
                build_foreground_orbit_cameras(points, angles, width, height, zoom)
            )
        if abs(orbit_values["sweep"]) == 360 and not subject.coverage.is_full_circle:
            angles = subject.coverage.compute_turntable_angles(frames, orbit_values["pitch"])
        return io.NodeOutput(
            subject.create_orbit_cameras(
                subject.sample_person_points(), angles, width, height, zoom
            )
        )


class SplatRender(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_SplatRender",
            display_name="Splat Render (fast)",
            category=_CATEGORY,
            description="Renders a splat from each camera, as images and as a video. Colours that "
            "change with the viewing angle are included.",
            inputs=[
                io.Splat.Input(
                    "splat",
                    tooltip="Connect any splat, from this pack or from ComfyUI's own nodes.",
                ),
                CAMERAS.Input("cameras", tooltip="Connect the cameras from Orbit Cameras."),
                io.Color.Input(
                    "background",
                    default=_DEFAULT_BACKGROUND,
                    tooltip="Sets the colour behind the splat.",
                ),
                io.Int.Input(
                    "frame_rate",
                    default=FRAME_RATE,
                    min=1,
                    max=120,
                    advanced=True,
                    tooltip="Sets the speed of the video, in frames per second.",
                ),
            ],
            outputs=[
                io.Image.Output("images"),
                io.Mask.Output("alpha"),
                io.Image.Output(
                    "depth", tooltip="Nearer surfaces are whiter. All frames use the same scale."
                ),
                io.Video.Output("video"),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, **_: object) -> str:
        """Return the linked outputs, so that linking another one recomputes the result."""
        return str(find_linked_outputs(cls))

    @classmethod
    def execute(
        cls, splat: Types.SPLAT, cameras: list[Camera], background: str, frame_rate: int
    ) -> io.NodeOutput:
        red, green, blue = (value / 255 for value in ImageColor.getrgb(background)[:3])
        scene = from_host_splat(splat), cameras, (red, green, blue), CanvasRuntime()
        linked_outputs = find_linked_outputs(cls)
        check_batch_size(cameras)
        # H.264 with subsampled chroma needs even sides; the host's other codecs may not.
        if linked_outputs == ["video"] and cameras[0].width % 2 == cameras[0].height % 2 == 0:
            write_video(path := create_temp_path(".mp4"), render_frames(*scene), frame_rate)
            return io.NodeOutput(None, None, None, InputImpl.VideoFromFile(str(path)))
        images, alpha, depth = render_batch(*scene, has_depth="depth" in linked_outputs)
        depth_images = None if depth is None else depth[..., None].expand(images.shape)
        video = InputImpl.VideoFromComponents(Types.VideoComponents(images, Fraction(frame_rate)))
        return io.NodeOutput(images, alpha, depth_images, video)


class SaveSplat(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_SaveSplat",
            display_name="Save Splat",
            category=_CATEGORY,
            description="Saves a splat in ComfyUI's output directory, and can reduce it to a file "
            "size that you set.",
            is_output_node=True,
            inputs=[
                io.Splat.Input(
                    "splat",
                    tooltip="Connect the splat to save. Each splat of a batch gets its own file.",
                ),
                io.String.Input(
                    "filename_prefix",
                    default="gsvton/dressed",
                    tooltip="Sets the start of the file's name in the output directory. A number "
                    "is added, so nothing is overwritten.",
                ),
                create_input(SPLAT_FORMAT, optional=True),
                create_input(MAX_FILE_MB, optional=True),
            ],
            outputs=[
                io.File3DPLY.Output(
                    "model_3d",
                    tooltip="This is the last saved splat, as a PLY file that Preview Splat can "
                    "show.",
                ),
                io.String.Output("report"),
            ],
        )

    @classmethod
    def execute(
        cls,
        splat: Types.SPLAT,
        filename_prefix: str,
        format: str = SPLAT_FORMAT.default,
        max_mb: float = MAX_FILE_MB.default,
    ) -> io.NodeOutput:
        file_entries, reports, runtime = [], [], CanvasRuntime()
        outputs = iter_output_paths(filename_prefix, f".{format}")
        for source_splat, (path, entry) in zip(from_host_splats(splat), outputs, strict=False):
            with guard_file(path, job=None) as staged_path:
                result = export_splat(staged_path, source_splat, runtime, max_mb)
            file_entries.append(entry)
            reports.append(result.report)
        if result.splat is not source_splat:
            runtime.notify(result.report)
        if format != "ply":
            # The host cannot read compressed PLY, SOG or splat GLB, and takes SPZ upside down.
            path = create_temp_path(".ply")
            write_ply(path, result.splat)
        model = Types.File3D(str(path), "ply")
        return io.NodeOutput(model, "\n".join(reports), ui={"files": file_entries})
