"""Writes H.264 MP4 video that browsers can play."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ...errors import require_library
from ...storage.atomic_write import write_atomically

# ITU-T H.273 code points.
_BT709 = 1
_SRGB_TRANSFER = 13
# A turntable has about 50 dB of luma PSNR, and encodes in half the time of "veryfast" at CRF 17.
_ENCODER_OPTIONS = {"crf": "19", "preset": "superfast", "x264-params": "bframes=0"}


def write_video(path: Path, frames: Iterable[np.ndarray], frame_rate: int) -> None:
    """Write `frames` to `path` atomically: (H, W, 3) uint8 RGB, of one size with even sides."""
    with require_library("av", "Writing a video"):
        import av
    with (
        write_atomically(path) as temp_path,
        temp_path.open("w+b") as file,
        av.open(file, "w", format="mp4") as container,
    ):
        stream = container.add_stream("libx264", frame_rate, dict(_ENCODER_OPTIONS))
        codec = stream.codec_context
        codec.pix_fmt = "yuv420p"
        # Without tags, players infer the colour matrix from the size, which shifts colours.
        codec.colorspace, codec.color_primaries, codec.color_trc = _BT709, _BT709, _SRGB_TRANSFER
        for frame_index, image in enumerate(frames):
            if frame_index == 0:
                codec.height, codec.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            container.mux(stream.encode(frame.reformat(format="yuv420p", dst_colorspace="ITU709")))
        container.mux(stream.encode())
