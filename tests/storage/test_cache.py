"""The disk cache: keys, corruption, and the command that lists and deletes it."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.capture_files import create_camera_ring, write_nerfstudio
from support.file_trees import read_tree
from support.scenes import create_random_splat

from gsvton_core.capture.capture_directory import read_capture
from gsvton_core.cli.main import main
from gsvton_core.models.weights import POSE
from gsvton_core.pipeline import subject_preparation
from gsvton_core.storage import code_revision
from gsvton_core.storage.array_file import read_arrays
from gsvton_core.storage.cache import (
    CacheKey,
    NamedSource,
    load_or_compute,
    load_or_compute_directory,
)
from gsvton_core.storage.read_scope import ReadScope

ANNA, BEN = NamedSource("anna", "a" * 32), NamedSource("ben", "b" * 32)
EXPECTED_ARRAYS = {"first": np.arange(20.0), "second": np.eye(3, dtype=np.uint8)}


def create_key(source=ANNA, stage="fit", inputs=()):
    return CacheKey(stage, subject_preparation.__file__, source, inputs)


def test_an_entry_is_computed_once_per_input(runtime):
    calls = []

    def load_doubled(value):
        def compute_arrays():
            calls.append(value)
            return {"double": np.array(2 * value)}

        return load_or_compute(create_key(inputs=(value,)), compute_arrays, runtime)["double"]

    assert [load_doubled(value) for value in (1, 2, 1)] == [2, 4, 2] and calls == [1, 2]


def test_bit_flips_and_truncation_never_return_incorrect_arrays(runtime):
    load_or_compute(key := create_key(), EXPECTED_ARRAYS.copy, runtime)
    content = (path := key.get_path(runtime)).read_bytes()
    for offset in range(len(content)):
        flipped = bytearray(content)
        flipped[offset] ^= 1 << offset % 8
        for corrupted_content in flipped, content[:offset]:
            path.write_bytes(corrupted_content)
            if (arrays := read_arrays(path)) is not None:
                np.testing.assert_equal(arrays, EXPECTED_ARRAYS)
    np.testing.assert_equal(load_or_compute(key, EXPECTED_ARRAYS.copy, runtime), EXPECTED_ARRAYS)
    assert "damaged" in runtime.notices[0] and read_arrays(path)


def test_an_entry_that_lacks_an_array_is_recomputed(runtime):
    load_or_compute(key := create_key(), EXPECTED_ARRAYS.copy, runtime)
    with zipfile.ZipFile(path := key.get_path(runtime)) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if name != "first.npy"}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    np.testing.assert_equal(load_or_compute(key, EXPECTED_ARRAYS.copy, runtime), EXPECTED_ARRAYS)


@pytest.mark.parametrize("corrupt_file", [Path.unlink, lambda path: path.write_text("PHOTO")])
def test_directory_entry_with_a_corrupt_file_is_recomputed(runtime, corrupt_file):
    def load_photo_path():
        def write_files(directory):
            (directory / "a.jpg").write_text("photo")

        return load_or_compute_directory(create_key(), write_files, runtime) / "a.jpg"

    assert load_photo_path() == load_photo_path() and not runtime.notices
    corrupt_file(load_photo_path())
    assert load_photo_path().read_text() == "photo" and "damaged" in runtime.notices[0]


@pytest.mark.parametrize(
    ("stage_module", "updated_module", "is_changed"),
    [
        ("pipeline/subject_preparation.py", "optimize/densify.py", True),
        ("pipeline/subject_preparation.py", "render/cpu/compositing.py", True),
        ("pipeline/subject_preparation.py", "drape/drape.py", False),
        ("pipeline/capture.py", "capture/solve_child.py", True),
        ("catalogue/runner.py", "garment/top.py", True),
        ("catalogue/runner.py", "cli/arguments.py", False),
    ],
)
def test_a_revision_covers_the_code_of_its_stage(
    monkeypatch, stage_module, updated_module, is_changed
):
    root, compute_uncached_revision = (
        Path(subject_preparation.__file__).resolve().parents[1],
        code_revision.compute_revision.__wrapped__,
    )
    before = compute_uncached_revision(root / stage_module)
    monkeypatch.setitem(code_revision._SOURCES, root / updated_module, "UPDATED = True")
    assert (compute_uncached_revision(root / stage_module) != before) == is_changed


def test_changed_pose_model_invalidates_the_cached_skeleton(
    mannequin_subject, runtime, tmp_path, monkeypatch
):
    calls = []
    monkeypatch.setattr(
        subject_preparation,
        "find_skeleton",
        lambda *_: calls.append(1) or mannequin_subject.skeleton,
    )
    views = read_capture(write_nerfstudio(tmp_path / "anna", create_camera_ring()), ReadScope())
    (model_path := runtime.model_directories[0] / POSE.path).parent.mkdir(parents=True)
    for content in "old", "old", "newer":
        model_path.write_text(content)
        subject_preparation.locate_person(views, runtime)
    assert len(calls) == 2


def test_the_command_lists_and_deletes_one_persons_entries(runtime, capsys):
    def run_cache_command(*options):
        status = main(["cache", "--directory", str(runtime.cache_directory), *options])
        return status, "".join(capsys.readouterr())

    arrays = {"positions": create_random_splat(100_000, 0).positions.numpy()}
    other_ben = NamedSource("ben", "c" * 32)
    keys = create_key(), create_key(stage="labels"), create_key(BEN), create_key(other_ben)
    for key in keys:
        load_or_compute(key, arrays.copy, runtime)
    (legacy_path := runtime.cache_directory / f"fit-v1-{'0' * 32}.npz").touch()
    (notes_path := runtime.cache_directory / "notes.txt").touch()

    (line,) = (line for line in run_cache_command()[1].splitlines() if "anna" in line)
    assert line.split()[:2] == ["a" * 12, "2.4"] and line.endswith("anna (fit, labels)")
    before = read_tree(runtime.cache_directory)
    status, message = run_cache_command("--delete", "anna", "ben")
    assert status == 1 and "c" * 12 in message and read_tree(runtime.cache_directory) == before
    assert run_cache_command("--delete", "anna", "b" * 12)[0] == 0
    assert [key.get_path(runtime).exists() for key in keys] == [False, False, False, True]
    assert legacy_path.exists() and run_cache_command("--delete-all")[0] == 0
    assert list(runtime.cache_directory.iterdir()) == [notes_path]
