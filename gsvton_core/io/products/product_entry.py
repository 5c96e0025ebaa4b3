"""An unvalidated product record from a list or a directory, with unresolved photo paths."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ProductCorrections:
    """The text of each cell that corrects how a product is read or worn; empty if not given."""

    type: str = ""
    points: str = ""
    fit: str = ""
    length: str = ""
    fabric: str = ""


@dataclass
class ProductEntry:
    sku: str
    front: str = ""  # a path or URL, as written
    back: str = ""
    category: str = ""
    caption: str = ""
    problem: str = ""
    unused_photos: list[str] = field(default_factory=list)
    mask: str = ""  # of the front, as written
    size_chart: str = ""  # a path, as written
    corrections: ProductCorrections = ProductCorrections()
