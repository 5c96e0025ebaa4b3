"""Writes small video files with chosen colour tags, geometry and timestamps."""

from fractions import Fraction

import av
import numpy as np

# The upper left 2 x 2 block of the track header's matrix, for each of the eight orientations.
DISPLAY_MATRICES = [
    matrix for x in (1, -1) for y in (1, -1) for matrix in (((x, 0), (0, y)), ((0, x), (y, 0)))
]


def make_gradient(height=48, width=64):
    """Return uint8 RGB in which red increases with x and green with y."""
    y, x = np.indices((height, width))
    return np.dstack([30 + 3 * x, 30 + 3 * y, np.full(x.shape, 120)]).astype(np.uint8)


def encode_video(path, frames, times_ms=None, codec="libx264rgb", options=None, **properties):
    """Encode `frames`, av.VideoFrames or RGB arrays, losslessly to `path`.

    `properties` are set on the codec context.
    """
    frames = [
        av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")
        if isinstance(frame, np.ndarray)
        else frame
        for frame in frames
    ]
    time_base = Fraction(1, 1000)
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25, {"qp": "0"} if options is None else options)
        defaults = {"pix_fmt": frames[0].format.name, "time_base": time_base}
        size = {"width": frames[0].width, "height": frames[0].height}
        for name, value in (defaults | size | properties).items():
            setattr(stream.codec_context, name, value)
        for index, frame in enumerate(frames):
            frame.pts, frame.time_base = times_ms[index] if times_ms else 40 * index, time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def set_display_matrix(path, matrix):
    """Write `matrix` to the version 0 track header (ISO 14496-12) of the MP4 or MOV at `path`."""
    content = bytearray(path.read_bytes())
    offset = content.index(b"tkhd") + 44
    values = np.array([*matrix[0], 0, *matrix[1]]) * 65536
    content[offset : offset + 20] = values.astype(">i4").tobytes()
    path.write_bytes(content)


def apply_display_matrix(image, matrix):
    """Return `image` with each pixel moved to (x, y) times `matrix`, as the standard specifies."""
    y, x = np.indices(image.shape[:2])
    positions = np.dstack([x, y]) @ np.array(matrix)
    positions -= positions.min((0, 1))
    displayed = np.zeros((*(positions.max((0, 1))[::-1] + 1), 3), image.dtype)
    displayed[positions[..., 1], positions[..., 0]] = image
    return displayed
