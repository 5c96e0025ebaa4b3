"""Assembles the sewing pattern of any type of garment."""

from ..garment.garment_types import GARMENT_TYPES
from .bodice import draft_bodice, format_edge_name
from .bottoms import choose_waist_level, draft_skirt, draft_trousers
from .sewing_pattern import PieceId, PieceKind, SewingPattern
from .sizing import Sizing
from .sleeves import draft_sleeves


def draft_pattern(sizing: Sizing) -> SewingPattern:
    """Return the pattern of `sizing.spec`, made to measure for `sizing.form`."""
    garment_type = GARMENT_TYPES[sizing.spec.type_name]
    if not garment_type.has_bodice:
        return draft_trousers(sizing) if garment_type.has_legs else draft_skirt(sizing)
    pattern, yoke = draft_bodice(
        sizing, choose_waist_level(sizing) if garment_type.has_legs else None
    )
    if sizing.spec.sleeve != "none":
        sleeves, armhole_seams = draft_sleeves(sizing, yoke)
        pattern = pattern.join(sleeves, *armhole_seams)
    if garment_type.has_legs:
        trousers = draft_trousers(sizing)
        waist_seams = [
            (
                (leg, "waist"),
                (PieceId(PieceKind.BODICE, leg.side), format_edge_name("hem", leg.limb_sign)),
            )
            for leg in trousers.pieces
        ]
        pattern = pattern.join(trousers, *waist_seams)
    return pattern
