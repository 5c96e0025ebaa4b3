"""Builds a `Panel` from the photo of one piece of cloth. Lengths are in centimetres."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..imaging.masks import dilate_mask, erode_mask, fill_all_holes
from ..imaging.quilting import quilt_texture
from ..imaging.resample import inpaint_push_pull, resize_image
from .colour_blocks import build_ground
from .fabric_analysis import (
    ANALYSIS_PIXELS_PER_CM,
    MAX_PIECE_DISTANCE,
    FabricAnalysis,
    analyse_fabric,
    apply_log_ratios,
    close_motif_gaps,
    compute_dye_distance,
    compute_log_ratios,
)
from .motifs import (
    find_border_rows,
    find_intrusions,
    find_motifs,
    find_rare_colours,
    find_side_folds,
    find_slivers,
    has_soft_pattern,
)
from .panel import Panel
from .print_completion import OVERLAP_WIDTH, complete_print
from .print_rows import fill_plain_rows, straighten_vertical_stripes
from .print_source import PrintSource
from .shading import (
    estimate_pattern_shading,
    estimate_uneven_light,
    find_horizontal_seams,
    measure_row_medians,
    separate_shading,
)
from .weave import add_flecks, estimate_weave_tint

SEAM_INSET = 0.6  # from a side seam, where the cloth turns away from the camera
_BLOCK_SIZE = 9.0  # holds a repeat of a check, or a flower
_MIN_COVERAGE = 0.99  # of an analysed pixel, so that none is mixed with the backdrop
_EDGE_FADE = 0.8  # over which the photo fades into the continued fabric
_SEAM_FADE = 1.0  # over which kept seams fade into the weave
_WASH_FADE = 4.0  # over which a wash fades out beside a pocket or a rip
_WASH_SIGMA = 0.9  # removes stitching and embroidery from a wash
_PRINT_GAP = 3.0  # half of the widest gap within a placed print
_HEM_WIDTH = 3.5  # holds the stitching of a hem, or part of its ribbing
_MIN_SEAM_ROW_FRACTION = 0.5  # of the widest row of fabric, for a row to show a seam reliably
_MAX_STRIPED_WEAVE = 0.04  # log luminance; more is the edge of a stripe that is off its row
_MIN_LIT_FRACTION = 0.7  # of the fabric; with less, no whole block fits between the shadows
_MIN_COLUMN_FRACTION = 0.7  # of the longest column of cloth, for a column to be reflected
_MIN_FLAT_WIDTH = 7.0  # mean, of a sleeve in the photo; a narrower one is seen edge-on or folded
_MAX_UNEVEN_DISTANCE = 2.0  # dye distance between a sleeve and the body that a room's light gives
_GATHER_HEIGHT = 6.0  # above the hem; the photo's folds fade out over as much again
_YOKE_HEIGHT = 14.0  # of the shoulders or the waistband, where a join would replace too much
_MAX_SOURCE_SHADOW = 0.25  # log luminance; a deeper fold distorts a pattern
_SIDE_MARGIN = 1.5  # of a pattern, where it is foreshortened and shaded, so it is not repeated


@dataclass(frozen=True)
class ClothHints:
    """What the recognition says about a garment's cloth."""

    pattern: str | None = None  # a value of that attribute
    has_relief: bool = False  # cables or coarse ribs, which are as wide as creases
    has_wash: bool = False  # faded areas, which are as broad as shading
    has_drapery: bool = False  # the folds of a wrap or of pleats, which are part of the design
    is_unevenly_lit: bool = False  # laid flat or hung up, often in the light of a room
    is_on_form: bool = False  # a ghost mannequin, on which folds at the hem are gathers


