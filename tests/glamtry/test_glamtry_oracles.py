"""GMM and ALIAS outputs, from checkpoints in the published layout, against the oracle outputs."""

import json

import numpy as np
import pytest
import torch
from support.oracle_formula import (
    assert_matches,
    generate_block_tensor,
    generate_state_dict,
    generate_tensor,
    generate_uniform_array,
    get_state_dict_shapes,
)

from gsvton_core.accessory.thin_plate_spline import compute_grid_irregularity
from gsvton_core.errors import TryOnError
from gsvton_core.glamtry.alias import AliasGenerator
from gsvton_core.glamtry.checkpoint import read_network
from gsvton_core.glamtry.gmm import Gmm


def read_published_shapes(oracles, name):
    return json.loads((oracles / f"{name}.json").read_text())["shapes"]


def save_and_load_network(network_class, weights, directory, **options):
    torch.save(weights, directory / "network.pth", **options)
    return read_network(network_class, directory / "network.pth").module


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("vitonhd_gmm", Gmm),
        ("cpvtonplus_gmm", lambda: Gmm(22, 1)),
        ("vitonhd_alias", AliasGenerator),
    ],
)
def test_state_dict_shapes_match_published_checkpoints(oracle_directory, name, build):
    with torch.device("meta"):
        assert get_state_dict_shapes(build()) == read_published_shapes(oracle_directory, name)


def test_viton_hd_gmm_and_spline_match_oracle(oracle_directory, tmp_path):
    expected = np.load(oracle_directory / "vitonhd_gmm.npz")
    weights = generate_state_dict(
        read_published_shapes(oracle_directory, "vitonhd_gmm"), gain=2**0.5
    )
    gmm = save_and_load_network(Gmm, weights, tmp_path)
    inputs = (
        generate_block_tensor("gmm.a", 2, 7, 256, 192),
        generate_block_tensor("gmm.b", 2, 3, 256, 192),
    )
    theta = gmm(*inputs)
    assert_matches(gmm.compute_correlation(*inputs)[:, ::7, ::3, ::3], expected["corr"], 1e-5)
    assert_matches(theta, expected["theta"], 1e-5)
    assert_matches(gmm.compute_sampling_grid(theta, 1024, 768)[:, ::31, ::29], expected["grid"])

    grid = gmm.compute_sampling_grid(0.3 * generate_tensor("tps.theta", 1, 50), 1024, 768)
    warped = gmm.warp_images(generate_block_tensor("gmm.cloth", 1, 3, 1024, 768, side=64), grid)
    assert_matches(grid[:, ::31, ::29], expected["tps_grid"])
    assert_matches(warped[..., ::31, ::29], expected["tps_warped"], 2e-2)


def test_legacy_cp_vton_gmm_and_regulariser_match_oracle(oracle_directory, tmp_path):
    expected = np.load(oracle_directory / "cpvtonplus_gmm.npz")
    weights = generate_state_dict(
        read_published_shapes(oracle_directory, "cpvtonplus_gmm"), gain=2**0.5
    )
    legacy_weights = {name: weight for name, weight in weights.items() if "num_batches" not in name}
    gmm = save_and_load_network(Gmm, legacy_weights, tmp_path, _use_new_zipfile_serialization=False)
    theta = gmm(
        generate_block_tensor("cp.a", 2, 22, 256, 192),
        generate_block_tensor("cp.b", 2, 1, 256, 192),
    )
    grid = gmm.compute_sampling_grid(theta, 256, 192)
    assert_matches(theta, expected["theta"], 1e-5)
    assert_matches(grid[:, ::15, ::13], expected["grid"])
    assert_matches(compute_grid_irregularity(grid), expected["gic"], 1e-6)
    assert not any(tensor.is_meta for tensor in gmm.state_dict().values())


@pytest.mark.parametrize(("width", "key"), [(64, "out"), (8, "out"), (8, "out_noise")])
def test_alias_matches_oracle(oracle_directory, tmp_path, width, key):
    with torch.device("meta"):
        shapes = get_state_dict_shapes(AliasGenerator(width))
    weights = generate_state_dict(shapes)
    if key == "out_noise":
        weights |= {
            n: 0.1 * generate_tensor(n, len(w)) for n, w in weights.items() if "noise_scale" in n
        }
    labels = (
        np.floor(3.5 * (generate_uniform_array("alias.labels", (12, 8)) + 1))
        .repeat(32, 0)
        .repeat(32, 1)
    )
    labels[96:288, 64:192] = 2
    classes = torch.eye(7)[labels.astype(int)].permute(2, 0, 1)[None]
    misaligned = torch.zeros(1, 1, 384, 256)
    misaligned[..., 96:192, 64:192], misaligned[..., 192:200, 64:192] = 1, 0.5

    actual = save_and_load_network(AliasGenerator, weights, tmp_path)(
        generate_block_tensor("alias.x", 1, 9, 384, 256),
        classes,
        misaligned,
        lambda *shape: generate_tensor("alias.noise", *shape),
    )
    expected = np.load(oracle_directory / f"vitonhd_alias_ngf{width}.npz")[key]
    assert_matches(actual[..., ::5, ::5], expected, 1e-3)


def test_invalid_checkpoint_error_names_the_file(tmp_path):
    state_dict = Gmm(width=4).state_dict()
    with pytest.raises(TryOnError, match=r"network\.pth does not match.*alias_final"):
        save_and_load_network(AliasGenerator, state_dict, tmp_path)
    del state_dict["regression.linear.bias"]
    with pytest.raises(TryOnError, match=r"regression\.linear\.bias"):
        save_and_load_network(Gmm, state_dict, tmp_path)
    with pytest.raises(TryOnError, match="more than plain weights"):
        save_and_load_network(Gmm, {"code": tmp_path}, tmp_path)
    (tmp_path / "cut.safetensors").write_bytes(b"\0" * 20)
    with pytest.raises(TryOnError, match=r"cut\.safetensors cannot be read"):
        read_network(Gmm, tmp_path / "cut.safetensors")
