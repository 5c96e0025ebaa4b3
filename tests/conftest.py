import os
import shutil
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image
from support.capture_files import copy_subsampled_capture
from support.memoization import DRAPE_STAGES, memoize, memoize_encoder
from support.preconditions import require_precondition
from support.scenes import RecordingRuntime
from support.tiny_models import write_all_models

from gsvton_core.body.settings import KnownMeasurements
from gsvton_core.capture.capture_directory import read_capture
from gsvton_core.cli.terminal import TerminalRuntime
from gsvton_core.io.splat.ply import write_ply
from gsvton_core.io.splat.splat_file import read_splat
from gsvton_core.models.download import find_weights, obtain_weights
from gsvton_core.models.sam import Segmenter
from gsvton_core.models.siglip import ImageEncoder
from gsvton_core.models.weights import ALL_WEIGHTS, HANDS, POSE
from gsvton_core.optimize.settings import FitSettings
from gsvton_core.pipeline.subject_preparation import (
    fit_person,
    label_subject,
    locate_person,
    measure_subject,
)
from gsvton_core.sample.mannequin import build_mannequin
from gsvton_core.sample.sample_garment import build_sample_garment
from gsvton_core.scene.subject import Label
from gsvton_core.scene.views import compute_digest
from gsvton_core.storage.read_scope import ReadScope
from gsvton_core.subject.masks import ViewMasks
from gsvton_core.subject.person_masks import PersonMask
from harness.canvas import find_chromium, open_canvas
from harness.server import start_server

SMALL_FIT = FitSettings(steps=500, max_gaussians=40_000)
# A test gets each marker whose fixture it uses, directly or not.
MARKERS_BY_FIXTURE = {
    "host_directory": "host",
    "data_directory": "data",
    "model_directories": "network",
}