@dataclass(frozen=True, eq=False)
class RectifiedPiece:
    """The photo of one piece of cloth, resampled to the rows and columns of its panel."""

    image: np.ndarray
    is_cloth: np.ndarray
    is_detail: np.ndarray  # where a placket or a bow may be, which the fabric must lack
    half_width: float  # pixels
    pixels_per_cm: float
    is_pocket: np.ndarray | bool = False  # where one may be; a pattern hides it
    has_seams: np.ndarray | bool = False  # where a thin line is a seam rather than a crease
    is_narrow: bool = False  # too narrow to be a sample of its own weave
    is_distorted: np.ndarray | bool = False  # where seams or folds break up a pattern
    may_be_shaded: bool = False  # its colour may differ from the body's because of the light
    is_opening: np.ndarray | bool = False  # beside it the photo is kept right up to the edge


def build_panel(piece: RectifiedPiece, hints: ClothHints, body: Panel | None = None) -> Panel:
    """Return the panel of `piece`.

    If `piece` has the dye of the garment's `body`, it is given the same colour, however it was lit.
    """
    image, is_cloth = _resample_for_analysis(piece)
    max_distance = _MAX_UNEVEN_DISTANCE if piece.may_be_shaded else MAX_PIECE_DISTANCE
    if hints.is_unevenly_lit and hints.pattern == "plain" and not hints.has_wash:
        shading = estimate_uneven_light(image, is_cloth)
        full_shading = resize_image(shading, *piece.is_cloth.shape[::-1])
        piece = replace(piece, image=apply_log_ratios(piece.image, -full_shading).clip(0, 1))
        image = apply_log_ratios(image, -shading).clip(0, 1)
    analysis = analyse_fabric(image, is_cloth, hints.pattern)
    if piece.may_be_shaded:
        analysis = _remove_shadow_bands(analysis, len(image))
    if analysis.row_colours is None:
        return _build_patterned_panel(piece, image, is_cloth, analysis)
    if not body or body.is_patterned:
        return _build_plain_panel(piece, image, is_cloth, analysis, hints, None, None)
    dye: np.ndarray | None = body.analysis.main_colour
    if compute_dye_distance(analysis.main_colour, body.analysis.main_colour) > max_distance:
        dye = None
        if piece.is_narrow:
            is_intrusion = find_intrusions(image, body.analysis.main_colour, is_cloth)
            if (is_cloth & ~is_intrusion).any():
                piece, is_cloth = _exclude_mask(piece, is_intrusion), is_cloth & ~is_intrusion
    body_weave = body.weave if piece.is_narrow else None
    return _build_plain_panel(piece, image, is_cloth, analysis, hints, dye, body_weave)


def _exclude_mask(piece: RectifiedPiece, mask: np.ndarray) -> RectifiedPiece:
    """Return `piece` without the cloth in `mask`, which is at `ANALYSIS_PIXELS_PER_CM`."""
    is_kept = resize_image(mask, *piece.is_cloth.shape[::-1]) == 0
    return replace(piece, is_cloth=piece.is_cloth & is_kept)


def _remove_shadow_bands(analysis: FabricAnalysis, row_count: int) -> FabricAnalysis:
    """Return the `analysis` of a shaded sleeve as plain cloth, with only its contrasting bands."""
    main_colour = analysis.main_colour
    rows = (
        np.tile(main_colour, (row_count, 1))
        if analysis.row_colours is None
        else analysis.row_colours
    )
    is_shadow = compute_dye_distance(rows, main_colour) < _MAX_UNEVEN_DISTANCE
    return FabricAnalysis(main_colour, np.where(is_shadow[:, None], main_colour, rows))


def _resample_for_analysis(piece: RectifiedPiece) -> tuple[np.ndarray, np.ndarray]:
    """Return the image of `piece` and its non-empty mask, at `ANALYSIS_PIXELS_PER_CM`."""
    scale = ANALYSIS_PIXELS_PER_CM / piece.pixels_per_cm
    size = [max(2, round(side * scale)) for side in piece.is_cloth.shape[::-1]]
    coverage = resize_image(piece.is_cloth | (not piece.is_cloth.any()), *size)
    return resize_image(piece.image, *size), coverage >= min(_MIN_COVERAGE, coverage.max())


