"""Input validation, notices and cache sizing from nodes/base.py, through the host's API."""

import json
import math

import pytest
from support.capture_files import create_camera_ring, write_nerfstudio
from support.scenes import create_random_splat

from gsvton_core.io.splat.ply import write_ply
from harness.server import create_node


def link_inputs(node_type, values):
    """Return a prompt in which every one of `values` reaches the node "target" through a link."""
    prompt = {
        name: create_node("TestAnyValue", text=json.dumps(value)) for name, value in values.items()
    }
    return prompt | {"target": create_node(node_type, **{name: [name, 0] for name in values})}


def test_every_linked_number_and_option_is_validated(server):
    checked_count = 0
    for node_type, info in server.call("object_info").items():
        if not node_type.startswith("GSVTON_"):
            continue
        required = info["input"]["required"]
        for name, (kind, options) in (required | info["input"].get("optional", {})).items():
            if kind == "COMBO":
                invalid_value, expected = "no such option", "no such option"
            elif kind in ("INT", "FLOAT"):
                invalid_value, expected = options["max"] + 1, f"'{name}' must be at most"
            else:
                continue
            values = {
                input_name: spec.get("default", next(iter(spec.get("options", [])), None))
                for input_name, (_, spec) in required.items()
            }
            if any(
                required[key][0] == "COMBO" and values[key] is None
                for key in values.keys() - {name}
            ):
                continue  # another input lists files, and there are none
            prompt = link_inputs(node_type, values | {name: invalid_value})
            if info["output"]:
                prompt["sink"] = create_node("TestCacheSize", value=["target", 0])
            assert expected in server.run(prompt).error, (node_type, name)
            checked_count += 1
    assert checked_count > 70


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (math.nan, "'max_mb' must be a finite number, not nan."),
        (-math.inf, "'max_mb' must be a finite number, not -inf."),
        ("large", "'max_mb' must be a finite number, not 'large'."),
        (-0.5, "'max_mb' must be at least 0.0, not -0.5."),
    ],
)
def test_invalid_linked_number_error_names_the_input(server, value, expected):
    values = {"splat": None, "filename_prefix": "unused", "max_mb": value}
    assert server.run(link_inputs("GSVTON_SaveSplat", values)).error.strip() == expected


def test_literal_nan_is_rejected(server):
    prompt = link_inputs("GSVTON_SaveSplat", {"splat": None, "filename_prefix": "unused"})
    prompt["target"]["inputs"]["max_mb"] = "nan"
    assert "'max_mb' must be a finite number" in server.run(prompt).error


def test_linked_number_is_coerced_like_a_literal(server):
    write_nerfstudio(server.base / "input/linked", create_camera_ring())
    prompt = link_inputs("GSVTON_MultiViewLoader", {"capture": "linked", "image_size": 64.0})
    prompt["sink"] = create_node("PreviewImage", images=["target", 1])
    server.run(prompt).assert_success()


def test_cached_node_output_includes_notices(server):
    write_ply(server.base / "input/notices.ply", create_random_splat(2000))
    prompt = {
        "load": create_node("GSVTON_LoadSplat", file="notices.ply"),
        "save": create_node(
            "GSVTON_SaveSplat", splat=["load", 0], filename_prefix="notices", max_mb=0.1
        ),
    }
    first, second = (server.run(prompt).assert_success() for _ in range(2))
    assert second.cached == {"load", "save"}
    assert len(first.outputs["save"]["gsvton_notices"]) == 1
    for name in prompt:
        assert second.outputs[name]["gsvton_notices"] == first.outputs[name]["gsvton_notices"]


def test_host_cache_measures_output_sizes(server):
    # The cached sample scene may hold the frames that another test's Compare rendered of it.
    style = {"sex": "male", "pose": "relaxed", "finish": "grey", "weight_kg": 0}
    girths = dict.fromkeys(("chest_cm", "waist_cm", "hip_cm", "inseam_cm"), 0)
    prompt = {
        "sample": create_node("GSVTON_Mannequin", height_cm=171, **style, **girths),
        "views": create_node(
            "GSVTON_KeyViews",
            subject=["sample", 0],
            category="upper",
            count=2,
            width=128,
            height=256,
        ),
        "subject": create_node("TestCacheSize", value=["sample", 0]),
        "key views": create_node("TestCacheSize", value=["views", 0]),
        "count": create_node("GetSplatCount", splat=["sample", 1]),
        "text": create_node("PreviewAny", source=["count", 1]),
    }
    outputs = server.run(prompt).assert_success().outputs
    splat_bytes = int(outputs["text"]["text"][0]) * 14 * 4  # float32 tensors in nested dataclasses
    assert splat_bytes <= outputs["subject"]["bytes"][0] < 3 * splat_bytes
    assert outputs["key views"]["bytes"][0] >= 2 * 128 * 256 * 4  # NumPy images and masks
