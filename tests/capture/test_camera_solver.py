"""Videos and unposed photos: keyframe selection, camera solving and its error messages."""

import socket

import av
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFilter
from scipy import ndimage
from support.file_corruption import read_corrupted_copies
from support.scenes import CancelledError

from gsvton_core.capture.capture_directory import read_cameras, read_capture
from gsvton_core.capture.colmap_solver import solve_cameras
from gsvton_core.errors import TryOnError
from gsvton_core.io.media.image_file import read_image
from gsvton_core.io.media.video_frames import Video
from gsvton_core.io.media.video_writer import write_video
from gsvton_core.pipeline.capture import open_capture, solve_image_capture
from gsvton_core.pipeline.subject_preparation import locate_person
from gsvton_core.scene.coverage import Coverage
from gsvton_core.scene.orbit import build_orbit_cameras
from gsvton_core.storage.read_scope import ReadScope

UNRESTRICTED_SCOPE = ReadScope()


def create_noise_texture(height, width):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(height, width)), 3)
    return np.dstack([(128 + 900 * noise).clip(0, 255).astype(np.uint8)] * 3)


def read_keyframes(path, count, runtime, *trim):
    with path.open("rb") as file:
        return dict(Video(path.name, file, *trim).select_frames(count, runtime))


@pytest.fixture(scope="module")
def arc_frames(data_directory):
    with av.open(data_directory / "captures/man_olive_tshirt_arc.mp4") as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


def test_keyframe_selection_skips_blurred_and_static_frames(tmp_path, runtime):
    scene, x_offsets = create_noise_texture(120, 600), [0] * 60 + list(range(0, 360, 6))
    frames = [Image.fromarray(scene[:, x : x + 160]) for x in x_offsets]
    frames = [
        frame if index % 3 == 0 else frame.filter(ImageFilter.BoxBlur(1))
        for index, frame in enumerate(frames)
    ]
    write_video(tmp_path / "a.mp4", map(np.asarray, frames), 30)
    frame_indices = np.array(
        [int(name[6:]) for name in read_keyframes(tmp_path / "a.mp4", 12, runtime)]
    )
    assert (
        len(frame_indices) == 12
        and (frame_indices % 3 == 0).all()
        and (frame_indices < 60).sum() <= 3
    )
    assert len(read_keyframes(tmp_path / "a.mp4", 100, runtime, 1.0, 0.5)) == 15


def test_corrupt_video_raises_error_or_yields_frames(tmp_path, runtime):
    write_video(path := tmp_path / "a.mp4", [create_noise_texture(48, 64)] * 6, 30)
    read_corrupted_copies(path, lambda: read_keyframes(path, 3, runtime))


def test_playlist_with_video_suffix_opens_no_external_resource(tmp_path, runtime):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        write_video(tmp_path / "private.mp4", [create_noise_texture(48, 64)] * 2, 30)
        for text in (
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n",
            "ffconcat version 1.0\nfile private.mp4\n",
        ):
            (tmp_path / "a.mp4").write_text(text)
            with pytest.raises(TryOnError, match="cannot be read as a video"):
                open_capture(tmp_path / "a.mp4", UNRESTRICTED_SCOPE, runtime)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_static_camera_with_rotating_person_is_rejected(data_directory, runtime):
    background, frames = create_noise_texture(768, 512), []
    for path in sorted((data_directory / "captures/nathan/images").iterdir())[:12]:
        person_mask = np.asarray(Image.open(path.parents[1] / "labels" / f"{path.stem}.png")) > 0
        frames.append(np.where(person_mask[..., None], read_image(path)[..., :3], background))
    with pytest.raises(TryOnError, match=r"camera stands still.*do not turn"):
        solve_image_capture(frames, 48, runtime)
    assert not list(runtime.cache_directory.glob("*"))


def test_too_few_or_blank_images_raise_error_with_advice(runtime):
    blank = [np.full((64, 64, 3), 20 * index, np.uint8) for index in range(10)]
    for images, message in (blank[:3], "only 3"), (blank, "None of the 10"):
        with pytest.raises(TryOnError, match=f"{message}.*Walk slowly"):
            solve_image_capture(images, 48, runtime)


def test_short_camera_arc_is_rejected(arc_frames, runtime_with_weights):
    with pytest.raises(TryOnError, match=r"Placed 10 of 10 .* cover \d+ degrees.*A fit needs"):
        solve_image_capture(arc_frames[20:40:2], 48, runtime_with_weights)


def test_cancelled_solve_writes_no_cache_entry(arc_frames, runtime):
    runtime.cancel_at, runtime.cancel_after = "Finding features", 0
    with pytest.raises(CancelledError):
        solve_image_capture(arc_frames[::10], 48, runtime)
    assert not list(runtime.cache_directory.glob("*"))


def test_off_centre_crop_keeps_the_principal_point(data_directory, tmp_path, runtime):
    with (data_directory / "captures/man_olive_tshirt_arc.mp4").open("rb") as file:
        video = Video("arc", file, duration=1.5, crop=(100, 60, 360, 480))
        solve_cameras(tmp_path, "arc", video.select_frames(9, runtime), runtime)
    (view, *_) = read_capture(tmp_path, UNRESTRICTED_SCOPE)
    assert (view.camera.cx, view.camera.cy) == pytest.approx((300 - 100, 500 - 60), abs=5)


def test_unposed_phone_photos_are_solved_and_cached(arc_frames, tmp_path, runtime_with_weights):
    (directory := tmp_path / "撮影 1").mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for index, frame in enumerate(arc_frames[:66:5]):
        image = Image.fromarray(np.rot90(frame))
        image = image.resize((800, 480)) if index % 4 == 3 else image
        suffix = ("JPG", "webp")[index % 2]
        image.save(directory / f"写真 {index:02}.{suffix}", exif=exif, quality=95)
    for ignored_name in ".DS_Store", "._写真 00.JPG", "notes.txt":
        (directory / ignored_name).write_bytes(b"\0")
    capture = open_capture(directory, UNRESTRICTED_SCOPE, runtime_with_weights)
    assert "Placed 14 of 14" in capture.report and capture.report in runtime_with_weights.notices
    assert capture.views.views[0].name == "写真 00.jpg"
    assert locate_person(capture.views, runtime_with_weights).coverage.sweep == pytest.approx(
        62, abs=8
    )

    runtime_with_weights.stages.clear()
    assert (
        open_capture(directory, UNRESTRICTED_SCOPE, runtime_with_weights).views.digest
        == capture.views.digest
    )
    assert not runtime_with_weights.stages
    (cache_entry,) = runtime_with_weights.cache_directory.glob("*/capture-*")
    assert len(read_cameras(cache_entry, UNRESTRICTED_SCOPE).entries) == 14


@pytest.mark.parametrize(("first_yaw", "last_yaw"), [(-30, 35), (20, 100), (130, 250), (-120, 120)])
def test_turntable_stays_within_captured_arc(first_yaw, last_yaw):
    cameras = build_orbit_cameras(
        np.eye(3) - 0.5, [(yaw, 5) for yaw in np.linspace(first_yaw, last_yaw, 9)], 64, 64
    )
    coverage = Coverage.from_cameras(cameras, np.zeros(3))
    yaws = (np.array(coverage.compute_turntable_angles(72))[:, 0] - first_yaw + 1) % 360 - 1
    assert (yaws.min(), yaws.max()) == pytest.approx((0, last_yaw - first_yaw), abs=1)
    assert np.abs(yaws - np.roll(yaws, 1)).max() < 0.05 * (last_yaw - first_yaw)