def _build_patterned_panel(
    piece: RectifiedPiece, image: np.ndarray, is_cloth: np.ndarray, analysis: FabricAnalysis
) -> Panel:
    """Return the panel of an all-over pattern. `image` and `is_cloth` are those analysed."""
    size, density = piece.is_cloth.shape[::-1], piece.pixels_per_cm
    is_detail = resize_image(piece.is_detail, *is_cloth.shape[::-1]) > 0
    is_soft = has_soft_pattern(image, is_cloth & ~is_detail)
    shading = resize_image(estimate_pattern_shading(image, is_cloth, is_soft), *size)
    albedo = apply_log_ratios(piece.image, -shading).clip(0, 1)
    is_fabric = piece.is_cloth & ~piece.is_detail
    if not is_soft:
        is_fabric &= resize_image(find_rare_colours(image, is_cloth), *size) == 0
    is_inner = _remove_side_margins(piece)
    is_known = is_fabric & is_inner
    is_distorted = (shading.mean(-1) < -_MAX_SOURCE_SHADOW) | piece.is_distorted
    if is_known.sum() < (_BLOCK_SIZE * density) ** 2:
        is_known = piece.is_cloth
    fabric = albedo
    if stripes := straighten_vertical_stripes(albedo, is_known, density):
        fabric, is_known = stripes
        is_fabric, is_distorted = np.zeros_like(is_fabric), np.zeros_like(is_fabric)
    elif is_soft:
        fabric, is_known = _reflect_sides(fabric, is_known, is_inner, density)
    fabric, is_known = fill_plain_rows(fabric, is_known, density)
    source = PrintSource(fabric, is_known, is_distorted, density)
    fabric = complete_print(fabric, is_known, source, is_known)
    # The fabric already has the rest of the photo, and its joins are less visible than a fade.
    radius = (OVERLAP_WIDTH + 2 * _EDGE_FADE) * density
    is_restored = dilate_mask(piece.is_cloth & ~is_fabric, radius)
    is_restored[: piece.is_cloth.any(1).argmax() + round(_YOKE_HEIGHT * density)] = True
    is_restored &= piece.is_cloth
    panel = Panel(fabric, fabric, piece.half_width, analysis, print_source=source)
    return overlay_piece(replace(piece, image=albedo, is_cloth=is_restored), panel)


def extend_print(piece: RectifiedPiece, body: Panel, first_row: float) -> Panel:
    """Return the panel of `piece`, completed from the all-over pattern of `body`.

    The top of `piece` is level with the body's row `first_row`.
    """
    assert body.print_source
    image, is_known = piece.image, _remove_side_margins(piece)
    if piece.is_cloth.sum(1).mean() < _MIN_FLAT_WIDTH * piece.pixels_per_cm:
        is_known = np.zeros_like(is_known)
    else:
        coarse_image, is_cloth = _resample_for_analysis(piece)
        shading = estimate_pattern_shading(coarse_image, is_cloth, False)
        image = apply_log_ratios(image, -resize_image(shading, *is_known.shape[::-1]))
    fabric = complete_print(
        image.clip(0, 1), is_known, body.print_source, piece.is_cloth, first_row
    )
    return Panel(fabric, fabric, body.half_width, body.analysis)


def _remove_side_margins(piece: RectifiedPiece) -> np.ndarray:
    """Return the cloth of `piece` without `_SIDE_MARGIN` at both ends of each row."""
    size = 2 * round(_SIDE_MARGIN * piece.pixels_per_cm) + 1
    return ndimage.minimum_filter1d(piece.is_cloth, size, 1)


