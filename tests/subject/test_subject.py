from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation
from support.capture_files import create_camera_ring, write_nerfstudio
from support.scenes import create_asymmetric_camera, create_random_splat

from gsvton_core.body.settings import KnownMeasurements
from gsvton_core.capture.capture_directory import read_capture
from gsvton_core.errors import TryOnError
from gsvton_core.imaging.masks import compute_iou
from gsvton_core.optimize.visibility import accumulate_contributions
from gsvton_core.pipeline.evaluate import align_edited_splat
from gsvton_core.pipeline.subject_preparation import (
    LocatedPerson,
    label_subject,
    locate_person,
    measure_subject,
)
from gsvton_core.render import render_splat
from gsvton_core.scene.similarity import Similarity
from gsvton_core.scene.skeleton import Joint
from gsvton_core.scene.subject import Label, ScaleSource
from gsvton_core.storage.read_scope import ReadScope
from gsvton_core.subject.label_preview import render_label_mask
from gsvton_core.subject.real_scale import estimate_real_scale
from gsvton_core.subject.splat_alignment import align_splat
from gsvton_core.subject.triangulate import triangulate_point
from gsvton_core.subject.upright_frame import compute_upright_transform, estimate_down_axis

CAPTURE_TRANSFORM = Similarity(
    Rotation.from_rotvec([2.0, 0.3, -1.2]).as_matrix(), np.array([40, -7, 3.0]), 13.0
)


def test_triangulation_rejects_outliers():
    cameras, point, rng = (
        create_camera_ring(12, 600, 600),
        np.array([0.2, -0.4, 0.1]),
        np.random.default_rng(0),
    )
    pixels = np.array([camera.project(point[None])[0][0] for camera in cameras])
    pixels += rng.normal(0, 0.5, pixels.shape)
    pixels[:4] += 120
    actual, errors = triangulate_point(cameras, pixels, np.ones(12), np.full(12, 10.0))
    assert np.linalg.norm(actual - point) < 0.01
    assert (errors > 1).tolist() == [True] * 4 + [False] * 8


def test_upright_transform_normalizes_any_orientation_and_scale(mannequin_subject):
    skeleton, cameras = (
        mannequin_subject.skeleton.apply_transform(CAPTURE_TRANSFORM),
        [view.camera for view in mannequin_subject.views.apply_transform(CAPTURE_TRANSFORM)],
    )
    upright = skeleton.apply_transform(
        compute_upright_transform(skeleton, estimate_down_axis(skeleton, cameras))
    )
    assert np.abs(upright.joints - mannequin_subject.skeleton.joints).max() < 0.08


def test_real_capture_is_upright_and_not_mirrored(nathan):
    person, _ = nathan
    # In this capture, Y is up and the subject faces +Z.
    assert np.allclose(person.to_upright.rotation, np.diag([1, -1, -1]), atol=0.1)
    assert person.skeleton.joints[Joint.LEFT_WRIST, 0] > 0.1
    assert -1.85 < person.skeleton.joints[Joint.NOSE, 1] < -1.4


def test_photos_without_person_are_rejected(tmp_path, runtime_with_weights):
    views = read_capture(write_nerfstudio(tmp_path / "wall", create_camera_ring(6)), ReadScope())
    with pytest.raises(TryOnError, match="No person was found in wall"):
        locate_person(views, runtime_with_weights)
    assert not list(runtime_with_weights.cache_directory.glob("*"))


@pytest.mark.parametrize("order", ["shuffled", "reversed", "all alike"])
def test_mismatched_cameras_are_rejected(nathan, runtime_with_weights, order):
    views = nathan[0].views.sample_evenly(18)
    indices_by_order = {
        "shuffled": np.random.default_rng(0).permutation(18),
        "reversed": range(17, -1, -1),
        "all alike": [0] * 18,
    }
    mismatched_views = tuple(
        replace(view, camera=views[camera_index].camera)
        for view, camera_index in zip(views, indices_by_order[order], strict=True)
    )
    with pytest.raises(TryOnError, match=r"do not match its photos|all look from one side"):
        locate_person(replace(nathan[0].views, views=mismatched_views), runtime_with_weights)


def test_contributions_equal_masked_blending_weights():
    splat, camera = create_random_splat(20), create_asymmetric_camera()
    mask = np.random.default_rng(0).random((43, 75, 1))
    weights = render_splat(splat, camera, values=torch.eye(20)).image.numpy()
    with torch.inference_mode():
        actual = accumulate_contributions(splat.map_tensors(torch.clone), camera, mask)
    assert np.allclose(actual[:, 0], (weights * mask).sum((0, 1)), rtol=1e-4, atol=1e-5)


@pytest.fixture(scope="module")
def person_and_masks(mannequin_subject):
    views = replace(mannequin_subject.views, views=tuple(mannequin_subject.views.sample_evenly(8)))
    masks = [
        render_label_mask(mannequin_subject, Label.UPPER, view.camera.limit_resolution(384))
        for view in views
    ]
    return LocatedPerson(
        views, mannequin_subject.skeleton, CAPTURE_TRANSFORM.compute_inverse()
    ), masks


def test_user_masks_are_lifted_despite_outlier_masks(mannequin_subject, person_and_masks, runtime):
    person, masks = person_and_masks
    corrupted_masks = [1 - masks[0], masks[1], np.zeros((64, 64)), *masks[3:]]
    subject = label_subject(person, mannequin_subject.splat, runtime, corrupted_masks)
    assert (
        compute_iou(subject.labels == Label.UPPER, mannequin_subject.labels == Label.UPPER) > 0.97
    )


