"""The textures and the coverage of one side of a bodice."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from ..imaging.colour import find_dominant_colour, max_abs_channel_difference
from ..imaging.histogram import has_similar_colours
from ..imaging.masks import fill_all_holes
from ..imaging.resample import sample_image, to_uint8
from .flat_pattern import SIDE_SIGNS, Limb
from .front_hem import find_inside_of_back
from .layout import Layout
from .neckline import MAX_BACK_DIP, Neckline, guess_back_neckline
from .panel import Panel
from .panel_building import SEAM_INSET, ClothHints, RectifiedPiece, build_panel, extend_print
from .panel_grid import follow_edge, follow_stripes, get_panel_density, make_axis, make_centred_axis
from .pattern_image import PatternImage
from .print_rows import MAX_PLAIN_VARIANCE
from .sleeve_contrast import has_contrasting_sleeves

# Lengths are in centimetres.
_TOP_MARGIN = 8.0  # above the shoulder line, since the cloth continues over the shoulder
_OVER_SHOULDER = 6.0  # how far it does so
_TORSO_OVERHANG = 1.55  # panel width over cloth width; half a girth is wider than its photo
_SLEEVE_HALF_WIDTH = 14.0  # of a sleeve's panel, at least
_NECK_INSET = 0.3  # below the neckline, where the inside of the back may still show
_MAX_SEAM_GAP = 3.0  # below the shoulder line, within which the outline is a seam or a strap's top
_ARMHOLE_RUN, _MIN_ARMHOLE_SLOPE = 1.5, 1.0  # no shoulder falls as steeply over that width
_MIN_STRAP_LENGTH = 6.0  # above a strapless edge
_LABEL_HALF_WIDTH, _LABEL_HEIGHT = 5.0, 2.5
_MIN_HALF_NECK, _MIN_STRAP_WIDTH = 8.5, 4.0  # of a one-shoulder top
_PRINT_HALF_WIDTH, _MIN_PRINT_LEVEL = 0.7, 12.0  # of the half width; below the shoulder
_PLACKET_HALF_WIDTH = 2.8
_NECK_SEAM_MARGIN = 5.0  # round the opening; holds a band, a collar's points or gathers
_TAILORED_TYPES = "jacket", "coat"  # stiff cloth has few creases, and seams anywhere
_BOW_HALF_WIDTH, _BOW_LENGTH = 0.42, 16.0  # of the half chest; below the neckline
_NECK_TIE_LENGTH = 32.0  # a scarf collar's bow is longer
_COLLAR_HALF_WIDTH, _COLLAR_LENGTH = 4.0, 7.0  # that its points reach beside and below the opening
_SLIT_LENGTH = 7.0  # of a notch, a keyhole or an inset below the opening
_ARMPIT_RADIUS = 5.0  # within which a sleeve folds the torso
_POCKET_HALF_WIDTH, _POCKET_LEVEL = 0.72, 31  # of the half chest; below the shoulder
_MIN_VISIBLE_WIDTH = 1.5  # mean, of a sleeve in the photo, to tell its colours
_LAST_ROW_FRACTION = 0.85  # of the torso's length; its hem does not cross a sleeve
_CUFF_LENGTH, _CUFF_QUANTILE = 5.0, 0.75  # of a ribbed cuff; of its pixels, which are of one dye
_COLOUR_SAMPLE_STRIDE = 5  # pixels
_MIN_SLEEVE_OVERLAP = 0.4  # of the histograms; a sleeve shows only part of a pattern
_MAX_SHOULDER_SLOPE = 0.6
_BAND_WIDTH, _BAND_FADE = 2.0, 0.3
_FADED_WIDTH = 1.6  # of a band on the front, over which the photo fades into the fabric
_MAX_BAND_VARIATION = 0.08  # RGB, 0 to 1; a neck band that varies more is not a trim
_SEAM_DARKENING, _RIB_DARKENING = 0.15, 0.025  # fractions of the colour, for a drawn neck band
_RIBBED_NECK_TYPES = "t-shirt", "sweater"  # their band's seam is often too faint in a photo
_COVERAGE_PIXELS_PER_CM = 4.0
_COLLAR_WIDTH, _HOOD_WIDTH = 1.0, 5.0  # that each covers beside the opening
_MAX_NECKWEAR_HEIGHT = 12.0  # from its top, over which its colour is sampled
_NECKWEAR_DEPTH = 3.0  # below the neckline's level, down to which they hide the yoke


@dataclass(frozen=True, eq=False)
class TopSide:
    """The front or the back. Sleeves are in the photo's order. Rows and columns are the torso's."""

    torso: Panel
    sleeves: tuple[Panel, ...]  # two, or none
    pixels_per_cm: float
    widths: np.ndarray  # of the torso in each row, in pixels
    neckline: Neckline | None
    shoulder_slope: float
    top_edge: np.ndarray  # (N,) complex, in cm; x increases, and there is no cloth above it
    neckwear_colour: np.ndarray | None = None  # of a collar or a hood

    @property
    def half_chest(self) -> float:
        """In pixels."""
        return float(self.widths[0]) / 2

    @property
    def shoulder_row(self) -> float:
        return (_TOP_MARGIN + (self.neckline.level if self.neckline else 0)) * self.pixels_per_cm

    @property
    def length(self) -> float:
        """The rows from the shoulder to the hem."""
        return self.torso.length - 1 - self.shoulder_row

    def sample_edge_distances(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the pixels inside the neckline and any bare armholes; negative outside them."""
        scale, field = _COVERAGE_PIXELS_PER_CM / self.pixels_per_cm, self._edge_distances
        rows = rows * scale + _TOP_MARGIN * _COVERAGE_PIXELS_PER_CM
        return sample_image(field, columns * scale + field.shape[1] / 2, rows) / scale

    @cached_property
    def _edge_distances(self) -> np.ndarray:
        """The signed distance field of the coverage, starting a second margin above the panel."""
        half_width = self.torso.image.shape[1] / 2 / self.pixels_per_cm
        x = make_axis(-half_width, half_width, _COVERAGE_PIXELS_PER_CM)
        first_y = np.interp(x, self.top_edge.real, self.top_edge.imag)
        if neckline := self.neckline:
            is_opening = np.abs(x - neckline.offset) < neckline.half_width
            first_y = np.where(is_opening, np.maximum(first_y, neckline.compute_edge(x)), first_y)
        y = make_axis(-2 * _TOP_MARGIN, first_y.max() + 2 * _TOP_MARGIN, _COVERAGE_PIXELS_PER_CM)
        is_cloth = y[:, None] > first_y
        inside, outside = map(ndimage.distance_transform_edt, (is_cloth, ~is_cloth))
        return ndimage.gaussian_filter(inside - outside, 1, mode="nearest")

    def guess_back(self) -> TopSide:
        """Return the probable back of this front: its fabric and trims, with a shallower neck."""
        back = replace(
            self,
            torso=self.torso.guess_reverse(),
            sleeves=tuple(sleeve.guess_reverse() for sleeve in self.sleeves[::-1]),
            top_edge=-self.top_edge[::-1].conj(),
        )
        if not (front := self.neckline):
            return back
        is_opening = np.abs(back.top_edge.real) < front.half_width + _BAND_WIDTH / 2
        closed_y = np.minimum(back.top_edge.imag, front.level - _OVER_SHOULDER)
        back = replace(
            back,
            neckline=guess_back_neckline(front),
            top_edge=np.where(is_opening, back.top_edge.real + 1j * closed_y, back.top_edge),
        )
        return back.dye_neck_band(self.find_band_colour()).stitch_neck_band()

    def stitch_neck_band(self) -> TopSide:
        """Return a copy with the seam and the darker rib of a band round the neck."""
        offsets = self._compute_band_offsets()
        image = self.torso.image.copy()
        darkening = _SEAM_DARKENING * np.exp(-(offsets**2)) + _RIB_DARKENING * (-offsets).clip(0, 1)
        image[: len(offsets)] *= 1 - darkening
        return replace(self, torso=replace(self.torso, image=image))

    def find_band_colour(self) -> np.ndarray | None:
        """Return the colour of the neck band, or None if it is not uniform."""
        if self.neckline and self.neckline.trim_colour:
            return np.array(self.neckline.trim_colour)
        distances = self._compute_neck_distances()
        is_band = (distances > _BAND_WIDTH / 3) & (distances < _BAND_WIDTH)
        colours = self.torso.image[: len(distances)][is_band]
        if not len(colours):
            return None
        colour = np.median(colours, axis=0)
        variation = np.median(max_abs_channel_difference(colours - colour))
        return colour if variation < _MAX_BAND_VARIATION else None

    def dye_neck_band(self, colour: np.ndarray | None, width: float = _BAND_WIDTH) -> TopSide:
        """Return a copy with `colour` within `width` cm of the neck, unless it is None."""
        if colour is None:
            return self
        offsets = self._compute_band_offsets() + (_BAND_WIDTH - width) / _BAND_FADE
        image = self.torso.image.copy()
        top = image[: len(offsets)]
        top += (-offsets).clip(0, 1) * (colour - top)
        return replace(self, torso=replace(self.torso, image=image))

    def _compute_band_offsets(self) -> np.ndarray:
        """Return the distances (H, W, 1) past the neck band's seam, in units of `_BAND_FADE`."""
        return (self._compute_neck_distances()[..., None] - _BAND_WIDTH) / _BAND_FADE

    def _compute_neck_distances(self) -> np.ndarray:
        """Return the cm inside the neckline for the torso's first rows; large far from the neck."""
        assert self.neckline
        density, width = self.pixels_per_cm, self.torso.image.shape[1]
        row_count = self.shoulder_row + (max(self.neckline.depth, 0) + 2 * _BAND_WIDTH) * density
        columns, rows = np.meshgrid(
            np.arange(width) + 0.5 - width / 2, np.arange(min(row_count, self.torso.length))
        )
        is_near = np.abs(columns / density) < self.neckline.half_width + 1.5 * _BAND_WIDTH
        return np.where(is_near, self.sample_edge_distances(columns, rows) / density, _TOP_MARGIN)


