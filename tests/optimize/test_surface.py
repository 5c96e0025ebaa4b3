"""The visual hull, the fused surface, and the losses that keep a fit on that surface."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from gsvton_core.errors import TryOnError
from gsvton_core.imaging.resample import make_pixel_grid, to_uint8
from gsvton_core.optimize.outline_loss import OutlineLoss
from gsvton_core.optimize.surface_fusion import fuse_surface
from gsvton_core.optimize.surface_prior import PriorWeights, SurfacePrior
from gsvton_core.optimize.training_target import Target
from gsvton_core.optimize.visual_hull import initialize_splat
from gsvton_core.render import render_splat
from gsvton_core.scene.camera import Camera
from gsvton_core.scene.orbit import build_orbit_cameras
from gsvton_core.scene.splat import Splat

SPACING = 0.005  # metres between surfels
CAMERAS = [
    Camera.from_look_at(np.zeros(3), np.array([x, 0, -2.0]), 128, 128, 600)
    for x in (-0.4, -0.2, 0, 0.2, 0.4)
]


def create_sheet(centre, side_count):
    """Return a square of opaque grey surfels that faces the z axis."""
    offsets = SPACING * (make_pixel_grid((side_count, side_count)).reshape(-1, 2) - side_count / 2)
    points = centre + np.pad(offsets, ((0, 0), (0, 1)))
    normals = np.tile([0.0, 0.0, -1.0], (len(points), 1))
    return Splat.from_surfels(points, normals, np.full_like(points, 0.4), 0.6 * SPACING, 0.9)


def create_target(splat, camera):
    alpha = to_uint8(render_splat(splat, camera).alpha.numpy())
    photo = np.zeros((*alpha.shape, 3), np.uint8)
    return Target(camera, photo, photo, alpha, np.zeros(alpha.shape, bool), camera)


def test_fusion_keeps_the_surface_without_fragments_or_hidden_layers(mannequin_subject, runtime):
    fragment, hidden_layer = create_sheet((0.15, 0, 0), 6), create_sheet((0, 0, 0.08), 24)
    scene = create_sheet((0, 0, 0), 40).concatenate(fragment, hidden_layer)
    surface = fuse_surface(scene, CAMERAS, mannequin_subject.skeleton, 100_000, runtime)
    x, _, z = surface.splat.positions.numpy().T
    assert 0.09 < x.max() < 0.11 and z.max() < 0.04
    assert np.median(np.abs(z)) < 0.002 and np.median(surface.normals[:, 2]) < -0.99
    assert np.allclose(surface.splat.base_colours, 0.4, atol=0.01)
    with pytest.raises(TryOnError, match="surface of the person"):
        fuse_surface(fragment, CAMERAS, mannequin_subject.skeleton, 100_000, runtime)


def test_prior_pulls_a_displaced_gaussian_towards_its_neighbours_plane():
    sheet = create_sheet((0, 0, 0), 10)
    positions = sheet.positions.clone()
    positions[55, 2] = 0.003
    weights = PriorWeights(plane=1, normal=1, colour=1, opacity=1)
    prior = SurfacePrior(positions, weights, 1e-3, torch.ones(len(positions)))
    prior.compute_loss(replace(sheet, positions=positions.requires_grad_()), 0).backward()
    assert positions.grad[55, 2] > 0.9 and positions.grad[:, :2].abs().max() < 1e-6
    assert positions.grad[:20].abs().max() < 1e-6


def test_outline_loss_penalises_a_shifted_edge_but_not_a_ragged_one():
    outline = OutlineLoss(
        create_target(create_sheet((0, 0, 0), 40), CAMERAS[2]), torch.device("cpu")
    )
    shifted, ragged = torch.zeros(2, 128, 128)
    shifted[40:80, 94] = 1
    ragged[40:80:2, 94], ragged[41:80:2, 93] = 1, -1
    assert outline.compute_loss(shifted, 0) == 40 and outline.compute_loss(ragged, 0) == 0
    weights = outline.compute_pixel_weights(0.25)
    assert weights[64, 64] == 1 and weights[64, 93] == 0.25


def test_hull_of_a_quarter_circle_stays_near_the_person(mannequin_subject, runtime):
    splat = mannequin_subject.splat
    angles = [(yaw, 0) for yaw in (-42, 0, 42)]
    cameras = build_orbit_cameras(splat.positions.numpy(), angles, 96, 128)
    targets = [create_target(splat, camera) for camera in cameras]
    hull, _ = initialize_splat(targets, mannequin_subject.skeleton, np.empty((0, 3)), runtime)
    assert hull.positions[:, 2].max() < splat.positions[:, 2].max() + 0.08
