"""Splat file formats: real files, round trips, corruption, input limits and export size."""

import gzip
import json
import shutil
import struct
import zipfile

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from support.file_corruption import read_corrupted_copies
from support.scenes import create_asymmetric_camera, create_random_splat
from support.splat_files import compute_covariances

from gsvton_core.cli.main import main
from gsvton_core.drape.drape import drape_garment
from gsvton_core.errors import TryOnError
from gsvton_core.io.splat.splat_file import read_splat, write_splat
from gsvton_core.io.splat.stored_splat import StoredSplat
from gsvton_core.pipeline.export import compute_splat_psnr, export_splat
from gsvton_core.render import render_image
from gsvton_core.storage.read_scope import ReadScope

SOG_DIRECTORY = "splats/playbot_sog_unbundled"
TRAIN_STEM = "fixtures_metalsplatter/test-splat.3-points-from-train"
EXPECTED_COUNTS = {
    "fixtures_jsplat_unit_cube_ascii.ply": 20,
    "inria_iter7000.ply": 9080,
    "person_biker.compressed.ply": 152_746,
    "person_biker.spz": 152_746,
    **{f"{TRAIN_STEM}.{suffix}": 3 for suffix in ("ply", "splat", "spz")},
    **{
        f"fixtures_splat_transform/minimal{suffix}": 4
        for suffix in ("-v2.spz", "-v3.spz", "-v4.spz", ".splat")
    },
}
EXPECTED_ERRORS = {
    "fixtures_splat_transform/minimal-raw.spz": "versions 2 and 3 in gzip",
    "fixtures_splat_transform/minimal.ksplat": "not in a supported splat format",
}


def write_dot_splat(path, splat):
    rows = np.zeros(len(splat), [("floats", "<f4", 6), ("bytes", "u1", 8)])
    rows["floats"] = np.hstack([splat.positions, splat.scales])
    rgba = np.column_stack([splat.base_colours, splat.opacities]) * 255
    rows["bytes"] = np.hstack([rgba, splat.wxyz.numpy() * 128 + 128]).round().clip(0, 255)
    rows.tofile(path)


def write_text_ply(path, splat):
    stored = StoredSplat.from_splat(splat.with_degree(0))
    names = "x y z scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3 opacity f_dc_0 f_dc_1 f_dc_2"
    columns = "".join(f"property double {name}\n" for name in names.split())
    header = f"ply\nformat ascii 1.0\nelement vertex {len(splat)}\n{columns}end_header"
    table = np.column_stack([*stored[:4], stored.harmonics[:, 0]])
    np.savetxt(path, table, header=header, comments="")


WRITERS = {
    "a.ply": write_splat,
    "a.compressed.ply": write_splat,
    "a.spz": write_splat,
    "text.ply": write_text_ply,
    "a.splat": write_dot_splat,
}


def test_every_real_file_is_read_or_rejected_with_its_cause(data_directory, runtime):
    directory = data_directory / "splats"
    files = {path.relative_to(directory).as_posix() for path in directory.rglob("*.*")}
    assert {name for name in files if "playbot" not in name} == {*EXPECTED_COUNTS, *EXPECTED_ERRORS}
    assert {
        name: len(read_splat(directory / name, runtime)) for name in EXPECTED_COUNTS
    } == EXPECTED_COUNTS
    for name, expected_error in EXPECTED_ERRORS.items():
        with pytest.raises(TryOnError, match=expected_error):
            read_splat(directory / name, runtime)


def test_same_splat_decodes_equally_across_formats(data_directory, runtime):
    def read_fixture(name):
        return read_splat(data_directory / "splats" / name, runtime)

    assert (
        compute_splat_psnr(
            read_fixture("person_biker.compressed.ply"), read_fixture("person_biker.spz")
        )
        > 40
    )
    reference = read_fixture(f"{TRAIN_STEM}.ply")
    for other in read_fixture(f"{TRAIN_STEM}.spz"), read_fixture(f"{TRAIN_STEM}.splat"):
        assert np.allclose(other.positions, reference.positions, atol=1e-3)
        assert np.allclose(
            compute_covariances(other),
            compute_covariances(reference),
            atol=0.08 * compute_covariances(reference).max(),
        )
    # Written by another program, so it verifies that the harmonics rotate with the axes.
    actual, expected = (
        read_fixture(f"{TRAIN_STEM}.spz").harmonics[:, 1:],
        reference.harmonics[:, 1:],
    )
    assert (actual - expected).abs().max() < 0.07 < expected.abs().max()


def test_sog_is_read_from_directory_meta_file_and_zip(data_directory, tmp_path, runtime):
    with zipfile.ZipFile(tmp_path / "a.SOG", "w") as archive:
        for path in (data_directory / SOG_DIRECTORY).iterdir():
            archive.write(path, path.name)
    splats = [
        read_splat(p, runtime)
        for p in (
            data_directory / SOG_DIRECTORY,
            data_directory / SOG_DIRECTORY / "meta.json",
            tmp_path / "a.SOG",
        )
    ]
    assert len(splats[0]) == 8406 and len({splat.digest for splat in splats}) == 1
    assert splats[0].positions[:, 1].min() < -1, "the robot stands above its lawn"
    read_corrupted_copies(tmp_path / "a.SOG", lambda: read_splat(tmp_path / "a.SOG", runtime), 24)


