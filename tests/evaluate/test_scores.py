"""Each metric degrades under the defect that it is designed to detect."""

import json
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from support.capture_files import create_camera_ring, write_nerfstudio
from support.scenes import RecordingRuntime

from gsvton_core.cli.main import main
from gsvton_core.drape.drape import drape_garment
from gsvton_core.evaluate.reference_metrics import ReferenceScorer
from gsvton_core.evaluate.scores import SCORES, Scorer, compute_max_normalized_error
from gsvton_core.garment.product_photo import GarmentReader
from gsvton_core.io.media.image_file import read_image
from gsvton_core.io.splat.ply import write_ply
from gsvton_core.models.dino import Dino
from gsvton_core.pipeline.garment_files import read_garment
from gsvton_core.scene.skeleton import Joint
from gsvton_core.scene.subject import Label


@pytest.fixture(scope="module")
def runtime_and_dino(model_directories, tmp_path_factory):
    runtime = RecordingRuntime(tmp_path_factory.mktemp("scores"), model_directories)
    return runtime, Dino(runtime)


@pytest.fixture(scope="module")
def load_garment(data_directory, runtime_and_dino):
    """A function that returns the garment of a photo's name, and reads each photo once."""
    reader = GarmentReader(runtime_and_dino[0])
    return cache(lambda name: read_garment(reader, data_directory / "garments" / name))


@pytest.fixture(
    scope="module", params=[("nathan", "jersey_number_95.jpg"), ("carla", "top_floral_long.jpg")]
)
def scored_drape(request, people, load_garment, runtime_and_dino):
    """The original subject, its draped version, a scoring function and the drape's scores."""
    (runtime, network), original = runtime_and_dino, people[request.param[0]]
    garment = load_garment(request.param[1])
    scorer, draped_subject = (
        Scorer(original, network, runtime),
        drape_garment(original, garment, runtime),
    )

    def score_subject(edited):
        return scorer(edited, "upper", garment)

    return original, draped_subject, score_subject, score_subject(draped_subject)


def offset_harmonics(subject, gaussian_mask, offset, coefficient_index=0):
    harmonics = subject.splat.harmonics.clone()
    harmonics[torch.as_tensor(gaussian_mask), coefficient_index] += torch.tensor(offset)
    return replace(subject, splat=replace(subject.splat, harmonics=harmonics))


def get_flagged_metrics(scores):
    return {name for name, value in scores.items() if SCORES[name].normalize_error(value) > 1}


def test_correct_drape_is_within_all_thresholds(scored_drape):
    assert compute_max_normalized_error(scored_drape[3]) < 1


def test_wrong_garment_lowers_similarity(scored_drape, load_garment, runtime_and_dino):
    original, _, score_subject, baseline_scores = scored_drape
    other_garment = load_garment("cc0_sweater_stripes_on_bed.jpg")
    scores = score_subject(drape_garment(original, other_garment, runtime_and_dino[0]))
    assert scores["similarity"] < baseline_scores[
        "similarity"
    ] - 0.2 and "similarity" in get_flagged_metrics(scores)


def test_colour_cast_raises_colour_error(scored_drape):
    _, draped_subject, score_subject, baseline_scores = scored_drape
    scores = score_subject(
        offset_harmonics(draped_subject, draped_subject.labels == Label.UPPER, (-0.15, 0.1, 0.3))
    )
    assert scores["colour_error"] > baseline_scores["colour_error"] + 2 and get_flagged_metrics(
        scores
    ) == {"colour_error"}


def test_modified_face_raises_outside_change(scored_drape):
    _, draped_subject, score_subject, baseline_scores = scored_drape
    nose_distances = np.linalg.norm(
        draped_subject.splat.positions.numpy() - draped_subject.skeleton.joints[Joint.NOSE], axis=1
    )
    scores = score_subject(
        offset_harmonics(draped_subject, nose_distances < 0.06, (0.25, 0.25, 0.25))
    )
    assert baseline_scores["outside_change"] < 0.75 and get_flagged_metrics(scores) == {
        "outside_change"
    }


def test_view_dependent_colour_raises_view_disagreement(scored_drape):
    _, draped_subject, score_subject, baseline_scores = scored_drape
    # Harmonic 3 is zero in the frontal view and grows with the camera's lateral offset.
    scores = score_subject(
        offset_harmonics(
            draped_subject,
            draped_subject.labels == Label.UPPER,
            (0.5, 0.5, 0.5),
            coefficient_index=3,
        )
    )
    assert scores["view_disagreement"] > 3 * baseline_scores["view_disagreement"]
    assert "view_disagreement" in get_flagged_metrics(scores)


def test_reference_metrics_rank_less_blurred_images_better(data_directory, runtime_and_dino):
    references = [
        read_image(path)[::4, ::4, :3]
        for path in sorted((data_directory / "captures/nathan/images").iterdir())[:4]
    ]
    mild_blur_scores, strong_blur_scores = (
        ReferenceScorer(*runtime_and_dino[::-1])(
            (ndimage.gaussian_filter(t, (sigma, sigma, 0)), t) for t in references
        )
        for sigma in (0.5, 3)
    )
    assert all(mild_blur_scores[name] > strong_blur_scores[name] for name in ("psnr", "ssim"))
    assert all(
        mild_blur_scores[name] < strong_blur_scores[name] for name in ("lpips", "fid", "kid")
    )


def test_evaluate_command_scores_directory_in_benchmark_layout(
    data_directory, nathan_file, people, load_garment, runtime_with_weights, tmp_path, monkeypatch
):
    monkeypatch.setenv("GSVTON_CACHE", str(nathan_file.parent))
    original, photo = people["nathan"], data_directory / "garments/jersey_number_95.jpg"
    for stage in "label_subject", "measure_subject":  # `people` has their result
        monkeypatch.setattr(f"gsvton_core.cli.subject_loading.{stage}", lambda *_, **__: original)
    directory = shutil.copytree(data_directory / "captures/nathan", tmp_path / "bench/nathan")
    directory.chmod(0o755)
    write_ply(
        directory / "point_cloud/iteration_30000/point_cloud.ply",
        original.get_splat_in_capture_frame(),
    )
    write_nerfstudio(tmp_path / "bench/absent", create_camera_ring())
    draped_subject = drape_garment(original, load_garment(photo.name), runtime_with_weights)
    write_ply(tmp_path / "results/nathan/dressed.ply", draped_subject.get_splat_in_capture_frame())
    (tmp_path / "true/nathan").mkdir(parents=True)
    for path in sorted((directory / "redressed").iterdir())[::9]:
        Image.open(path).reduce(4).save(tmp_path / "true/nathan" / path.name, quality=95)
    options = {
        "result": tmp_path / "results",
        "garment": photo,
        "reference": tmp_path / "true",
        "out": tmp_path / "s.json",
    }
    assert (
        main(["evaluate", str(tmp_path / "bench"), *(f"--{k}={v}" for k, v in options.items())])
        == 1
    )
    document = json.loads((tmp_path / "s.json").read_text())
    assert "nothing named absent" in document["failed"]["absent"]
    scores = document["subjects"]["nathan"]
    assert set(SCORES) - set(scores) == {"cut_error", "intersections"}
    assert "DINOv2" in document["titles"]["fid"]
    assert (
        scores["outside_change"] < 0.75 and scores["similarity"] > 0.5 and 15 < scores["psnr"] < 30
    )
