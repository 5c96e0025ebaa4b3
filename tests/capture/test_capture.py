import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy import ndimage
from support.capture_files import (
    create_camera_ring,
    edit_transforms,
    write_colmap,
    write_nerfstudio,
)

from gsvton_core.capture.capture_directory import read_capture
from gsvton_core.capture.lens import TABLE_SIZE
from gsvton_core.capture.photo_file import PhotoFile
from gsvton_core.errors import TryOnError
from gsvton_core.storage.read_scope import ReadScope

UNRESTRICTED_SCOPE = ReadScope()


@pytest.mark.parametrize("write", [write_nerfstudio, write_colmap])
def test_cameras_are_paired_with_their_photos(tmp_path, write):
    cameras = create_camera_ring()
    views = read_capture(write(tmp_path / "人 one", cameras), UNRESTRICTED_SCOPE)
    for index, (view, camera) in enumerate(zip(views, cameras, strict=True)):
        assert np.allclose(view.camera.parameter_vector, camera.parameter_vector)
        assert (view.read_image(96)[1][..., :3] == 40 + 9 * index).all()


def test_sparse_points_are_read_from_both_formats(tmp_path):
    colmap_directory = write_colmap(tmp_path / "a", create_camera_ring())
    nerfstudio_directory = write_nerfstudio(
        tmp_path / "b", create_camera_ring(), ply_file_path="points.ply"
    )
    header = "ply\nformat ascii 1.0\nelement vertex 1\n"
    columns = "".join(f"property float {axis}\n" for axis in "xyz") + "property uint8 red\n"
    (nerfstudio_directory / "points.ply").write_text(
        f"{header}{columns}end_header\n0.25 0.5 0.75 200\n"
    )
    for directory in colmap_directory, nerfstudio_directory:
        assert read_capture(directory, UNRESTRICTED_SCOPE).sparse_points.tolist() == [
            [0.25, 0.5, 0.75]
        ]


@pytest.mark.parametrize("source", ["nerfstudio", "colmap"])
@pytest.mark.parametrize("model", ["OPENCV", "OPENCV_FISHEYE"])
def test_undistortion_matches_pinhole_projection(tmp_path, source, model):
    cameras, k1 = create_camera_ring(2, 400, 300), -0.9
    camera, expected = cameras[0], np.array([360.0, 40.0])
    slope = (expected - (camera.cx, camera.cy)) / camera.fx
    radius = np.linalg.norm(slope)
    model_radius = radius if model == "OPENCV" else np.arctan(radius)
    distorted = slope * model_radius * (1 + k1 * model_radius**2) / radius * camera.fx + (
        camera.cx,
        camera.cy,
    )
    assert np.linalg.norm(distorted - expected) > 8
    y, x = np.indices((300, 400)) + 0.5
    photo = (255 * np.exp(-((x - distorted[0]) ** 2 + (y - distorted[1]) ** 2) / 18)).astype(
        np.uint8
    )
    if source == "colmap":
        write_colmap(tmp_path, cameras, photo, model, (k1, 0, 0, 0))
    else:
        write_nerfstudio(tmp_path, cameras, photo, camera_model=model, k1=k1)
    view = read_capture(tmp_path, UNRESTRICTED_SCOPE).views[0]
    for downscale in 1, 2:
        image = view.read_image(400 / downscale)[1][..., 0]
        actual = np.array(ndimage.center_of_mass(image))[::-1] + 0.5
        assert np.abs(actual * downscale - expected).max() < 0.3


def test_intrinsics_are_scaled_to_downscaled_photos(tmp_path):
    cameras = create_camera_ring()
    write_nerfstudio(tmp_path, cameras, np.zeros((32, 48, 3), np.uint8))
    assert read_capture(tmp_path, UNRESTRICTED_SCOPE).views[0].camera.fx == pytest.approx(
        cameras[0].fx / 2
    )


@pytest.mark.parametrize("is_camera_rotated", [False, True])
def test_exif_rotation_is_applied_only_if_camera_is_rotated(tmp_path, is_camera_rotated):
    stored_image = np.random.default_rng(0).integers(256, size=(64, 96, 3), dtype=np.uint8)
    write_nerfstudio(
        tmp_path, create_camera_ring(1, *((64, 96) if is_camera_rotated else (96, 64)))
    )
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(stored_image).save(tmp_path / "images/0.png", exif=exif)
    image = read_capture(tmp_path, UNRESTRICTED_SCOPE).views[0].read_image(96)[1][..., :3]
    assert np.array_equal(image, np.rot90(stored_image, -1) if is_camera_rotated else stored_image)


