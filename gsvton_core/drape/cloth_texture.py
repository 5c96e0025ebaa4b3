"""The colour and the coverage of each point of a pattern piece, from the product photo."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..body.measurement import CENTIMETRES_PER_METRE
from ..garment.fabric_analysis import MAX_PIECE_DISTANCE, apply_log_ratios, compute_dye_distance
from ..garment.panel import Panel
from ..garment.style import PanelSampler
from ..garment.top import TopSide
from ..pattern.sewing_pattern import Piece, PieceId, PieceKind, Side
from ..pattern.sizing import Sizing
from ..pattern.sleeves import BARE_SLEEVE_START
from .front_opening import FrontOpening

# Of points and their panel coordinates. The colours are filtered for `FINEST_SPACING`.
type ColourFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]

FINEST_SPACING = 0.14  # cm between Gaussians; small lettering needs under 2 mm
_PLACKET_HALF_WIDTH = 1.5  # cm
_COLLAR_DROP, _COLLAR_OVERHANG = 7.0, 4.5  # cm that a collar covers below and beside the neckline
_POCKET_CENTRE = 0.48 + 0.54j  # fractions of the way to the side seam, and to the crotch
_POCKET_HALF_SIZE, _POCKET_TAPER, _POCKET_TIP_SLOPE = 6.2, 0.08, 0.35  # cm, and two slopes
_ARMHOLE_ROUNDING = 1.5  # cm


@dataclass(frozen=True, eq=False)
class PieceTexture:
    """Points are complex, in the piece's centimetres; panel coordinates are column + i row."""

    piece_id: PieceId
    piece: Piece
    sizing: Sizing

    @property
    def _top_side(self) -> TopSide:
        return self.sizing.spec.top_sides[self.piece_id.side]

    @property
    def _limb_index(self) -> int:
        """0 for the limb on the left of this side's photo, and 1 for the other."""
        return int(self.piece_id.limb_sign * self.piece_id.side.sign > 0)

    @property
    def _has_printed_collar(self) -> bool:
        """Whether the photo shows a collar that the neckwear replaces. Lapels remain."""
        spec = self.sizing.spec
        return spec.neckline == "collar" and spec.type_name not in ("jacket", "coat")

    @property
    def opening(self) -> FrontOpening | None:
        """The gap in this piece, if it is a front that is worn open."""
        is_front = self.piece_id == PieceId(PieceKind.BODICE, Side.FRONT)
        return FrontOpening(self.piece) if is_front and self.sizing.style.wear == "open" else None

    def _to_closed(self, points: np.ndarray) -> np.ndarray:
        return self.opening.to_closed(points) if self.opening else points

    @cached_property
    def panel(self) -> Panel:
        match self.piece_id.kind:
            case PieceKind.BODICE:
                return (
                    _erase_collar(self._top_side)
                    if self._has_printed_collar
                    else self._top_side.torso
                )
            case PieceKind.SLEEVE:
                return self._top_side.sleeves[self._limb_index]
        return self.sizing.spec.bottom_sides[self.piece_id.side].panels[self._limb_index]

    @cached_property
    def _pixels_per_cm(self) -> float:
        """Of the front's photo. A back photo is scaled to the same length."""
        spec, side = self.sizing.spec, self.piece_id.side
        if self.piece_id.kind in (PieceKind.BODICE, PieceKind.SLEEVE):
            return (
                spec.top_sides[0].pixels_per_cm * self._top_side.length / spec.top_sides[0].length
            )
        lengths = [len(entry.widths) for entry in spec.bottom_sides]
        return spec.bottom_sides[0].pixels_per_cm * lengths[side] / lengths[0]

    def map_to_panel(self, points: np.ndarray) -> np.ndarray:
        """Return the panel coordinates of `points`."""
        photo_points, panel = self.piece.map_to_photo(self._to_closed(points)), self.panel
        match self.piece_id.kind:
            case PieceKind.BODICE:
                top = self._top_side
                level = top.neckline.level if top.neckline else 0
                return (photo_points - 1j * level) * self._pixels_per_cm + 1j * top.shoulder_row
            case PieceKind.LEG:
                crotch_row = self.sizing.spec.bottom_sides[self.piece_id.side].crotch_row
                rows = np.interp(photo_points.imag, (0, 1, 2), (0, crotch_row or 0, panel.length))
                return (photo_points.real - 0.5) * panel.image.shape[1] + 1j * rows
        rows = photo_points.imag * panel.length
        if self._is_off_shoulder:
            start = BARE_SLEEVE_START / self.piece.profile.levels[-1]
            rows = (rows - start * panel.length) / (1 - start)
        return photo_points.real * self._pixels_per_cm + 1j * rows

    @property
    def _is_off_shoulder(self) -> bool:
        has_shoulder = self.sizing.spec.has_shoulders[self.piece_id.limb_sign > 0]
        return self.piece_id.kind is PieceKind.SLEEVE and not has_shoulder

    @cached_property
    def sampler(self) -> PanelSampler:
        pixels_per_metre = CENTIMETRES_PER_METRE * self._pixels_per_cm / self.sizing.scale
        return PanelSampler(
            self.sizing.style,
            self.panel,
            pixels_per_metre,
            FINEST_SPACING / CENTIMETRES_PER_METRE,
            self.is_front,
        )

    @property
    def is_front(self) -> bool:
        """Whether the piece takes a logo, and a print that is moved."""
        return self.piece_id.side is Side.FRONT and self.piece_id.kind is not PieceKind.SLEEVE

    def map_to_garment(self, points: np.ndarray) -> np.ndarray:
        """Return `points` in metres from the top centre of the garment, as a logo is placed."""
        if self.piece_id.kind is PieceKind.LEG and self.sizing.spec.category == "dress":
            points = points + 1j * (self.piece.origin - self.sizing.form.neck.imag)
        return self._to_closed(points) / CENTIMETRES_PER_METRE

    def sample_colours(self, points: np.ndarray, panel_coords: np.ndarray) -> np.ndarray:
        """Return the RGB (N, 3) at `points` (N,), whose `map_to_panel` is `panel_coords`."""
        return self.sampler.sample_colours(panel_coords, self.map_to_garment(points))

    def measure_trim_distances(self, points: np.ndarray, panel_coords: np.ndarray) -> np.ndarray:
        """Return the centimetres by which `points` are inside the product's own top edge.

        Straps and bare shoulders are too varied for a draft, and too thin for the solver's mesh, so
        the whole yoke is simulated and then trimmed.
        """
        spec = self.sizing.spec
        if self._is_off_shoulder:
            return points.imag - BARE_SLEEVE_START
        is_whole = spec.sleeve != "none" and all(spec.has_shoulders)
        if self.piece_id.kind is not PieceKind.BODICE or is_whole:
            return np.full(points.shape, np.inf)
        distances = self._top_side.sample_edge_distances(panel_coords.real, panel_coords.imag)
        distances = distances * self.sizing.scale / self._pixels_per_cm
        # A photo cannot show the side, so the armhole ends at the drafted armpit, in a curve.
        below_armpit = points.imag - self.piece.profile.levels[0] + _ARMHOLE_ROUNDING
        return _ARMHOLE_ROUNDING * np.logaddexp(
            distances / _ARMHOLE_ROUNDING, below_armpit / _ARMHOLE_ROUNDING
        )

    def measure_patch_distances(self, points: np.ndarray) -> np.ndarray:
        """Return the centimetres by which `points` are outside a second, stitched layer of cloth.

        That is the overlap of a fastened front, or a pocket on the guessed back of jeans.
        """
        spec, piece_id = self.sizing.spec, self.piece_id
        has_placket = self.sizing.construction.has_placket and spec.front_opening != "closed"
        if has_placket and piece_id == PieceId(PieceKind.BODICE, Side.FRONT):
            return np.abs(self._to_closed(points).real) - _PLACKET_HALF_WIDTH
        is_seat = piece_id.kind is PieceKind.LEG and piece_id.side is Side.BACK
        if is_seat and spec.fabric == "denim" and not spec.back:
            rise, outseam = self.piece.edges["rise"], self.piece.edges["outseam"]
            centre = (
                _POCKET_CENTRE.real * outseam[len(rise) - 1].real
                + 1j * _POCKET_CENTRE.imag * rise[-1].imag
            )
            return _measure_pocket_distances(points - centre)
        return np.full(points.shape, np.inf)


