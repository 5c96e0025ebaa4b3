"""Splat files as other tools write them: versions, optional columns and declared transforms."""

import json
import struct

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from support.file_corruption import read_corrupted_copies
from support.scenes import create_asymmetric_camera, create_random_splat
from support.splat_files import (
    EXTENSION,
    compute_covariances,
    get_glb_attributes,
    get_ply_columns,
    write_glb,
    write_one_gaussian_sog,
    write_one_gaussian_spz,
    write_ply_columns,
)

from gsvton_core.errors import TryOnError
from gsvton_core.io.splat.ply_table import open_ply, select_columns
from gsvton_core.io.splat.splat_file import read_splat, write_splat
from gsvton_core.render import render_splat
from gsvton_core.scene.harmonics import evaluate_directional_basis
from gsvton_core.scene.similarity import Similarity, normalize_vectors

GLTF_TO_PLY = Similarity(np.diag([-1.0, -1.0, 1.0]), np.zeros(3))


@pytest.fixture
def regression_directory(data_directory):
    return data_directory / "regressions/splats"


def read_columns(path, *names):
    with open_ply(path, "a table") as ply:
        return select_columns(ply.read_vertices(), *names)


def assert_same_gaussians(actual, expected, tolerance=1e-4):
    assert len(actual) == len(expected)
    for name in "positions", "opacities", "harmonics":
        assert np.allclose(getattr(actual, name), getattr(expected, name), atol=tolerance), name
    errors = np.abs(compute_covariances(actual) - compute_covariances(expected)).max((1, 2))
    assert (errors < 2 * tolerance * expected.scales.numpy().max(1) ** 2).all()


@pytest.mark.parametrize(("name", "tolerance"), [("source_v3.sog", 0.03), ("source.glb", 1e-5)])
def test_converted_files_hold_the_source_gaussians(regression_directory, runtime, name, tolerance):
    source, splat = (read_splat(regression_directory / n, runtime) for n in ("source.ply", name))
    assert len(splat) == len(source)
    splat = splat.select(KDTree(splat.positions).query(source.positions)[1])
    assert_same_gaussians(splat, source, tolerance)
    assert not runtime.notices


def test_opacity_linear_is_the_opacity(regression_directory, runtime):
    path = regression_directory / "decimated_opacity_linear.ply"
    expected = read_columns(path, "opacity_linear")[:, 0]
    assert np.allclose(read_splat(path, runtime).opacities, expected.clip(0, 1), atol=1e-6)
    assert f"clamped {(expected > 1).sum()} opacities above 1" in runtime.notices[0]


def test_degree_4_is_read_as_degree_3_with_a_notice(regression_directory, tmp_path, runtime):
    assert read_splat(regression_directory / "degree_4.spz", runtime).degree == 3
    splat = create_random_splat(degree=0)
    rest = {f"f_rest_{index}": np.full(len(splat), index, np.float32) for index in range(72)}
    path = write_ply_columns(tmp_path / "a.ply", get_ply_columns(splat) | rest)
    expected = np.arange(72).reshape(3, 24).T[:15]
    assert np.array_equal(read_splat(path, runtime).harmonics[0, 1:], expected)
    assert ["degree 4 up to degree 3" in notice for notice in runtime.notices] == [True, True]


def test_2dgs_gaussians_are_flat(regression_directory, tmp_path, runtime):
    tagged_path = tmp_path / "a.ply"
    write_ply_columns(tagged_path, get_ply_columns(create_random_splat()), "SplatRenderMode: 2dgs")
    for path in regression_directory / "two_scales_2dgs.ply", tagged_path:
        scales = read_splat(path, runtime).scales.numpy()
        assert np.allclose(np.log(scales[:, :2]), read_columns(path, "scale_0", "scale_1"), 0, 1e-5)
        assert (scales[:, 2] < 0.01 * scales[:, :2].min(1)).all()


def test_rgb_columns_give_the_base_colour(regression_directory, runtime):
    path = regression_directory / "rgb_columns.ply"
    expected = (read_columns(path, "red", "green", "blue") / 255 - 0.5) / 0.28209
    assert np.allclose(read_splat(path, runtime).harmonics[:, 0], expected, atol=1e-4)


