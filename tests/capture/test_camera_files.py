"""Camera file formats and photo layouts written by other tools and operating systems."""

import json
import shutil
import unicodedata

import numpy as np
import pycolmap
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation
from support.capture_files import (
    create_camera_ring,
    edit_transforms,
    write_colmap,
    write_nerfstudio,
    write_photos,
)
from support.file_corruption import read_corrupted_copies
from support.scenes import create_random_splat

from gsvton_core.capture.camera_json import read_inria_cameras, read_transforms
from gsvton_core.capture.capture_directory import read_capture
from gsvton_core.capture.colmap import read_model
from gsvton_core.capture.lens import TABLE_SIZE
from gsvton_core.errors import TryOnError
from gsvton_core.imaging.resample import sample_image
from gsvton_core.io.splat.ply import write_ply
from gsvton_core.pipeline.capture import open_capture
from gsvton_core.scene.similarity import Similarity
from gsvton_core.storage.read_scope import ReadScope

UNRESTRICTED_SCOPE = ReadScope()


def write_inria(directory, cameras):
    write_photos(directory, cameras)
    return write_inria_cameras(directory, cameras)


def write_inria_cameras(directory, cameras):
    entries = [
        {"img_name": str(index), "width": c.width, "height": c.height, "fx": c.fx, "fy": c.fy}
        | {"position": c.position.tolist(), "rotation": c.rotation.T.tolist()}
        for index, c in enumerate(cameras)
    ]
    (directory / "cameras.json").write_text(json.dumps(entries))
    return directory


def write_blender(directory, cameras):
    def convert_to_blender(document):
        document["camera_angle_x"] = 2 * np.arctan(document["w"] / 2 / document["fl_x"])
        for key in "w", "h", "fl_x", "fl_y", "cx", "cy":
            del document[key]
        for frame in document["frames"]:
            frame["file_path"] = "./" + frame["file_path"].removesuffix(".png")

    edit_transforms(write_nerfstudio(directory, cameras), convert_to_blender)
    (directory / "transforms.json").rename(directory / "transforms_train.json")
    return directory


def create_random_cameras(seed):
    rng = np.random.default_rng(seed)
    rotation = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    transform = Similarity(rotation, rng.normal(0, 50, 3), float(np.exp(rng.normal(0, 2))))
    ring = create_camera_ring(int(rng.integers(1, 9)), *rng.integers(20, 90, 2).tolist())
    return [camera.apply_transform(transform) for camera in ring]


@pytest.mark.parametrize("write", [write_nerfstudio, write_blender, write_inria, write_colmap])
@pytest.mark.parametrize("seed", range(4))
def test_cameras_round_trip_through_each_format(tmp_path, write, seed):
    views = read_capture(
        write(tmp_path, cameras := create_random_cameras(seed)), UNRESTRICTED_SCOPE
    )
    for view, camera in zip(views, cameras, strict=True):
        assert np.allclose(view.camera.parameter_vector, camera.parameter_vector, atol=1e-6)


@pytest.mark.parametrize("write", [write_nerfstudio, write_blender, write_inria])
def test_corrupted_json_is_rejected_or_gives_finite_cameras(tmp_path, write):
    (path,) = write(tmp_path, create_random_cameras(1)).glob("*.json")
    for views in read_corrupted_copies(
        path, lambda: read_capture(tmp_path, UNRESTRICTED_SCOPE), 300
    ):
        assert all(np.isfinite(view.camera.parameter_vector).all() for view in views)


def test_corrupted_binary_model_raises_only_try_on_error(data_directory, tmp_path):
    source = data_directory / "cameras/colmap_bin_rigs_frames_b"
    directory = shutil.copytree(source, tmp_path / "model", copy_function=shutil.copyfile)
    for name in "cameras.bin", "images.bin":
        read_corrupted_copies(directory / name, lambda: read_model(directory), 6)


@pytest.mark.parametrize(
    "name", ["colmap_bin_classic", "colmap_bin_rigs_frames_b", "colmap_text_maupertuis"]
)
def test_real_colmap_points_reproject_to_their_observations(data_directory, name):
    entries = {entry.name: entry for entry in read_model(data_directory / "cameras" / name)[0]}
    model, errors = pycolmap.Reconstruction(data_directory / "cameras" / name), []
    for image in model.images.values():
        entry, observations = entries[image.name], [p for p in image.points2D if p.has_point3D()]
        size = np.array([entry.camera.width, entry.camera.height])
        pixels, _ = entry.camera.project(
            np.array([model.points3D[p.point3D_id].xyz for p in observations])
        )
        if entry.lens_table is not None:
            pixels = size * sample_image(
                entry.lens_table, *(pixels / size * (TABLE_SIZE - 1) + 0.5).T
            )
        errors.extend(np.linalg.norm(pixels - [p.xy for p in observations], axis=1))
    assert np.median(errors) < 1 and np.quantile(errors, 0.95) < 3


