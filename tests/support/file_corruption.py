"""Seeded file corruption: truncation, bit flips, overwritten bytes and deleted bytes."""

import numpy as np

from gsvton_core.errors import TryOnError


def corrupt_bytes(content, seed):
    rng, corrupted = np.random.default_rng(seed), bytearray(content)
    # Two seeds in three target the header, within the first 40 or 400 bytes.
    offset = int(rng.integers(min(len(content), (40, 400, len(content))[seed % 3])))
    match seed % 4:
        case 0:
            return content[:offset]
        case 1:
            corrupted[offset] ^= 1 << int(rng.integers(8))
        case 2:
            corrupted[offset : offset + 8] = rng.bytes(8)
        case _:
            del corrupted[offset : offset + int(rng.integers(1, 30))]
    return bytes(corrupted)


def read_corrupted_copies(path, read, seed_count=120):
    """Call `read` on `seed_count` corruptions of `path` and return the successful results.

    At least one call must raise TryOnError. Any other exception propagates.
    """
    content, results = path.read_bytes(), []
    for seed in range(seed_count):
        path.write_bytes(corrupt_bytes(content, seed))
        try:
            results.append(read())
        except TryOnError:
            results.append(None)
    path.write_bytes(content)
    assert any(result is None for result in results)
    return [result for result in results if result is not None]