def test_corrupt_sog_directory_is_rejected(data_directory, tmp_path, runtime):
    directory = shutil.copytree(
        data_directory / SOG_DIRECTORY, tmp_path / "input/bot", copy_function=shutil.copyfile
    )
    for name in "meta.json", "quats.webp":
        read_corrupted_copies(directory / name, lambda: read_splat(directory, runtime), 24)
    shutil.copy(directory / "quats.webp", tmp_path / "private.webp")
    meta = json.loads((directory / "meta.json").read_text())
    for overrides, message in (
        ({"quats": {"files": ["../../private.webp"]}}, "outside the directories"),
        ({"count": 10**9}, "the limit is"),
        ({"count": 10**6}, "too small"),
        ({"scales": meta["scales"] | {"codebook": [0]}}, "codebook"),
    ):
        (directory / "meta.json").write_text(json.dumps(meta | overrides))
        with pytest.raises(TryOnError, match=message):
            read_splat(directory, runtime, ReadScope((tmp_path / "input",)))


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("seed", range(8))
def test_round_trip_preserves_splat_within_tolerance(tmp_path, runtime, name, seed):
    count = int(np.random.default_rng(seed).choice([1, 255, 256, 257, 700]))
    splat = create_random_splat(count, seed % 4, seed, spread=(0.6, 40)[seed // 4])
    splat.harmonics.clamp_(-0.95, 0.95)
    WRITERS[name](tmp_path / name, splat)
    loaded = read_splat(tmp_path / name, runtime)
    loaded = loaded.select(KDTree(loaded.positions).query(splat.positions)[1])
    assert np.allclose(loaded.positions, splat.positions, atol=(0.004, 0.3)[seed // 4])
    assert np.allclose(loaded.opacities, splat.opacities, atol=0.005)
    assert np.allclose(loaded.harmonics, splat.with_degree(loaded.degree).harmonics, atol=0.035)
    assert loaded.degree == (splat.degree if WRITERS[name] is write_splat else 0)
    error = np.abs(compute_covariances(loaded) - compute_covariances(splat)).max((1, 2))
    assert (error < 0.08 * splat.scales.numpy().max(1) ** 2).all()


@pytest.mark.parametrize("name", WRITERS)
def test_corrupt_file_raises_error_or_yields_finite_splat(tmp_path, runtime, name):
    WRITERS[name](path := tmp_path / name, create_random_splat(300, 1))
    for splat in read_corrupted_copies(path, lambda: read_splat(path, runtime)):
        assert all(tensor.isfinite().all() for tensor in splat.get_tensors().values())
        render_image(splat, create_asymmetric_camera(), (0, 0, 0))


@pytest.mark.parametrize("name", ["a.ply", "a.compressed.ply", "a.spz", "text.ply"])
def test_truncated_file_is_rejected(tmp_path, runtime, name):
    WRITERS[name](path := tmp_path / name, create_random_splat(300, 1))
    content = path.read_bytes()
    for length in np.random.default_rng(0).integers(len(content) - 30, size=30):
        path.write_bytes(content[:length])
        with pytest.raises(TryOnError, match=name):
            read_splat(path, runtime)


def test_oversized_header_count_and_gzip_bomb_are_rejected(tmp_path, runtime):
    for count, padding, message in (2**31, 0, "the limit is 30,000,000"), (1, 1 << 24, "far more"):
        header = struct.pack("<4sIIBBBB", b"NGSP", 3, count, 0, 12, 0, 0)
        (tmp_path / "a.spz").write_bytes(gzip.compress(header + bytes(padding)))
        with pytest.raises(TryOnError, match=message):
            read_splat(tmp_path / "a.spz", runtime)


@pytest.mark.slow
def test_export_meets_size_limit_with_higher_psnr_than_subsampling(
    tmp_path, runtime, mannequin_subject, garment
):
    splat = drape_garment(mannequin_subject, garment, runtime).splat
    result = export_splat(tmp_path / "a.spz", splat, runtime, megabytes=0.8)
    assert 0.7e6 < (tmp_path / "a.spz").stat().st_size <= 0.8e6
    assert result.splat.digest == read_splat(tmp_path / "a.spz", runtime).digest
    subsampled = splat.select(torch.randperm(len(splat))[: len(result.splat)])
    assert (score := compute_splat_psnr(splat, result.splat)) > compute_splat_psnr(
        splat, subsampled
    ) + 3
    assert f"{score:.1f} dB" in result.report
    with pytest.raises(TryOnError, match="cannot fit"):
        export_splat(tmp_path / "a.spz", splat, runtime, megabytes=0.001)
    assert [path.stat().st_size > 0.7e6 for path in tmp_path.glob("*.spz")] == [True]


def test_convert_command_writes_output_and_validates_its_path(tmp_path, runtime, capsys):
    write_splat(source := tmp_path / "人 a.PLY", create_random_splat(2000))
    assert main(["convert", str(source), str(tmp_path / "b.compressed.ply")]) == 0
    assert "dB PSNR" in capsys.readouterr().out
    assert len(read_splat(tmp_path / "b.compressed.ply", runtime)) == 2000
    for output_path, message in (source, "is an input"), (tmp_path / "b.obj", "must end in"):
        assert main(["convert", str(source), str(output_path)]) == 1
        assert message in capsys.readouterr().err
