"""Splat files, video and atomic writes."""

import errno
import os

import av
import gsply
import numpy as np
import pytest
import torch
from support.scenes import create_random_splat

from gsvton_core.errors import TryOnError
from gsvton_core.io.media.video_writer import write_video
from gsvton_core.io.splat.ply import write_ply
from gsvton_core.io.splat.splat_file import read_splat
from gsvton_core.storage.atomic_write import open_staging_directory, write_atomically


@pytest.mark.parametrize("degree", range(4))
def test_splat_round_trips_through_ply(tmp_path, runtime, degree):
    splat = create_random_splat(degree=degree)
    write_ply(tmp_path / "a.ply", splat)
    torch.testing.assert_close(
        read_splat(tmp_path / "a.ply", runtime).get_tensors(), splat.get_tensors()
    )


def test_inria_ply_matches_gsply(data_directory, runtime):
    path = data_directory / "splats" / "inria_iter7000.ply"
    actual, expected = read_splat(path, runtime), gsply.plyread(path)
    assert actual.degree == 3
    assert np.array_equal(actual.harmonics[:, 1:], expected.shN)
    assert np.allclose(actual.scales.log(), expected.scales, atol=1e-5)


def test_compressed_ply_retains_fully_opaque_gaussians(data_directory, runtime):
    assert (
        len(read_splat(data_directory / "splats" / "person_biker.compressed.ply", runtime))
        == 152_746
    )


def test_extra_column_and_infinities_are_accepted_and_nan_rows_are_dropped(tmp_path, runtime):
    names = "x y z f_dc_0 f_dc_1 f_dc_2 opacity scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3"
    table = np.ones(3, [("label", "u1"), *((name, "<f4") for name in names.split())])
    table["x"], table["opacity"], table["scale_0"] = (5, np.nan, 7), np.inf, -np.inf
    columns = "".join(f"property float {name}\n" for name in names.split())
    header = (
        f"ply\nformat binary_little_endian 1.0\nelement vertex 3\nproperty uchar label\n{columns}"
    )
    (tmp_path / "a.ply").write_bytes(f"{header}end_header\n".encode() + table.tobytes())
    splat = read_splat(tmp_path / "a.ply", runtime)
    assert splat.positions[:, 0].tolist() == [5, 7]
    assert splat.opacities.tolist() == [1, 1]
    assert "left out 1 " in runtime.notices[0]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda content: content[:-1], "a.ply is truncated"),
        (lambda content: content[:120], "header is truncated"),
        (lambda content: b"", "a.ply is not a Gaussian splat"),
        (lambda content: content.replace(b"opacity", b"quality"), "no column opacity"),
        (lambda content: content.replace(b"vertex 120", b"vertex 99999999999"), "truncated"),
        (lambda content: content.replace(b"vertex 120", b"vertex 0"), "no usable Gaussians"),
    ],
)
def test_corrupted_ply_is_rejected_with_specific_message(tmp_path, runtime, corrupt, message):
    path = tmp_path / "a.ply"
    write_ply(path, create_random_splat())
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(TryOnError, match=message):
        read_splat(path, runtime)


def test_video_preserves_frame_count_and_colours(tmp_path):
    red_frame = np.full((64, 48, 3), (200, 40, 30), np.uint8)
    write_video(tmp_path / "a.mp4", [red_frame] * 5, 24)
    with av.open(tmp_path / "a.mp4") as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert len(frames) == 5
    assert np.abs(np.array(frames, int) - red_frame).max() <= 3


def test_interrupted_write_preserves_existing_files_and_removes_temp_files(tmp_path):
    (tmp_path / "a.txt").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "a.txt") as temp_path:
        temp_path.write_text("half")
        raise KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt), open_staging_directory(tmp_path) as staging:
        (staging / "a.txt").write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "earlier")]


@pytest.mark.parametrize("error_code", [errno.ENOSPC, errno.ENOMEM, errno.EACCES])
def test_write_error_reports_its_errno(tmp_path, error_code):
    with (
        pytest.raises(OSError, match=os.strerror(error_code)) as exc_info,
        write_atomically(tmp_path / "a"),
    ):
        raise OSError(error_code, os.strerror(error_code))
    assert ("disk" in str(exc_info.value)) == (error_code == errno.ENOSPC)