@pytest.mark.parametrize(("dtype", "maximum"), [("u2", 65535), ("f4", 255), ("f4", 1)])
def test_rgb_columns_of_other_types(tmp_path, runtime, dtype, maximum):
    splat = create_random_splat(degree=0)
    table = {name: c for name, c in get_ply_columns(splat).items() if not name.startswith("f_dc")}
    rgb = (splat.base_colours.numpy() * maximum).astype(dtype)
    table |= dict(zip(("red", "green", "blue"), rgb.T, strict=True))
    actual = read_splat(write_ply_columns(tmp_path / "a.ply", table), runtime)
    assert np.allclose(actual.base_colours, splat.base_colours, atol=1e-4)


def test_activated_values_are_reported_and_not_activated_again(regression_directory, runtime):
    path = regression_directory / "activated_values.ply"
    splat = read_splat(path, runtime)
    assert "scales and opacities are already activated" in runtime.notices[0]
    assert np.allclose(splat.scales, read_columns(path, "scale_0", "scale_1", "scale_2"))
    assert np.allclose(splat.opacities, read_columns(path, "opacity")[:, 0])


@pytest.mark.parametrize("activated", ["scales", "opacities"])
def test_one_activated_attribute_is_detected(tmp_path, runtime, activated):
    splat = create_random_splat(size=0.02)
    linear = {
        "scales": {f"scale_{axis}": splat.scales[:, axis].numpy() for axis in range(3)},
        "opacities": {"opacity": splat.opacities.numpy()},
    }
    path = write_ply_columns(tmp_path / "a.ply", get_ply_columns(splat) | linear[activated])
    assert_same_gaussians(read_splat(path, runtime), splat)
    assert f"its {activated} are already activated" in runtime.notices[0]


@pytest.mark.parametrize("opacity", [0.6, None])
def test_positive_log_scales_in_millimetres_are_not_taken_as_activated(tmp_path, runtime, opacity):
    splat = create_random_splat(spread=600, size=20)
    if opacity:
        splat.opacities.fill_(opacity)
    assert splat.scales.min() > 1
    write_splat(tmp_path / "a.ply", splat)
    assert_same_gaussians(read_splat(tmp_path / "a.ply", runtime), splat)
    assert not runtime.notices


def test_compressed_ply_without_colour_ranges(tmp_path, runtime):
    """A PLY from early SuperSplat, with 12 floats per chunk and colours in 0 to 1, is read."""
    limits = [
        f"{end}_{kind}{axis}" for kind in ("", "scale_") for end in ("min", "max") for axis in "xyz"
    ]
    packed = "position", "rotation", "scale", "color"
    lines = ["ply", "format binary_little_endian 1.0", "element chunk 1"]
    lines += [*(f"property float {name}" for name in limits), "element vertex 1"]
    lines += [*(f"property uint packed_{name}" for name in packed), "end_header\n"]
    chunk = struct.pack("<12f", 1, 2, 3, 4, 5, 6, -3, -3, -3, -1, -1, -1)
    vertex = struct.pack("<4I", 0, 0x1FF7FDFF, 0, 0xFF330066)
    (tmp_path / "a.ply").write_bytes("\n".join(lines).encode() + chunk + vertex)
    splat = read_splat(tmp_path / "a.ply", runtime)
    assert np.allclose(splat.positions, [1, 2, 3]) and np.allclose(splat.opacities, 0.4)
    assert np.allclose(splat.base_colours, [1, 0.2, 0], atol=1e-5)


@pytest.mark.parametrize(
    ("version", "degree", "label", "opacity"),
    [(1, 1, 70, 0.5), (2, 2, 300, 0.4), (3, 4, 5, 0.25), (3, 1, 70_000, 0.25)],
)
def test_each_sog_version(tmp_path, runtime, version, degree, label, opacity):
    splat = read_splat(write_one_gaussian_sog(tmp_path / "a", version, degree, label), runtime)
    assert np.allclose(splat.positions, [-2, 1, -2], atol=1e-5)
    assert np.allclose(splat.scales.log(), [-2, -1, 0], atol=1e-5)
    assert np.allclose(splat.opacities, opacity, atol=1e-5)
    wxyz = [0, 0, 0, 1] if version == 3 else [0, 0, 0.5**0.5, 0.5**0.5]
    assert np.allclose(splat.wxyz, wxyz, atol=0.01)
    codes = 100 + np.arange((min(degree, 3) + 1) ** 2 - 1)
    assert np.allclose(
        splat.harmonics[0], [[-2, -1, 3], *([c / 51 - 2] * 3 for c in codes)], 0, 1e-5
    )


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize(
    ("system", "position"), [(0, [1, -2, -3]), (6, [1, 2, 3]), (8, [1, -2, 3]), (12, [1, -3, 2])]
)
def test_spz_coordinate_system_extension(tmp_path, runtime, version, system, position):
    records = struct.pack("<IIQ", 0xADBE0002, 8, 0) + struct.pack("<III", 0xADBE0003, 4, system)
    splat = read_splat(write_one_gaussian_spz(tmp_path / "a.spz", version, records), runtime)
    assert np.allclose(splat.positions, position)
    if system == 6:
        assert np.allclose(splat.harmonics[0, 1:].ravel(), np.arange(100, 145) / 128 - 1, atol=1e-5)