def build_top_sides(
    front: Layout, back: Layout | None, hints: ClothHints, has_placket: bool
) -> tuple[TopSide, TopSide]:
    """Return the front and the back of a bodice. The back is guessed if `back` is None."""
    front_side = _build_side(front, hints, has_placket)
    band = None if front.has_hood else front.neckline
    if band and band.trim_colour:
        front_side = front_side.dye_neck_band(front_side.find_band_colour(), _FADED_WIDTH)
    back_side = _build_side(back, hints, False) if back else front_side.guess_back()
    if band and not band.rise and front.cut.type_name in _RIBBED_NECK_TYPES:
        front_side = front_side.stitch_neck_band()
    return front_side, back_side


def _build_side(layout: Layout, hints: ClothHints, has_placket: bool) -> TopSide:
    """Return the textures of the bodice in `layout`. A jumpsuit's ends at its hips."""
    outline, neckline, source = layout.outline, layout.neckline, layout.source
    density, seam = get_panel_density(source), outline.side_seam
    hem_level = seam[-1].imag if outline.legs else layout.hem_level
    half_panel = max(_TORSO_OVERHANG * max(seam[0].real, seam.real.mean()), seam.real.max())
    x, y = make_centred_axis(half_panel, density), make_axis(-_TOP_MARGIN, hem_level, density)
    half_widths = np.interp(y, seam.imag, seam.real)
    points = x + 1j * y[:, None]
    if hints.pattern == "striped":
        points = follow_stripes(points, source)
    elif not outline.legs and layout.hem_level == layout.values["length"]:
        points = follow_edge(points, source, -1)
    # Below the elbow, a hanging sleeve may cover the torso's side.
    forearms = [np.append(sleeve.outer[2:], sleeve.inner[:1:-1]) for sleeve in outline.sleeves]
    torso_source = source if layout.cut.sleeve == "short" else source.exclude_polygons(*forearms)
    image, is_cloth = torso_source.sample(points, density)
    if hints.pattern in ("graphic", "all-over"):
        # A hole in the middle of a printed torso is ink in the backdrop's colour.
        is_middle = np.abs(x) < _PRINT_HALF_WIDTH * half_widths[:, None]
        is_cloth |= fill_all_holes(is_cloth) & is_middle & (y[:, None] > _MIN_PRINT_LEVEL)
    is_cloth &= np.abs(x) < half_widths[:, None] - SEAM_INSET
    is_cloth &= ~find_inside_of_back(layout, points)
    if not neckline or layout.values["top_dip"] > MAX_BACK_DIP:
        # The label inside a low back shows just above the front's edge.
        is_cloth &= (is_cloth.cumsum(0) > _LABEL_HEIGHT * density) | (np.abs(x) > _LABEL_HALF_WIDTH)
    if neckline:
        is_opening = np.abs(x - neckline.offset) < neckline.half_width
        first_y = np.where(is_opening, neckline.compute_edge(x) + _NECK_INSET, -neckline.rise)
        is_cloth &= y[:, None] > first_y
    fractions = np.abs(x) / seam[0].real
    is_high_neck = neckline and neckline.rise and not has_placket
    bow_level = _NECK_TIE_LENGTH if is_high_neck else _BOW_LENGTH
    bow_level += neckline.depth if neckline else 0
    has_seams = _find_seam_regions(layout, x, y, has_placket)
    # A bow hangs from a collar, a high neck or a placket. A plain neck has only its band.
    if has_placket or not neckline or neckline.rise:
        is_detail = np.outer(y < bow_level, fractions < _BOW_HALF_WIDTH)
    else:
        is_detail = y[:, None] < neckline.expand(_BAND_WIDTH + _BAND_FADE).compute_edge(x)
        is_detail |= np.outer(y < neckline.depth + _SLIT_LENGTH, np.abs(x) < _LABEL_HALF_WIDTH)
    is_detail |= has_placket & (np.abs(x) < _PLACKET_HALF_WIDTH)
    is_pocket = np.outer(y < _POCKET_LEVEL, fractions < _POCKET_HALF_WIDTH)
    is_pocket &= layout.cut.garment_type.has_pockets
    is_distorted = has_seams | (is_pocket & has_placket)
    if outline.sleeves:
        is_distorted |= np.abs(np.abs(x) + 1j * y[:, None] - seam[0]) < _ARMPIT_RADIUS
    if neckline and layout.cut.neckline == "collar":
        is_detail |= np.outer(
            y < neckline.depth + _COLLAR_LENGTH,
            np.abs(x) < neckline.half_width + _COLLAR_HALF_WIDTH,
        )
    has_seams |= layout.cut.type_name in _TAILORED_TYPES
    half_width = seam[0].real * density
    piece = RectifiedPiece(image, is_cloth, is_detail, half_width, density, is_pocket, has_seams)
    if neckline and layout.has_hood:  # a placket or a zip starts at the neckline, without a band
        is_placket = np.abs(x) < _PLACKET_HALF_WIDTH
        piece = _extend_upwards(piece, y[:, None] <= first_y, is_placket)
    torso = build_panel(replace(piece, is_distorted=is_distorted), hints)
    sleeve_source = source.exclude_polygons(outline.polygons[0])
    shoulder = outline.top_edges[1][-2]
    slope = max(shoulder.imag, 0) / max(shoulder.real - layout.values["neck_width"] / 2, 1)
    slope = min(float(slope), _MAX_SHOULDER_SLOPE)
    may_be_shaded = bool(
        hints.is_unevenly_lit
        and outline.sleeves
        and not (torso.is_patterned or torso.analysis.has_stripes)
        and not has_contrasting_sleeves(layout, torso.analysis.main_colour)
    )
    return TopSide(
        torso,
        tuple(
            _build_sleeve(sleeve_source, sleeve, torso, hints, may_be_shaded)
            for sleeve in outline.sleeves
        ),
        density,
        2 * half_widths * density,
        neckline,
        slope,
        _trace_top_edge(layout, slope),
        _sample_neckwear_colour(layout, neckline, torso) if neckline else None,
    )


