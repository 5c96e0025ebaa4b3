"""Runs FFmpeg filters on decoded frames: deinterlacing, and safe access to side data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from av import VideoFrame

# Values of FFmpeg's AVFrameSideDataType, which has about 32 members.
DISPLAY_MATRIX, DOLBY_VISION_RPU = 6, 23
_SIDE_DATA_TYPE_COUNT = 64


def deinterlace_frames(frames: Iterator[VideoFrame]) -> Iterator[VideoFrame]:
    """Yield one progressive frame for each of `frames`."""
    if (first_frame := next(frames, None)) is None:
        return
    if first_frame.interlaced_frame:
        yield from _filter_frames(
            first_frame, frames, [("bwdif", "mode=send_frame:deint=interlaced")]
        )
    else:
        yield from chain([first_frame], frames)


def read_side_data(frame: VideoFrame, side_data_type: int) -> bytes | None:
    """Return the side data of `side_data_type` in `frame`, or None.

    The other types are removed from a copy first. PyAV's `side_data` fails on a type that it does
    not know, and frees the metadata of an entry that has some, such as an ICC profile.
    """
    deletions = [
        ("sidedata", f"mode=delete:type={other_type}")
        for other_type in range(_SIDE_DATA_TYPE_COUNT)
        if other_type != side_data_type
    ]
    (stripped_frame,) = _filter_frames(frame, [], deletions)
    return bytes(stripped_frame.side_data[0]) if len(stripped_frame.side_data) else None


def _filter_frames(
    first_frame: VideoFrame,
    remaining_frames: Iterable[VideoFrame],
    filters: Sequence[tuple[str, str]],
) -> Iterator[VideoFrame]:
    import av.filter

    graph = av.filter.Graph()
    source = graph.add(
        "buffer",
        video_size=f"{first_frame.width}x{first_frame.height}",
        pix_fmt=first_frame.format.name,
        time_base=str(first_frame.time_base or 1),
        colorspace=str(int(first_frame.colorspace)),
        range=str(int(first_frame.color_range)),
    )
    graph.link_nodes(source, *(graph.add(*entry) for entry in filters), graph.add("buffersink"))
    graph.configure()
    for frame in chain([first_frame], remaining_frames, [None]):
        graph.vpush(frame)
        with suppress(av.error.BlockingIOError, av.error.EOFError):
            while True:
                yield graph.vpull()
