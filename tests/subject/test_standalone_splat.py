"""Orientation estimation and background removal for a splat without photos."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.scenes import create_random_splat

from gsvton_core.errors import TryOnError
from gsvton_core.io.splat.splat_file import read_splat
from gsvton_core.pipeline.capture import render_splat_views
from gsvton_core.pipeline.subject_preparation import locate_person
from gsvton_core.scene.similarity import Similarity
from gsvton_core.scene.splat import Splat
from gsvton_core.subject.background_removal import find_person_gaussians


def create_background_splat(splat):
    """Return a floor at the lowest point of `splat`, four walls and, last, 40 floaters."""
    rng, floor_y = np.random.default_rng(0), float(splat.positions[:, 1].quantile(0.9995))
    points, normals = (
        rng.uniform((-2, -2.5, -2), (2, floor_y, 0.4), (25_000, 3)),
        np.zeros((25_000, 3)),
    )
    for plane_index, (axis, coordinate) in enumerate(
        [(1, floor_y), (2, 0.4), (2, -2), (0, -2), (0, 2)]
    ):
        points[plane_index::5, axis], normals[plane_index::5, axis] = coordinate, 1
    floaters = rng.uniform((-0.5, -1.8, -0.6), (0.5, -0.3, -0.45), (40, 3))
    points, normals = np.vstack([points, floaters]), np.vstack([normals, normals[:40]])
    radii = np.append(np.full(25_000, 0.035), np.full(40, 0.01))
    return Splat.from_surfels(points, normals, rng.uniform(0.4, 0.8, points.shape), radii, 0.9)


def create_random_transform(seed):
    rng = np.random.default_rng(seed)
    rotation = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    return Similarity(rotation, rng.normal(0, 30, 3), float(np.exp(rng.normal(0, 2))))


@pytest.mark.parametrize("kind", ["in a room", "front only", "upper body"])
def test_upright_transform_is_recovered_from_any_orientation(nathan, runtime_with_weights, kind):
    person, splat = nathan
    _, y, z = splat.positions.numpy().T
    splat = {
        "in a room": splat.concatenate(create_background_splat(splat)),
        "front only": splat.select(z < 0.02),
        "upper body": splat.select(y < -0.75),
    }[kind]
    transform = create_random_transform(len(kind))
    located = locate_person(
        render_splat_views(splat.apply_transform(transform), kind, runtime_with_weights),
        runtime_with_weights,
    )
    residual_rotation = Rotation.from_matrix(located.to_upright.rotation @ transform.rotation)
    assert np.degrees(residual_rotation.magnitude()) < 15
    assert located.to_upright.scale * transform.scale == pytest.approx(1, abs=0.12)
    if kind == "in a room":
        assert located.coverage.is_full_circle
        assert (
            np.median(np.linalg.norm(located.skeleton.joints - person.skeleton.joints, axis=1))
            < 0.06
        )


def test_splat_without_person_is_rejected(data_directory, runtime_with_weights):
    for splat in (
        create_random_splat(),
        read_splat(data_directory / "splats/inria_iter7000.ply", runtime_with_weights),
    ):
        with pytest.raises(TryOnError, match="No person was found in it"):
            render_splat_views(splat, "it", runtime_with_weights)


def test_background_and_floaters_are_removed_and_person_is_retained(nathan):
    person, splat = nathan
    assert find_person_gaussians(splat, person.skeleton).mean() > 0.999
    person_mask, background_mask = np.split(
        find_person_gaussians(splat.concatenate(create_background_splat(splat)), person.skeleton),
        [len(splat)],
    )
    assert (
        person_mask.mean() > 0.99 and background_mask.sum() < 10 and not background_mask[-40:].any()
    )