def _extend_upwards(
    piece: RectifiedPiece, is_opening: np.ndarray, column_mask: np.ndarray
) -> RectifiedPiece:
    """Return `piece` with the cloth of the columns `column_mask` continued up to `is_opening`."""
    rows, first_rows = np.arange(len(piece.image))[:, None], piece.is_cloth.argmax(0)
    is_gap = (rows < first_rows) & ~is_opening & column_mask & piece.is_cloth.any(0)
    sample_rows = first_rows + np.arange(round(_SLIT_LENGTH * piece.pixels_per_cm))[:, None]
    samples = np.take_along_axis(piece.image, sample_rows.clip(max=len(rows) - 1)[..., None], 0)
    image = np.where(is_gap[..., None], np.median(samples, 0), piece.image)
    return replace(piece, image=image, is_cloth=piece.is_cloth | is_gap, is_opening=is_opening)


def _find_seam_regions(
    layout: Layout, x: np.ndarray, y: np.ndarray, has_placket: bool
) -> np.ndarray:
    """Return where a torso on the axes `x` and `y` has a neck band, a placket or a top edge."""
    if neckline := layout.neckline:
        edge_y = neckline.expand(_NECK_SEAM_MARGIN).compute_edge(x)
    else:
        edge_y = np.full(len(x), layout.outline.side_seam[0].imag)
    return (y[:, None] < edge_y) | (has_placket & (np.abs(x) < _PLACKET_HALF_WIDTH))