def test_bom_and_backslashes_do_not_change_digest(tmp_path):
    expected_digest = read_capture(
        write_nerfstudio(tmp_path, create_camera_ring()), UNRESTRICTED_SCOPE
    ).digest
    path = tmp_path / "transforms.json"
    path.write_text(path.read_text().replace("images/", "images\\\\"), encoding="utf-8-sig")
    assert read_capture(tmp_path, UNRESTRICTED_SCOPE).digest == expected_digest


def test_digest_depends_on_content_and_not_on_path(tmp_path):
    first, second = (write_nerfstudio(tmp_path / name, create_camera_ring()) for name in "ab")
    assert (
        read_capture(first, UNRESTRICTED_SCOPE).digest
        == read_capture(second, UNRESTRICTED_SCOPE).digest
    )
    Image.new("RGB", (96, 64), "red").save(second / "images/2.png")
    assert (
        read_capture(first, UNRESTRICTED_SCOPE).digest
        != read_capture(second, UNRESTRICTED_SCOPE).digest
    )


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda f: [path.unlink() for path in f.glob("images/*")], "No images were found"),
        (lambda f: (f / "images/1.png").unlink(), "do not match the photos: 1 of 4.*1.png"),
        (
            lambda f: Image.new("RGB", (64, 64)).save(f / "images/1.png"),
            "1.png is 64 x 64.*96 x 64",
        ),
        (lambda f: (f / "images/1.png").write_text("oops"), "1.png cannot be read"),
        (lambda f: (f / "transforms.json").unlink(), "has no cameras"),
        (
            lambda f: (f / "transforms.json").write_text('{"frames": ['),
            "transforms.json is not valid",
        ),
        (lambda f: (f / "transforms.json").write_text("[1]"), "transforms.json is not valid"),
        (lambda f: edit_transforms(f, lambda d: d.pop("fl_x")), "has no 'fl_x'"),
        (lambda f: edit_transforms(f, lambda d: d.update(frames=[])), "lists no images"),
        (lambda f: edit_transforms(f, lambda d: d.update(cx=float("nan"))), "not finite"),
        (lambda f: edit_transforms(f, lambda d: d.update(camera_model="EQUIRECTANGULAR")), "EQUI"),
    ],
)
def test_invalid_capture_is_rejected_with_specific_message(tmp_path, corrupt, message):
    corrupt(write_nerfstudio(tmp_path, create_camera_ring()))
    with pytest.raises(TryOnError, match=message):
        read_capture(tmp_path, UNRESTRICTED_SCOPE)


def test_incomplete_colmap_model_is_rejected(tmp_path):
    write_colmap(tmp_path, create_camera_ring())
    (tmp_path / "sparse/0/images.txt").unlink()
    with pytest.raises(TryOnError, match=r"COLMAP model in .* cannot be read"):
        read_capture(tmp_path, UNRESTRICTED_SCOPE)


@pytest.mark.parametrize(
    "escape_method", ["relative", "absolute", "backslashes", "link", "points", "colmap"]
)
def test_camera_file_paths_outside_read_scope_are_rejected(tmp_path, escape_method):
    private_path, directory = tmp_path / "private.png", tmp_path / "input" / "capture"
    Image.new("RGB", (96, 64)).save(private_path)
    (write_colmap if escape_method == "colmap" else write_nerfstudio)(
        directory, create_camera_ring()
    )
    scope = ReadScope((tmp_path / "input",))
    assert len(read_capture(directory, scope)) == 4
    if escape_method == "link":
        (directory / "images/0.png").unlink()
        (directory / "images/0.png").symlink_to(private_path)
    elif escape_method == "points":
        edit_transforms(directory, lambda d: d.update(ply_file_path="../../private.ply"))
    elif escape_method == "colmap":
        images_file = directory / "sparse/0/images.txt"
        images_file.write_text(images_file.read_text().replace("0.png", "../../../private.png"))
    else:
        names = {"relative": "../../private.png", "backslashes": "..\\..\\private.png"}
        edit_transforms(
            directory,
            lambda d: d["frames"][0].update(file_path=names.get(escape_method, str(private_path))),
        )
    with pytest.raises(TryOnError, match="outside the directories"):
        read_capture(directory, scope)


def test_pixels_that_undistortion_takes_from_outside_the_photo_are_transparent(tmp_path):
    Image.new("RGB", (40, 40), "red").save(tmp_path / "photo.png")
    lens_table = np.dstack(np.meshgrid(*[np.linspace(-0.1, 1.1, TABLE_SIZE, dtype=np.float32)] * 2))
    alpha = PhotoFile(tmp_path / "photo.png", lens_table, False).read(40, 40)[..., 3]
    assert not alpha[:3].any() and (alpha[4:-4, 4:-4] == 255).all()
