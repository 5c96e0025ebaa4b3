"""Deterministic weights and inputs, seeded by name, as used to record the oracle outputs."""

import zlib

import numpy as np
import torch


def generate_uniform_array(name, shape):
    return 2 * np.random.default_rng(zlib.crc32(name.encode())).random(shape) - 1


def generate_tensor(name, *shape):
    return torch.tensor(generate_uniform_array(name, shape), dtype=torch.float32)


def generate_block_array(name, *shape, side=16):
    *leading_shape, height, width = shape
    coarse = generate_uniform_array(
        f"{name}.coarse", (*leading_shape, height // side, width // side)
    )
    return 0.75 * coarse.repeat(side, -2).repeat(side, -1) + 0.25 * generate_uniform_array(
        f"{name}.fine", shape
    )


def generate_block_tensor(name, *shape, side=16):
    return torch.tensor(generate_block_array(name, *shape, side=side), dtype=torch.float32)


def generate_image(name, height, width):
    """Return an (H, W, 3) float image in the range 0 to 255, seeded by `name`."""
    return (generate_block_array(name, 3, height, width).transpose(1, 2, 0) + 1) * 127.5


def generate_state_dict(shapes, prefix="", gain=1.0):
    def generate_values(name):
        layer, _, parameter_name = name.rpartition(".")
        values = generate_uniform_array(prefix + name, tuple(shapes[name]))
        if parameter_name in ("num_batches_tracked", "noise_scale"):
            return np.zeros_like(values)
        if parameter_name == "running_var":
            return 1 + 0.5 * values
        if parameter_name == "weight_u":
            matrix = generate_values(f"{layer}.weight_orig").reshape(len(values), -1)
            values = matrix @ generate_values(f"{layer}.weight_v")
        if parameter_name in ("weight_u", "weight_v"):
            return values / np.linalg.norm(values)
        if values.ndim == 1:
            return 1 + 0.2 * values if parameter_name == "weight" else 0.1 * values
        damping = 0.2 if name in ("conv_img.weight", "regression.linear.weight") else 1
        return values * damping * gain * np.sqrt(3 / np.prod(values.shape[1:]))

    return {name: torch.tensor(generate_values(name), dtype=torch.float32) for name in shapes}


def get_state_dict_shapes(module):
    return {name: list(weight.shape) for name, weight in module.state_dict().items()}


def load_generated_weights(module, prefix):
    module.load_state_dict(generate_state_dict(get_state_dict_shapes(module), prefix), assign=True)
    return module.eval().requires_grad_(False)


def assert_matches(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=0, atol=tolerance)