def evaluate_directional_colour(splat, direction):
    return np.einsum("k,nkc->nc", evaluate_directional_basis(*direction), splat.harmonics[:, 1:])


@pytest.mark.parametrize("scale", [(2, 2, 2), (-2, 2, 2), (1, 3, 0.5)])
def test_glb_node_transforms_are_applied(tmp_path, runtime, scale):
    splat, rotation = create_random_splat(), Rotation.from_rotvec([0.3, -1.2, 0.7])
    parent = np.array([[1.0, 0, 0, 5], [0, 0, -1, 6], [0, 1, 0, 7], [0, 0, 0, 1]])
    child = {"rotation": rotation.as_quat().tolist(), "scale": scale, "translation": [1, 2, 3]}
    nodes = [{"matrix": parent.T.ravel().tolist(), "children": [1]}, {"mesh": 0, **child}]
    path = write_glb(tmp_path / "a.glb", get_glb_attributes(splat), nodes=nodes)
    actual = read_splat(path, runtime).apply_transform(GLTF_TO_PLY.compute_inverse())
    linear = parent[:3, :3] @ rotation.as_matrix() * scale
    assert np.allclose(actual.positions, splat.positions.numpy() @ linear.T + (6, 3, 9), atol=1e-4)
    assert np.allclose(
        compute_covariances(actual), linear @ compute_covariances(splat) @ linear.T, atol=1e-5
    )
    direction = normalize_vectors(np.array([0.2, -0.5, 0.8]))
    assert np.allclose(
        evaluate_directional_colour(actual, linear / np.abs(scale) @ direction),
        evaluate_directional_colour(splat, direction),
        atol=1e-4,
    )


def test_glb_instances_and_indices(tmp_path, runtime):
    splat, indices = create_random_splat(degree=1), [7, 3, 50]
    nodes = [
        {"mesh": 0},
        {"mesh": 0, "translation": [4, 0, 0]},
        {"mesh": 0, "scale": [0, 0, 0]},
        {"mesh": 0, "name": "in no scene"},
    ]
    path, scenes = tmp_path / "a.glb", [{"nodes": [0, 1, 2]}]
    write_glb(path, get_glb_attributes(splat), indices=indices, nodes=nodes, scenes=scenes)
    first = splat.select(np.array(indices))
    expected = first.concatenate(
        first.apply_transform(Similarity(np.eye(3), np.array([4.0, 0, 0])))
    )
    assert_same_gaussians(read_splat(path, runtime), expected.apply_transform(GLTF_TO_PLY))


@pytest.mark.parametrize("has_log_scales", [False, True])
def test_glb_draft_attributes(tmp_path, runtime, has_log_scales):
    splat = create_random_splat(degree=2)
    splat.harmonics.clamp_(-1.7, 1.7)
    attributes = get_glb_attributes(splat, prefix="_")
    del attributes["_OPACITY"], attributes["_SH_DEGREE_0_COEF_0"]
    rgba = np.column_stack([splat.base_colours, splat.opacities])
    attributes["COLOR_0"] = (rgba * 255).round().astype(np.uint8)
    attributes["_ROTATION"] = (attributes["_ROTATION"] * 32767).round().astype(np.int16)
    if has_log_scales:
        attributes["_SCALE"] = np.log(attributes["_SCALE"])
    actual = read_splat(write_glb(tmp_path / "a.glb", attributes), runtime)
    assert_same_gaussians(actual, splat.apply_transform(GLTF_TO_PLY), 0.008)
    assert len(runtime.notices) == has_log_scales


