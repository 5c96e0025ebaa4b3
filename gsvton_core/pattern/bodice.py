"""Drafts the front and the back of a top or a dress. y = 0 is where the neck meets the shoulder."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage

from ..garment.hem_shape import HEM_FRACTIONS
from ..garment.neckline import Neckline, guess_back_neckline
from ..garment.panel_grid import EDGE_BLEND_LENGTH
from .garment_size import reflect_into_range
from .sewing_pattern import (
    Gathers,
    Piece,
    PieceId,
    PieceKind,
    SewingPattern,
    Side,
    WidthProfile,
    compute_smoothstep,
    sample_bezier,
    scale_x,
)
from .sizing import Sizing

# Lengths are in centimetres.
# The cloth follows the slope of the chest and the back, so it is longer than its vertical extent.
_YOKE_ALLOWANCE, _YOKE_DEPTH = 4.5, 13.0
_LEVEL_SPACING, _PROFILE_SIGMA = 1.0, 3.0  # of the side seam's points, and of their smoothing
_MIN_SIDE_SEAM = 5.0
MAX_HEM_DISTANCE = 6.0  # a hem this far above the waist or the hips is measured for them
CHEST_LINE_DROP = 2.5  # below the armhole, where the trade measures a garment's chest
_FITTED_ALLOWANCE = 1.5  # the length that a fitted cut loses to the curve of the waist
_TUCK_ALLOWANCE = 3.0  # by which a tucked top bags, and overlaps the waistband
_HEM_CLEARANCE = 1.0  # above the ankle
_ARMHOLE_EASE_RATIO = 0.15  # by which the armhole ends below the armpit, per cm of chest ease
_ARMHOLE_ALLOWANCE = 3.0  # the yoke allowance at the side, where the trunk is shallower
# A stout body's arm lies against its chest below the armpit, and would pinch the seam there. Ratios
# of chest girth to torso length, and the armhole's further drop at each.
_STOUT_ARMHOLE_DROPS = (1.45, 1.6), (0.0, 3.0)
_SHOULDER_EASE_RATIO = 0.13  # by which the shoulder seam drops per cm of chest ease
_MIN_UNDERARM_WIDTH = 2.0  # from the shoulder's tip to the side seam
_ARMHOLE_HOLLOW = 1.5  # inwards from the shoulder's tip
_MIN_SHOULDER_SEAM = 3.5
_MIN_STRAP_INSET = 6.5  # from the shoulder's tip to a strap's inner edge; further out it slips off
_MIN_FRONT_NECK_RATIO, _MIN_BACK_NECK_RATIO = 0.95, 0.16  # depth over the neck's half width
# Of the photo's gap beside the neck. A band or a collar closes round it when worn.
_NECK_GAP_RATIOS = {"crew": 0.4, "collar": 0.0, "high": 0.0, "hood": 0.4}
_NECK_RISE = 1.3  # inwards from the base of the neck, to where a close neck band lies
_LOW_BACK_RATIO = 0.6  # the depth of a vest's guessed back neckline over its front's
_NECK_MARGIN = 2.0  # between the deepest neckline and the hem
_SQUARE_EXPONENT = 5.0  # at least, since the tension of the straps rounds a neckline's corners
_NECKLINE_POINT_COUNT = 25
_NECK_BAND = 1.7
# At the chest, the waist and the hips: the least ease, and a shop's form, over the chest's.
_MIN_EASE_RATIOS, _PHOTO_FORM_RATIOS = (1, 0.6, 0.45), (1, 0.88, 1.15)
_BALANCE_RATIO = 0.35  # of the slack that the yoke allowance lacks; the rest lifts the hem
_RIBBING_EASE = 3.0
_WARP_SOFTNESS = 2.0  # about the spacing of the control points; less would scallop a neck band
_WARP_RADIUS = 4.0  # within which the photo is bent onto the neckline and the shoulder seams
_PHOTO_SEAM_INSET = 0.7  # below the photo's shoulder line
_DEFAULT_NECKLINE = Neckline(8.0, 7.0)  # of a garment whose shoulders are trimmed away
_JUMPSUIT_PHOTO_WAIST = 40.0
_BODYSUIT_TOP_FRACTION = 0.67  # of a bodysuit's length; below it are the briefs
_MIN_GATHERED_FLARE = 1.15  # hem over waist in the photo; with less, the gathers are elsewhere
_GATHER_FULLNESS, _GATHER_RISE = 1.4, 12.0  # girth over a plain cut's, and the drop to reach it


@dataclass(frozen=True, eq=False)
class Yoke:
    """The right half of the outline above the armpit."""

    neck: complex
    shoulder: complex
    armpit: complex

    @property
    def armhole(self) -> np.ndarray:
        """The curve from the shoulder to the armpit."""
        corner = self.shoulder.real - _ARMHOLE_HOLLOW + 1j * self.armpit.imag
        return sample_bezier(self.shoulder, (self.shoulder + 2 * corner) / 3, corner, self.armpit)


def add_yoke_allowance(drops: np.ndarray | float) -> np.ndarray:
    """Return the y of the cloth that hangs `drops` below the base of the neck."""
    return drops + _YOKE_ALLOWANCE * (np.asarray(drops) / _YOKE_DEPTH).clip(0, 1)


def remove_yoke_allowance(y: np.ndarray | float) -> np.ndarray:
    """Return the inverse of `add_yoke_allowance`."""
    return y - _YOKE_ALLOWANCE * (np.asarray(y) / (_YOKE_DEPTH + _YOKE_ALLOWANCE)).clip(0, 1)


def draft_bodice(sizing: Sizing, end_level: float | None = None) -> tuple[SewingPattern, Yoke]:
    """Return the bodice and its yoke. With `end_level`, it ends there, to be sewn to trousers."""
    form, spec = sizing.form, sizing.spec
    neckline = spec.front.neckline or _DEFAULT_NECKLINE
    yoke = _draft_yoke(sizing, neckline)
    drop = _choose_length(sizing, yoke) if end_level is None else end_level - form.neck.imag
    length = max(float(add_yoke_allowance(drop)), yoke.armpit.imag + _MIN_SIDE_SEAM)
    y = np.linspace(yoke.armpit.imag, length, round((length - yoke.armpit.imag) / _LEVEL_SPACING))
    half_widths = _compute_girths(sizing, y, end_level is not None) / 4
    half_widths += (yoke.armpit.real - half_widths[0]) * compute_smoothstep(y, length, y[0])
    side_seam = half_widths + 1j * y
    construction, is_tucked = sizing.construction, sizing.tuck_level is not None
    is_level = end_level is not None or construction.has_ribbing or is_tucked
    # A photo foreshortens the hem where it turns towards the side seams.
    rises = np.interp(np.sin(np.pi / 2 * HEM_FRACTIONS), HEM_FRACTIONS, spec.hem_rises)
    rises *= 0 if is_level else sizing.scale
    hem = _draft_hem(side_seam, rises.clip(max=length - yoke.armpit.imag - _MIN_SIDE_SEAM))
    right_edges = {}
    for limb_sign in -1, 1:
        half_hem = scale_x(hem[len(hem) // 2 :: limb_sign], limb_sign)
        is_above_hem = y < half_hem[-1].imag - _LEVEL_SPACING / 2
        right_edges[limb_sign] = {
            "shoulder": np.array([yoke.neck, yoke.shoulder]),
            "armhole": yoke.armhole,
            "side": np.append(side_seam[is_above_hem], half_hem[-1]),
            "hem": half_hem,
        }
    photo_length = spec.measurements["length"] if end_level is None else _JUMPSUIT_PHOTO_WAIST
    if is_tucked:
        photo_length *= _BODYSUIT_TOP_FRACTION if construction.has_briefs else 1
        photo_length = min(photo_length, drop / sizing.scale)
    gather_level = _find_gather_level(sizing) if end_level is None else None
    is_repeating = sizing.is_print_repeating and not is_level
    repeat_length = sizing.size.length_offset if sizing.size and is_repeating else 0.0
    pieces = {}
    for side, photo_neckline in zip(Side, (neckline, guess_back_neckline(neckline)), strict=True):
        edges = {
            format_edge_name(name, limb_sign): scale_x(edge, limb_sign * side.sign)
            for limb_sign in (-1, 1)
            for name, edge in right_edges[limb_sign].items()
        }
        edges["neckline"], photo_points = _draft_neckline(
            sizing, yoke, photo_neckline, side, hem.imag.min()
        )
        controls = _add_shoulder_controls(sizing, yoke, edges["neckline"], photo_points)
        hem_band = 0.0 if is_tucked else construction.hem_band
        band_widths = {format_edge_name("hem", sign): hem_band for sign in (-1, 1)}
        side_hem = scale_x(hem[:: side.sign], side.sign)
        pieces[PieceId(PieceKind.BODICE, side)] = Piece(
            edges,
            WidthProfile(y, -half_widths, half_widths),
            form.neck.imag,
            partial(_map_to_photo, sizing.scale, side_hem, photo_length, repeat_length, *controls),
            band_widths | {"neckline": _NECK_BAND},
            tuple(format_edge_name("shoulder", sign) for sign in (-1, 1)),
            partial(_add_balance, yoke, form.measure_yoke_slack(side.sign)),
            elastic_edges=("neckline",),
            gathers=Gathers(gather_level) if gather_level else None,
        )
    front, back = pieces
    names = [format_edge_name(name, sign) for name in ("shoulder", "side") for sign in (-1, 1)]
    return SewingPattern(pieces, tuple(((front, name), (back, name)) for name in names)), yoke


def format_edge_name(name: str, limb_sign: int) -> str:
    """Return the name of the edge `name` on the wearer's side `limb_sign`."""
    return f"{'left' if limb_sign > 0 else 'right'} {name}"


