"""Resolving, downloading and validating the published model directories."""

import json
import os
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support.mock_hub import COMMIT, list_files, serve_hub
from support.scenes import CancelledError
from support.tiny_models import write_controlnet

from gsvton_core.diffusion.idm_model import TryOnModel
from gsvton_core.diffusion.inpainter import Inpainter
from gsvton_core.diffusion.persona import read_persona
from gsvton_core.errors import TryOnError
from gsvton_core.models import repository as known
from gsvton_core.models.captioner import Captioner
from gsvton_core.models.hub import ModelResolver
from gsvton_core.models.hub_cache import get_cache_directory
from gsvton_core.models.model_version import compute_model_version
from gsvton_core.models.network import Network, load_to_device
from gsvton_core.models.repository import select_weight_files
from gsvton_core.storage.read_scope import ReadScope

UNET = "unet/diffusion_pytorch_model.fp16.safetensors"


@pytest.fixture
def inpainter_hub(tiny_model_directory, monkeypatch, tmp_path):
    """A mock hub with the tiny inpainter under any id, plus files that must not be downloaded."""
    directory = tiny_model_directory / known.INPAINTER.hub_id
    files = {name: (directory / name).read_bytes() for name in list_files(directory)}
    files |= dict.fromkeys(["512.ckpt", "unet/model.bin", "unet/code.py", "unet/../a.json"], b"")
    with serve_hub(monkeypatch, tmp_path) as hub:
        hub.files = files
        yield hub


def create_resolver(runtime, download=False):
    return ModelResolver(
        runtime.model_directories, ReadScope(tuple(runtime.model_directories)), download
    )


def obtain_model(repository, source, runtime, download=False):
    return create_resolver(runtime, download).obtain_model(
        repository, source, "give consent", runtime
    )


def list_downloads(hub):
    paths = [request.path for request in hub.requests if request.method == "GET"]
    return [path.partition(f"/resolve/{COMMIT}/")[2] for path in paths if "/resolve/" in path]


def test_size_and_licence_are_reported_before_any_download(inpainter_hub, runtime):
    with pytest.raises(TryOnError, match=r"about 28 GB, licence: CC BY-NC-SA.*give consent"):
        obtain_model(known.TRY_ON, known.TRY_ON.hub_id, runtime)
    assert inpainter_hub.requests == []
    with pytest.raises(TryOnError, match=r"about 1 GB, licence: cc-by-nc-4.0"):
        obtain_model(known.INPAINTER, "some/mirror", runtime)
    assert len(inpainter_hub.requests) == 1
    assert not runtime.model_directories[0].exists()
    assert not get_cache_directory().exists()


def test_no_download_starts_while_another_model_is_unavailable(inpainter_hub, runtime):
    sources = {known.INPAINTER: "some/mirror", known.VAE: "no such directory"}
    with pytest.raises(TryOnError, match="no such directory is not in"):
        create_resolver(runtime, True).obtain_models(sources, runtime, "give consent")
    assert inpainter_hub.requests == []


@pytest.mark.parametrize("download", [False, True])
def test_offline_mode_sends_no_hub_request(inpainter_hub, runtime, download):
    runtime.is_offline = True
    with pytest.raises(TryOnError, match="offline mode") as error:
        obtain_model(known.INPAINTER, "some/mirror", runtime, download)
    assert "consent" not in str(error.value)
    assert inpainter_hub.requests == []


def test_download_fetches_only_required_files_and_resumes_after_cancellation(
    inpainter_hub, tiny_model_directory, runtime
):
    def cancel_once_stalled(*_):
        if inpainter_hub.stalled_at:
            raise CancelledError

    inpainter_hub.is_stalled, inpainter_hub.stalled_suffix = True, UNET
    with (
        mock.patch.object(runtime, "report_progress", cancel_once_stalled),
        pytest.raises(CancelledError),
    ):
        obtain_model(known.INPAINTER, "some/mirror", runtime, download=True)
    assert "about 1 GB, licence: cc-by-nc-4.0" in runtime.notices[0]
    inpainter_hub.is_stalled = False
    inpainter_hub.requests.clear()
    directory = obtain_model(known.INPAINTER, ' "some/mirror" ', runtime, download=True)
    assert list_downloads(inpainter_hub) == [UNET]
    assert directory.is_relative_to(get_cache_directory())
    assert len(list_files(directory)) == 10

    inpainter_hub.requests.clear()
    runtime.is_offline = True
    assert obtain_model(known.INPAINTER, "some/mirror", runtime) == directory
    with mock.patch("socket.getaddrinfo", side_effect=OSError) as resolve_host:
        inpainter = Inpainter(directory, None, None)
        load_to_device(runtime, inpainter.unet, inpainter.vae, inpainter.text_encoder)
    resolve_host.assert_not_called()
    assert inpainter.name == "mirror"
    assert inpainter_hub.requests == []
    versions = [
        compute_model_version(known.INPAINTER, copy)
        for copy in (directory, tiny_model_directory / known.INPAINTER.hub_id)
    ]
    assert versions[0] == versions[1]
    # The scope admits the hub cache only through an id.
    for source in directory, os.path.relpath(directory, runtime.model_directories[0]):
        with pytest.raises(TryOnError, match="outside the model directories"):
            obtain_model(known.INPAINTER, str(source), runtime)


