"""The built-in T-shirts as garments, read without any model."""

from ..garment.garment import Garment
from ..garment.spec_fitting import fit_spec
from ..segmentation.cutout import extract_cutout
from .garments import GARMENT_TYPE, draw_garment_photo


def build_sample_garment(name: str, has_back: bool = True) -> Garment:
    """Return garment `name` of `GARMENT_NAMES`. Without `has_back`, its back is guessed."""
    front = extract_cutout(draw_garment_photo(name, True), name)
    back = extract_cutout(draw_garment_photo(name, False), name) if has_back else None
    return Garment(fit_spec(front, back, type_names=[GARMENT_TYPE]))
