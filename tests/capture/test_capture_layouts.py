"""Capture directories as COLMAP and nerfstudio write them: names, models, masks and frames."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation
from support.capture_files import (
    create_camera_ring,
    edit_transforms,
    write_colmap,
    write_nerfstudio,
)

from gsvton_core.capture.capture_directory import read_capture
from gsvton_core.errors import TryOnError
from gsvton_core.scene.similarity import Similarity
from gsvton_core.storage.read_scope import ReadScope
from gsvton_core.subject.splat_alignment import align_splat

COLMAP_TO_NERFSTUDIO = Similarity(np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]), np.zeros(3))
TILT = Similarity(Rotation.from_rotvec([0.4, -0.9, 0.3]).as_matrix(), np.array([1.0, 2, 3]))


def convert_to_binary(model_directory, names):
    """Convert the text model in `model_directory` to binary, renaming the images to `names`.

    pycolmap runs in a child process, as in the product.
    """
    script = (
        "import sys, pycolmap; model = pycolmap.Reconstruction(sys.argv[1])\n"
        "for index, name in enumerate(sys.argv[2:]): model.images[index + 1].name = name\n"
        "model.write_binary(sys.argv[1])"
    )
    subprocess.run([sys.executable, "-c", script, model_directory, *names], check=True)
    for path in model_directory.glob("*.txt"):
        path.unlink()


@pytest.mark.parametrize("is_binary", [False, True])
def test_colmap_image_names_may_contain_spaces(tmp_path, is_binary):
    names = "IMG 1 (copy).png", "IMG 2, left.png", "IMG  3.png", "my shoot/IMG 4.png"
    cameras = create_camera_ring()
    images_path = write_colmap(tmp_path, cameras) / "sparse/0/images.txt"
    (tmp_path / "images/my shoot").mkdir()
    text = "# Image list with two lines of data per image:\n" + images_path.read_text()
    for index, name in enumerate(names):
        (tmp_path / f"images/{index}.png").rename(tmp_path / "images" / name)
        text = text.replace(f" 1 {index}.png\n", f" 1 {name}\r\n")
    if is_binary:
        convert_to_binary(images_path.parent, names)
    else:
        images_path.write_bytes(text.encode())
    views = {view.name: view for view in read_capture(tmp_path, ReadScope())}
    for index, (name, camera) in enumerate(zip(names, cameras, strict=True)):
        view = views[name.split("/")[-1]]
        assert np.allclose(view.camera.parameter_vector, camera.parameter_vector)
        assert view.read_image(96)[1][0, 0, 0] == 40 + 9 * index


@pytest.mark.parametrize(("parent", "is_binary"), [("sparse", False), ("colmap/sparse", True)])
def test_the_largest_colmap_model_is_used(tmp_path, parent, is_binary):
    capture = tmp_path / "capture"
    for name, count in ("0", 2), ("1", 6), ("2", 3):
        source = write_colmap(tmp_path / name, create_camera_ring(count))
        shutil.copytree(source / "sparse/0", capture / parent / name)
    shutil.copytree(tmp_path / "1/images", capture / "images")
    if is_binary:
        convert_to_binary(capture / parent / "1", [])
    assert len(read_capture(capture, ReadScope())) == 6
    # A splat from INRIA's trainer is in the first model's frame.
    (capture / "point_cloud/iteration_7").mkdir(parents=True)
    (capture / "point_cloud/iteration_7/point_cloud.ply").touch()
    assert len(read_capture(capture, ReadScope())) == 2


def make_mask(width=96, height=64):
    mask = np.zeros((height, width), np.uint8)
    mask[: height // 2 + 3, : width // 2 + 3] = 255
    return mask


@pytest.mark.parametrize("write_capture", [write_colmap, write_nerfstudio])
def test_masks_directory_sets_the_alpha_channel(tmp_path, write_capture):
    write_capture(tmp_path, create_camera_ring(5))
    unmasked_digest, mask = read_capture(tmp_path, ReadScope()).digest, make_mask()
    (tmp_path / "masks").mkdir()
    cutout = np.dstack([np.zeros((64, 96, 3), np.uint8), mask])
    files = {
        "0.png.png": mask,
        "0.png": ~mask,
        "1.png": mask // 255,
        "2.jpg": mask,
        "3.png": cutout,
    }
    for name, pixels in files.items():
        Image.fromarray(pixels).save(tmp_path / "masks" / name)
    views = read_capture(tmp_path, ReadScope())
    alphas = np.array([view.read_image(96)[1][..., 3] for view in views])
    assert (alphas[:4] == mask).all() and (alphas[4] == 255).all()
    assert views.digest != unmasked_digest


def test_masks_mirror_subdirectories_and_follow_exif(tmp_path):
    write_nerfstudio(tmp_path, create_camera_ring(2))
    for name in "images/left", "masks/left":
        (tmp_path / name).mkdir(parents=True)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    # Photo 0 has its camera's shape as stored, and photo 1 as displayed; each mask has the other.
    for index, (size, quarter_turns) in enumerate([((96, 64), -1), ((64, 96), 1)]):
        Image.new("RGB", size).save(tmp_path / f"images/left/{index}.jpg", exif=exif)
        mask = np.rot90(make_mask(), quarter_turns)
        Image.fromarray(mask).save(tmp_path / f"masks/left/{index}.jpg.png")

    def rename_frames(document):
        for index, frame in enumerate(document["frames"]):
            frame["file_path"] = f"images/left/{index}.jpg"

    edit_transforms(tmp_path, rename_frames)
    for view in read_capture(tmp_path, ReadScope()):
        assert np.array_equal(view.read_image(96)[1][..., 3], make_mask())


def test_masks_of_another_shape_or_outside_the_scope_are_refused(tmp_path):
    capture = write_nerfstudio(tmp_path / "capture", create_camera_ring())
    Image.fromarray(make_mask(64, 64)).save(tmp_path / "square.png")
    (capture / "masks").mkdir()
    (capture / "masks/0.png").symlink_to(tmp_path / "square.png")
    with pytest.raises(TryOnError, match=r"masks/0.png is 64 x 64"):
        read_capture(capture, ReadScope())
    with pytest.raises(TryOnError, match="outside the directories"):
        read_capture(capture, ReadScope((capture,)))


def to_matrix_rows(transform):
    return np.column_stack([transform.rotation, transform.translation]).tolist()


def assert_has_candidate_transform(views, splat_points, capture_points):
    errors = [
        np.abs(t.transform_points(splat_points) - capture_points).max()
        for t in views.splat_transforms
    ]
    assert min(errors) < 1e-6


@pytest.mark.parametrize("write_capture", [write_colmap, write_nerfstudio])
def test_default_dataparser_transform_is_a_candidate(tmp_path, write_capture):
    """The cameras' up vector is -Y, which both readers rotate to +Z by 90 degrees about X."""
    cameras = create_camera_ring()
    positions = np.array([camera.position for camera in cameras])
    expected = COLMAP_TO_NERFSTUDIO.transform_points(positions - positions.mean(0))
    expected /= np.abs(expected).max()
    views = read_capture(write_capture(tmp_path, cameras), ReadScope())
    assert_has_candidate_transform(views, expected, positions)
    assert_has_candidate_transform(
        views.apply_transform(TILT), expected, TILT.transform_points(positions)
    )


