"""Downloading, finding and loading the small models."""

import errno
import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from support.mock_hub import COMMIT, list_files, serve_hub
from support.scenes import CancelledError

from gsvton_core.errors import TryOnError, require_library
from gsvton_core.models.dino import Dino
from gsvton_core.models.download import find_weights, get_weights_digest, obtain_weights
from gsvton_core.models.hub_cache import get_cache_directory
from gsvton_core.models.hub_worker import describe_error
from gsvton_core.models.lpips import Lpips
from gsvton_core.models.pose import open_pose_detector
from gsvton_core.models.read_errors import translate_read_errors
from gsvton_core.models.weights import ALL_WEIGHTS, DINO, DINO_CONFIG, POSE, HubFile, Weights

# Longer than the 10 MiB blocks in which huggingface_hub writes, so that it can resume part-way.
CONTENT = bytes(range(256)) * 48_000
SHA256 = hashlib.sha256(CONTENT).hexdigest()
HUB_WEIGHTS = Weights(
    "net/a.bin", "a test", HubFile("owner/net", COMMIT, "a.bin"), 12, "CC0", SHA256
)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serve_hub(monkeypatch, tmp_path) as server:
        yield server


@pytest.fixture
def url_weights(hub):
    hub.files["a.bin"] = CONTENT
    return replace(HUB_WEIGHTS, source=f"{hub.endpoint}/storage/a.bin")


@pytest.fixture
def hub_weights(hub):
    hub.files["a.bin"] = CONTENT
    return HUB_WEIGHTS