def pytest_configure(config):
    # The workers already fill the cores, and a second thread costs about 12% more CPU time.
    # The host and other child processes keep the default, and so test the thread pools.
    if hasattr(config, "workerinput"):
        torch.set_num_threads(1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Add markers to `items`, and sort the tests that use a costly fixture first.

    Each costly fixture is built in one xdist worker only.
    """
    costly_fixtures = "server", "nathan"
    for item in items:
        for fixture_name in MARKERS_BY_FIXTURE.keys() & set(item.fixturenames):
            item.add_marker(MARKERS_BY_FIXTURE[fixture_name])
        group = next(
            (name for name in costly_fixtures if name in item.fixturenames), item.path.stem
        )
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(group))
    # These tests mostly wait for the network, so they must not be the last to start.
    items.sort(key=lambda item: item.originalname != "test_every_requirement_has_a_wheel")
    items.sort(key=lambda item: [name not in item.fixturenames for name in costly_fixtures])


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(scope="session")
def data_directory():
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    require_precondition(
        directory.is_dir(), "the real captures and garments (../shared/data) are absent"
    )
    return directory


@pytest.fixture(scope="session")
def oracle_directory(data_directory):
    return data_directory.with_name("oracles")


@pytest.fixture(scope="session")
def model_directories():
    directories = TerminalRuntime().model_directories
    is_present = all(find_weights(weights, directories) for weights in (POSE, HANDS))
    require_precondition(is_present, "MediaPipe's models are absent; run scripts/test.sh")
    return directories


@pytest.fixture(scope="session")
def host_directory():
    directory = Path(os.environ.get("GSVTON_TEST_HOST", "absent")).resolve()
    require_precondition(
        (directory / "main.py").is_file(), "no ComfyUI at $GSVTON_TEST_HOST; run scripts/test.sh"
    )
    return directory


@pytest.fixture(scope="session")
def shared_embeddings():
    """A `Segmenter.encode_image` that encodes each distinct image once per session."""
    return memoize_encoder(Segmenter.encode_image)


@pytest.fixture(scope="session")
def shared_image_encoder(model_directories, tmp_path_factory):
    """An `ImageEncoder.embed_image` that loads the model once, and embeds each image once."""
    encoder = ImageEncoder(RecordingRuntime(tmp_path_factory.mktemp("siglip"), model_directories))
    embed_image, embeddings = encoder.embed_image, {}

    def embed_once(_encoder, image):
        if (key := compute_digest(image)) not in embeddings:
            embeddings[key] = embed_image(image)
        return embeddings[key]

    return embed_once


@pytest.fixture(scope="session", autouse=True)
def memoized_stages():
    """Memoize the costly stages of a drape, and yield the original functions by import path.

    A test module that imports one of these functions by name gets the original.
    """
    originals = {}
    with pytest.MonkeyPatch.context() as patch:
        for path, arguments in DRAPE_STAGES.items():
            originals[path] = resolve_name(path)
            patch.setattr(path, memoize(originals[path], *arguments))
        yield originals


@pytest.fixture
def unmemoized_stages(memoized_stages, monkeypatch):
    """Disable `memoized_stages`, for a test of progress, cancellation or determinism."""
    for path, function in memoized_stages.items():
        monkeypatch.setattr(path, function)


@pytest.fixture
def runtime(tmp_path, request, monkeypatch):
    """A runtime with no weights, unless the test also requests the real weights."""
    if "model_directories" not in request.fixturenames:
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    return RecordingRuntime(tmp_path / "cache", [tmp_path / "models"])


@pytest.fixture
def runtime_with_weights(
    tmp_path, model_directories, shared_embeddings, shared_image_encoder, monkeypatch
):
    """A runtime with the real weights."""
    monkeypatch.setattr(Segmenter, "encode_image", shared_embeddings)
    monkeypatch.setattr(ImageEncoder, "embed_image", shared_image_encoder)
    return RecordingRuntime(tmp_path / "cache", model_directories)


@pytest.fixture
def short_turntable(monkeypatch):
    monkeypatch.setattr("gsvton_core.pipeline.previews.TURNTABLE_FRAME_COUNT", 2)


@pytest.fixture(scope="session")
def mannequin_subject():
    return build_mannequin()


@pytest.fixture(scope="session")
def nathan(data_directory, model_directories, shared_embeddings, tmp_path_factory):
    """The `LocatedPerson` of the Nathan capture, and a small splat fitted to that capture."""
    runtime = RecordingRuntime(tmp_path_factory.mktemp("nathan"), model_directories)
    person = locate_person(
        read_capture(data_directory / "captures" / "nathan", ReadScope()), runtime
    )
    with mock.patch.object(Segmenter, "encode_image", shared_embeddings):
        return person, fit_person(person, SMALL_FIT, runtime)


@pytest.fixture(scope="session")
def nathan_file(data_directory, model_directories, nathan, tmp_path_factory):
    """The path of the `nathan` splat, saved in the capture's coordinates.

    The parent directory is a cache for commands. The cache already holds the labels, computed from
    the capture's ground-truth masks, because SAM is tested elsewhere.
    """

    def read_true_masks(view):
        labels = np.asarray(Image.open(capture / "labels" / view.name.replace("jpg", "png")))
        return ViewMasks(view.camera, {Label.UPPER: labels == 2, Label.LOWER: labels == 3})

    person, splat = nathan
    path = tmp_path_factory.mktemp("nathan") / "nathan.ply"
    write_ply(path, splat.apply_transform(person.to_upright.compute_inverse()))
    capture, runtime = (
        data_directory / "captures/nathan",
        RecordingRuntime(path.parent, model_directories),
    )
    masks = list(map(read_true_masks, person.views.sample_evenly(9)))
    with mock.patch("gsvton_core.subject.labels.segment_garment_masks", return_value=masks):
        label_subject(person, read_splat(path, runtime), runtime)
    return path


@pytest.fixture(scope="session")
def labelled_people(data_directory, model_directories, nathan, shared_embeddings, tmp_path_factory):
    """Nathan and Carla as subjects without a body, from small fits."""
    runtime = RecordingRuntime(tmp_path_factory.mktemp("people"), model_directories)
    carla = locate_person(read_capture(data_directory / "captures" / "carla", ReadScope()), runtime)

    def read_true_mask(view):
        path = data_directory / "captures/carla/labels" / view.name.replace("jpg", "png")
        return PersonMask(view.camera, np.where(np.asarray(Image.open(path)) > 0, 8.0, -8.0))

    # Nathan's fit tests SAM's person masks, which take most of the time of a small fit.
    with mock.patch(
        "gsvton_core.pipeline.subject_preparation.segment_person",
        lambda views, _: list(map(read_true_mask, views)),
    ):
        fitted = {"nathan": nathan, "carla": (carla, fit_person(carla, SMALL_FIT, runtime))}
    with mock.patch.object(Segmenter, "encode_image", shared_embeddings):
        return {name: label_subject(*pair, runtime, mask_views=4) for name, pair in fitted.items()}


@pytest.fixture(scope="session")
def people(labelled_people, model_directories, tmp_path_factory):
    """`labelled_people` in real metres and with fitted bodies, as a drape requires."""
    runtime = RecordingRuntime(tmp_path_factory.mktemp("bodies"), model_directories)
    return {
        name: measure_subject(subject, KnownMeasurements(), runtime)
        for name, subject in labelled_people.items()
    }


@pytest.fixture(scope="session")
def tiny_model_directory(tmp_path_factory):
    """A model directory with a small random copy of every published model."""
    return write_all_models(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def garment():
    return replace(build_sample_garment("team", has_back=False), caption="a teal shirt")


@pytest.fixture(scope="session")
def server(host_directory, model_directories, tiny_model_directory, tmp_path_factory):
    base = tmp_path_factory.mktemp("host")
    for weights in ALL_WEIGHTS:  # the host runs offline
        obtain_weights(weights, RecordingRuntime(base, model_directories))
    for name in "studio", "custom_nodes":
        (base / name).mkdir()
    for pack in Path(__file__).parent.glob("support/*_pack.py"):
        (base / "custom_nodes" / pack.name).symlink_to(pack)
    directories = {
        "gsvton": f"{model_directories[0]}\n{tiny_model_directory}",
        "gsvton_captures": str(base / "studio"),
    }
    with start_server(host_directory, base, directories) as started_server:
        yield started_server


@pytest.fixture(scope="session")
def browser(server):
    require_precondition(find_chromium(), "no Chromium on the PATH or at $GSVTON_TEST_BROWSER")
    with open_canvas(server) as opened_canvas:
        yield opened_canvas


@pytest.fixture
def canvas(browser):
    browser.errors.clear()
    browser.call("setDrawing", True)
    yield browser
    browser.page.keyboard.press("Escape")
    browser.use_vue(False)
    browser.call("closeWorkflow")
    assert not [error for error in browser.errors if "GS-VTON" in error]


@pytest.fixture(scope="session")
def server_with_inputs(server, data_directory):
    """The server, with a real capture and garment photos in its input directory."""
    copy_subsampled_capture(
        data_directory / "captures/nathan", server.base / "input/people/nathan", 3
    )
    for name in "jersey_number_95.jpg", "pair_tee_team_front.png":
        shutil.copy(data_directory / "garments" / name, server.base / "input")
    return server