def _draft_hem(side_seam: np.ndarray, rises: np.ndarray) -> np.ndarray:
    """Return the front's hem from left to right, `rises` above the end of the right `side_seam`."""
    y = side_seam[-1].imag - rises
    corner_y = np.where(HEM_FRACTIONS < 0, y[0], y[-1])
    return HEM_FRACTIONS * np.interp(corner_y, side_seam.imag, side_seam.real) + 1j * y


def _find_gather_level(sizing: Sizing) -> float | None:
    """Return the y of the waist seam into which a skirt or a peplum is gathered, or None."""
    spec = sizing.spec
    if (
        spec.details.waist != "gathered"
        or spec.measurements["hem"] < _MIN_GATHERED_FLARE * spec.measurements["waist"]
    ):
        return None
    return float(add_yoke_allowance(sizing.scale * spec.front.outline.side_seam[1].imag))


def _add_balance(yoke: Yoke, slack: float, points: np.ndarray) -> np.ndarray:
    """Return `points` lengthened down the middle, for a chest or a back that takes `slack`."""
    extra_length = _BALANCE_RATIO * (slack - _YOKE_ALLOWANCE)
    weights = compute_smoothstep(np.abs(points.real), yoke.armpit.real, yoke.armpit.real / 3)
    return points + 1j * extra_length * weights * (points.imag / _YOKE_DEPTH).clip(0, 1)


