"""Pairs dressed splats with product and size names that the user typed."""

from collections.abc import Sequence

from ..errors import TryOnError
from ..scene.splat import Splat
from .page import ViewerResult


def name_results(
    splats: Sequence[Splat], products: Sequence[str], sizes: Sequence[str]
) -> list[ViewerResult]:
    """Return a result for each of `splats`.

    The texts in `products` and `sizes` have one name per line: one per splat, or one for all.
    Unnamed results are sizes of one product if their sizes differ, and otherwise products.
    """
    size_names = _split_names(sizes, len(splats), "sizes")
    has_distinct_sizes = len(set(size_names)) == len(splats)
    product_names = [
        name or ("Product" if has_distinct_sizes else f"Product {number}")
        for number, name in enumerate(_split_names(products, len(splats), "products"), start=1)
    ]
    if len(set(zip(product_names, size_names, strict=True))) < len(splats):
        raise TryOnError(
            "Two dressed subjects have the same product and size. Give each its own line in "
            "'products' or 'sizes'."
        )
    return list(map(ViewerResult, product_names, size_names, splats))


def _split_names(texts: Sequence[str], count: int, input_name: str) -> list[str | None]:
    """Return `count` names from the lines of `texts`, with None for a blank line."""
    names = [line.strip() or None for text in texts for line in text.rstrip().splitlines() or [""]]
    if len(names) not in (1, count):
        raise TryOnError(
            f"'{input_name}' has {len(names)} names for {count} dressed subjects. Give one name "
            "for each, or one for all."
        )
    return names * (count // len(names))