def _measure_pocket_distances(points: np.ndarray) -> np.ndarray:
    """Return the distances of `points` outside a five-sided pocket that is centred on zero."""
    x, y = np.abs(points.real), points.imag
    sides, bottom = x + _POCKET_TAPER * y, y + _POCKET_TIP_SLOPE * x
    return np.max([sides, bottom, -y], axis=0) - _POCKET_HALF_SIZE


def _erase_collar(side: TopSide) -> Panel:
    """Return the torso of `side` with fabric in place of the collar, but with its buttons."""
    panel, density, neckline = side.torso, side.pixels_per_cm, side.neckline
    if not neckline or panel.is_patterned:
        return panel
    x = np.abs(np.arange(panel.image.shape[1]) - panel.image.shape[1] / 2) / density
    y = (np.arange(panel.length)[:, None] - side.shoulder_row) / density
    bottom, edge = neckline.depth + _COLLAR_DROP, neckline.half_width + _COLLAR_OVERHANG
    weights = np.minimum(np.minimum(bottom - y, edge - x), x - _PLACKET_HALF_WIDTH / 2).clip(0, 1)
    image = panel.image + weights[..., None] * (panel.fabric - panel.image)
    return replace(panel, image=image.astype(np.float32))


def create_neckwear_sampler(front: PieceTexture) -> ColourFunction:
    """Return the colours of a collar or hood: the bodice's fabric, in the photo's neckwear dye."""
    sampler, top = front.sampler, front.sizing.spec.top_sides[0]
    panel, colour = sampler.panel.remove_motifs(), top.neckwear_colour
    # A pattern is taken from the chest, and plain cloth from just below the neck.
    first_row = front.map_to_panel(front.piece.edges["neckline"]).imag.max()
    if not panel.is_patterned and colour is not None:
        if compute_dye_distance(colour, panel.analysis.main_colour) <= MAX_PIECE_DISTANCE:
            colour = panel.analysis.main_colour
        # Contrasting neckwear is usually cut from the cloth of the sleeves.
        panel = min(
            (entry for entry in (panel, *top.sleeves) if entry.weave is not None),
            key=lambda entry: float(compute_dye_distance(colour, entry.analysis.main_colour)),
        )
        assert panel.weave is not None
        image = apply_log_ratios(colour, panel.weave).clip(0, 1).astype(np.float32)
        panel = replace(panel, image=image, fabric=image)
    sampler = replace(sampler, panel=panel, is_front=False)

    def sample_colours(points: np.ndarray, *_: object) -> np.ndarray:
        metres = points / CENTIMETRES_PER_METRE
        coords = metres * sampler.pixels_per_metre + 1j * first_row
        columns = panel.wrap_coords(coords.real, coords.imag)[0]
        return sampler.sample_colours(columns + 1j * coords.imag, metres)

    return sample_colours