def _choose_length(sizing: Sizing, yoke: Yoke) -> float:
    """Return the drop from the base of the neck to the hem, if the cloth hung straight."""
    form, construction = sizing.form, sizing.construction
    if (tuck_level := sizing.tuck_level) is not None:
        return tuck_level - form.neck.imag + _TUCK_ALLOWANCE
    if (fixed_length := sizing.fixed_measurements.get("length")) is not None:
        length = float(remove_yoke_allowance(yoke.neck.imag + fixed_length))
    else:
        length = max(
            sizing.scale * sizing.photo_length,
            construction.min_length * form.torso_length,
        )
        length = sizing.style.length * length + _FITTED_ALLOWANCE * sizing.fitted_fraction
    return min(length, form.ankle_level - _HEM_CLEARANCE - form.neck.imag)


def _draft_yoke(sizing: Sizing, neckline: Neckline) -> Yoke:
    form, spec, ease = sizing.form, sizing.spec, sizing.ease
    half_width = (form.chest_girth + ease) / 4
    shoulder_x = form.shoulder.real
    if spec.sleeve != "none":
        photo_x = sizing.scale * spec.measurements["shoulder"] / 2
        shoulder_x = max(shoulder_x + _SHOULDER_EASE_RATIO * ease, photo_x)
        if size := sizing.size:
            shoulder_x += _SHOULDER_EASE_RATIO * size.body_offsets["chest"]
            shoulder_x = size.measurements.get("shoulder", 2 * shoulder_x) / 2
            shoulder_x = max(shoulder_x, form.shoulder.real)
    shoulder_x = min(shoulder_x, half_width - _MIN_UNDERARM_WIDTH)
    min_neck_x = form.neck.real - _NECK_RISE
    gap = max(sizing.scale * neckline.half_width - min_neck_x, 0)
    neck_x = min_neck_x + gap * _NECK_GAP_RATIOS.get(spec.neckline or "", 1)
    min_seam = _MIN_STRAP_INSET if spec.sleeve == "none" else _MIN_SHOULDER_SEAM
    neck_x = min(neck_x, min(shoulder_x, form.shoulder.real) - min_seam)
    ridge = form.ridge - 1j * form.neck.imag
    # A close neck continues up the slope of the shoulder, and a dropped seam down the arm.
    ridge = np.hstack([2 * ridge[0] - ridge[1], ridge, 2 * ridge[-1] - ridge[0]])
    neck, shoulder = (complex(np.interp(x, ridge.real, ridge)) for x in (neck_x, shoulder_x))
    armpit_drop = (
        form.armpit_level - form.neck.imag + _ARMHOLE_EASE_RATIO * max(sizing.worn_ease, 0)
    )
    armpit_drop += np.interp(form.chest_girth / form.torso_length, *_STOUT_ARMHOLE_DROPS)
    return Yoke(neck, shoulder, complex(half_width, armpit_drop + _ARMHOLE_ALLOWANCE))


