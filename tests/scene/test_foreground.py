"""Framing and PSNR of a splat that holds sky, ground or walls."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gsvton_core.io.splat.splat_file import read_splat
from gsvton_core.pipeline.export import compute_splat_psnr
from gsvton_core.pipeline.previews import create_turntable_cameras
from gsvton_core.scene.foreground import find_foreground
from gsvton_core.scene.orbit import (
    build_foreground_orbit_cameras,
    build_orbit_cameras,
    compute_orbit_angles,
)
from gsvton_core.scene.similarity import Similarity, normalize_vectors
from gsvton_core.scene.skeleton import Joint

ANGLES = compute_orbit_angles(12)


@pytest.fixture
def outdoor_splat(data_directory, runtime):
    """A statue about 1.5 long at the origin, in a park, in a sky sphere of radius 200."""
    return read_splat(data_directory / "regressions/splats/sky_sphere.spz", runtime)


@pytest.fixture
def person_points(mannequin_subject):
    return mannequin_subject.splat.positions.numpy()[::8]


def create_background_points(kind):
    random = np.random.default_rng(0)
    cube = random.uniform(-1, 1, (20_000, 3))
    return {
        "sky": 200 * normalize_vectors(random.normal(size=(200_000, 3))),
        "ground": cube * (8, 0, 8),
        "room": cube / np.abs(cube).max(1, keepdims=True) * (3, 1.4, 3) - (0, 1.4, 0),
        "floaters": random.normal(0, 10, (200, 3)),
    }[kind]


def measure_frame_fill(points, cameras):
    """Return the maximum fraction of a frame's width or height that `points` span in `cameras`."""
    assert all(camera.project_to_indices(points)[2].mean() > 0.98 for camera in cameras)
    return max((np.ptp(c.project(points)[0], axis=0) / (c.width, c.height)).max() for c in cameras)


def test_turntable_of_a_scan_shows_its_object(outdoor_splat):
    points = outdoor_splat.positions.numpy()
    statue = points[(np.linalg.norm(points, axis=1) < 0.75) & (points[:, 1] < 0.05)]
    assert measure_frame_fill(statue, create_turntable_cameras(points)) > 0.6


def test_psnr_of_a_scan_is_measured_on_its_object(outdoor_splat):
    distances = outdoor_splat.positions.norm(dim=1)[:, None, None]
    object_psnr, sky_psnr = (
        compute_splat_psnr(
            outdoor_splat,
            replace(outdoor_splat, harmonics=outdoor_splat.harmonics + 0.5 * is_changed),
        )
        for is_changed in (distances < 1, distances > 100)
    )
    assert object_psnr < 30 and sky_psnr > 60


@pytest.mark.parametrize("kind", ["sky", "ground", "room", "floaters"])
def test_person_is_framed_despite_background_points(person_points, kind):
    cameras = build_foreground_orbit_cameras(
        np.vstack([person_points, create_background_points(kind)]), ANGLES, 200, 300
    )
    assert measure_frame_fill(person_points, cameras) > 0.55
    if kind == "room":
        assert all(np.abs(camera.position).max() < 3 for camera in cameras)


def test_two_objects_are_both_framed(person_points):
    pair = np.vstack([person_points, person_points + np.array([2.5, 0, 0])])
    cameras = build_foreground_orbit_cameras(
        np.vstack([pair, create_background_points("sky")]), ANGLES, 200, 300
    )
    assert measure_frame_fill(pair, cameras) > 0.55


def test_foreground_is_independent_of_axes_and_units(outdoor_splat):
    points = outdoor_splat.positions.numpy()
    transform = Similarity(
        Rotation.from_rotvec([1, 2, 0.5]).as_matrix(), np.array([9e3, 0, 50]), 1e3
    )
    transformed_points = transform.transform_points(points)
    first, second = (find_foreground(p).contains_points(p) for p in (points, transformed_points))
    assert (first & second).sum() > 0.95 * (first | second).sum()


def test_splats_without_background_keep_their_framing(
    data_directory, runtime, mannequin_subject, person_points
):
    names = "person_biker.spz", "playbot_sog_unbundled", "fixtures_jsplat_unit_cube_ascii.ply"
    clouds = [
        read_splat(data_directory / "splats" / name, runtime).positions.numpy() for name in names
    ]
    # A dense face, watch or garment must not be classified as the whole foreground.
    for joint, radius in (Joint.NOSE, 0.15), (Joint.LEFT_WRIST, 0.05), (Joint.LEFT_HIP, 0.4):
        detail = person_points[
            np.linalg.norm(person_points - mannequin_subject.skeleton.joints[joint], axis=1)
            < radius
        ]
        clouds.append(np.vstack([person_points, np.resize(detail, (3 * len(person_points), 3))]))
    for points in person_points, np.zeros((500, 3)), *clouds:
        actual, expected = (
            f(points, ANGLES[:1], 200, 300)[0]
            for f in (build_foreground_orbit_cameras, build_orbit_cameras)
        )
        assert np.array_equal(actual.parameter_vector, expected.parameter_vector)
