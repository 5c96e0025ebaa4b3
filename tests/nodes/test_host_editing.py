"""The workflows that edit images and bake them, inside a real ComfyUI."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from support.host_runs import (
    SMALL_CAPTURE,
    read_output_image,
    read_turntable_frames,
    run_in_canvas,
    select_upstream_nodes,
)
from support.mock_hub import serve_hub

from gsvton_core.models import repository as known
from harness.server import PACK_DIRECTORY, create_node, start_server

GARMENT_INPUTS = {"Garment photo": {"image": "jersey_number_95.jpg"}}


def load_full_method_prompt(canvas, **changes):
    input_overrides = {
        "KeyViews": {"count": 3, "width": 96, "height": 128},
        "ReferenceAttentionVTON": {"steps": 3},
        "TrainLoRA": {"steps": 8, "learning_rate": 0.005},
        "PersonaAware3DGSEdit": {"views": 2, "steps": 3, "bake_steps": 20},
    }
    for name, inputs in changes.items():
        input_overrides[name] = input_overrides.get(name, {}) | inputs
    return canvas.load_workflow_prompt(
        "the full method", **SMALL_CAPTURE, **GARMENT_INPUTS, **input_overrides
    )


def assert_only_the_top_changed(server, run):
    """Assert that the chest, but not the knees or face, changed colour in `run`'s front frame.

    Nathan's original shirt is a uniform pale blue.
    """
    front = read_turntable_frames(server, run)[0]
    chest, knees, face = front[100:170, 112:144], front[240:280, 100:156], front[36:52, 122:134]
    assert np.abs(chest - (170, 180, 200)).max(-1).mean() > 35
    assert (knees[..., 2] > knees[..., 0] + 10).mean() > 0.3
    assert (face[..., 0] > face[..., 2] + 20).mean() > 0.7


def test_full_method_changes_only_the_top_and_applies_each_option(server_with_inputs, canvas):
    prompt = load_full_method_prompt(canvas)
    nodes_to_cancel = "KeyViews", "ReferenceAttentionVTON", "TrainLoRA", "PersonaAware3DGSEdit"
    run = run_in_canvas(canvas, "the full method", nodes_to_cancel)
    assert_only_the_top_changed(server_with_inputs, run)
    assert (read_output_image(server_with_inputs, run, "TrainLoRA") == (255, 160, 64)).all(
        -1
    ).sum() > 400, "the loss curve is missing"

    def compute_node_images(name, output_index, **changes):
        """Return the images of node `name`, without running downstream nodes."""
        inputs = prompt[name]["inputs"] | changes
        preview_nodes = {name: prompt[name] | {"inputs": inputs}}
        preview_nodes["show"] = create_node("PreviewImage", images=[name, output_index])
        images = (
            server_with_inputs.run(select_upstream_nodes(prompt | preview_nodes, "show"))
            .assert_success()
            .outputs["show"]["images"]
        )
        return np.array([Image.open(server_with_inputs.get_file_path(entry)) for entry in images])

    try_on, edit = ("ReferenceAttentionVTON", 0), ("PersonaAware3DGSEdit", 2)
    try_on_images, baseline_images = compute_node_images(*try_on), compute_node_images(*edit)
    prompt["TrainLoRA"] = create_node(
        "GSVTON_LoadPersona", file="gsvton/persona_00001_.safetensors [output]"
    )
    assert np.array_equal(compute_node_images(*edit, bake_steps=1), baseline_images)
    for input_name in "persona_attention", "controlnet":
        assert not np.array_equal(
            compute_node_images(*edit, bake_steps=1, **{input_name: False}), baseline_images
        ), input_name
    assert not np.array_equal(
        compute_node_images(*try_on, reference_attention=False), try_on_images
    )


def test_invalid_model_fails_validation_before_any_node_runs(
    server_with_inputs, canvas, tiny_model_directory
):
    directory = shutil.copytree(
        tiny_model_directory / known.VAE.hub_id, server_with_inputs.base / "models/gsvton/cut"
    )
    weights = directory / "diffusion_pytorch_model.safetensors"
    weights.write_bytes(weights.read_bytes()[:20_000])
    prompt = load_full_method_prompt(canvas)
    loader = prompt["InpainterLoader"]
    for inputs, expected_message in (
        ({"vae": "cut"}, "cut/diffusion_pytorch_model.safetensors cannot be read"),
        ({"model": "cut"}, "cut/tokenizer lacks vocab.json"),
        ({"model": str(server_with_inputs.base / "input")}, "outside the model directories"),
    ):
        prompt["InpainterLoader"] = loader | {"inputs": loader["inputs"] | inputs}
        run = server_with_inputs.run(prompt)
        assert run.status == "refused"
        assert expected_message in run.error


def get_validation_errors(run):
    """Return the validation errors of the rejected `run`, by node name."""
    assert run.status == "refused"
    node_errors = json.loads(run.error)["node_errors"]
    return {name: [e["details"] for e in entry["errors"]] for name, entry in node_errors.items()}


def test_each_missing_model_is_named_once(server, tiny_model_directory):
    """The prompt names three absent directories, because `server` has the three default models."""
    sources = {"model": "absent inpainter", "controlnet": "absent control", "vae": "absent vae"}
    prompt = {
        "loader": create_node("GSVTON_InpainterLoader", **sources, download=False),
        "show": create_node("PreviewAny", source=["loader", 0]),
    }
    (message,) = get_validation_errors(server.run(prompt))["loader"]
    assert [message.count(source) for source in sources.values()] == [1, 1, 1]


def test_models_that_a_later_node_needs_are_required_when_the_graph_is_queued(
    server_with_inputs, canvas
):
    prompt = load_full_method_prompt(canvas, InpainterLoader={"controlnet": " "})
    (message,) = get_validation_errors(server_with_inputs.run(prompt))["TrainLoRA"]
    assert "ControlNet is switched on" in message
    prompt["blank"] = create_node("PrimitiveString", value="")
    prompt["InpainterLoader"]["inputs"]["controlnet"] = ["blank", 0]
    assert get_validation_errors(server_with_inputs.run(prompt)) == {"TrainLoRA": [message]}
    edit_inputs = prompt["PersonaAware3DGSEdit"]["inputs"]
    untrained = prompt | {
        "PersonaAware3DGSEdit": create_node("GSVTON_PersonaAware3DGSEdit", **edit_inputs)
    }
    del untrained["PersonaAware3DGSEdit"]["inputs"]["persona"], untrained["TrainLoRA"]
    assert list(get_validation_errors(server_with_inputs.run(untrained))) == [
        "PersonaAware3DGSEdit"
    ]

    # An incomplete copy, so that the error depends neither on the hub nor on its cache.
    (server_with_inputs.base / "models/gsvton/empty").mkdir(parents=True)
    prompt["TryOnModelLoader"]["inputs"]["dress_code_model"] = "empty"
    assert "ReferenceAttentionVTON" not in get_validation_errors(server_with_inputs.run(prompt))
    prompt["Garment"]["inputs"]["category"] = "lower"
    (message,) = get_validation_errors(server_with_inputs.run(prompt))["ReferenceAttentionVTON"]
    assert f"unet lacks config.json. Give a complete copy of {known.DRESS_CODE.hub_id}" in message


def test_an_offline_host_names_each_missing_model_without_a_request(
    host_directory, tmp_path, monkeypatch
):
    if '"--offline"' not in (host_directory / "comfy/cli_args.py").read_text(encoding="utf-8"):
        pytest.skip("this ComfyUI has no offline mode")
    sources = {
        "model": "some/mirror",
        "controlnet": known.CONTROLNET.hub_id,
        "vae": known.VAE.hub_id,
    }
    with (
        serve_hub(monkeypatch, tmp_path) as hub,
        start_server(host_directory, tmp_path, {}) as server,
    ):
        for download in False, True:
            prompt = {
                "loader": create_node("GSVTON_InpainterLoader", **sources, download=download),
                "show": create_node("PreviewAny", source=["loader", 0]),
            }
            (message,) = get_validation_errors(server.run(prompt))["loader"]
            assert [message.count(source) for source in sources.values()] == [1, 1, 1]
            assert message.count("offline mode") == 3
        assert hub.requests == []


def test_a_workflow_saved_without_the_dress_code_widget_gets_its_default(canvas):
    workflow = json.loads((PACK_DIRECTORY / "workflows/2D try-on.json").read_text(encoding="utf-8"))
    (loader,) = (entry for entry in workflow["nodes"] if entry["type"] == "GSVTON_TryOnModelLoader")
    loader["widgets_values"] = ["my copy", True]
    loader["inputs"] = [entry for entry in loader["inputs"] if entry["name"] != "dress_code_model"]
    canvas.page.evaluate("async graph => void await app.loadGraphData(graph)", workflow)
    expected = {"model": "my copy", "download": True, "dress_code_model": known.DRESS_CODE.hub_id}
    assert canvas.call("getPrompt")["TryOnModelLoader"]["inputs"] == expected


def test_a_single_photo_defaults_to_the_trained_height(server):
    name = "GSVTON_ReferenceAttentionVTON"
    assert (
        server.call(f"object_info/{name}")[name]["input"]["required"]["height"][1]["default"]
        == 1024
    )


def test_2d_try_on_with_a_caption_from_blip(server_with_inputs, canvas, data_directory):
    shutil.copy(
        data_directory / "captures/carla/images/00.jpg", server_with_inputs.base / "input/her.jpg"
    )
    prompt = canvas.load_workflow_prompt(
        "2D try-on",
        **GARMENT_INPUTS,
        **{"Person photo": {"image": "her.jpg"}},
        ReferenceAttentionVTON={"steps": 2, "height": 128},
    )
    run_in_canvas(canvas, "2D try-on")
    prompt["ReferenceAttentionVTON"]["inputs"]["garment"] = ["named", 0]
    del prompt["TryOnModelLoader"]["inputs"]["dress_code_model"]  # as in a prompt saved earlier
    prompt["blip"] = create_node(
        "GSVTON_CaptionerLoader", model=known.CAPTIONER.hub_id, download=False
    )
    prompt["named"] = create_node(
        "GSVTON_CaptionGarment", captioner=["blip", 0], garment=["Garment", 0]
    )
    result = read_output_image(
        server_with_inputs, server_with_inputs.run(prompt).assert_success(), "SaveImage"
    )
    changed = (
        np.abs(result - np.asarray(Image.open(server_with_inputs.base / "input/her.jpg"))).max(-1)
        > 3
    )
    assert changed[170:380].mean() > 0.08
    assert not changed[:120].any()
    assert not changed[480:].any()


def test_externally_edited_view_files_are_baked(server_with_inputs, canvas):
    image_inputs = {f"Edited view {n}": {"image": f"back_{n}.png"} for n in (1, 2, 3, 4)}
    input_overrides = {"KeyViews": {"width": 256, "height": 320}, "BakeViews": {"steps": 40}}
    prompt = canvas.load_workflow_prompt(
        "bake outside edits", **SMALL_CAPTURE, **image_inputs, **input_overrides
    )
    saved_entries = (
        server_with_inputs.run(select_upstream_nodes(prompt, "SaveImage"))
        .assert_success()
        .outputs["SaveImage"]["images"]
    )
    for view_number, entry in enumerate(saved_entries, start=1):
        view = np.array(Image.open(server_with_inputs.get_file_path(entry)), int)
        is_shirt = (view[..., 2] > view[..., 0] + 8) & (view[..., 0] > 95)
        view[is_shirt] = view[is_shirt] * (0.1, 0.8, 0.2)
        Image.fromarray(view.astype(np.uint8)).resize((400, 400)).save(
            server_with_inputs.base / f"input/back_{view_number}.png"
        )
    canvas.open("bake outside edits", **SMALL_CAPTURE, **image_inputs, **input_overrides)
    run = run_in_canvas(canvas, "bake outside edits", ["BakeViews"])
    assert_only_the_top_changed(server_with_inputs, run)
    for chest in read_turntable_frames(server_with_inputs, run)[[0, 2], 100:170, 112:144]:
        assert (chest[..., 1] > chest[..., 0] + 60).mean() > 0.95


def test_native_editor_changes_only_the_top(server_with_inputs, canvas):
    input_overrides = {
        "KeyViews": {"count": 2, "width": 96, "height": 128},
        "BakeViews": {"steps": 20},
    }
    input_overrides |= {
        "Flux2Scheduler": {"steps": 3},
        "ImageScaleToTotalPixels": {"megapixels": 0.01},
    }
    canvas.open("native editor", **SMALL_CAPTURE, **GARMENT_INPUTS, **input_overrides)
    stub_types = {"UNETLoader": "RandomModel", "VAELoader": "RandomVAE"}
    for name, kind in (stub_types | dict.fromkeys(("Prompt", "Negative"), "RandomPrompt")).items():
        canvas.call("replaceNode", name, kind)
    canvas.call("removeNodes", "CLIPLoader")
    canvas.set_widgets(UNETLoader={"kind": "Flux2"}, Prompt={"seed": 1}, Negative={"seed": 2})
    assert_only_the_top_changed(server_with_inputs, run_in_canvas(canvas, "native editor"))


def test_the_qwen_editor_returns_every_view_edited_in_its_own_mask(server_with_inputs, canvas):
    input_overrides = {"KeyViews": {"width": 64, "height": 96}, "BakeViews": {"steps": 20}}
    input_overrides |= {"KSampler": {"steps": 2}, "ImageScaleToTotalPixels": {"megapixels": 0.01}}
    canvas.open("Qwen editor", **SMALL_CAPTURE, **GARMENT_INPUTS, **input_overrides)
    canvas.call("replaceNode", "UNETLoader", "RandomModel")
    canvas.call("replaceNode", "VAELoader", "RandomQwenVAE")
    canvas.call("replaceNode", "CLIPLoader", "RandomQwenTextEncoder")
    canvas.set_widgets(UNETLoader={"kind": "QwenImage"})
    prompt = canvas.call("getPrompt")
    assert_only_the_top_changed(server_with_inputs, run_in_canvas(canvas, "Qwen editor"))

    def read_latents(name, output_index=0):
        save = {
            "save": create_node("SaveLatent", samples=[name, output_index], filename_prefix="qwen")
        }
        outputs = (
            server_with_inputs.run(select_upstream_nodes(prompt | save, "save"))
            .assert_success()
            .outputs
        )
        return [
            load_file(server_with_inputs.get_file_path(e))["latent_tensor"]
            for e in outputs["save"]["latents"]
        ]

    encoded, (sampled,) = torch.cat(read_latents("Encode each view")), read_latents("KSampler")
    assert sampled.shape == encoded.shape == (4, 16, 1, 12, 8)
    prompt["masks"] = create_node("MaskToImage", mask=["KeyViews", 2])
    prompt["show"] = create_node("PreviewImage", images=["masks", 0])
    entries = (
        server_with_inputs.run(select_upstream_nodes(prompt, "show"))
        .assert_success()
        .outputs["show"]["images"]
    )
    cells = np.array([Image.open(server_with_inputs.get_file_path(e)) for e in entries]).reshape(
        4, 12, 8, 8, 8, 3
    )
    is_changed = ((sampled - encoded).abs().amax((1, 2)) > 1e-3).numpy()
    assert is_changed[cells.all((2, 4, 5))].all()
    assert not is_changed[~cells.any((2, 4, 5))].any()

    prompt["Reference attention off"] = prompt["KSampler"] | {
        "inputs": prompt["KSampler"]["inputs"] | {"model": ["CFGNorm", 0]}
    }
    (unshared,) = read_latents("Reference attention off")
    assert ((sampled - unshared).abs().flatten(1).amax(1) > 1e-3).tolist() == [
        False,
        True,
        True,
        True,
    ]

    # Without the split, the VAE treats the four views as the frames of one video.
    prompt["RebatchImages"]["inputs"]["batch_size"] = 4
    assert [len(latent) for latent in read_latents("Encode each view")] == [1]


@pytest.mark.parametrize("kind", ["Flux2", "QwenImage", "SD15"])
def test_attention_patch_conditions_each_view_on_the_first(server, kind):
    def sample_latents(reference_share, last_shift=0.0, upstream_node="model"):
        sampling = {"seed": 0, "steps": 4, "cfg": 3.0, "sampler_name": "euler", "denoise": 0.8}
        prompts = {"positive": ["yes", 0], "negative": ["no", 0], "scheduler": "simple"}
        prompt = {
            "model": create_node("RandomModel", kind=kind),
            "other": create_node("HalveAttention", model=["model", 0]),
            "patch": create_node(
                "GSVTON_ReferenceAttentionPatch",
                model=[upstream_node, 0],
                reference_share=reference_share,
            ),
            "yes": create_node("RandomPrompt", seed=1),
            "no": create_node("RandomPrompt", seed=2),
            "views": create_node("RandomViews", kind=kind, last_shift=last_shift),
            "run": create_node(
                "KSampler", model=["patch", 0], latent_image=["views", 0], **sampling, **prompts
            ),
            "save": create_node("SaveLatent", samples=["run", 0], filename_prefix="patch"),
        }
        (entry,) = server.run(prompt).assert_success().outputs["save"]["latents"]
        return load_file(server.get_file_path(entry))["latent_tensor"].flatten(1)

    def list_view_differences(first, second):
        return ((first - second).abs().amax(1) > 1e-4 * first.abs().max()).tolist()

    shared = sample_latents(1.0)
    assert list_view_differences(shared, sample_latents(0.0)) == [False, True, True]
    assert list_view_differences(shared, sample_latents(0.6)) == [False, True, True]
    assert list_view_differences(shared, sample_latents(1.0, last_shift=3.0)) == [
        False,
        False,
        True,
    ]
    assert list_view_differences(shared, sample_latents(1.0, upstream_node="other")) == [
        True,
        True,
        True,
    ]
