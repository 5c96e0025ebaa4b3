"""The diffusion route's required models: selection, time of reporting and cache keys."""

import shutil
from argparse import ArgumentParser
from dataclasses import replace

import numpy as np
import pytest
from support.mock_hub import list_files, serve_hub
from support.tiny_models import write_controlnet, write_try_on_unet

from gsvton_core.cli.diffusion_options import (
    add_diffusion_options,
    create_diffusion_settings,
    get_model_sources,
)
from gsvton_core.diffusion.idm_model import TryOnModel
from gsvton_core.diffusion.settings import TryOnSettings
from gsvton_core.diffusion.try_on import run_try_on
from gsvton_core.errors import TryOnError
from gsvton_core.garment.spec_fitting import fit_spec
from gsvton_core.models import repository as known
from gsvton_core.models.weights import VGG
from gsvton_core.pipeline.try_on_config import TryOnConfig


def relabel_garment(garment, category):
    """Return `garment` with the same cut-out, as a type of `category`."""
    type_name = {"upper": "t-shirt", "lower": "trousers", "dress": "dress"}[category]
    return replace(garment, spec=fit_spec(garment.front, type_names=[type_name]))


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serve_hub(monkeypatch, tmp_path) as server:
        yield server


@pytest.fixture
def model_directory(tiny_model_directory, runtime, hub):
    """A model directory with every model that tops need. `hub` serves IDM-VTON-DC."""
    directory = shutil.copytree(tiny_model_directory, runtime.model_directories[0])
    dress_code = directory / known.DRESS_CODE.hub_id
    hub.files = {name: (dress_code / name).read_bytes() for name in list_files(dress_code)}
    shutil.rmtree(dress_code)
    (directory / VGG.path).parent.mkdir()
    (directory / VGG.path).touch()
    return directory


def parse_config(*options):
    add_diffusion_options(parser := ArgumentParser())
    arguments = parser.parse_args(["--caption", "a tee", *options])
    sources = {
        repository.hub_id: source for repository, source in get_model_sources(arguments).items()
    }
    return TryOnConfig(
        route=create_diffusion_settings(arguments), sources=sources, download=arguments.download
    )


@pytest.mark.slow
def test_trousers_and_dresses_use_the_dress_code_unet(tiny_model_directory, garment, runtime):
    photo = np.random.default_rng(0).integers(0, 256, (1, 64, 64, 3), np.uint8)

    def run_category_try_on(category, dress_code):
        model = TryOnModel(
            tiny_model_directory / known.TRY_ON.hub_id,
            lambda _: tiny_model_directory / dress_code.hub_id,
        )
        categorized_garment, masks = relabel_garment(garment, category), np.ones((1, 64, 64), bool)
        return run_try_on(
            model, photo, masks, photo, categorized_garment, TryOnSettings(steps=1), runtime
        )

    with_top_unet = run_category_try_on("lower", known.TRY_ON)
    assert np.array_equal(run_category_try_on("upper", known.DRESS_CODE), with_top_unet)
    for category in "lower", "dress":
        assert not np.array_equal(run_category_try_on(category, known.DRESS_CODE), with_top_unet)


@pytest.mark.slow
def test_dress_code_unet_is_downloaded_only_when_required_and_permitted(
    model_directory, hub, runtime
):
    parse_config("--download").create_try_on_function(runtime, ["upper"])
    with pytest.raises(TryOnError, match=r"IDM-VTON-DC is not in .* 12 GB.*BY-NC-SA.*--download"):
        parse_config().create_try_on_function(runtime, ["lower"])
    assert hub.requests == []
    method = parse_config("--download").create_try_on_function(runtime, ["dress"])
    assert runtime.notices[0].startswith("Downloading yisol/IDM-VTON-DC")
    reports = map(method.keywords["models"].build_report, ("upper", "dress"))
    names = [[entry["name"] for entry in report.values()] for report in reports]
    assert set(names[1]) - set(names[0]) == {"IDM-VTON-DC"}


def test_undeclared_category_with_a_missing_model_fails_before_any_stage(
    model_directory, garment, runtime
):
    method = parse_config().create_try_on_function(runtime)
    with pytest.raises(TryOnError, match="IDM-VTON-DC is not in"):
        method(None, relabel_garment(garment, "lower"))
    assert runtime.stages == []


def test_a_missing_controlnet_is_reported_before_any_work(model_directory, runtime):
    with pytest.raises(TryOnError, match="No model is named for ControlNet"):
        parse_config("--controlnet", "").create_try_on_function(runtime)
    shutil.rmtree(model_directory / known.CONTROLNET.hub_id)
    with pytest.raises(TryOnError, match=f"{known.CONTROLNET.hub_id} is not in"):
        parse_config().create_try_on_function(runtime)
    parse_config("--no-controlnet").create_try_on_function(runtime)


def test_model_digests_follow_the_models_that_a_category_uses(model_directory, hub, runtime):
    def get_digests():
        categories = "upper", "lower", "auto"
        return [parse_config().get_model_digests(runtime, category) for category in categories]

    def list_changes(before):
        return [old != new for old, new in zip(before, get_digests(), strict=True)]

    before = get_digests()
    (model_directory / known.TRY_ON.hub_id / "README.md").write_text("unused")
    assert list_changes(before) == [False, False, False]
    write_try_on_unet(model_directory / known.DRESS_CODE.hub_id)
    assert list_changes(before) == [False, True, True]
    before = get_digests()
    write_controlnet(model_directory / known.CONTROLNET.hub_id)
    assert list_changes(before) == [True, True, True]
    assert hub.requests == []