@pytest.mark.parametrize("write_capture", [write_colmap, write_nerfstudio])
@pytest.mark.parametrize("location", [".", "outputs/shoot/splatfacto/2025-01-01_120000"])
def test_saved_dataparser_transform_is_a_candidate(tmp_path, write_capture, location):
    """The saved transform maps from COLMAP's frame, so includes `applied_transform`."""
    write_capture(tmp_path, create_camera_ring())
    original = capture_points = np.random.default_rng(0).normal(size=(5, 3))
    if write_capture is write_nerfstudio:
        edit_transforms(
            tmp_path, lambda d: d.update(applied_transform=to_matrix_rows(COLMAP_TO_NERFSTUDIO))
        )
        capture_points = COLMAP_TO_NERFSTUDIO.transform_points(original)
    path = tmp_path / location / "dataparser_transforms.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"transform": to_matrix_rows(TILT), "scale": 0.3}))
    views = read_capture(tmp_path, ReadScope())
    assert_has_candidate_transform(views, 0.3 * TILT.transform_points(original), capture_points)
    assert_has_candidate_transform(views, original, capture_points)
    path.write_text("{}")
    with pytest.raises(TryOnError, match=r"dataparser_transforms.json has no 'transform'"):
        read_capture(tmp_path, ReadScope())


def test_nerfstudio_export_is_aligned_with_its_photos(nathan):
    person, splat = nathan
    from_upright = person.to_upright.compute_inverse()
    cameras = [view.camera for view in person.views.apply_transform(from_upright)]
    up = -np.mean([camera.rotation[1] for camera in cameras], axis=0)
    rotation = Rotation.align_vectors([0, 0, 1], up)[0].as_matrix()
    positions = np.array([camera.position for camera in cameras]) @ rotation.T
    scale = 1 / np.abs(positions - positions.mean(0)).max()
    to_dataparser = Similarity(rotation, -scale * positions.mean(0), scale)
    exported = splat.apply_transform(from_upright).apply_transform(to_dataparser)
    aligned = align_splat(exported, person.views, person.skeleton, person.to_upright)
    assert np.allclose(aligned.positions, splat.positions, atol=1e-4)
