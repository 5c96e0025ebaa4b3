"""A mannequin of a given build, pose and finish, in a plain base outfit."""

from dataclasses import replace

import numpy as np

from ..body.body_model import load_body_model
from ..drape.mesh_sampling import sample_mesh
from ..drape.worn_cloth import WornCloth
from ..runtime import Runtime, track_progress
from ..scene.similarity import Similarity
from ..scene.subject import Label, RealScale, ScaleSource, Subject
from .mannequin import Surfels, assemble_subject
from .mannequin_body import REFERENCE_HEIGHT_CM
from .mannequin_form import round_body_model
from .mannequin_outfit import build_layers, create_fitted_cut, sample_shoes
from .mannequin_poses import pose_mannequin
from .mannequin_settings import CAPTURE_NAME, FINISH_COLOURS, WEIGHT, MannequinSettings
from .mannequin_shape import measure_weight, solve_build

_STAGE = "Building the mannequin"
_OUTFIT_COLOURS = {
    Label.UPPER: (0.66, 0.67, 0.69),
    Label.LOWER: (0.25, 0.26, 0.29),
    Label.SHOES: (0.16, 0.16, 0.17),
}
# Metres between surfels, at the reference height. Smaller ones keep the edges of cloth sharp.
_SPACINGS = {Label.UPPER: 0.0038, Label.LOWER: 0.0038, Label.SKIN: 0.0026, Label.SHOES: 0.0025}
_EDGE_SPACING = 0.0013
_EDGE_BAND = 0.005  # metres; the extent of a large surfel
_RADIUS_RATIO = 0.8  # a surfel's standard deviation over the spacing


def build_custom_mannequin(settings: MannequinSettings, runtime: Runtime) -> Subject:
    """Return the mannequin as an upright subject, in metres, with views rendered on demand.

    Raises `TryOnError` if no plausible body has the measurements in `settings`.
    """
    model = round_body_model(load_body_model(runtime), settings.sex)
    parameters = solve_build(model, settings)
    body, skeleton = pose_mannequin(model, settings.sex, parameters, settings.pose)
    # The outfit's lengths apply at the reference height.
    scale = body.measurements.height_cm / REFERENCE_HEIGHT_CM
    reference = body.apply_transform(Similarity.from_scale(1 / scale))
    cut = create_fitted_cut(model, reference)
    layers = build_layers(reference, cut)
    surfels = {
        label: _sample_layer(layers[label], _SPACINGS[label])
        for label in track_progress(list(layers), _STAGE, runtime)
    }
    points, normals = sample_shoes(reference, _SPACINGS[Label.SHOES], cut)
    surfels[Label.SHOES] = Surfels.from_radius(
        points, normals, _RADIUS_RATIO * _SPACINGS[Label.SHOES]
    )
    subject = assemble_subject(
        CAPTURE_NAME,
        body,
        skeleton,
        {
            label: Surfels(scale * points, normals, scale * radii)
            for label, (points, normals, radii) in surfels.items()
        },
        _OUTFIT_COLOURS | {Label.SKIN: FINISH_COLOURS[settings.finish]},
        replace(layers[Label.UPPER], vertices=scale * layers[Label.UPPER].vertices),
    )
    return replace(subject, real_scale=RealScale(source=ScaleSource.GIVEN_HEIGHT))


def describe_mannequin(settings: MannequinSettings, subject: Subject) -> dict[str, object]:
    """Return `settings` and the measurements of their mannequin `subject`, as JSON values.

    "errors" has the measured minus the requested value, for each value that was given.
    """
    assert subject.body
    weight = measure_weight(subject.body.rest_vertices, subject.body.faces)[0]
    measured = vars(subject.body.measurements) | {WEIGHT.name: weight}
    requested = settings.get_given_values()
    return {
        "sex": settings.sex,
        "pose": settings.pose,
        "finish": settings.finish,
        "requested": requested,
        "measured": {name: round(value, 1) for name, value in measured.items()},
        "errors": {
            name: round(measured[name] - value, 2) + 0.0 for name, value in requested.items()
        },
    }


def _sample_layer(layer: WornCloth, spacing: float) -> Surfels:
    """Return surfels on the untrimmed part of `layer`: `spacing` apart, and closer at its edges."""
    parts, corner_distances = [], layer.edge_distances[layer.faces]
    for part_spacing, start, end in (
        (spacing, _EDGE_BAND, np.inf),
        (_EDGE_SPACING, 0, _EDGE_BAND + spacing),
    ):
        is_used = (corner_distances.max(1) >= start) & (corner_distances.min(1) < end)
        points, normals, distances = sample_mesh(
            layer.vertices, layer.faces[is_used], part_spacing, layer.edge_distances[:, None]
        )
        is_kept = (distances[:, 0] >= start) & (distances[:, 0] < end)
        parts.append(
            Surfels.from_radius(points[is_kept], normals[is_kept], _RADIUS_RATIO * part_spacing)
        )
    return Surfels(*map(np.concatenate, zip(*parts, strict=True)))