def _draft_neckline(
    sizing: Sizing, yoke: Yoke, neckline: Neckline, side: Side, length: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the neck edge from left to right, and the matching points of the photo."""
    fractions = np.sin(np.linspace(-np.pi / 2, np.pi / 2, _NECKLINE_POINT_COUNT))
    profile = _compute_neck_profile(fractions, neckline.exponent)
    min_ratio = _MIN_FRONT_NECK_RATIO if side is Side.FRONT else _MIN_BACK_NECK_RATIO
    depth = sizing.scale * (neckline.level + neckline.depth)
    if sizing.spec.presentation != "flat":  # a flat lay shows the cloth's length, not its drop
        depth = float(add_yoke_allowance(depth))
    depth += yoke.neck.imag
    depth = max(depth, min_ratio * sizing.form.neck.real, yoke.neck.imag + _NECK_MARGIN / 2)
    front = sizing.spec.front.neckline
    if front and sizing.construction.is_clinging and not sizing.spec.back:
        depth = max(depth, _LOW_BACK_RATIO * sizing.scale * front.depth)
    depth = min(depth, length - _NECK_MARGIN)
    edge_profile = profile
    if sizing.spec.neckline == "square":
        edge_profile = _compute_neck_profile(fractions, max(neckline.exponent, _SQUARE_EXPONENT))
    edge_y = yoke.neck.imag + (depth - yoke.neck.imag) * edge_profile
    edge = yoke.neck.real * fractions + 1j * edge_y
    photo_y = neckline.level + max(neckline.depth, 0) * profile
    return edge, neckline.offset + neckline.half_width * fractions + 1j * photo_y


def _compute_neck_profile(fractions: np.ndarray, exponent: float) -> np.ndarray:
    """Return the relative depth of a superellipse at `fractions` of its half width."""
    return (1 - np.abs(fractions) ** exponent).clip(0) ** (1 / exponent)


def _add_shoulder_controls(
    sizing: Sizing, yoke: Yoke, neck_edge: np.ndarray, photo_neck_edge: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return matching points of the pattern and the photo, on the neckline and the shoulders."""
    layout = sizing.spec.front
    if not layout.neckline:
        return np.empty(0, complex), np.empty(0, complex)
    photo_neck = layout.neckline.half_width + 1j * layout.neckline.level
    photo_shoulder = complex(layout.outline.top_edges[1][-2]) + 1j * _PHOTO_SEAM_INSET
    if not layout.outline.sleeves:
        # Straps keep their width, so only the slope of the shoulder is matched.
        photo_shoulder = photo_neck.real + (yoke.shoulder - yoke.neck).real / sizing.scale
        photo_shoulder += 1j * layout.values["shoulder_drop"]
    count = _NECKLINE_POINT_COUNT // 4
    seam = np.linspace(yoke.neck, yoke.shoulder, count)[1:]
    photo_seam = np.linspace(photo_neck, photo_shoulder, count)[1:]
    return (
        np.concatenate([neck_edge, seam, scale_x(seam, -1)]),
        np.concatenate([photo_neck_edge, photo_seam, scale_x(photo_seam, -1)]),
    )


def _compute_girths(sizing: Sizing, y: np.ndarray, ends_at_waist: bool) -> np.ndarray:
    """Return the garment's girths at `y`: the photo's proportions, but nowhere tight."""
    form, spec, ease = sizing.form, sizing.spec, sizing.ease
    levels = form.neck.imag + remove_yoke_allowance(y)
    photo_seam = spec.front.outline.side_seam[: 2 if ends_at_waist else None]
    ratios = np.append(1, photo_seam.real[1:] * 2 / spec.width_factor / sizing.base_width)
    # The photo's waist lies at the wearer's, if the garment reaches that far.
    photo_levels = form.neck.imag + sizing.scale * photo_seam.imag
    photo_levels[0] = levels[0]
    if not ends_at_waist and sizing.style.length > 1:
        photo_levels[2:] += (levels[-1] - photo_levels[-1]) * np.array([0.5, 1])
    ratios = np.interp(levels, np.maximum.accumulate(photo_levels), ratios)
    body_girths = np.interp(levels, form.trunk.levels, form.min_skirt_girths)
    is_above_waist = levels < form.waist_level
    body_girths[is_above_waist] = body_girths[is_above_waist].clip(max=form.chest_girth)
    stations = form.chest_level, form.waist_level, form.hip_level
    # A fitted cut shows the shape of the form that it was photographed on; only the rest is flare.
    flares = ratios / np.interp(levels, stations, _PHOTO_FORM_RATIOS)
    flares += (1 - np.interp(levels.clip(max=form.hip_level), levels, flares)).clip(0)
    fitted = flares * (np.interp(levels.clip(max=form.hip_level), levels, body_girths) + ease)
    straight = ratios * (form.chest_girth + ease)
    min_ease = np.minimum(np.interp(levels, stations, _MIN_EASE_RATIOS) * ease, ease)
    girths = np.maximum(
        straight + sizing.fitted_fraction * (fitted - straight), body_girths + min_ease
    )
    girths = ndimage.gaussian_filter1d(girths, _PROFILE_SIGMA / _LEVEL_SPACING, mode="nearest")
    if not ends_at_waist and (gather_level := _find_gather_level(sizing)):
        weights = compute_smoothstep(y, gather_level, gather_level + _GATHER_RISE)
        girths += weights * (_GATHER_FULLNESS * (body_girths + min_ease) - girths).clip(0)
    if sizing.size:
        girths = sizing.apply_fixed_girths(levels, girths, _list_stations(sizing, levels))
    construction = sizing.construction
    if sizing.tuck_level is not None:
        weights = compute_smoothstep(y, y[-1] - _GATHER_RISE, y[-1])
        girths += weights * (body_girths - girths).clip(max=0)
    elif construction.has_ribbing or ends_at_waist:
        band_start = y[-1] - construction.hem_band
        weights = compute_smoothstep(y, band_start - construction.hem_band, band_start)
        girths += weights * (body_girths + _RIBBING_EASE - girths).clip(-abs(ease), 0)
    return girths


def _list_stations(sizing: Sizing, levels: np.ndarray) -> list[tuple[str, float]]:
    """Return the name and the level of each girth of a side seam that spans `levels`."""
    chest_level = levels[0] + CHEST_LINE_DROP
    lower_stations = ("waist", sizing.form.waist_level), ("hip", sizing.form.hip_level)
    return [
        ("chest", levels[0]),
        ("chest", chest_level),
        *(
            # A girth that the garment does not reach has no name, so its value is not applied.
            (name if level < levels[-1] + MAX_HEM_DISTANCE else "", level)
            for name, level in lower_stations
            if level > chest_level
        ),
    ]


def _map_to_photo(
    scale: float,
    hem: np.ndarray,
    photo_length: float,
    repeat_length: float,
    controls: np.ndarray,
    photo_controls: np.ndarray,
    points: np.ndarray,
) -> np.ndarray:
    """Return `points` in the photo, at one `scale`, with `controls` moved onto `photo_controls`.

    If the garment is not as long as the photo's, the rows near the hem absorb the difference,
    except for `repeat_length`, by which the print is mirrored at the photo's hem or cropped.
    """
    length = hem.imag.max()
    # The photo's hem is straightened in its panel.
    hem_y = np.interp(points.real, hem.real, hem.imag)
    points = points + 1j * (length - hem_y) * ((points.imag - hem_y) / EDGE_BLEND_LENGTH + 1).clip(
        0, 1
    )
    drop = float(remove_yoke_allowance(length - repeat_length)) / scale
    split = max(min(drop, photo_length) - max(abs(drop - photo_length), _YOKE_DEPTH), drop / 3)
    split = min(split, photo_length / 2 + split / 2)

    max_fraction = 1 if repeat_length else np.inf

    def map_uniformly(pattern_points: np.ndarray) -> np.ndarray:
        y = remove_yoke_allowance(pattern_points.imag) / scale
        y += (photo_length - drop) * ((y - split) / (drop - split)).clip(0, max_fraction)
        if repeat_length:
            y = np.where(y > 0, reflect_into_range(y, photo_length), y)
        return pattern_points.real / scale + 1j * y

    if not len(controls):
        return map_uniformly(points)
    distances = np.abs(points[..., None] - controls)
    weights = 1 / (distances**2 + _WARP_SOFTNESS**2) ** 2
    shifts = weights @ (photo_controls - map_uniformly(controls)) / weights.sum(-1)
    return map_uniformly(points) + shifts * compute_smoothstep(
        distances.min(-1), 3 * _WARP_RADIUS, 0
    )