def _build_sleeve(
    source: PatternImage, sleeve: Limb, torso: Panel, hints: ClothHints, may_be_shaded: bool
) -> Panel:
    """Return the panel of `sleeve`, turned so that it hangs straight down."""
    density = get_panel_density(source)
    arc_lengths = np.append(0, np.abs(np.diff(sleeve.outer)).cumsum())
    distances = make_axis(0, arc_lengths[-1], density)
    outer = np.interp(distances, arc_lengths, sleeve.outer)
    spans = np.interp(distances, arc_lengths, sleeve.outer - sleeve.inner)
    widths = np.abs(spans)
    # Columns run to the photo's right on either sleeve.
    is_right = (spans[-1].conj() * (sleeve.outer[-1] - sleeve.outer[-2])).imag > 0
    directions = spans / widths * (1 if is_right else -1)
    x = make_centred_axis(max(_SLEEVE_HALF_WIDTH, widths.max() / 2), density)
    points = ((outer - spans / 2)[:, None] + directions[:, None] * x).astype(np.complex64)
    image, is_cloth = source.sample(follow_edge(points, source, -1), density)
    is_cloth &= np.abs(x) < widths[:, None] / 2 - SEAM_INSET
    half_width = float(np.median(widths)) / 2 * density
    piece = RectifiedPiece(
        image,
        is_cloth,
        np.zeros_like(is_cloth),
        half_width,
        density,
        is_narrow=True,
        may_be_shaded=may_be_shaded,
    )
    visible_width = is_cloth.sum(1).mean() / density
    is_repeating = hints.pattern == "striped" or torso.analysis.has_stripes
    if torso.print_source and is_cloth.any():
        variance = image[is_cloth].var(0).sum()
        is_repeating = bool(variance > MAX_PLAIN_VARIANCE * torso.print_source.variance)
    if visible_width > _MIN_VISIBLE_WIDTH and not (is_repeating and _is_cloth_of(piece, torso)):
        pattern = "plain" if hints.pattern == "graphic" else None
        panel = build_panel(piece, replace(hints, pattern=pattern), torso)
        # Slanted stripes look like an all-over pattern, which quilting would shred.
        if not (panel.is_patterned and _is_cloth_of(piece, torso)):
            return panel
    # A strip as narrow as a sleeve has no whole repeat of a pattern, so the torso's cloth goes on.
    first_row = (_TOP_MARGIN + sleeve.outer[0].imag) * density
    if torso.is_patterned:
        return extend_print(piece, torso, first_row)
    rows = first_row + distances * density
    wrapped_rows = np.where(
        rows < torso.length * _LAST_ROW_FRACTION, rows, torso.wrap_coords(x, rows)[1]
    )
    fabric = torso.remove_motifs().sample_colours(*np.meshgrid(x * density, wrapped_rows))
    if not may_be_shaded:
        _dye_cuff(fabric, piece)
    return Panel(fabric, fabric, torso.half_width, torso.analysis)