def test_hub_download_resumes_with_token_into_shared_cache(hub, hub_weights, runtime, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_test")
    hub.drop_after_bytes, hub.drop_count = 11_000_000, 1
    assert get_weights_digest(hub_weights, runtime.model_directories) == SHA256
    path = obtain_weights(hub_weights, runtime)
    assert path == get_cache_directory() / f"models--owner--net/snapshots/{COMMIT}/a.bin"
    assert path.read_bytes() == CONTENT
    ranges = [request.headers["Range"] for request in hub.requests if request.method == "GET"]
    assert ranges == [None, f"bytes={10 << 20}-"]
    assert {request.headers["Authorization"] for request in hub.requests} == {"Bearer hf_test"}
    assert {0, 10, 13} <= {done for _, done in runtime.reports}

    # With telemetry, the library fetches a list of agents, and names torch's version.
    assert {request.path for request in hub.requests} == {f"/owner/net/resolve/{COMMIT}/a.bin"}
    assert not any("torch" in request.headers["User-Agent"] for request in hub.requests)

    hub.requests.clear()
    runtime.is_offline = True
    assert obtain_weights(hub_weights, runtime) == path
    assert get_weights_digest(hub_weights, runtime.model_directories) == SHA256
    assert hub.requests == []


def test_url_file_is_downloaded_once_without_token(hub, url_weights, runtime, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_test")
    for _ in range(2):
        assert obtain_weights(url_weights, runtime).read_bytes() == CONTENT
    assert list_files(runtime.model_directories[0]) == ["net/a.bin"]
    assert [request.headers["Authorization"] for request in hub.requests] == [None]


def test_file_in_model_directory_is_used_and_hashed(hub, hub_weights, runtime, tmp_path):
    path = tmp_path / "mine/net/a.bin"
    path.parent.mkdir(parents=True)
    runtime.model_directories.append(tmp_path / "mine")
    for content in b"mine", b"replaced":
        path.write_bytes(content)
        assert obtain_weights(hub_weights, runtime) == path
        digest = get_weights_digest(hub_weights, runtime.model_directories)
        assert digest == hashlib.sha256(content).hexdigest()
    assert hub.requests == []


@pytest.mark.parametrize(
    ("source", "fault", "expected_cause"),
    [
        ("url_weights", {"files": {}}, "404 Not Found"),
        ("url_weights", {"files": {"a.bin": b"<html>Sign in</html>"}}, "wrong SHA-256"),
        ("hub_weights", {"files": {"a.bin": CONTENT[::-1]}}, "wrong SHA-256"),
        ("hub_weights", {"error_code": "GatedRepo"}, "accept its terms.*HF_TOKEN"),
        ("hub_weights", {"drop_after_bytes": 1000, "drop_count": 99}, "the connection failed"),
    ],
)
@pytest.mark.slow
def test_failed_download_reports_cause_and_leaves_no_file(
    hub, runtime, request, source, fault, expected_cause
):
    weights = request.getfixturevalue(source)
    vars(hub).update(fault)
    with pytest.raises(TryOnError, match=f"{expected_cause}.*Save .*a.bin as .*a.bin") as error:
        obtain_weights(weights, runtime)
    assert "disk" not in str(error.value)
    assert find_weights(weights, runtime.model_directories) is None
    assert list_files(runtime.model_directories[0]) == []
    assert list_files(get_cache_directory() / "models--owner--net") == []


def test_enospc_is_reported_as_full_disk():
    assert describe_error(OSError(errno.ENOSPC, "No space left on device")) == "the disk is full"


@pytest.mark.parametrize(
    ("source", "uses_xet"), [("url_weights", False), ("hub_weights", False), ("hub_weights", True)]
)
def test_cancel_stops_a_stalled_transfer_and_leaves_no_file(
    hub, runtime, request, source, uses_xet
):
    weights = request.getfixturevalue(source)
    hub.is_stalled, hub.uses_xet = True, uses_xet

    def cancel_once_stalled(*_):
        if hub.stalled_at:
            raise CancelledError

    runtime.report_progress = cancel_once_stalled
    with pytest.raises(CancelledError):
        obtain_weights(weights, runtime)
    assert hub.client_disconnected.wait(5), "the transfer continues in the background"
    assert ("/reconstructions/" in hub.requests[-1].path) == uses_xet
    assert list_files(runtime.model_directories[0]) == []
    assert list_files(get_cache_directory() / "models--owner--net") == []


@pytest.mark.parametrize("source", ["url_weights", "hub_weights"])
def test_offline_mode_makes_no_request(hub, runtime, request, source):
    runtime.is_offline = True
    with pytest.raises(TryOnError, match="offline mode"):
        obtain_weights(request.getfixturevalue(source), runtime)
    assert hub.requests == []


def test_pinned_dino_commit_downloads_and_loads(runtime, monkeypatch, tmp_path, model_directories):
    """Against the real hub, with the weights where an earlier release stored them, if any."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    if existing := find_weights(DINO, model_directories):
        (runtime.model_directories[0] / DINO.path).parent.mkdir(parents=True)
        shutil.copy(existing, runtime.model_directories[0] / DINO.path)
    assert Dino(runtime).extract_features([np.zeros((8, 8, 3), np.uint8)]).shape == (1, 384)
    assert find_weights(DINO_CONFIG, ()).is_relative_to(tmp_path / "hub")


def fail_to_allocate(*_, **__):
    torch.empty(1 << 60, dtype=torch.uint8)


def relabel_memory_error(*_, **__):
    raise OSError("Unable to load weights from checkpoint file") from MemoryError()


@pytest.mark.parametrize(
    ("failure", "expected_cause"),
    [
        (fail_to_allocate, "not enough free memory"),
        (relabel_memory_error, "not enough free memory"),
        (MemoryError(), "not enough free memory"),
        (OSError("The paging file is too small. (os error 1455)"), "not enough free memory"),
        (PermissionError(errno.EACCES, "Permission denied"), "Permission denied"),
        (ImportError("accelerate"), "needs a library"),
    ],
)
def test_intact_file_is_not_reported_as_corrupt(tmp_path, failure, expected_cause):
    with (
        pytest.raises(TryOnError, match=expected_cause) as error,
        translate_read_errors(tmp_path / "model.bin"),
    ):
        mock.Mock(side_effect=failure)()
    assert "Delete" not in str(error.value)


def start_pose_detector(runtime):
    with open_pose_detector(runtime):
        pass


@pytest.mark.parametrize(
    ("load", "library_call"),
    [
        (Dino, "transformers.Dinov2Model.from_pretrained"),
        (Lpips, "safetensors.safe_open"),
        (start_pose_detector, "mediapipe.tasks.python.vision.PoseLandmarker.create_from_options"),
    ],
)
def test_each_loader_reports_out_of_memory(runtime_with_weights, load, library_call):
    with (
        mock.patch(library_call, fail_to_allocate),
        pytest.raises(TryOnError, match="not enough free memory"),
    ):
        load(runtime_with_weights)


def test_out_of_memory_is_not_reported_as_missing_library():
    with (
        pytest.raises(TryOnError, match="not enough free memory"),
        require_library("cv2", "A test"),
    ):
        raise OSError(errno.ENOMEM, "Cannot allocate memory")


def test_corrupt_cached_file_error_names_blob_to_delete(tmp_path):
    (tmp_path / "blob").write_bytes(b"damaged")
    (link := tmp_path / "model.bin").symlink_to("blob")
    with (
        pytest.raises(TryOnError, match=f"Delete {tmp_path / 'blob'} "),
        translate_read_errors(link),
    ):
        torch.load(link, mmap=True)


def test_only_the_tensors_with_a_prefix_are_downloaded(hub, runtime, tmp_path):
    tensors = {"text.a": torch.zeros(500_000), "vision.a": torch.rand(9), "vision.b": torch.rand(4)}
    hub.files["a.bin"] = safetensors.torch.save(tensors)
    source = HubFile("owner/net", COMMIT, "a.bin", "vision.")
    with pytest.raises(TryOnError, match="wrong SHA-256"):
        obtain_weights(replace(HUB_WEIGHTS, source=source), runtime)
    assert list_files(tmp_path / "models") == []

    entries = {
        "vision.a": {"dtype": "F32", "shape": [9], "data_offsets": [0, 36]},
        "vision.b": {"dtype": "F32", "shape": [4], "data_offsets": [36, 52]},
    }
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    expected = len(header).to_bytes(8, "little") + header + hub.files["a.bin"][-52:]
    weights = replace(HUB_WEIGHTS, source=source, sha256=hashlib.sha256(expected).hexdigest())
    actual = safetensors.torch.load_file(obtain_weights(weights, runtime))
    torch.testing.assert_close(actual, {name: tensors[name] for name in entries})
    ranges = [
        request.headers["Range"].removeprefix("bytes=").split("-") for request in hub.requests
    ]
    assert sum(int(last) - int(first) for first, last in ranges) < 2000


def test_docs_list_every_model():
    markdown = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")
    for weights in ALL_WEIGHTS:
        (row,) = (
            line for line in markdown.splitlines() if line.startswith(f"| [`{weights.path}`]")
        )
        assert all(
            value in row for value in (weights.url, f"{weights.megabytes:g} MB", weights.licence)
        )


def test_corrupt_pose_model_raises_read_error(runtime):
    path = runtime.model_directories[0] / POSE.path
    path.parent.mkdir(parents=True)
    path.write_bytes(b"not a model")
    with (
        pytest.raises(TryOnError, match=r"cannot be read .*BadZipFile"),
        open_pose_detector(runtime),
    ):
        pass


def test_pose_detector_accepts_any_image_width(data_directory, runtime_with_weights):
    photo = np.asarray(Image.open(data_directory / "captures/nathan/images/00.jpg"))
    with open_pose_detector(runtime_with_weights) as detect:
        poses = [detect(photo[:, :width]) for width in (509, 510, 511, 512)]
    assert [pose.person_mask.shape[1] for pose in poses] == [509, 510, 511, 512]
    assert np.ptp([pose.pixel_coords for pose in poses], axis=0).max() < 3