def _reflect_sides(
    image: np.ndarray, is_known: np.ndarray, is_cloth: np.ndarray, pixels_per_cm: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return `image` and `is_known`, with the columns beside `is_cloth` reflecting the others.

    A scene or a gradient has no repeat, so patches of it would show as tiles.
    """
    counts = is_cloth.sum(0)
    first, last = np.flatnonzero(counts >= _MIN_COLUMN_FRACTION * counts.max())[[0, -1]]
    columns = np.pad(np.arange(first, last + 1), (first, len(counts) - 1 - last), "reflect")
    image, is_known = image[:, columns], is_known[:, columns]
    radius = _SIDE_MARGIN * pixels_per_cm  # closes the slits where the cloth is narrower
    return inpaint_push_pull(image, is_known), erode_mask(dilate_mask(is_known, radius), radius)


def _build_plain_panel(
    piece: RectifiedPiece,
    image: np.ndarray,
    is_cloth: np.ndarray,
    analysis: FabricAnalysis,
    hints: ClothHints,
    dye: np.ndarray | None,
    body_weave: np.ndarray | None,
) -> Panel:
    """Return the panel of plain, banded or colour-blocked cloth.

    `image` and `is_cloth` are those analysed. `dye` replaces its main colour, and `body_weave` is
    continued in place of its own.
    """
    size, density = piece.is_cloth.shape[::-1], piece.pixels_per_cm
    ground = dyed_ground = build_ground(image, is_cloth, analysis, hints.pattern != "striped")
    if dye is not None:
        is_main = compute_dye_distance(ground, analysis.main_colour) < MAX_PIECE_DISTANCE
        dyed_ground = np.where(is_main[..., None], dye, ground)
        analysis = replace(analysis, main_colour=dye)
    is_sliver = find_slivers(image, ground, is_cloth)
    if (is_cloth & ~is_sliver).any():
        is_cloth = is_cloth & ~is_sliver
        piece = _exclude_mask(piece, is_sliver)
    coarse_log_ratios = compute_log_ratios(image, ground)
    log_ratios = compute_log_ratios(piece.image, resize_image(ground, *size))
    is_motif = find_motifs(log_ratios, ground, is_cloth)
    if piece.is_narrow:
        is_motif &= ~find_side_folds(coarse_log_ratios, is_motif, is_cloth)
    is_other_dye = close_motif_gaps(is_cloth & (compute_dye_distance(image, ground) > 1))
    if hints.pattern == "striped":  # a stripe that is off its row is no fold
        is_motif |= dilate_mask(is_other_dye, 1)
    elif hints.pattern == "graphic":  # the faint parts of a print lie between its clear ones
        radius = _PRINT_GAP * ANALYSIS_PIXELS_PER_CM
        is_motif |= fill_all_holes(erode_mask(dilate_mask(is_motif, radius), radius)) & is_cloth
    is_ground = is_cloth & ~is_motif
    shading = separate_shading(
        log_ratios, coarse_log_ratios, is_ground, hints.has_relief, hints.has_wash
    )
    dyed_ground, motif_alpha = (resize_image(array, *size) for array in (dyed_ground, is_motif))

    is_seam = resize_image(find_horizontal_seams(coarse_log_ratios, is_ground), *size) > 0.5
    is_seam[-round(_HEM_WIDTH * density) :] = True
    alpha = shading.seam_gain * ndimage.uniform_filter(
        is_seam | piece.has_seams, round(_SEAM_FADE * density), np.float32
    )
    if hints.is_on_form and not piece.is_narrow:
        heights = np.arange(len(alpha), 0, -1, dtype=np.float32)[:, None] / density
        alpha = np.maximum(alpha, shading.seam_gain**2 * (2 - heights / _GATHER_HEIGHT).clip(0, 1))
    alpha = np.maximum(alpha, np.maximum(motif_alpha, hints.has_drapery))[..., None]
    is_fabric = (
        piece.is_cloth & ~piece.is_detail & ~np.asarray(piece.is_pocket) & (motif_alpha == 0)
    )
    if body_weave is not None:
        padding = [(0, max(size[1 - axis] - body_weave.shape[axis], 0)) for axis in (0, 1)]
        weave = np.pad(body_weave, [*padding, (0, 0)], "reflect")[: size[1], : size[0]]
        if dye is None and is_fabric.any():
            weave = add_flecks(weave, shading.weave[is_fabric], density)
    else:
        is_source = is_fabric & ~shading.is_shadow
        if is_source.sum() < _MIN_LIT_FRACTION * is_fabric.sum():
            is_source = is_fabric
        # A wash is too strong for the joins between blocks, so it stays in position.
        wash = shading.tone * hints.has_wash
        weave = ((shading.weave + shading.tone - wash) * is_source)[..., None]
        weave = quilt_texture(weave, is_source, is_source, _BLOCK_SIZE * density)
        tint = estimate_weave_tint(shading.detail, shading.weave * is_source)
        weave = weave * tint + wash[..., None]
    if hints.pattern == "striped":
        weave, is_seam = weave.clip(-_MAX_STRIPED_WEAVE, _MAX_STRIPED_WEAVE), np.zeros_like(is_seam)
    folds = (shading.folds if hints.has_drapery else shading.tone).copy()
    if hints.has_drapery and not hints.has_wash:  # the drape lights the shoulders from above again
        folds -= folds.clip(0) * _measure_yoke_weights(piece)
    detail = shading.detail + folds[..., None]
    albedo = apply_log_ratios(dyed_ground, weave + alpha * (detail - weave))

    is_seam &= is_fabric.sum(1, keepdims=True) > _MIN_SEAM_ROW_FRACTION * is_fabric.sum(1).max()
    seam_profile = measure_row_medians(
        shading.detail[..., 1:2] - shading.weave[..., None], is_fabric & is_seam
    )
    fabric = apply_log_ratios(dyed_ground, weave + seam_profile[:, None])
    if hints.has_wash and hints.has_drapery:  # jeans fade at the back as they do at the front
        is_faded = is_fabric & ~np.asarray(piece.has_seams)
        fractions = ndimage.uniform_filter(is_faded, round(_WASH_FADE * density), np.float32)
        fading = ((2 * fractions - 1).clip(0) * is_faded)[..., None] * (albedo - fabric)
        fabric += ndimage.gaussian_filter(fading, _WASH_SIGMA * density, axes=(0, 1))
    has_print = np.zeros((len(fabric), 1, 1), bool)
    # A stripe that is slightly off its row is no border, and nor is the light on a cuff.
    is_printed = (is_other_dye | (is_motif & (hints.pattern != "striped"))) & (
        not piece.may_be_shaded
    )
    if (is_border := find_border_rows(is_printed, is_cloth)).any():
        rows = slice(round(is_border.argmax() / len(is_border) * len(fabric)), None)
        is_source = piece.is_cloth[rows] & ~piece.is_detail[rows]
        if is_source.any():
            has_print[rows] = True
            fabric[rows] = quilt_texture(albedo[rows], is_source, is_source, _BLOCK_SIZE * density)
    fabric = fabric.clip(0, 1)
    panel = Panel(fabric, fabric, piece.half_width, analysis, weave, has_print)
    return overlay_piece(replace(piece, image=albedo), panel)


def _measure_yoke_weights(piece: RectifiedPiece) -> np.ndarray:
    """Return (H, 1): 1 in the top `_YOKE_HEIGHT` of `piece`, and 0 from twice as far down."""
    drops = (np.arange(len(piece.image)) - piece.is_cloth.any(1).argmax()) / piece.pixels_per_cm
    return (2 - drops / _YOKE_HEIGHT).clip(0, 1).astype(np.float32)[:, None]


def overlay_piece(piece: RectifiedPiece, panel: Panel) -> Panel:
    """Return `panel` with the cloth of `piece` over its fabric, fading out at the edges."""
    fade_size = round(2 * _EDGE_FADE * piece.pixels_per_cm)
    is_solid = piece.is_cloth | piece.is_opening
    alpha = (2 * ndimage.uniform_filter(is_solid, fade_size, np.float32) - 1).clip(0)
    alpha *= piece.is_cloth
    image = panel.fabric + alpha[..., None] * (piece.image - panel.fabric)
    return replace(panel, image=image.clip(0, 1))