@pytest.mark.slow
def test_prepared_subject_is_cached_until_masks_change(
    mannequin_subject, person_and_masks, runtime
):
    person, masks = person_and_masks
    capture_splat = mannequin_subject.splat.apply_transform(CAPTURE_TRANSFORM)
    first = label_subject(person, capture_splat, runtime, masks)
    assert torch.allclose(first.splat.positions, mannequin_subject.splat.positions, atol=1e-4)
    runtime.stages.clear()
    assert np.array_equal(label_subject(person, capture_splat, runtime, masks).labels, first.labels)
    assert runtime.stages == []
    label_subject(person, capture_splat, runtime, [masks[0] * 0, *masks[1:]])
    assert runtime.stages == ["Lifting masks"]


def test_invalid_masks_and_misaligned_splat_are_rejected(
    mannequin_subject, person_and_masks, runtime
):
    person, masks = person_and_masks
    with pytest.raises(TryOnError, match="3 masks for 8 photos"):
        label_subject(person, mannequin_subject.splat, runtime, masks[:3])
    with pytest.raises(TryOnError, match="Every mask of the upper garment is blank"):
        label_subject(person, mannequin_subject.splat, runtime, [mask * 0 for mask in masks])
    with pytest.raises(TryOnError, match="does not line up"):
        label_subject(
            person,
            mannequin_subject.splat.apply_transform(Similarity(np.eye(3), np.array([0.4, 0, 0]))),
            runtime,
            masks,
        )


def test_sam_segments_real_upper_and_lower_garments(data_directory, labelled_people):
    subject = labelled_people["nathan"]
    test_directory = data_directory / "captures/nathan/test"
    views = read_capture(test_directory, ReadScope()).apply_transform(subject.to_upright)
    ground_truth = np.array(
        [Image.open(test_directory / "labels" / v.name.replace("jpg", "png")) for v in views]
    )
    for label, label_id, min_iou in (Label.UPPER, 2, 0.93), (Label.LOWER, 3, 0.85):
        actual = np.array([render_label_mask(subject, label, view.camera) for view in views])
        assert compute_iou(actual > 0.5, ground_truth == label_id) > min_iou


@pytest.mark.parametrize("name", ["nathan", "carla"])
def test_real_people_have_every_label_on_the_right_body_part(labelled_people, name):
    subject = labelled_people[name]
    points, skeleton = subject.splat.positions.numpy(), subject.skeleton
    ears, knuckle = skeleton.get_midpoint("EAR"), skeleton.joints[Joint.RIGHT_INDEX]
    for label, centre, radius in (
        (Label.FACE, skeleton.joints[Joint.NOSE], 0.04),
        (Label.HAIR, ears + np.array([0, -0.07, 0.08]), 0.05),
        (Label.HANDS, knuckle, 0.03),
        (Label.SHOES, skeleton.joints[Joint.LEFT_FOOT_INDEX], 0.05),
    ):
        nearby_labels = subject.labels[np.linalg.norm(points - centre, axis=1) < radius]
        assert len(nearby_labels) > 10 and (nearby_labels == label).mean() > 0.85, label
    # Both wear a watch on the left wrist.
    object_points = points[subject.labels == Label.OBJECT]
    assert (
        np.median(np.linalg.norm(object_points - skeleton.joints[Joint.LEFT_WRIST], axis=1)) < 0.08
    )


def test_subject_is_scaled_to_the_given_height_and_realigned(labelled_people, runtime):
    nominal = labelled_people["nathan"]
    estimated = measure_subject(nominal, KnownMeasurements(), runtime)
    # The capture is in metres.
    assert estimated.real_scale.source == ScaleSource.CAPTURE_UNITS
    assert estimated.to_upright.scale == pytest.approx(1)
    assert "The height is estimated as 18" in runtime.notices[-1]

    subject = measure_subject(nominal, KnownMeasurements(height_cm=150), runtime)
    assert subject.body.measurements.height_cm == pytest.approx(150)
    assert 1.45 < np.ptp(subject.splat.positions[:, 1].numpy()) < 1.57
    assert torch.allclose(
        subject.get_splat_in_capture_frame().positions,
        nominal.get_splat_in_capture_frame().positions,
        atol=1e-4,
    )
    runtime.stages.clear()
    measure_subject(nominal, KnownMeasurements(height_cm=150), runtime)
    assert runtime.stages == []

    # A result saved at that height is still recognised as a splat of this capture.
    aligned = align_splat(subject.splat, nominal.views, nominal.skeleton, nominal.to_upright)
    assert (aligned.positions - nominal.splat.positions).abs().max() < 0.015
    assert (
        align_splat(nominal.splat, nominal.views, nominal.skeleton, nominal.to_upright)
        is nominal.splat
    )
    edited = align_edited_splat(estimated, subject.splat, "result")
    assert (edited.splat.positions - estimated.splat.positions).abs().max() < 0.005


def test_capture_in_arbitrary_units_gets_the_average_height(mannequin_subject):
    skeleton = mannequin_subject.skeleton
    scales = [
        estimate_real_scale(skeleton, upright_scale, may_be_metric)
        for upright_scale, may_be_metric in ((0.2, True), (1.0, False))
    ]
    assert {scale.source for scale in scales} == {ScaleSource.AVERAGE_ADULT}
    height = np.ptp(mannequin_subject.splat.positions[:, 1].numpy())
    assert scales[0].factor * height == pytest.approx(1.7, abs=0.08)
