"""The textures of one side of trousers, shorts or a skirt."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .flat_pattern import SIDE_SIGNS
from .layout import Layout
from .panel import Panel
from .panel_building import SEAM_INSET, ClothHints, RectifiedPiece, build_panel
from .panel_grid import follow_edge, get_panel_density, make_axis, make_centred_axis

_SKIRT_OVERHANG = 1.45  # panel width over mean cloth width; half a girth is wider than its photo
_WAISTBAND_HEIGHT = 3.5  # cm
_FLY_HALF_WIDTH = 5.0  # cm
_POCKET_FRACTION = 0.6  # of the rise, down to which front pockets reach
_MIN_LEG_WIDTH = 2.0  # cm


@dataclass(frozen=True, eq=False)
class BottomSide:
    """Rows start at the waist. Legs are in the photo's order, each straightened to one width."""

    panels: tuple[Panel, ...]  # two legs, or a skirt
    pixels_per_cm: float
    widths: np.ndarray  # of a leg or the skirt in each row, in pixels
    crotch_row: float | None

    def guess_back(self) -> BottomSide:
        """Return the probable back of this front: its fabric and trims."""
        return replace(self, panels=tuple(panel.guess_reverse() for panel in self.panels[::-1]))


def build_bottom_side(layout: Layout, hints: ClothHints) -> BottomSide:
    """Return the textures of the legs or the skirt in `layout`."""
    outline, source = layout.outline, layout.source
    density, seam = get_panel_density(source), outline.side_seam
    has_bodice = layout.cut.garment_type.has_bodice
    waist_level = min(seam[1].imag, layout.hem_level - 1) if has_bodice else layout.waist_level
    y = make_axis(waist_level, layout.hem_level, density)

    def sample_grid(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not has_bodice and not layout.waist_level:
            points = follow_edge(points, source, 0)
        if layout.hem_level == layout.values["length"]:
            points = follow_edge(points, source, -1)
        return source.sample(points, density)

    if not outline.legs:
        half_widths = np.interp(y, seam.imag, seam.real)
        half_panel = max(_SKIRT_OVERHANG * half_widths.mean(), half_widths.max())
        x = make_centred_axis(half_panel, density)
        image, is_cloth = sample_grid(x + 1j * y[:, None])
        is_cloth &= np.abs(x) < half_widths[:, None] - SEAM_INSET
        is_detail = np.outer(y < seam[1].imag, np.abs(x) < _FLY_HALF_WIDTH)
        half_width, has_seams = np.median(half_widths) * density, (y < seam[1].imag)[:, None]
        piece = RectifiedPiece(image, is_cloth, is_detail, half_width, density, False, has_seams)
        skirt = build_panel(piece, hints)
        return BottomSide((skirt,), density, 2 * half_widths * density, None)

    panels: list[Panel] = []
    leg_widths = []
    rise = outline.legs[0].root.imag - waist_level
    for sign, leg in zip(SIDE_SIGNS, outline.legs, strict=True):
        outer = np.append(sign * seam[-2].real + 1j * seam[-2].imag, leg.outer)
        # The inner edge is the centre line down to the crotch.
        inner = np.array([1j * seam[-2].imag, leg.root, *leg.inner[2:]])
        left, right = (
            np.interp(y, np.maximum.accumulate(edge.imag), edge.real)
            for edge in (outer, inner)[::-sign]
        )
        widths = (right - left).clip(_MIN_LEG_WIDTH)
        fractions = np.linspace(0, 1, round(widths.max() * density), dtype=np.float32)
        x = left[:, None] + SEAM_INSET + (widths[:, None] - 2 * SEAM_INSET) * fractions
        image, is_cloth = sample_grid(x + 1j * y[:, None])
        depths = (y - waist_level)[:, None]
        is_pocket = (depths > _WAISTBAND_HEIGHT) & (depths < _POCKET_FRACTION * rise)
        is_fly = (depths < rise) & (np.abs(x) < _FLY_HALF_WIDTH)
        has_seams = is_fly | (depths < _POCKET_FRACTION * rise)
        half_width = len(fractions) / 2
        piece = RectifiedPiece(image, is_cloth, is_fly, half_width, density, is_pocket, has_seams)
        panels.append(build_panel(piece, hints, panels[0] if panels else None))
        hints = replace(hints, pattern="all-over") if panels[0].is_patterned else hints
        leg_widths.append(widths * density)
    crotch_row = float(np.clip(rise * density, 1, 0.9 * len(y)))
    return BottomSide(tuple(panels), density, np.mean(leg_widths, axis=0), crotch_row)
