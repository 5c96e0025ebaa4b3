"""The CPU kernel of `compute_pixel_loss`."""

import numpy as np

from ..render.cpu.jit import compile_inline, compile_kernel

_ZERO, _ONE, _THIRD = np.float32(0), np.float32(1), np.float32(1 / 3)
_LEVEL = np.float32(1 / 255)  # one 8-bit level


@compile_inline
def _apply_sign(weight: np.float32, residual: np.float32) -> np.float32:
    """Return `weight` times the sign of `residual`."""
    return (weight if residual > _ZERO else _ZERO) - (weight if residual < _ZERO else _ZERO)


@compile_inline
def _compare_channel(
    j: int,
    gain: np.float32,
    foreground: np.ndarray,
    background: np.ndarray,
    photo: np.ndarray,
    transmittance: np.float32,
    weight: np.float32,
    d_foreground: np.ndarray,
) -> tuple[np.float32, np.float32, np.float32]:
    """Write `d_foreground[j]`; return the element's loss and its gradients for alpha and `gain`."""
    value, level = foreground[j], np.float32(background[j])
    residual = value * gain + (transmittance * level - np.float32(photo[j])) * _LEVEL
    gradient = _apply_sign(weight, residual)
    d_foreground[j] = gradient * gain
    return gradient * residual, -gradient * level * _LEVEL, gradient * value


@compile_kernel
def compare_pixels(
    foreground: np.ndarray,
    alpha: np.ndarray,
    gain: np.ndarray,
    weights: np.ndarray,
    photo: np.ndarray,
    background: np.ndarray,
    target_alpha: np.ndarray,
    has_colour: np.ndarray,
    has_alpha: np.ndarray,
    alpha_weight: np.float32,
) -> tuple[np.float32, np.ndarray, np.ndarray, np.ndarray]:
    """Return the loss, and its gradients with respect to `foreground`, `alpha` and `gain`.

    All arrays are flat, because LLVM vectorises the loop only if its strides are constant.
    """
    d_foreground, d_alpha = np.empty_like(foreground), np.empty_like(alpha)
    loss = d_red = d_green = d_blue = _ZERO
    red_gain, green_gain, blue_gain = gain[0], gain[1], gain[2]
    for i in range(len(alpha)):
        transmittance, weight = _ONE - alpha[i], weights[i] * np.float32(has_colour[i]) * _THIRD
        residual = alpha[i] - np.float32(target_alpha[i]) * _LEVEL
        gradient = _apply_sign(weights[i] * np.float32(has_alpha[i]) * alpha_weight, residual)
        inputs = foreground, background, photo, transmittance, weight, d_foreground
        red = _compare_channel(3 * i, red_gain, *inputs)
        green = _compare_channel(3 * i + 1, green_gain, *inputs)
        blue = _compare_channel(3 * i + 2, blue_gain, *inputs)
        loss += gradient * residual + red[0] + green[0] + blue[0]
        d_alpha[i] = gradient + red[1] + green[1] + blue[1]
        d_red, d_green, d_blue = d_red + red[2], d_green + green[2], d_blue + blue[2]
    return loss, d_foreground, d_alpha, np.array([d_red, d_green, d_blue], np.float32)
