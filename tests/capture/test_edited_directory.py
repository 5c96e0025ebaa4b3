import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from support.capture_files import create_camera_ring, write_nerfstudio

from gsvton_core.capture.capture_directory import read_capture
from gsvton_core.capture.edited_directory import read_edited_files
from gsvton_core.errors import TryOnError
from gsvton_core.storage.read_scope import ReadScope

IMAGE = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)


@pytest.fixture
def capture_directory(tmp_path):
    (tmp_path / "edited").mkdir()
    return write_nerfstudio(tmp_path / "capture", create_camera_ring(), IMAGE)


@pytest.mark.parametrize(
    ("orientation", "editor_behaviour"),
    [(6, "turns"), (8, "turns"), (3, "turns"), (6, "keeps the tag"), (6, "drops the tag")],
)
def test_edited_photo_with_exif_orientation_is_aligned_to_its_camera(
    capture_directory, tmp_path, orientation, editor_behaviour
):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(IMAGE).save(capture_directory / "images/2.png", exif=exif)
    edited_path = tmp_path / "edited/2.PNG"
    if editor_behaviour == "turns":
        ImageOps.exif_transpose(Image.open(capture_directory / "images/2.png")).save(edited_path)
    else:
        Image.fromarray(IMAGE).save(
            edited_path, exif=exif if editor_behaviour == "keeps the tag" else None
        )
    (edited_view,) = read_edited_files(
        edited_path.parent, read_capture(capture_directory, ReadScope())
    )
    assert (edited_view.view_index, edited_view.size) == (2, (96, 64))
    assert np.array_equal(edited_view.photo.read(96, 64)[..., :3], IMAGE)


def test_duplicate_edits_of_one_photo_are_rejected(capture_directory, tmp_path):
    for name in "1.jpg", "1.png":
        Image.fromarray(IMAGE).save(tmp_path / "edited" / name)
    with pytest.raises(TryOnError, match="edit the same photo"):
        read_edited_files(tmp_path / "edited", read_capture(capture_directory, ReadScope()))
