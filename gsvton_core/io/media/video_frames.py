"""Selects sharp frames from a video, spread evenly over the camera's movement."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from io import BufferedReader, BytesIO
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from ...errors import TryOnError, is_out_of_memory, require_library
from ...imaging.camera_motion import select_keyframes
from ...runtime import Runtime
from ...scene.views import compute_digest
from ...storage.input_limits import check_limit
from .video_display import CropRect, DisplayTransform
from .video_filters import deinterlace_frames

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

VIDEO_SUFFIXES = ".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".gif"
# Whatever its name, a file may be a playlist that references other files or URLs.
_CONTAINER_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts,gif",
    "protocol_whitelist": "none",
}
# Absorbs rounding in `start + duration`. It is far below any frame interval.
_TIME_TOLERANCE_SECONDS = 1e-6


@dataclass(frozen=True, eq=False)
class Video:
    name: str
    file: BufferedReader | BytesIO
    start: float = 0.0  # seconds after the first frame
    duration: float = 0.0  # seconds; 0 runs to the end
    crop: CropRect | None = None  # in stored pixels, after rotation and mirroring

    @cached_property
    def digest(self) -> str:
        """A digest of the content, the trim window and the crop."""
        self.file.seek(0)
        content_digest = hashlib.file_digest(self.file, "sha256").hexdigest()
        return compute_digest(content_digest, float(self.start), float(self.duration), self.crop)

    def select_frames(self, count: int, runtime: Runtime) -> Iterator[tuple[str, Image.Image]]:
        """Yield up to `count` (name, image) pairs of frames, converted for display.

        The video is decoded twice, so that only one frame is held at a time. All frames share one
        tone curve, so that a surface has the same colour in every view.
        """
        frame_count, peaks = self._count_frames(runtime), []

        def iter_thumbnails() -> Iterator[np.ndarray]:
            for frame, transform in self._iter_frames("Choosing frames", frame_count, runtime):
                peaks.append(transform.measure_peak(frame))
                yield transform.render_thumbnail(frame)

        selected_indices = set(select_keyframes(iter_thumbnails(), count))
        if not selected_indices:
            raise TryOnError(
                f"{self.name} has no frame in its trim window, which starts at {self.start:g} s. "
                "Start it earlier or make it longer."
                if self.start or self.duration
                else f"{self.name} has no decodable frame. Copy it again, or save it as MP4."
            )
        peak = max(peaks[index] for index in selected_indices)
        frames = self._iter_frames("Reading frames", frame_count, runtime)
        for index, (frame, transform) in enumerate(frames):
            if index in selected_indices:
                yield f"frame_{index:06}", transform.render_image(frame, peak)

    @property
    def _end_time(self) -> float:
        return self.start + self.duration if self.duration else math.inf

    def _count_frames(self, runtime: Runtime) -> int:
        """Return the packet count up to the end of the trim window, without decoding.

        Some containers store no count, and with a variable frame rate none can be estimated.
        """
        with self._open_container() as container:
            stream, frame_count = container.streams.video[0], 0
            codec = stream.codec_context
            check_limit(f"A frame of {self.name}", codec.width * codec.height, "pixels")
            if not self.duration:
                check_limit(self.name, stream.frames, "frames")
            for packet in container.demux(stream):
                ticks = (packet.dts or 0) - (stream.start_time or 0)
                if ticks * (stream.time_base or 0) >= self._end_time:
                    break
                frame_count += packet.size > 0
                check_limit(self.name, frame_count, "frames")
                runtime.report_progress(
                    "Counting frames", frame_count, max(stream.frames, frame_count + 1)
                )
        return frame_count

    def _iter_frames(
        self, stage: str, frame_count: int, runtime: Runtime
    ) -> Iterator[tuple[VideoFrame, DisplayTransform]]:
        """Yield each frame whose timestamp is in the trim window, with its display transform.

        Progress is reported as `stage`, out of `frame_count`.
        """
        with self._open_container() as container:
            stream = container.streams.video[0]
            stream.codec_context.thread_type = "AUTO"
            transform, first_time = None, 0.0
            for index, frame in enumerate(deinterlace_frames(container.decode(stream))):
                check_limit(self.name, index, "frames")
                runtime.report_progress(stage, index, max(frame_count, index + 1))
                if transform is None:
                    first_time = frame.time or 0.0
                    transform = DisplayTransform.from_first_frame(
                        self.name, stream, frame, self.crop
                    )
                time = (frame.time or 0.0) - first_time + _TIME_TOLERANCE_SECONDS
                if time >= self._end_time:
                    return
                if time >= self.start:
                    yield frame, transform

    @contextmanager
    def _open_container(self) -> Iterator[InputContainer]:
        with require_library("av", "Reading a video"):
            import av
        self.file.seek(0)
        try:
            with av.open(self.file, "r", container_options=_CONTAINER_OPTIONS) as container:
                if not container.streams.video or not container.streams.video[0].codec_context:
                    raise TryOnError(
                        f"{self.name} has no video stream. Choose a video of the person."
                    )
                yield container
        except (av.FFmpegError, OSError, UnicodeDecodeError) as error:
            if is_out_of_memory(error):
                raise TryOnError(
                    f"There is not enough free memory to decode {self.name}. Close other "
                    "programs, or use a video with smaller frames."
                ) from error
            raise TryOnError(
                f"{self.name} cannot be read as a video ({getattr(error, 'strerror', error)}). "
                "Copy it again, or save it as MP4."
            ) from error