def _dye_cuff(fabric: np.ndarray, sleeve: RectifiedPiece) -> None:
    """Dye the last rows of the striped `fabric`, if those of the photo's `sleeve` are plain."""
    rows = slice(-round(_CUFF_LENGTH * sleeve.pixels_per_cm), None)
    if len(colours := sleeve.image[rows][sleeve.is_cloth[rows]]):
        colour = np.median(colours, axis=0)
        variation = np.quantile(max_abs_channel_difference(colours - colour), _CUFF_QUANTILE)
        if variation < _MAX_BAND_VARIATION:
            fabric[rows] = colour


def _is_cloth_of(piece: RectifiedPiece, torso: Panel) -> bool:
    """Return whether the colours of `piece` could be those of the fabric of `torso`."""
    stride = _COLOUR_SAMPLE_STRIDE
    samples = piece.image[piece.is_cloth][::stride], torso.fabric[::stride, ::stride].reshape(-1, 3)
    return has_similar_colours(to_uint8(samples[0]), to_uint8(samples[1]), _MIN_SLEEVE_OVERLAP)


def _trace_top_edge(layout: Layout, shoulder_slope: float) -> np.ndarray:
    """Return `TopSide.top_edge`: the photo's outline, continued over any shoulder or strap."""
    armpit, cut = layout.outline.side_seam[0], layout.cut
    x = make_axis(-armpit.real - 1, armpit.real + 1, _COVERAGE_PIXELS_PER_CM)
    past_neck = (np.abs(x) - layout.values["neck_width"] / 2).clip(0)
    shoulder_y = shoulder_slope * past_neck + (layout.neckline.level if layout.neckline else 0)
    if layout.outline.sleeves and all(cut.has_shoulders):
        return x + 1j * (shoulder_y - _OVER_SHOULDER)
    y = make_axis(-_TOP_MARGIN, armpit.imag, _COVERAGE_PIXELS_PER_CM)
    is_cloth = layout.source.sample_mask(x + 1j * y[:, None])
    outline_y = np.where(is_cloth.any(0), y[is_cloth.argmax(0)], armpit.imag)
    is_seam = outline_y < shoulder_y + _MAX_SEAM_GAP
    if not any(cut.has_shoulders):
        is_seam |= outline_y < layout.outline.top_edges[0][-1].imag - _MIN_STRAP_LENGTH
    elif not all(cut.has_shoulders):
        # One shoulder has no neckline to keep its cloth off the neck.
        past_neck = SIDE_SIGNS[cut.has_shoulders.index(True)] * x - _MIN_HALF_NECK
        is_seam = (past_neck > 0) & (is_seam | (past_neck < _MIN_STRAP_WIDTH))
        outline_y = outline_y.clip(_MAX_SEAM_GAP)
    if not layout.outline.sleeves and all(cut.has_shoulders):
        outline_y[[0, -1]] = armpit.imag
        # A halter has no shoulder seam: its outline falls steeply from the neck.
        is_seam &= _find_level_shoulders(x, outline_y, layout.neckline)
    return x + 1j * np.where(is_seam, shoulder_y - _OVER_SHOULDER, outline_y)


