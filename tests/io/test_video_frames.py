"""Video frames are decoded as a player shows them."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageCms
from support.file_corruption import read_corrupted_copies
from support.video_files import (
    DISPLAY_MATRICES,
    apply_display_matrix,
    encode_video,
    make_gradient,
    set_display_matrix,
)

from gsvton_core.errors import TryOnError
from gsvton_core.io.media.video_display import DisplayTransform
from gsvton_core.io.media.video_frames import Video
from gsvton_core.pipeline.capture import is_video, open_capture
from gsvton_core.storage import input_limits
from gsvton_core.storage.read_scope import ReadScope

HLG, PQ, BT709, BT2020, DISPLAY_P3, UNSPECIFIED = 18, 16, 1, 9, 12, 2  # ITU-T H.273
LIMITED_RANGE, FULL_RANGE = 1, 2
SRGB_COLOURS = [(255, 255, 255), (118, 118, 118), (200, 40, 40), (60, 160, 70), (40, 60, 190)]
# SRGB_COLOURS as 10-bit Y'CbCr, converted by FFmpeg's zscale filter with white at 203 nits.
ZSCALE_CODES = {
    (HLG, LIMITED_RANGE, BT2020): [
        (721, 512, 512),
        (447, 512, 512),
        (367, 434, 675),
        (501, 414, 441),
        (302, 708, 498),
    ],
    (HLG, FULL_RANGE, BT2020): [
        (767, 512, 512),
        (447, 512, 512),
        (354, 423, 698),
        (510, 400, 431),
        (278, 736, 496),
    ],
    (PQ, LIMITED_RANGE, BT2020): [
        (573, 512, 512),
        (424, 512, 512),
        (375, 468, 588),
        (450, 467, 483),
        (337, 603, 506),
    ],
    (PQ, FULL_RANGE, BT2020): [
        (594, 512, 512),
        (421, 512, 512),
        (363, 462, 598),
        (451, 461, 478),
        (319, 616, 505),
    ],
    (BT709, LIMITED_RANGE, DISPLAY_P3): [
        (940, 512, 512),
        (469, 512, 512),
        (371, 437, 738),
        (528, 411, 402),
        (280, 736, 468),
    ],
}


def read_frames(path, runtime, **window):
    with path.open("rb") as file:
        frames = Video(path.name, file, **window).select_frames(100, runtime)
        return np.array([np.asarray(image) for _, image in frames], int)


def encode_patches(path, frames_codes, transfer, colour_range=LIMITED_RANGE, primaries=BT2020):
    """Write a video to `path`, with one row of 16 x 16 patches per frame.

    `frames_codes` holds each frame's 10-bit Y'CbCr codes.
    """
    frames = []
    for codes in frames_codes:
        planes = np.array(codes, np.uint16).T[:, None].repeat(16, 1).repeat(16, 2)
        frames.append(frame := av.VideoFrame(planes.shape[2], 16, "yuv420p10le"))
        for plane, values, step in zip(frame.planes, planes, (1, 2, 2), strict=True):
            rows = np.frombuffer(plane, np.uint16).reshape(plane.height, -1)
            rows[:, : plane.width] = values[::step, ::step]
        frame.color_range, frame.colorspace = colour_range, BT2020
    tags = {"color_trc": transfer, "color_primaries": primaries, "color_range": colour_range}
    return encode_video(path, frames, codec="libx264", colorspace=BT2020, **tags)


@pytest.mark.parametrize(("transfer", "colour_range", "primaries"), ZSCALE_CODES)
def test_hdr_and_wide_gamut_match_the_srgb_source(
    tmp_path, runtime, transfer, colour_range, primaries
):
    codes = ZSCALE_CODES[transfer, colour_range, primaries]
    path = encode_patches(tmp_path / "a.mov", [codes], transfer, colour_range, primaries)
    assert np.abs(read_frames(path, runtime)[0, 8, 8::16] - SRGB_COLOURS).max() <= 3


@pytest.mark.parametrize(("transfer", "peak_code"), [(HLG, 940), (PQ, 723)])
def test_highlights_keep_detail_under_one_tone_curve(tmp_path, runtime, transfer, peak_code):
    white, grey = ZSCALE_CODES[transfer, LIMITED_RANGE, BT2020][:2]
    highlights = [(code, 512, 512) for code in ((2 * white[0] + peak_code) // 3, peak_code)]
    codes = [[grey, white, *highlights], [grey, white, grey, grey]]
    frames = read_frames(encode_patches(tmp_path / "a.mov", codes, transfer), runtime)
    bright, dim = frames[:, 8, 8::16, 1]
    assert bright[0] == pytest.approx(118, abs=2) and bright[3] == 255
    assert bright[1] > 220 and np.diff(bright).min() >= 5
    assert np.array_equal(bright[:2], dim[:2])


def test_iphone_dolby_vision_clip_decodes_upright_and_is_rejected_as_too_short(
    data_directory, runtime
):
    path = data_directory / "regressions/video/iphone_hlg_rotated.MOV"
    frames = read_frames(path, runtime)
    assert frames.shape == (4, 1280, 720, 3)
    sky, roof = frames[:, :700], frames[:, 950:]
    assert sky.mean() > roof.mean() + 50 and (sky.min(-1) == 255).mean() < 0.01
    with pytest.raises(TryOnError, match=r"only 4 .* round the person"):
        open_capture(path, ReadScope(), runtime)


def test_dolby_vision_without_a_tagged_base_layer_is_refused(data_directory):
    with av.open(data_directory / "regressions/video/iphone_hlg_rotated.MOV") as container:
        frame = next(container.decode(video=0))
        stream = container.streams.video[0]
        stream.codec_context.color_trc = UNSPECIFIED
        with pytest.raises(TryOnError, match="profile 5"):
            DisplayTransform.from_first_frame("a.mov", stream, frame, None)


@pytest.mark.parametrize("matrix", DISPLAY_MATRICES)
def test_display_matrix_applies_before_the_crop(tmp_path, runtime, matrix):
    set_display_matrix(path := encode_video(tmp_path / "a.mp4", [make_gradient()]), matrix)
    expected = apply_display_matrix(make_gradient(), matrix)
    assert np.array_equal(read_frames(path, runtime)[0], expected)
    assert np.array_equal(
        read_frames(path, runtime, crop=(4, 10, 30, 20))[0], expected[10:30, 4:34]
    )


@pytest.mark.parametrize(
    ("sample_aspect", "matrix", "crop", "expected_size"),
    [
        (Fraction(2), ((1, 0), (0, 1)), None, (48, 128)),
        (Fraction(1, 2), ((1, 0), (0, 1)), None, (96, 64)),
        (Fraction(2), ((0, 1), (-1, 0)), None, (128, 48)),
        (Fraction(2), ((0, 1), (-1, 0)), (0, 0, 20, 30), (60, 20)),
    ],
)
def test_non_square_pixels_are_stretched(
    tmp_path, runtime, sample_aspect, matrix, crop, expected_size
):
    path = encode_video(tmp_path / "a.mp4", [make_gradient()], sample_aspect_ratio=sample_aspect)
    set_display_matrix(path, matrix)
    assert read_frames(path, runtime, crop=crop).shape[1:3] == expected_size


def test_anamorphic_clip_has_its_display_aspect_ratio(data_directory, runtime):
    frames = read_frames(data_directory / "regressions/video/non_square_pixels.mp4", runtime)
    assert frames.shape[2] / frames.shape[1] == pytest.approx(16 / 9, abs=0.005)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_variable_frame_rate_is_trimmed_by_timestamp(tmp_path, runtime, monkeypatch, suffix):
    times_ms = [0, 20, 40, 100, 200, 300, 900, 920, 60_000]
    frames = [np.full((16, 16, 3), index, np.uint8) for index in range(len(times_ms))]
    path = encode_video(tmp_path / f"a{suffix}", frames, times_ms)
    monkeypatch.setitem(input_limits.MAX_COUNTS, "frames", len(frames))
    assert read_frames(path, runtime)[:, 0, 0, 0].tolist() == list(range(len(frames)))
    assert read_frames(path, runtime, start=0.3)[:, 0, 0, 0].tolist() == [5, 6, 7, 8]
    with pytest.raises(TryOnError, match="no frame in its trim window"):
        read_frames(path, runtime, start=2, duration=1)

    monkeypatch.setitem(input_limits.MAX_COUNTS, "frames", len(frames) - 1)
    assert read_frames(path, runtime, start=0.1, duration=0.2)[:, 0, 0, 0].tolist() == [3, 4]
    runtime.stages.clear()
    with pytest.raises(TryOnError, match="9 frames, and the limit is 8"):
        read_frames(path, runtime)
    assert "Choosing frames" not in runtime.stages


def test_animated_gif_keeps_its_colours_and_transparency(tmp_path, runtime):
    frames = np.zeros((3, 20, 30, 4), np.uint8)
    for index, frame in enumerate(frames):
        frame[5:15, 8 * index : 8 * index + 10] = 200, 60 * index, 30, 255
    first, *others = map(Image.fromarray, frames)
    first.save(path := tmp_path / "a.gif", append_images=others, duration=50, disposal=2, loop=0)
    decoded = read_frames(path, runtime)
    assert is_video(path) and np.array_equal(decoded * (decoded[..., 3:] > 0), frames)
    read_corrupted_copies(path, lambda: read_frames(path, runtime), 40)


def test_interlaced_video_has_no_combing(tmp_path, runtime):
    frames = np.zeros((4, 64, 128, 3), np.uint8)
    for index, frame in enumerate(frames):
        for field in 0, 1:
            frame[field::2, : 16 + 24 * index + 12 * field] = 200
    path = encode_video(tmp_path / "a.mp4", frames, options={"qp": "1", "x264-params": "tff=1"})
    decoded = read_frames(path, runtime)
    assert len(decoded) == 4 and np.abs(np.diff(decoded[1:3, 4:-4], axis=1)).mean() < 1


def test_side_data_with_metadata_is_left_intact(tmp_path, runtime):
    """Decoding preserves side data that has a metadata dictionary.

    FFmpeg attaches a PNG frame's ICC profile in that form.
    """
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(make_gradient()).save(tmp_path / "a.png", icc_profile=profile)
    with av.open(tmp_path / "a.png") as source, av.open(tmp_path / "a.mov", "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        packet = next(source.demux())
        packet.stream = stream
        target.mux(packet)
    assert np.array_equal(read_frames(tmp_path / "a.mov", runtime)[0], make_gradient())


def test_digest_covers_content_trim_and_crop(tmp_path):
    first, second = (
        encode_video(tmp_path / f"{count}.mp4", [make_gradient()] * count) for count in (1, 2)
    )
    with first.open("rb") as file, second.open("rb") as other_file:
        videos = [
            Video("a", file),
            Video("a", other_file),
            Video("a", file, start=1),
            Video("a", file, duration=1),
            Video("a", file, crop=(0, 0, 8, 8)),
            Video("a", file, crop=(2, 0, 8, 8)),
        ]
        assert len({video.digest for video in videos}) == len(videos)
        assert Video("renamed", file, 0, 0).digest == videos[0].digest
