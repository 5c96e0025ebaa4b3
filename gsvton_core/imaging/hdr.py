"""Converts HDR (ITU-R BT.2100) and wide-gamut RGB signals to sRGB.

Linear light is relative to reference white, which is 1.0 and becomes sRGB white.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from .resample import to_uint8

# Transfer characteristics, by their code points in ITU-T H.273.
PQ, HLG = 16, 18
# Red, green and blue xy chromaticities, by H.273 code point. All have a D65 white point.
_BT709, _BT2020, _DISPLAY_P3 = 1, 9, 12
_PRIMARIES_XY = {
    _BT709: ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060)),
    _BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    _DISPLAY_P3: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),
}
_D65_XY = 0.3127, 0.3290

_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
_PQ_PEAK_NITS = 10_000
_PQ_M1, _PQ_M2 = 2610 / 16384, 2523 / 32
_PQ_C1, _PQ_C2, _PQ_C3 = 3424 / 4096, 2413 / 128, 2392 / 128
_HLG_A, _HLG_B, _HLG_C = 0.17883277, 0.28466892, 0.55991073
_HLG_PEAK_NITS, _HLG_SYSTEM_GAMMA = 1000, 1.2  # the reference display
# Brighter highlights are clipped, since compressing them would darken the midtones.
_MAX_TONE_MAPPED_NITS = 1000
_EPSILON = 1e-8  # avoids a division by zero at black
_PEAK_PERCENTILE = 99  # ignores specular highlights


@dataclass(frozen=True)
class ColourEncoding:
    """The colour encoding of RGB values, as H.273 code points. SDR transfers are read as sRGB."""

    transfer: int
    primaries: int

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (PQ, HLG)

    @property
    def is_srgb(self) -> bool:
        return not self.is_hdr and self._effective_primaries == _BT709

    @property
    def _effective_primaries(self) -> int:
        if self.primaries in _PRIMARIES_XY:
            return self.primaries
        return _BT2020 if self.is_hdr else _BT709

    def decode_to_linear(self, signal: np.ndarray) -> np.ndarray:
        """Map full-range uint16 `signal` (..., 3) to non-negative float32 linear BT.709 light."""
        light = _build_linearization_table(self.transfer)[signal]
        to_xyz = _compute_rgb_to_xyz(self._effective_primaries)
        if self.transfer == HLG:
            # The system gamma applies to luminance; per channel it would raise the saturation.
            gain = (light @ to_xyz[1]) ** (_HLG_SYSTEM_GAMMA - 1)
            light *= gain[..., None] * (_HLG_PEAK_NITS / _REFERENCE_WHITE_NITS)
        to_bt709 = np.linalg.solve(_compute_rgb_to_xyz(_BT709), to_xyz)
        return (light @ to_bt709.T).clip(0)

    def measure_peak(self, signal: np.ndarray) -> float:
        """Return the 99th percentile of the per-pixel maximum of `signal`, in linear light."""
        return float(np.percentile(self.decode_to_linear(signal).max(-1), _PEAK_PERCENTILE))

    def convert_to_srgb(self, signal: np.ndarray, peak: float = 1.0) -> np.ndarray:
        """Map (..., 3) uint16 `signal` to uint8 sRGB, in which the light level `peak` is white."""
        light = self.decode_to_linear(signal)
        return to_uint8(encode_srgb(_compress_highlights(light, peak) if peak > 1 else light))


def encode_srgb(light: np.ndarray) -> np.ndarray:
    """Apply the transfer function of IEC 61966-2-1 to linear `light`, clipped to [0, 1]."""
    light = light.clip(0, 1)
    return np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def _compress_highlights(light: np.ndarray, peak: float) -> np.ndarray:
    """Return `light` tone-mapped from `peak` to reference white by the EETF of ITU-R BT.2390.

    The EETF is applied to the largest channel, which preserves chromaticity.
    """
    source_peak = _encode_pq(np.float32(min(peak, _MAX_TONE_MAPPED_NITS / _REFERENCE_WHITE_NITS)))
    target_peak = _encode_pq(np.float32(1)) / source_peak
    knee = 1.5 * target_peak - 0.5
    level = light.max(-1, keepdims=True)
    signal = _encode_pq(level) / source_peak
    # With this knee, the recommendation's Hermite spline reduces to a cubic ease-out.
    excess = ((signal - knee) / max(1 - knee, _EPSILON)).clip(0, 1)
    compressed = np.minimum(signal, knee) + (target_peak - knee) * (1 - (1 - excess) ** 3)
    return light * (_decode_pq(compressed * source_peak) / np.maximum(level, _EPSILON))


def _encode_pq(light: np.ndarray | np.float32) -> np.ndarray:
    power = np.power(light * (_REFERENCE_WHITE_NITS / _PQ_PEAK_NITS), _PQ_M1)
    return ((_PQ_C1 + _PQ_C2 * power) / (1 + _PQ_C3 * power)) ** _PQ_M2


def _decode_pq(signal: np.ndarray) -> np.ndarray:
    root = signal ** (1 / _PQ_M2)
    relative = ((root - _PQ_C1).clip(0) / (_PQ_C2 - _PQ_C3 * root)) ** (1 / _PQ_M1)
    return relative * (_PQ_PEAK_NITS / _REFERENCE_WHITE_NITS)


@cache
def _build_linearization_table(transfer: int) -> np.ndarray:
    """Return each uint16 value's light: scene light if `transfer` is HLG, else display light."""
    signal = np.linspace(0, 1, 1 << 16)
    if transfer == PQ:
        light = _decode_pq(signal)
    elif transfer == HLG:
        highlights = (np.exp((signal - _HLG_C) / _HLG_A) + _HLG_B) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, highlights)
    else:
        light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    return light.astype(np.float32)


@cache
def _compute_rgb_to_xyz(primaries: int) -> np.ndarray:
    xyz = np.array([(x / y, 1, (1 - x - y) / y) for x, y in (*_PRIMARIES_XY[primaries], _D65_XY)]).T
    return (xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3])).astype(np.float32)
