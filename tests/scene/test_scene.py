"""Invariants of transforms, cameras, orbits and voxel grids."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from support.scenes import create_asymmetric_camera, create_random_splat

from gsvton_core.render import render_splat
from gsvton_core.scene.coverage import Coverage
from gsvton_core.scene.orbit import build_orbit_cameras, compute_orbit_angles
from gsvton_core.scene.similarity import Similarity, normalize_vectors
from gsvton_core.scene.skeleton import Joint
from gsvton_core.scene.voxel_grid import VoxelGrid

TRANSFORM = Similarity(
    Rotation.from_rotvec([1.1, -2.0, 0.4]).as_matrix(), np.array([3, -1, 2.0]), 2.5
)


def test_render_is_invariant_to_joint_splat_and_camera_transform():
    splat, camera = create_random_splat(degree=3), create_asymmetric_camera()
    transformed_image = render_splat(
        splat.apply_transform(TRANSFORM), camera.apply_transform(TRANSFORM)
    ).image
    assert (transformed_image - render_splat(splat, camera).image).abs().mean() < 1e-5


def test_inverse_transform_restores_splat():
    splat = create_random_splat()
    torch.testing.assert_close(
        splat.apply_transform(TRANSFORM).apply_transform(TRANSFORM.compute_inverse()).get_tensors(),
        splat.get_tensors(),
    )


def test_unproject_inverts_project_after_crop_and_resize():
    camera = create_asymmetric_camera().crop(5, 7, 60, 40).resize(110, 99)
    points = np.random.default_rng(0).normal(0, 0.3, (20, 3))
    assert np.allclose(camera.unproject(*camera.project(points)), points)


def test_constructors_reject_invalid_values():
    with pytest.raises(ValueError, match="opacities"):
        replace(create_random_splat(), opacities=torch.ones(3))
    with pytest.raises(ValueError, match="mirrored"):
        replace(create_asymmetric_camera(), rotation=np.diag([1.0, 1, -1]))
    with pytest.raises(ValueError, match="rotation"):
        Similarity(np.diag([1.0, 1, -1]), np.zeros(3))


def test_orbit_starts_frontal_and_keeps_person_in_frame(mannequin_subject):
    cameras = build_orbit_cameras(
        mannequin_subject.sample_person_points(), compute_orbit_angles(8), 200, 300
    )
    assert all(
        camera.project_to_indices(mannequin_subject.splat.positions.numpy())[2].all()
        for camera in cameras
    )
    pixels, depths = cameras[0].project(mannequin_subject.skeleton.joints)
    assert pixels[Joint.LEFT_WRIST, 0] > pixels[Joint.RIGHT_WRIST, 0]
    assert pixels[Joint.NOSE, 1] < 60 < 260 < pixels[Joint.LEFT_ANKLE, 1]
    assert depths[Joint.NOSE] < depths[Joint.LEFT_EAR]


def test_surface_points_sample_sphere_uniformly():
    grid = VoxelGrid.from_points(np.zeros((1, 3)), 0.3, 0.02)
    sdf = (np.linalg.norm(grid.get_voxel_centres(), axis=1) - 0.2).reshape(grid.shape)
    points, normals = grid.extract_surface(sdf, 4)
    assert np.abs(np.linalg.norm(points, axis=1) - 0.2).max() < 1e-3
    assert (normals * normalize_vectors(points)).sum(1).min() > 0.999
    query_points = 0.2 * normalize_vectors(np.random.default_rng(0).normal(size=(20_000, 3)))
    assert KDTree(points).query(query_points)[0].max() < 0.005
    assert len(points) < 1.1 * 4 * np.pi * 0.2**2 / 0.005**2


def test_only_an_arc_behind_the_person_excludes_the_front():
    arcs = (0, 360), (-40, 80), (60, 90), (151, 32), (-170, 60)
    includes_front = [Coverage(start_yaw, sweep, 3.0).includes_front for start_yaw, sweep in arcs]
    assert includes_front == [True, True, True, False, False]
