"""Runs a network in bfloat16 on a CPU that has instructions for it, about three times as fast."""

from functools import cache

import torch


def autocast_bfloat16(device: torch.device) -> torch.autocast:
    """Return a bfloat16 autocast context, enabled only on a CPU with native support."""
    return torch.autocast("cpu", torch.bfloat16, enabled=device.type == "cpu" and _has_bfloat16())


@cache
def _has_bfloat16() -> bool:
    """Return whether the CPU has AVX-512 BF16. Emulated bfloat16 is slower than float32."""
    from llvmlite.binding import get_host_cpu_features

    return bool(get_host_cpu_features().get("avx512bf16"))
