"""Two people are rejected with a specific error; a bystander is accepted."""

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation
from support.capture_files import copy_subsampled_capture, edit_transforms

from gsvton_core.capture.capture_directory import read_capture
from gsvton_core.errors import TryOnError
from gsvton_core.scene.similarity import Similarity
from gsvton_core.storage.read_scope import ReadScope
from gsvton_core.subject.skeleton_estimation import find_skeleton
from gsvton_core.subject.upright_estimation import estimate_upright_transform

WIDTH, HEIGHT = 512, 768


def write_two_person_capture(data_directory, directory, size_ratio, frame_step):
    """Write nine photos of Nathan to `directory`, padded on the right.

    Carla appears in every `frame_step`-th photo.
    """
    copy_subsampled_capture(data_directory / "captures/nathan", directory, 4)
    edit_transforms(directory, lambda document: document.update(w=2 * WIDTH))
    for index, path in enumerate(sorted((directory / "images").iterdir())):
        with (
            Image.open(path) as photo,
            Image.open(data_directory / "captures/carla/images" / path.name) as other_photo,
        ):
            canvas = Image.new("RGB", (2 * WIDTH, HEIGHT), photo.getpixel((0, 0)))
            canvas.paste(photo)
            if index % frame_step == 0:
                size = round(size_ratio * WIDTH), round(size_ratio * HEIGHT)
                canvas.paste(other_photo.resize(size), (WIDTH, 0))
        canvas.save(path, quality=95)
    return directory


def assert_nathan_is_found(directory, nathan, runtime):
    person, _ = nathan
    skeleton = find_skeleton(read_capture(directory, ReadScope()), runtime).apply_transform(
        person.to_upright
    )
    assert np.median(np.linalg.norm(skeleton.joints - person.skeleton.joints, axis=1)) < 0.05


def write_masks(directory, mask):
    (directory / "masks").mkdir(exist_ok=True)
    for path in (directory / "images").iterdir():
        Image.fromarray(mask).save(directory / f"masks/{path.name}.png")


def test_two_people_in_a_capture_are_refused_until_one_is_masked(
    data_directory, nathan, runtime_with_weights, tmp_path
):
    directory = write_two_person_capture(data_directory, tmp_path / "pair", 1, 1)
    with pytest.raises(TryOnError, match="pair shows two people"):
        find_skeleton(read_capture(directory, ReadScope()), runtime_with_weights)
    mask = np.zeros((HEIGHT, 2 * WIDTH), np.uint8)
    write_masks(directory, mask)
    with pytest.raises(TryOnError, match="masks must be white on the whole person"):
        find_skeleton(read_capture(directory, ReadScope()), runtime_with_weights)
    mask[:, :WIDTH] = 255
    write_masks(directory, mask)
    assert_nathan_is_found(directory, nathan, runtime_with_weights)


@pytest.mark.parametrize(("size_ratio", "frame_step"), [(0.5, 1), (1, 5)], ids=["distant", "brief"])
def test_a_bystander_is_tolerated(
    data_directory, nathan, runtime_with_weights, tmp_path, size_ratio, frame_step
):
    directory = write_two_person_capture(
        data_directory, tmp_path / "street", size_ratio, frame_step
    )
    assert_nathan_is_found(directory, nathan, runtime_with_weights)


@pytest.mark.parametrize(("distance", "rotation_vector"), [(0.55, (0, 0, 0)), (2, (0.7, 0, 0.8))])
def test_two_people_in_a_splat_are_refused(nathan, runtime_with_weights, distance, rotation_vector):
    _, splat = nathan
    pair = splat.concatenate(
        splat.apply_transform(Similarity(np.eye(3), np.array([distance, 0, 0.1])))
    )
    rotation = Similarity(Rotation.from_rotvec(rotation_vector).as_matrix(), np.zeros(3))
    with pytest.raises(TryOnError, match="pair shows two people"):
        estimate_upright_transform(pair.apply_transform(rotation), "pair", runtime_with_weights)