def _find_level_shoulders(
    x: np.ndarray, outline_y: np.ndarray, neckline: Neckline | None
) -> np.ndarray:
    """Return which of `x` lie inwards of where `outline_y` starts to fall into an armhole."""
    if not neckline:
        return np.ones(len(x), bool)
    offsets = x - neckline.offset
    outer_y = np.interp(x + np.sign(offsets) * _ARMHOLE_RUN, x, outline_y)
    is_steep = outer_y - outline_y > _MIN_ARMHOLE_SLOPE * _ARMHOLE_RUN
    is_steep &= np.abs(offsets) > neckline.half_width
    starts = [
        np.min(sign * offsets[is_steep & (sign * offsets > 0)], initial=np.inf)
        for sign in SIDE_SIGNS
    ]
    return np.abs(offsets) < np.where(offsets < 0, *starts) + _ARMHOLE_RUN


def _sample_neckwear_colour(layout: Layout, neckline: Neckline, torso: Panel) -> np.ndarray:
    """Return the colour of the cloth beside the neck opening, where a collar or a hood lies."""
    density, half_width = get_panel_density(layout.source), neckline.half_width
    x = make_centred_axis(half_width + (_HOOD_WIDTH if layout.has_hood else _COLLAR_WIDTH), density)
    top_y = min(layout.values["top_dip"], 0)
    # A raised hood is seen above the shoulders, without the yoke beside it.
    bottom_y = min(_NECKWEAR_DEPTH, top_y + _MAX_NECKWEAR_HEIGHT)
    y = make_axis(top_y, bottom_y, density) + neckline.level
    colours, is_cloth = layout.source.sample(x + neckline.offset + 1j * y[:, None], density)
    # The opening shows a lining, or the shaded inside of the back.
    is_cloth &= (y[:, None] > neckline.compute_edge(x + neckline.offset)) | (np.abs(x) > half_width)
    if not is_cloth.any():
        return torso.analysis.main_colour
    return find_dominant_colour(colours[is_cloth])
