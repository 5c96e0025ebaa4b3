"""The frame, crop and divider position at which Compare opens."""

from dataclasses import replace

import numpy as np
import pytest

from gsvton_core.pipeline import compare
from gsvton_core.scene.splat import Splat
from gsvton_core.scene.subject import Label

MAGENTA = 1.0, 0.0, 1.0


def count_revealed_pixels(comparison):
    """Return the count of magenta pixels right of the initial divider of `comparison`.

    The second value is the largest magenta pixel count of any frame.
    """
    pairs = list(comparison.pairs)
    changes = [compare.measure_change(*pair) for pair in pairs]
    index = compare.choose_first_frame(changes, comparison.default_index)
    masks = [after[..., [0, 2]].min(-1).astype(int) - after[..., 1] > 150 for _, after in pairs]
    column = round(compare.list_divider_positions(changes)[index] * masks[index].shape[1])
    return masks[index][:, column:].sum(), max(mask.sum() for mask in masks)


@pytest.mark.parametrize("is_close", [False, True])
@pytest.mark.parametrize("column", [0, 200, 585, 1170])
def test_a_small_change_is_revealed_in_a_noisy_batch(runtime, column, is_close):
    random = np.random.default_rng(0)
    before = np.full((400, 600, 3), 0.5, np.float32)
    after = list(0.5 + random.normal(0, 0.012, (3, 800, 1200, 3)).astype(np.float32))
    after[2][600:630, column : column + 30] = MAGENTA
    comparison = compare.compare_images([before], after, is_close, runtime)
    assert count_revealed_pixels(comparison) == (900, 900)


def test_a_large_change_is_split_in_half(runtime):
    before = np.zeros((100, 200, 3), np.float32)
    after = before.copy()
    after[20:80, 10:110] = MAGENTA
    revealed_count, total_count = count_revealed_pixels(
        compare.compare_images([before], [after], True, runtime)
    )
    assert total_count == 6000 and revealed_count == pytest.approx(total_count / 2, rel=0.05)


def test_identical_images_are_uncropped_with_a_centred_divider(runtime):
    image = np.zeros((600, 900, 3), np.float32)
    (pair,) = compare.compare_images([image], [image], True, runtime).pairs
    assert pair[1].shape == image.shape
    assert compare.list_divider_positions([compare.measure_change(*pair)]) == [0.5]


@pytest.mark.parametrize("is_close", [False, True])
def test_a_change_on_the_far_side_of_a_subject_is_revealed(mannequin_subject, runtime, is_close):
    positions = mannequin_subject.splat.positions.numpy()
    chest = (
        mannequin_subject.skeleton.get_midpoint("SHOULDER") * 0.7
        + mannequin_subject.skeleton.get_midpoint("HIP") * 0.3
    )
    (front_camera,) = mannequin_subject.create_orbit_cameras(positions, [(0, 0)], 64, 64)
    on_axis = np.flatnonzero(np.linalg.norm((positions - chest)[:, :2], axis=1) < 0.03)
    depths = np.linalg.norm(positions[on_axis] - front_camera.position, axis=1)
    back_position = positions[on_axis[depths.argmax()]]
    badge = Splat.from_arrays(
        [back_position + 0.1 * (back_position - chest)],
        [[0.02, 0.02, 0.002]],
        [[1, 0, 0, 0]],
        [0.99],
        [[(np.array(MAGENTA) - 0.5) / 0.2820948]],
    )
    after = mannequin_subject.replace_gaussians(
        np.zeros(len(positions), bool), badge, np.zeros(1, np.uint8)
    )
    comparison = compare.compare_subjects(mannequin_subject, after, 4, is_close, runtime)
    revealed_count, total_count = count_revealed_pixels(comparison)
    assert revealed_count == total_count > 50


def test_similar_changes_reuse_the_frames_of_the_original(mannequin_subject, runtime):
    before = replace(mannequin_subject)
    is_top = before.labels == Label.UPPER
    top, comparisons = before.splat.select(is_top), []
    for hem_offset in 0.0, 0.03:
        added = replace(top, positions=top.positions + top.positions.new_tensor([0, hem_offset, 0]))
        after = before.replace_gaussians(is_top, added, before.labels[is_top])
        comparisons.append(list(compare.compare_subjects(before, after, 2, True, runtime).pairs))
    for (first_before, first_after), (second_before, second_after) in zip(
        *comparisons, strict=True
    ):
        assert first_before is second_before and not np.array_equal(first_after, second_after)
    (whole_before, _), _ = compare.compare_subjects(before, after, 2, False, runtime).pairs
    assert not np.array_equal(whole_before, comparisons[0][0][0])