def test_an_incomplete_download_of_an_earlier_release_is_completed(
    inpainter_hub, tiny_model_directory, runtime
):
    hub_id = known.INPAINTER.hub_id
    directory = shutil.copytree(
        tiny_model_directory / hub_id, runtime.model_directories[0] / hub_id
    )
    assert obtain_model(known.INPAINTER, hub_id, runtime, download=True) == directory
    assert inpainter_hub.requests == []
    (directory / UNET).unlink()
    assert obtain_model(known.INPAINTER, hub_id, runtime, download=True) == directory
    assert list_downloads(inpainter_hub) == [UNET]


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("nobody/nothing", "no such public model"),
        ("some/mirror", "not laid out like yisol/IDM-VTON: /tokenizer_2/ lacks"),
        ("../elsewhere", "outside the model directories"),
        ("http://127.0.0.1/a/b", "Give a complete copy"),
        ("some--owner/mirror", "Give a complete copy"),
        (" ", "No model is named"),
    ],
)
def test_invalid_source_is_rejected(inpainter_hub, runtime, source, expected_message):
    inpainter_hub.error_code = "RepoNotFound" if "nobody" in source else None
    with pytest.raises(TryOnError, match=expected_message):
        obtain_model(known.TRY_ON, source, runtime, download=True)
    assert not runtime.model_directories[0].exists()
    assert not get_cache_directory().exists()


def test_incomplete_shard_set_is_not_selected():
    shards = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
    assert select_weight_files([*shards, "pytorch_model.bin"]) == shards
    assert select_weight_files([shards[1], "optimizer.bin"]) == []


class ExecutablePickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def create_weight_corrupter(modify_weights):
    def corrupt_file(path):
        weights = {name: weight.clone() for name, weight in load_file(path).items()}
        modify_weights(weights)
        save_file(weights, path)

    return corrupt_file


@pytest.mark.parametrize(
    ("corrupt_file", "expected_message"),
    [
        (Path.unlink, "unet lacks its weights"),
        (lambda path: path.write_bytes(path.read_bytes()[:30_000]), "safetensors cannot be read"),
        (lambda path: path.write_text("version https://git-lfs"), "safetensors cannot be read"),
        (
            create_weight_corrupter(lambda weights: weights.pop("conv_out.bias")),
            "safetensors.*lacks conv_out.bias",
        ),
        (
            create_weight_corrupter(
                lambda weights: weights.update({"conv_in.weight": torch.ones(16, 4, 3, 3)})
            ),
            r"safetensors.*conv_in.weight is \[16, 4, 3, 3\], not \[16, 9, 3, 3\]",
        ),
        (lambda path: path.with_name("config.json").write_text("{"), "config.json cannot be read"),
    ],
)
def test_corrupt_file_is_reported_before_device_placement(
    tiny_model_directory, runtime, corrupt_file, expected_message
):
    directory = shutil.copytree(
        tiny_model_directory / known.INPAINTER.hub_id, runtime.model_directories[0] / "mine"
    )
    corrupt_file(directory / UNET)
    with pytest.raises(TryOnError, match=expected_message):
        Inpainter(create_resolver(runtime).find_model(known.INPAINTER, "mine"), None, None)
    assert runtime.placements == []


def test_incompatible_models_are_rejected(tiny_model_directory, tmp_path):
    inpainter = tiny_model_directory / known.INPAINTER.hub_id
    write_controlnet(tmp_path, cross_attention_dim=24)
    with pytest.raises(TryOnError, match="text width is 24, but 32"):
        Inpainter(inpainter, tmp_path, None)
    with pytest.raises(TryOnError, match="not that of IDM-VTON"):
        TryOnModel(inpainter)
    with pytest.raises(TryOnError, match="not a persona LoRA"):
        read_persona(inpainter / UNET)


def test_model_files_cannot_execute_code(tiny_model_directory, tmp_path, runtime):
    directory = shutil.copytree(tiny_model_directory / known.CONTROLNET.hub_id, tmp_path / "pickle")
    torch.save({"a": ExecutablePickle(tmp_path / "ran")}, directory / "diffusion_pytorch_model.bin")
    with pytest.raises(TryOnError, match="more than plain weights"):
        Network(directory, "diffusers", "ControlNetModel")

    directory = shutil.copytree(
        tiny_model_directory / known.INPAINTER.hub_id / "text_encoder", tmp_path / "custom"
    )
    (directory / "own.py").write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})")
    custom_code_config = {
        "auto_map": {"AutoModel": "own.Model"},
        "_attn_implementation_internal": "own/kernel",
    }
    config = json.loads((directory / "config.json").read_text()) | custom_code_config
    (directory / "config.json").write_text(json.dumps(config))
    (encoder,) = load_to_device(runtime, Network(directory, "transformers", "CLIPTextModel"))
    assert encoder.config._attn_implementation == "sdpa"
    assert not (tmp_path / "ran").exists()


def test_caption_depends_on_the_image_and_omits_the_prompt(tiny_model_directory, garment, runtime):
    captioner, photo = (
        Captioner(tiny_model_directory / known.CAPTIONER.hub_id),
        garment.render_product_image(64, 64),
    )
    images = (
        photo,
        255 - photo,
        np.zeros_like(photo),
        np.full_like(photo, 255),
        photo[..., ::-1].copy(),
    )
    captions = {captioner.generate_caption(image, runtime) for image in images}
    assert len(captions) > 1
    assert all(0 < len(caption) <= 20 for caption in captions)
    assert "dressed" not in "".join(captions)


def test_the_docs_list_every_repository():
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")
    for model in known.ALL_REPOSITORIES:
        (row,) = (line for line in page.splitlines() if line.startswith(f"| `{model.hub_id}`"))
        assert f"{model.gigabytes:g} GB" in row
        assert model.licence in row