def test_real_fisheye_rig_with_commas_preserves_baseline(data_directory):
    entries = sorted(
        read_model(data_directory / "cameras/colmap_text_t265_fisheye")[0], key=lambda s: s.name
    )
    assert len(entries) == 6 and all(entry.lens_table is not None for entry in entries)
    assert np.linalg.norm(entries[0].camera.position - entries[3].camera.position) == pytest.approx(
        0.064
    )


def test_real_json_cameras_converge_on_one_point(data_directory):
    def read_entries(name):
        return read_transforms(data_directory / "cameras" / name, lambda _: (800, 800))[0]

    (lego,) = read_entries("blender_lego_transforms_train.json")
    assert lego.camera.project(np.zeros((1, 3)))[0][0] == pytest.approx((400, 400), abs=0.1)
    assert lego.camera.fx == pytest.approx(1111.11, abs=0.01)
    for entries in (
        read_entries("instant_ngp_fox_transforms.json"),
        read_entries("nerfstudio_bear_transforms.json"),
        read_inria_cameras(data_directory / "cameras/inria_cameras.json"),
    ):
        projectors = [
            np.eye(3) - np.outer(s.camera.rotation[2], s.camera.rotation[2]) for s in entries
        ]
        projected_positions = [
            matrix @ entry.camera.position
            for matrix, entry in zip(projectors, entries, strict=True)
        ]
        focus = np.linalg.solve(np.sum(projectors, 0), np.sum(projected_positions, 0))[None]
        assert np.mean([entry.camera.project_to_indices(focus)[2] for entry in entries]) > 0.9


def test_photo_paths_resolve_after_capture_is_relocated(tmp_path):
    directory = write_nerfstudio(tmp_path, create_camera_ring())
    names = ["C:\\shoot\\images\\0.png", "/home/a/images/1.png", "images/2.png", "images/é 3.png"]
    edit_transforms(
        directory,
        lambda d: [f.update(file_path=n) for f, n in zip(d["frames"], names, strict=True)],
    )
    (directory / "images/2.png").rename(directory / "images/2.PNG")
    (directory / "images/3.png").rename(
        directory / "images" / unicodedata.normalize("NFD", "é 3.png")
    )
    for metadata_name in ".DS_Store", "._2.png", "Thumbs.db":
        (directory / "images" / metadata_name).write_bytes(b"\0")
    grey_levels = sorted(
        view.read_image(96)[1][0, 0, 0] for view in read_capture(directory, UNRESTRICTED_SCOPE)
    )
    assert grey_levels == [40, 49, 58, 67]


def test_downscaled_directories_masks_and_per_frame_intrinsics_are_read(tmp_path):
    cameras, mask = create_camera_ring(), np.zeros((16, 24), np.uint8)
    write_nerfstudio(tmp_path, cameras, np.full((16, 24, 3), 90, np.uint8))
    (tmp_path / "images").rename(tmp_path / "images_4")
    (tmp_path / "masks_4").mkdir()
    mask[:, 12:] = 1
    Image.fromarray(mask).save(tmp_path / "masks_4/0.png")
    edit_transforms(tmp_path, lambda d: d["frames"][0].update(mask_path="masks/0.png", fl_x=40))
    first, second = read_capture(tmp_path, UNRESTRICTED_SCOPE).views[:2]
    assert (first.camera.fx, second.camera.fx) == pytest.approx((10, cameras[1].fx / 4))
    assert (
        np.array_equal(first.read_image(24)[1][..., 3], 255 * mask)
        and second.read_image(24)[1].min() == 90
    )


def test_benchmark_layout_loads_latest_splat_and_its_training_cameras(tmp_path, runtime):
    cameras, splat = create_camera_ring(), create_random_splat()
    directory = write_inria_cameras(write_colmap(tmp_path / "bench", cameras), cameras)
    rotated_cameras = [
        camera.apply_transform(Similarity(np.diag([1.0, -1, -1]), np.zeros(3)))
        for camera in cameras
    ]
    shutil.copy(
        write_nerfstudio(tmp_path / "other", rotated_cameras) / "transforms.json", directory
    )
    for iteration, saved_splat in (7000, create_random_splat(5)), (30000, splat):
        write_ply(directory / f"point_cloud/iteration_{iteration}/point_cloud.ply", saved_splat)
    capture = open_capture(directory, UNRESTRICTED_SCOPE, runtime)
    assert len(capture.splat) == len(splat)
    assert np.allclose(capture.views.views[1].camera.parameter_vector, cameras[1].parameter_vector)


def test_camera_above_pixel_limit_is_rejected(tmp_path):
    edit_transforms(write_nerfstudio(tmp_path, create_camera_ring()), lambda d: d.update(w=10**7))
    with pytest.raises(TryOnError, match="the limit is 170,000,000"):
        read_capture(tmp_path, UNRESTRICTED_SCOPE)
