"""The sample mannequin: a clothed body model, with a ground-truth skeleton and labels."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..body.body_model import load_body_model
from ..drape.illumination import build_illumination
from ..drape.lighting import Lighting
from ..drape.mesh_sampling import sample_mesh
from ..drape.trimming import trim_cloth
from ..drape.worn_cloth import WornCloth
from ..render.rendered_photo import RenderedPhoto
from ..render.renderer import Colour
from ..scene.body import Body, BodyRegion
from ..scene.orbit import build_orbit_cameras, compute_orbit_angles, compute_orbit_direction
from ..scene.similarity import Similarity
from ..scene.skeleton import Skeleton
from ..scene.splat import Splat
from ..scene.subject import Label, Subject
from ..scene.views import View, Views
from ..subject.body_zones import find_head_points
from .mannequin_body import RELAXED_POSE, Pose, pose_body
from .mannequin_outfit import build_layers, sample_shoes

_SURFEL_SPACING = 0.0038  # metres
_SURFEL_RADIUS = 0.003  # metres, so that adjacent surfels overlap
_SURFEL_OPACITY = 0.98  # high enough to hide the far side
_VIEW_COUNT = 24  # cameras on the turntable orbit
_VIEW_WIDTH, _VIEW_HEIGHT = 512, 768  # pixels
_COLOURS = {
    Label.SKIN: (0.87, 0.74, 0.6),
    Label.UPPER: (0.52, 0.62, 0.68),
    Label.LOWER: (0.2, 0.25, 0.34),
    Label.SHOES: (0.93, 0.92, 0.9),
}
_LIGHTING = Lighting(compute_orbit_direction(-35, 40), key_ratio=1.3, colour=np.ones(3))


class Surfels(NamedTuple):
    points: np.ndarray  # (N, 3)
    normals: np.ndarray  # (N, 3)
    radii: np.ndarray  # (N,), standard deviations

    @staticmethod
    def from_radius(points: np.ndarray, normals: np.ndarray, radius: float) -> Surfels:
        return Surfels(points, normals, np.full(len(points), radius))


def build_mannequin(pose: Pose = RELAXED_POSE) -> Subject:
    """Return the mannequin as an upright subject, in metres, with views rendered on demand."""
    body, skeleton = pose_body(load_body_model(), pose)
    layers = build_layers(body)
    samples = {
        label: sample_mesh(*trim_cloth(layer), _SURFEL_SPACING)[:2]
        for label, layer in layers.items()
    }
    samples[Label.SHOES] = sample_shoes(body, _SURFEL_SPACING)
    surfels = {
        label: Surfels.from_radius(*sample, _SURFEL_RADIUS) for label, sample in samples.items()
    }
    return assemble_subject("sample", body, skeleton, surfels, _COLOURS, layers[Label.UPPER])


def assemble_subject(
    name: str,
    body: Body,
    skeleton: Skeleton,
    surfels: Mapping[Label, Surfels],
    colours: Mapping[Label, Colour],
    top: WornCloth,
) -> Subject:
    """Return a subject of shaded `surfels`, whose views are called `name`.

    The skin is split into face, hands and the rest. `body` and `top` cast the shadows.
    """
    points, normals, radii = map(np.concatenate, zip(*surfels.values(), strict=True))
    counts = [len(layer.points) for layer in surfels.values()]
    labels = np.repeat(np.array(list(surfels), np.uint8), counts)
    albedo = np.repeat([colours[label] for label in surfels], counts, axis=0)
    labels[(labels == Label.SKIN) & find_head_points(points, skeleton)] = Label.FACE
    is_skin = labels == Label.SKIN
    is_hand = body.regions[KDTree(body.vertices).query(points[is_skin])[1]] == BodyRegion.HAND
    labels[is_skin] = np.where(is_hand, Label.HANDS, Label.SKIN)
    light = build_illumination(_LIGHTING, body, top).compute_light(points, normals)
    splat = Splat.from_surfels(points, normals, albedo * light, radii, _SURFEL_OPACITY)

    cameras = build_orbit_cameras(
        points, compute_orbit_angles(_VIEW_COUNT), _VIEW_WIDTH, _VIEW_HEIGHT
    )
    views = (
        View(f"{index:02}.png", camera, RenderedPhoto(splat, camera))
        for index, camera in enumerate(cameras)
    )
    photos = Views(name, tuple(views), np.empty((0, 3)))
    return Subject(splat, labels, skeleton, photos, Similarity.create_identity(), body=body)
