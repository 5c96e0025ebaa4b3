"""The sample mannequin."""

import numpy as np
import pytest

from gsvton_core.body.fit_checks import PROTRUSION_TOLERANCE, compute_signed_distances
from gsvton_core.scene.subject import GARMENT_LABELS, SKIN_LABELS


def test_the_body_is_inside_the_clothes_and_matches_the_skin(mannequin_subject):
    points, labels = mannequin_subject.splat.positions.numpy()[::50], mannequin_subject.labels[::50]
    distances = compute_signed_distances(mannequin_subject.body, points)
    cloth_distances = distances[np.isin(labels, GARMENT_LABELS)]
    assert cloth_distances.min() > -PROTRUSION_TOLERANCE
    assert 0.005 < np.median(cloth_distances) < 0.02
    assert np.quantile(np.abs(distances[np.isin(labels, SKIN_LABELS)]), 0.95) < 0.001


def test_the_mannequin_stands_on_the_floor_in_metres(mannequin_subject):
    heights = -mannequin_subject.splat.positions[:, 1].numpy()
    assert (heights.min(), heights.max()) == pytest.approx((0, 1.78), abs=0.01)
    assert mannequin_subject.body.measurements.chest_cm == pytest.approx(96, abs=0.1)