def test_glb_linear_colours_become_srgb(tmp_path, runtime):
    splat = create_random_splat(degree=1, spread=0.3)
    splat.harmonics[:, 1:] *= 0.05
    splat.harmonics[:, 0] = (torch.tensor([0.2140, 0.5225, 0.7874]) - 0.5) / 0.28209
    attributes = get_glb_attributes(
        splat.select(np.arange(1)).apply_transform(GLTF_TO_PLY.compute_inverse())
    )
    attributes[f"{EXTENSION}:OPACITY"][:] = 1
    images = []
    for colour_space in "lin_rec709_display", "srgb_rec709_display":
        path = write_glb(tmp_path / "a.glb", attributes, {"colorSpace": colour_space})
        frame = render_splat(
            read_splat(path, runtime), create_asymmetric_camera(), background=(0, 0, 0)
        )
        images.append(frame.image.sum((0, 1)) / frame.alpha.sum())
    assert np.allclose(images[0], [0.5, 0.75, 0.9], atol=0.04)
    assert np.allclose(images[0], 1.055 * images[1] ** (1 / 2.4) - 0.055, atol=1e-3)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"container_version": 3}, "GLB version 3"),
        ({"asset": {"version": "3.0"}}, "glTF version 3.0"),
        ({"asset": {"version": "2.1", "minVersion": "2.1"}}, "glTF version 2.1"),
        ({"options": {"kernel": "triangle"}}, "kernel 'triangle'"),
        ({"options": {"colorSpace": "acescg"}}, "colour space 'acescg'"),
        ({"extensionsRequired": [f"{EXTENSION}_compression_spz_2"]}, "compression_spz_2"),
        ({"buffers": [{"uri": "../private.bin"}]}, "buffer outside"),
        ({"meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}]}, "not a Gaussian splat"),
        ({"nodes": [{"mesh": 0, "children": [0]}]}, "occurs twice"),
        ({"accessors": [{"count": 10**9}] * 20}, "the limit is 30,000,000"),
    ],
)
def test_unsupported_glb_is_refused(tmp_path, runtime, overrides, message):
    path = write_glb(tmp_path / "a.glb", get_glb_attributes(create_random_splat()), **overrides)
    with pytest.raises(TryOnError, match=message):
        read_splat(path, runtime)


def test_unknown_versions_are_refused(tmp_path, runtime):
    table = get_ply_columns(create_random_splat())
    system_99 = struct.pack("<III", 0xADBE0003, 4, 99)
    messages = {
        write_one_gaussian_sog(tmp_path / "a", 4, 1, 0): "SOG version 4",
        write_one_gaussian_spz(tmp_path / "a.spz", 5): "SPZ version 5",
        write_one_gaussian_spz(tmp_path / "b.spz", 4, system_99): "coordinate system 99",
        write_ply_columns(tmp_path / "a.ply", table, "", "binary_little_endian 2.0"): "endian 2.0",
        write_ply_columns(tmp_path / "b.ply", table, "", "binary_zstd 1.0"): "binary_zstd",
    }
    for path, message in messages.items():
        with pytest.raises(TryOnError, match=message):
            read_splat(path, runtime)


def test_sog_2dgs_model_is_flat(tmp_path, runtime):
    meta_path = write_one_gaussian_sog(tmp_path / "a", 3, 1, 0) / "meta.json"
    meta_path.write_text(json.dumps(json.loads(meta_path.read_text()) | {"model": "2dgs"}))
    assert read_splat(meta_path, runtime).scales[0, 2] < 1e-3


@pytest.mark.parametrize("name", ["source.glb", "degree_4.spz"])
def test_corrupted_file_raises_or_returns_a_finite_splat(
    regression_directory, tmp_path, runtime, name
):
    (path := tmp_path / name).write_bytes((regression_directory / name).read_bytes())
    for splat in read_corrupted_copies(path, lambda: read_splat(path, runtime), 60):
        assert all(tensor.isfinite().all() for tensor in splat.get_tensors().values())


def test_failed_allocation_is_not_reported_as_corruption(tmp_path, runtime, monkeypatch):
    def fail_allocation(path):
        raise RuntimeError("DefaultCPUAllocator: can't allocate memory")

    monkeypatch.setattr("gsvton_core.io.splat.splat_file.read_stored_ply", fail_allocation)
    (tmp_path / "a.ply").touch()
    with pytest.raises(TryOnError, match="not enough free memory"):
        read_splat(tmp_path / "a.ply", runtime)
