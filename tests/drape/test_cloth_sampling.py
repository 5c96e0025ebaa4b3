"""The distribution of Gaussians over a flat piece, and their elongated shape."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gsvton_core.drape.cloth_sampling import distribute_points
from gsvton_core.drape.piece_fields import CELL_SIZE, MAX_SUBDIVISION_COUNT, PieceFields
from gsvton_core.pattern.triangulation import triangulate_outline
from gsvton_core.scene.splat import Splat

SIDE = 30  # cm
FINEST = CELL_SIZE / MAX_SUBDIVISION_COUNT


@pytest.fixture(scope="module")
def fields():
    """Those of a square piece whose only free edge is at y = `SIDE`."""
    corners = SIDE * np.array([0, 1, 1 + 1j, 1j, 0])
    names = "top", "right", "hem", "left"
    edges = {name: np.linspace(*corners[index : index + 2], 26) for index, name in enumerate(names)}
    return PieceFields.tabulate(triangulate_outline(edges, 1.2), {"hem": 2.0})


def distribute(fields, compute_luma, max_mean_count=16):
    def sample_colours(points, *_):
        return np.repeat(compute_luma(points)[:, None], 3, 1).astype(float)

    return distribute_points(fields, sample_colours, max_mean_count, 1)


def find_inner(points):
    offsets = points - SIDE * (0.5 + 0.5j)
    return np.maximum(np.abs(offsets.real), np.abs(offsets.imag)) < SIDE / 3


def test_plain_cloth_is_subdivided_only_across_its_hem(fields):
    points, spacings, edge_spacings, _ = distribute(fields, lambda points: np.ones(len(points)))
    assert np.allclose(spacings[find_inner(points)], CELL_SIZE)
    is_hem = (np.abs(points.imag - SIDE) < FINEST) & (np.abs(points.real - SIDE / 2) < SIDE / 3)
    assert is_hem.any() and np.allclose(spacings[is_hem], (CELL_SIZE, FINEST))
    assert np.allclose(edge_spacings[is_hem], FINEST, rtol=0.05)


def test_stripes_are_subdivided_across_and_not_along(fields):
    points, spacings, *_ = distribute(fields, lambda points: points.real % 1 < 0.5)
    assert np.allclose(spacings[find_inner(points)], (FINEST, CELL_SIZE))


def test_a_budget_coarsens_a_faint_pattern_before_a_strong_print(fields):
    def compute_luma(points):
        checks = (points.real % 1 < 0.5) ^ (points.imag % 1 < 0.5)
        return 0.5 + np.where(np.abs(points - SIDE * (0.5 + 0.5j)) < 3, 0.5, 0.05) * (
            2 * checks - 1
        )

    unlimited, limited = (distribute(fields, compute_luma, budget) for budget in (16, 3))
    assert len(limited.points) < len(unlimited.points) / 2
    is_print = np.abs(limited.points - SIDE * (0.5 + 0.5j)) < 2
    assert np.allclose(limited.spacings[is_print], FINEST)


def test_elongated_surfels_follow_their_tangents():
    frames = Rotation.random(200, 0).as_matrix()
    x_axes, normals = frames[..., 0], frames[..., 2]
    radii = np.tile((0.004, 0.001), (200, 1))
    splat = Splat.from_surfels(0 * normals, normals, np.abs(normals), radii, 1.0, x_axes=x_axes)
    axes = Rotation.from_quat(splat.wxyz.numpy(), scalar_first=True).as_matrix()
    assert np.allclose(np.abs(np.vecdot(axes, frames, axis=1)), 1, atol=1e-5)
    assert np.allclose(splat.scales.numpy(), (0.004, 0.001, 0.0002))


def test_a_check_finer_than_the_gaussians_gives_no_broad_streaks(fields):
    period = 1.05 * CELL_SIZE  # one Gaussian per cell would alias it to 20 cells
    cloth = distribute(
        fields, lambda points: 0.5 + 0.2 * np.cos(2 * np.pi * points.real / period), 1
    )
    colours = cloth.colours[find_inner(cloth.points)]
    assert np.allclose(cloth.spacings[find_inner(cloth.points)], CELL_SIZE)
    assert np.abs(colours - 0.5).max() < 0.02


def test_plain_cloth_beside_a_print_keeps_its_colour(fields):
    centre = SIDE * (0.5 + 0.5j)
    cloth = distribute(fields, lambda points: np.where(np.abs(points - centre) < 3, 0.9, 0.2))
    assert np.allclose(
        cloth.colours[np.abs(cloth.points - centre) > 3 + 2 * FINEST], 0.2, atol=1e-3
    )
