"""Input size limits. Each is checked against a header, before memory is allocated."""

from ..errors import TryOnError

MAX_COUNTS = {
    "pixels": 170_000_000,
    "cameras": 20_000,
    "frames": 108_000,
    "Gaussians": 30_000_000,
    "bytes of text": 200_000_000,
}


def check_limit(name: str, count: float, quantity: str) -> None:
    """Raise `TryOnError` if the input `name` has a `count` above the limit for `quantity`."""
    if count > MAX_COUNTS[quantity]:
        raise TryOnError(
            f"{name} has {count:,.0f} {quantity}, and the limit is {MAX_COUNTS[quantity]:,}. "
            "Use a smaller one."
        )
