"""Determinism, progress, cancellation and argument checks."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.synthetic_cloth import build_sheet, build_sphere, find_anchors, place_horizontally
from gsvton_core.cloth.batches import build_batches
from gsvton_core.cloth.fabric import FABRIC_PRESETS
from gsvton_core.cloth.solver import Pins, Schedule, simulate_cloth


def build_arguments(size):
    mesh, points = build_sheet(size, size)
    positions, collider = place_horizontally(points, -0.105), build_sphere(0.1)
    collider = replace(collider, part_ids=(collider.keyframes[0, :, 0] > 0).astype(int))
    return {
        "mesh": mesh,
        "positions": positions,
        "fabric": FABRIC_PRESETS["jersey"],
        "collider": collider,
        "anchors": find_anchors(positions, collider),
    }


def test_results_are_independent_of_thread_count():
    arguments = build_arguments(0.7)  # enough blocks for three jobs, and folds that touch
    schedule = Schedule(relax_duration=0.02, motion_duration=0.7, max_settle_duration=0.0)
    original_thread_count, states = torch.get_num_threads(), []
    try:
        for thread_count in (1, 3):
            torch.set_num_threads(thread_count)
            states.append(simulate_cloth(**arguments, schedule=schedule))
    finally:
        torch.set_num_threads(original_thread_count)
    np.testing.assert_array_equal(states[0].positions, states[1].positions)
    np.testing.assert_array_equal(states[0].anchors, states[1].anchors)


def test_progress_increases_to_the_total_when_the_cloth_rests_early():
    calls = []
    state = simulate_cloth(**build_arguments(0.2), on_progress=lambda *call: calls.append(call))
    completed, totals = np.array(calls).T
    assert state.is_at_rest
    assert state.simulated_time < Schedule().max_settle_duration
    assert len(calls) > 3
    assert (np.diff(completed) > 0).all()
    assert (totals == completed[-1]).all()


def test_exception_from_on_progress_cancels_the_simulation():
    def cancel_after_start(completed, total):
        if completed:
            raise InterruptedError(completed / total)

    with pytest.raises(InterruptedError) as raised:
        simulate_cloth(**build_arguments(0.2), on_progress=cancel_after_start)
    assert raised.value.args[0] < 0.1


def test_degenerate_triangles_are_ignored():
    arguments = build_arguments(0.2)
    expected = simulate_cloth(**arguments).positions
    arguments["mesh"].rest_corners[100] = 0
    np.testing.assert_allclose(simulate_cloth(**arguments).positions, expected, atol=0.01)


@pytest.mark.parametrize(
    ("name", "corrupt"),
    [
        ("positions", lambda positions: positions * np.nan),
        ("anchors", lambda anchors: anchors + 1000),
        ("anchors", lambda anchors: anchors[1:]),
        ("mesh", lambda mesh: replace(mesh, faces=mesh.faces - 1)),
        ("mesh", lambda mesh: replace(mesh, rest_corners=0 * mesh.rest_corners)),
        ("collider", lambda collider: replace(collider, keyframes=collider.keyframes[0])),
        ("pins", lambda _: Pins(np.array([0]), np.array([2.0]))),
    ],
)
def test_invalid_argument_is_named(name, corrupt):
    arguments = build_arguments(0.05)
    with pytest.raises(ValueError, match=f"^{name}"):
        simulate_cloth(**arguments | {name: corrupt(arguments.get(name))})


def test_batches_hold_each_constraint_once_and_share_no_vertex_between_lanes():
    vertices = np.argsort(np.random.default_rng(0).random((500, 200)), axis=1)[:, :3] + 1
    vertices[:100, 0] = 0  # more constraints on one vertex than there are open batches
    batches = build_batches(vertices, np.arange(1.0, 501)[:, None], padding_vertex=201)
    labels = batches.coefficients[:, 0].astype(int)
    assert sorted(labels[labels > 0]) == list(range(1, 501))
    for batch_vertices, batch_labels in zip(batches.vertices, labels, strict=True):
        used = batch_vertices.T[batch_labels > 0]
        np.testing.assert_array_equal(used, vertices[batch_labels[batch_labels > 0] - 1])
        assert len(np.unique(used)) == used.size


def test_fabric_presets_import_neither_torch_nor_numba():
    code = "import sys, gsvton_core.cloth.fabric; print({'torch', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
