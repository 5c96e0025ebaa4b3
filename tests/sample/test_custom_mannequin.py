"""The mannequin of a given build."""

import pickle
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree

from gsvton_core.body.body_model import load_body_model
from gsvton_core.body.fit_checks import compute_signed_distances
from gsvton_core.body.settings import BODY_SETTINGS, KnownMeasurements
from gsvton_core.cli.mannequin_options import (
    add_mannequin_options,
    create_mannequin_settings,
    load_mannequin,
)
from gsvton_core.cli.options import add_option
from gsvton_core.errors import TryOnError
from gsvton_core.sample.mannequin_poses import pose_mannequin
from gsvton_core.sample.mannequin_settings import FINISH_COLOURS, POSE, MannequinSettings
from gsvton_core.sample.mannequin_shape import measure_weight, solve_build
from gsvton_core.scene.body import BodyRegion
from gsvton_core.scene.subject import GARMENT_LABELS, Label


@pytest.fixture(scope="module")
def model():
    return load_body_model()


def parse_settings(command_line):
    parser = ArgumentParser()
    parser.add_argument("capture", type=Path)
    parser.add_argument("--splat")
    parser.set_defaults(refit=False, upper_masks=None, lower_masks=None)
    for setting in BODY_SETTINGS.values():
        add_option(parser, setting)
    add_mannequin_options(parser)
    return create_mannequin_settings(parser.parse_args(command_line.split()))


def test_the_weight_of_a_tetrahedron():
    vertices, faces = 5 + np.eye(4, 3), np.array([[0, 1, 2], [3, 1, 0], [3, 2, 1], [3, 0, 2]])
    assert measure_weight(vertices, faces)[0] == pytest.approx(980 / 6)


@pytest.mark.parametrize(
    ("pose", "sex", "weight_kg", "measurements"),
    list(
        zip(
            POSE.choices,
            ["female", "female", "male", "male"],
            [0, 45, 0, 140],
            [(168, 134, 120, 144), (150,), (205, 110, 90, 108, 100), (180, 0, 135)],
            strict=True,
        )
    ),
)
def test_a_build_has_its_measurements_and_stands_with_free_limbs(
    model, pose, sex, weight_kg, measurements
):
    settings = MannequinSettings(sex, weight_kg, measurements=KnownMeasurements(*measurements))
    body, _ = pose_mannequin(model, sex, solve_build(model, settings), pose)
    measured = vars(body.measurements) | {
        "weight_kg": measure_weight(body.rest_vertices, body.faces)[0]
    }
    expected = settings.get_given_values()
    assert {name: measured[name] for name in expected} == pytest.approx(expected, abs=0.1)
    is_left = body.rest_vertices[:, 0] > 0
    assert body.vertices[is_left, 1].max() == pytest.approx(
        body.vertices[~is_left, 1].max(), abs=0.002
    )
    thighs, hands = (
        body.vertices[body.regions == region] for region in (BodyRegion.THIGH, BodyRegion.HAND)
    )
    assert KDTree(thighs).query(hands)[0].min() > 0.035


@pytest.mark.parametrize(
    ("weight_kg", "measurements", "message"),
    [
        (0, (180, 96, 150, 98), r"omit waist_cm, which would typically be 8\d"),
        (150, (180, 96, 82, 98), r"omit weight_kg, which would typically be 7\d"),
        (250, (120, 60, 180, 60, 60), "Check their units"),
    ],
)
def test_an_impossible_build_raises_with_advice(model, weight_kg, measurements, message):
    settings = MannequinSettings("male", weight_kg, measurements=KnownMeasurements(*measurements))
    with pytest.raises(TryOnError, match=message):
        solve_build(model, settings)


def test_options_of_a_capture_and_of_the_mannequin_exclude_each_other():
    assert parse_settings("clip.mp4 --height-cm 180") is None
    with pytest.raises(TryOnError, match="--mannequin-sex needs the word mannequin"):
        parse_settings("clip.mp4 --mannequin-sex male")
    with pytest.raises(TryOnError, match="--splat needs a capture"):
        parse_settings("mannequin --splat person.ply")
    with pytest.raises(TryOnError, match="weight_kg is 7, but"):
        parse_settings("mannequin --mannequin-weight-kg 7")


def test_the_loaded_mannequin_is_a_labelled_subject_in_metres(model, runtime, monkeypatch):
    monkeypatch.setattr("gsvton_core.sample.custom_mannequin.load_body_model", lambda _: model)
    settings = parse_settings("mannequin --height-cm 158 --chest-cm 112 --mannequin-finish tan")
    subject, inputs = load_mannequin(pickle.loads(pickle.dumps(settings)), runtime)
    assert inputs["mannequin"]["errors"] == pytest.approx({"height_cm": 0, "chest_cm": 0}, abs=0.1)
    points, labels = subject.splat.positions.numpy()[::50], subject.labels[::50]
    assert (points[:, 1].min(), points[:, 1].max()) == pytest.approx((-1.59, 0), abs=0.015)
    assert set(labels) == set(Label) - {Label.OTHER, Label.HAIR, Label.OBJECT}
    is_cloth = np.isin(labels, GARMENT_LABELS)
    assert np.quantile(compute_signed_distances(subject.body, points[is_cloth]), 0.1) > 0
    hands = subject.body.vertices[subject.body.regions == BodyRegion.HAND]
    assert KDTree(hands).query(points[is_cloth])[0].min() > 0.02
    colour = subject.splat.base_colours.numpy()[subject.labels == Label.FACE].mean(0)
    assert colour / colour[0] == pytest.approx(np.divide(FINISH_COLOURS["tan"], 0.69), abs=0.01)
    assert subject.coverage.is_full_circle
