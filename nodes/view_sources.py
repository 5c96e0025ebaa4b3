"""Nodes that create views from a capture directory, a video, images or a splat."""

from contextlib import nullcontext
from io import BytesIO
from pathlib import Path

import torch
from comfy_api.latest import Input, Types, io
from comfy_execution.graph_utils import ExecutionBlocker

from ..gsvton_core.errors import TryOnError
from ..gsvton_core.io.media.video_frames import Video
from ..gsvton_core.io.splat.splat_file import SPLAT_SUFFIXES, read_splat
from ..gsvton_core.pipeline.capture import (
    open_capture,
    render_splat_views,
    solve_image_capture,
    solve_video_capture,
)
from ..gsvton_core.pipeline.defaults import DEFAULT_KEYFRAME_COUNT
from ..gsvton_core.pipeline.previews import build_photo_row, load_photo_batch
from . import file_options, host_paths
from .input_builders import create_upload_input
from .runtime import CanvasRuntime
from .sockets import VIEWS
from .type_conversion import from_host_images, from_host_splat, to_host_splat

_CATEGORY = "GS-VTON/capture"


class MultiViewLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_MultiViewLoader",
            display_name="Multi-View Loader",
            category=_CATEGORY,
            description="Loads photos of a person together with their camera positions, and "
            "removes lens distortion.",
            inputs=[
                create_upload_input(
                    "capture",
                    file_options.list_captures(),
                    "folder",
                    "Selects a directory of photos of one person in ComfyUI's input directory. If "
                    "it has no camera files, the camera positions are worked out from the photos.",
                ),
                io.Int.Input(
                    "image_size",
                    default=768,
                    min=64,
                    max=4096,
                    advanced=True,
                    tooltip="Sets the longer side of the 'images' output, in pixels. The other "
                    "nodes of this pack read the original photos.",
                ),
            ],
            outputs=[
                VIEWS.Output("views"),
                io.Image.Output("images"),
                io.Splat.Output(
                    "splat",
                    tooltip="This is the splat in the capture's point_cloud/ directory, if it has "
                    "one.",
                ),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, capture: str, image_size: int) -> str:
        return file_options.compute_fingerprint(file_options.list_captures().get(capture))

    @classmethod
    def execute(cls, capture: str, image_size: int) -> io.NodeOutput:
        runtime = CanvasRuntime()
        loaded_capture = open_capture(
            file_options.resolve_option(capture, file_options.list_captures()),
            host_paths.get_read_scope(),
            runtime,
        )
        # The host raises this only in a node that consumes this output.
        splat = ExecutionBlocker("This capture came with no splat. Use Fit Splat.")
        images = load_photo_batch(loaded_capture.views, image_size, runtime)
        return io.NodeOutput(
            loaded_capture.views,
            images,
            to_host_splat(loaded_capture.splat) if loaded_capture.splat else splat,
        )


class SolveCameras(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_SolveCameras",
            display_name="Solve Cameras",
            category=_CATEGORY,
            description="Works out where the camera was for each frame of a video, or for each "
            "photo. The result is cached on disk.",
            has_intermediate_output=True,
            inputs=[
                io.Int.Input(
                    "frames",
                    default=DEFAULT_KEYFRAME_COUNT,
                    min=12,
                    max=300,
                    tooltip="Sets how many sharp frames are chosen. Raise it if the camera moves "
                    "fast or the video is long.",
                ),
                io.Video.Input(
                    "video",
                    optional=True,
                    tooltip="Connect a video in which the camera circles a person who stands "
                    "still.",
                ),
                io.Image.Input(
                    "images",
                    optional=True,
                    tooltip="Connect photos instead of a video, in the order in which they were "
                    "taken.",
                ),
            ],
            outputs=[VIEWS.Output("views"), io.String.Output("report")],
        )

    @classmethod
    def execute(
        cls, frames: int, video: Input.Video | None = None, images: torch.Tensor | None = None
    ) -> io.NodeOutput:
        runtime = CanvasRuntime()
        if video is not None and images is None:
            source = video.get_stream_source()
            is_file = not isinstance(source, BytesIO)
            name = Path(source).name if is_file else "the video"
            with Path(source).open("rb") if is_file else nullcontext(source) as file:
                # Hosts without Crop Video, such as 0.30, have no get_active_crop_rect.
                crop = getattr(video, "get_active_crop_rect", lambda: None)()
                start, duration = video.get_active_trim_window()
                clip = Video(name, file, start, duration, crop)
                capture = solve_video_capture(clip, frames, runtime)
        elif images is not None and video is None:
            capture = solve_image_capture(list(from_host_images(images)), frames, runtime)
        else:
            raise TryOnError("Connect either a video or images.")
        preview = runtime.create_preview(build_photo_row(capture.views))
        return io.NodeOutput(capture.views, capture.report, ui=preview)


class LoadSplat(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_LoadSplat",
            display_name="Load Splat",
            category=_CATEGORY,
            description="Loads a splat from a PLY, SPZ, SOG, GLB or .splat file, without "
            "moving or resizing it.",
            inputs=[
                create_upload_input(
                    "file",
                    file_options.list_splat_files(),
                    SPLAT_SUFFIXES,
                    "Selects a splat file in ComfyUI's input or output directory.",
                )
            ],
            outputs=[io.Splat.Output("splat")],
        )

    @classmethod
    def fingerprint_inputs(cls, file: str) -> str:
        return file_options.compute_fingerprint(file_options.list_splat_files().get(file))

    @classmethod
    def execute(cls, file: str) -> io.NodeOutput:
        path = file_options.resolve_option(file, file_options.list_splat_files())
        return io.NodeOutput(
            to_host_splat(read_splat(path, CanvasRuntime(), host_paths.get_read_scope()))
        )


class ViewsFromSplat(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_ViewsFromSplat",
            display_name="Views From Splat",
            category=_CATEGORY,
            description="Finds the person in a splat that came without photos, and renders views "
            "of them to use in place of photos.",
            has_intermediate_output=True,
            inputs=[
                io.Splat.Input(
                    "splat",
                    tooltip="Connect a splat of one person. Its orientation and its scale do not "
                    "matter.",
                )
            ],
            outputs=[
                VIEWS.Output(
                    "views", tooltip="Connect these views, and the same splat, to Prepare Subject."
                )
            ],
        )

    @classmethod
    def execute(cls, splat: Types.SPLAT) -> io.NodeOutput:
        runtime = CanvasRuntime()
        views = render_splat_views(from_host_splat(splat), "the splat", runtime)
        return io.NodeOutput(views, ui=runtime.create_preview(build_photo_row(views)))
