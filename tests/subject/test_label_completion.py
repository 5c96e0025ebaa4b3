"""What no mask claims is labelled as skin, hair, a further layer or an object."""

import numpy as np
import pytest

from gsvton_core.scene.skeleton import Joint
from gsvton_core.scene.subject import Label
from gsvton_core.subject.label_completion import complete_labels
from gsvton_core.subject.skin_detection import build_skin_models, find_skin

WHITE, BLACK, RED, BROWN = (0.95, 0.95, 0.95), (0.1, 0.1, 0.12), (0.7, 0.05, 0.3), (0.2, 0.12, 0.08)


@pytest.fixture
def scene(mannequin_subject):
    """Positions, colours and the labels that masks would give: the two garments alone."""
    splat = mannequin_subject.splat
    return splat.positions.numpy(), splat.base_colours.numpy(), mannequin_subject.garment_labels


def run_completion(subject, positions, colours, labels, fixed_labels=()):
    models = build_skin_models(positions, colours, subject.skeleton)
    is_skin = find_skin(positions, colours, models, subject.skeleton)
    return complete_labels(labels, positions, colours, is_skin, subject.skeleton, fixed_labels)


def find_near(subject, joint, radius):
    offsets = subject.splat.positions.numpy() - subject.skeleton.joints[joint]
    return np.linalg.norm(offsets, axis=1) < radius


def test_bare_mannequin_parts_are_recovered(mannequin_subject, scene):
    labels = run_completion(mannequin_subject, *scene)
    for label in Label.SKIN, Label.FACE, Label.HANDS, Label.SHOES:
        assert (labels[mannequin_subject.labels == label] == label).mean() > 0.9, label


def test_tie_and_cuffs_belong_to_the_top_unless_the_user_masked_it(mannequin_subject, scene):
    positions, colours, labels = scene
    x, y, z = positions.T
    tie = (labels == Label.UPPER) & (np.abs(x) < 0.03) & (y < -1.15) & (z < 0)
    is_arm = (mannequin_subject.labels == Label.SKIN) & (np.abs(x) > 0.18)
    cuffs = is_arm & (
        find_near(mannequin_subject, Joint.LEFT_WRIST, 0.06)
        | find_near(mannequin_subject, Joint.RIGHT_WRIST, 0.06)
    )
    labels[is_arm], colours[is_arm] = Label.UPPER, BLACK
    labels[tie | cuffs], colours[tie], colours[cuffs] = Label.OTHER, RED, WHITE
    completed = run_completion(mannequin_subject, *scene)
    assert (completed[tie] == Label.UPPER).all() and (completed[cuffs] == Label.UPPER).mean() > 0.95
    completed = run_completion(mannequin_subject, *scene, fixed_labels=[Label.UPPER])
    assert np.array_equal(completed == Label.UPPER, labels == Label.UPPER)


def test_watch_and_bag_are_objects(mannequin_subject, scene):
    positions, colours, labels = scene
    watch = (mannequin_subject.labels == Label.SKIN) & find_near(
        mannequin_subject, Joint.LEFT_WRIST, 0.045
    )
    colours[watch] = BLACK
    bag = np.random.default_rng(0).uniform((-0.5, -0.7, -0.1), (-0.35, -0.5, 0.0), (3000, 3))
    completed = run_completion(
        mannequin_subject,
        np.vstack([positions, bag]),
        np.vstack([colours, np.tile(RED, (3000, 1))]),
        np.append(labels, np.zeros(3000, np.uint8)),
    )
    assert (completed[: len(labels)][watch] == Label.OBJECT).mean() > 0.9
    assert (completed[len(labels) :] == Label.OBJECT).all()


def test_hair_down_the_back_is_hair_without_a_mask_of_it(mannequin_subject, scene):
    positions, colours, labels = scene
    x, y, z = positions.T
    hair = (y < -1.72) | ((z > 0.02) & (np.abs(x) < 0.06) & (y < -1.3))
    labels[hair], colours[hair] = Label.OTHER, BROWN
    assert (run_completion(mannequin_subject, *scene)[hair] == Label.HAIR).mean() > 0.99
