"""Drafts skirts and trousers. y = 0 is the top of the waistband."""

from functools import partial

import numpy as np
from scipy import ndimage

from .bodice import add_yoke_allowance
from .garment_size import reflect_into_range
from .sewing_pattern import (
    Gathers,
    Piece,
    PieceId,
    PieceKind,
    Seam,
    SewingPattern,
    Side,
    WidthProfile,
    compute_smoothstep,
    scale_x,
)
from .sizing import MIN_EASE, Sizing

# Lengths are in centimetres.
_WAISTBAND = 3.5
_SKIRT_WAIST_DROP = 3.0  # below the natural waist
_RISE_RATIO = 0.8  # vertical extent of the rise over its length in a photo
_MIN_RISE = 17.0
_CROTCH_EASE = 2.0
_MIN_SKIRT_DROP, _MIN_INSEAM = 8.0, 5.0  # below the crotch
_ANKLE_DROP = 2.5  # of a full-length hem below the ankle joint, so that it rests on the shoe
_LEG_TORSO_RATIO = 1.45  # waist to ankle over neck to crotch, in a standard size
_FULL_LENGTH_MARGIN = 18.0  # trousers that end this near the ankle are full length
_LEVEL_SPACING, _PROFILE_SIGMA = 1.0, 2.0  # of a seam's points, and of their smoothing
# No photo shows the cloth between the legs. It is this fraction of the hip girth, at least.
_CROTCH_EXTENSION_RATIO = 0.15
_EXTENSION_FRACTIONS = {Side.FRONT: 0.35, Side.BACK: 0.65}
_CROTCH_CURVE_HEIGHT = 9.0
_LEG_EASE, _LOOSE_LEG_EASE = 2.5, 12.0
_ROUND_LEG_RATIO = 1.05  # a leg hangs rounder than the hips, so its photo hides more of its girth
_HEM_BAND = 2.0
_KNEE_FRACTION = 0.47  # of the inseam


def choose_waist_level(sizing: Sizing) -> float:
    """Return the level of the dress form at which the waistband starts."""
    form, measurements = sizing.form, sizing.spec.measurements
    if "rise" not in measurements:
        return form.waist_level + _SKIRT_WAIST_DROP
    rise = max(_RISE_RATIO * sizing.scale * measurements["rise"], _MIN_RISE)
    is_jumpsuit = sizing.spec.category == "dress"
    return form.waist_level if is_jumpsuit else max(form.crotch_level - rise, form.waist_level)


def draft_skirt(sizing: Sizing) -> SewingPattern:
    """Return a skirt of two pieces, with the photo's flare."""
    form, layout, top = sizing.form, sizing.spec.front, choose_waist_level(sizing)
    y = _make_levels(_choose_length(sizing, top, _MIN_SKIRT_DROP))
    photo_seam = layout.outline.side_seam
    photo_y = (photo_seam.imag - layout.waist_level) * y[-1] / sizing.spec.measurements["length"]
    hip_girth = _choose_hip_girth(sizing, top)
    girths = hip_girth * np.interp(y, photo_y, photo_seam.real / photo_seam[1].real)
    body_girths = np.interp(top + y, form.trunk.levels, form.min_skirt_girths)
    girths = _smooth_profile(np.maximum(girths, body_girths + MIN_EASE))
    hip_y = form.hip_level - top
    girths += compute_smoothstep(y, hip_y, _WAISTBAND) * (body_girths - girths)
    if sizing.size:
        girths = sizing.apply_fixed_girths(y, girths, [("waist", 0), ("hip", hip_y)])
    side_seam = girths / 4 + 1j * y
    profile = WidthProfile(y, -side_seam.real, side_seam.real)
    pieces = {
        PieceId(PieceKind.SKIRT, side): Piece(
            {
                "left": scale_x(side_seam, side.sign),
                "right": scale_x(side_seam, -side.sign),
                "waist": np.array([-1, 1]) * side_seam[0].real + 0j,
                "hem": np.array([-1, 1]) * side_seam[-1].real + 1j * y[-1],
            },
            profile,
            top,
            partial(_map_skirt_to_photo, sizing.scale, y[-1] - _get_print_grade(sizing)[0]),
            {"waist": _WAISTBAND, "hem": _HEM_BAND},
            ("waist",),
            elastic_edges=_list_elastic_edges(sizing),
            gathers=Gathers(_WAISTBAND) if sizing.spec.details.waist == "gathered" else None,
        )
        for side in Side
    }
    front, back = pieces
    return SewingPattern(pieces, tuple(((front, name), (back, name)) for name in ("left", "right")))


def draft_trousers(sizing: Sizing) -> SewingPattern:
    """Return trousers or shorts of four pieces. x = 0 is the centre line of the hips."""
    form, top = sizing.form, choose_waist_level(sizing)
    crotch_y = form.crotch_level + _CROTCH_EASE - top
    upper_y = _make_levels(crotch_y)
    lower_y = crotch_y + _make_levels(
        _choose_length(sizing, top, _CROTCH_EASE + _MIN_INSEAM) - crotch_y
    )
    hip_girth = _choose_hip_girth(sizing, top)
    body_girths = form.trunk.get_girths(top + upper_y)
    weights = compute_smoothstep(upper_y, _WAISTBAND, form.hip_level - top)
    upper_widths = (body_girths + weights * (hip_girth - body_girths)) / 4
    leg_girths = _compute_leg_girths(sizing, top + lower_y, hip_girth)
    extension = leg_girths[0] - hip_girth / 2
    curve = ((upper_y - crotch_y) / _CROTCH_CURVE_HEIGHT + 1).clip(0)
    pieces, seams = {}, list[Seam]()
    for side in Side:
        side_extension = _EXTENSION_FRACTIONS[side] * extension
        # The waist is taken in equally at the centre seam and at the side seam.
        intake = (hip_girth / 4 - upper_widths) / 2
        rise_x = intake - side_extension * (1 - np.sqrt(1 - curve**2))
        leg_widths = leg_girths / leg_girths[0] * (hip_girth / 4 + side_extension)
        crease_x = (hip_girth / 4 - side_extension) / 2
        y = np.append(upper_y, lower_y[1:])
        inner_x = np.append(rise_x, crease_x - leg_widths[1:] / 2)
        outer_x = np.append(intake + upper_widths, crease_x + leg_widths[1:] / 2)
        inner, outer = inner_x + 1j * y, outer_x + 1j * y
        edges = {
            "rise": inner[: len(upper_y)],
            "inseam": inner[len(upper_y) - 1 :],
            "outseam": outer,
            "waist": np.array([inner[0], outer[0]]),
            "hem": np.array([inner[-1], outer[-1]]),
        }
        # The photo ends where the centre seam turns between the legs.
        visible_x = np.maximum(inner_x, -side_extension * compute_smoothstep(y, crotch_y, y[-1]))
        for limb_sign in -1, 1:
            outward = limb_sign * side.sign
            visible = WidthProfile(y, *(outward * x for x in (visible_x, outer_x)[::outward]))
            pieces[PieceId(PieceKind.LEG, side, limb_sign)] = Piece(
                {name: scale_x(edge, outward) for name, edge in edges.items()},
                WidthProfile(y, outward * inner_x, outward * outer_x),
                top,
                partial(_map_leg_to_photo, visible, crotch_y, *_get_print_grade(sizing)),
                {"waist": _WAISTBAND, "hem": _HEM_BAND},
                ("waist",),
                elastic_edges=_list_elastic_edges(sizing),
            )
        right, left = (PieceId(PieceKind.LEG, side, limb_sign) for limb_sign in (-1, 1))
        seams.append(((left, "rise"), (right, "rise")))
    for limb_sign in -1, 1:
        front, back = (PieceId(PieceKind.LEG, side, limb_sign) for side in Side)
        seams += [((front, name), (back, name)) for name in ("inseam", "outseam")]
    return SewingPattern(pieces, tuple(seams))


def _choose_hip_girth(sizing: Sizing, top: float) -> float:
    form = sizing.form
    girth = form.trunk.get_max_girth(top, form.crotch_level) + sizing.ease
    return sizing.fixed_measurements.get("hip", girth)


def _list_elastic_edges(sizing: Sizing) -> tuple[str, ...]:
    """Return the edges that are cut short. A ready-made waistband keeps its girth."""
    return () if sizing.size else ("waist",)


def _get_print_grade(sizing: Sizing) -> tuple[float, float]:
    """Return the extra length and the width ratio over which a size continues its print."""
    size = sizing.size
    return (size.length_offset, size.girth_ratio) if size and sizing.is_print_repeating else (0, 1)


def _make_levels(length: float) -> np.ndarray:
    return np.linspace(0, length, round(length / _LEVEL_SPACING) + 1)


def _smooth_profile(girths: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter1d(girths, _PROFILE_SIGMA / _LEVEL_SPACING, mode="nearest")


def _choose_length(sizing: Sizing, top: float, min_drop: float) -> float:
    """Return the length from `top` to a hem that is at least `min_drop` below the crotch."""
    form, spec = sizing.form, sizing.spec
    length, full_length = (
        sizing.scale * spec.measurements["length"],
        form.ankle_level - top + _ANKLE_DROP,
    )
    if spec.category == "dress":
        length = (
            (length - top + form.neck.imag) * full_length / (_LEG_TORSO_RATIO * form.torso_length)
        )
    if spec.type_name != "skirt" and length > full_length - _FULL_LENGTH_MARGIN:
        length = full_length
    length *= sizing.style.length
    if size := sizing.size:
        if "inseam" in size.measurements:
            length = form.crotch_level + _CROTCH_EASE - top + size.measurements["inseam"]
        elif "length" in size.measurements:
            bodice_length = add_yoke_allowance(top - form.neck.imag) * (spec.category == "dress")
            length = size.measurements["length"] - float(bodice_length)
        elif length < full_length:
            length += size.length_offset
    return float(np.clip(length, form.crotch_level + min_drop - top, full_length))


def _compute_leg_girths(sizing: Sizing, levels: np.ndarray, hip_girth: float) -> np.ndarray:
    """Return the girths of a trouser leg at `levels`, which run from the crotch to the hem."""
    measurements = sizing.spec.measurements
    body_girths = sizing.form.leg.get_girths(levels)
    thigh = max((0.5 + _CROTCH_EXTENSION_RATIO) * hip_girth, body_girths[0] + _LEG_EASE)
    knee, opening = (
        _ROUND_LEG_RATIO * hip_girth * measurements[name] / measurements["hip"]
        for name in ("knee", "leg_opening")
    )
    thigh = max(thigh, min(knee, opening))
    fractions = np.linspace(0, 1, len(levels))
    girths = np.interp(fractions, (0, _KNEE_FRACTION, 1), (thigh, min(knee, thigh), opening))
    ease = (girths - body_girths).clip(_LEG_EASE)
    ease += (
        min(sizing.style.fit, 0) * (ease - _LEG_EASE) + max(sizing.style.fit, 0) * _LOOSE_LEG_EASE
    )
    girths = _smooth_profile(body_girths + ease)
    return girths + (max(thigh, girths[0]) - girths[0]) * compute_smoothstep(
        fractions, _KNEE_FRACTION, 0
    )


def _map_skirt_to_photo(scale: float, print_length: float, points: np.ndarray) -> np.ndarray:
    """Return the photo's centimetres from the centre line, and the fraction of its length."""
    return points.real / scale + 1j * reflect_into_range(points.imag / print_length, 1)


def _map_leg_to_photo(
    visible: WidthProfile,
    crotch_y: float,
    extra_length: float,
    width_ratio: float,
    points: np.ndarray,
) -> np.ndarray:
    """Return the fraction across the leg, and y as 0, 1 and 2 at the waist, crotch and hem.

    `extra_length` and `width_ratio` are as `_get_print_grade` returns them.
    """
    length = max(visible.levels[-1] - extra_length, crotch_y + _MIN_INSEAM)
    y = np.interp(reflect_into_range(points.imag, length), (0, crotch_y, length), (0, 1, 2))
    return 0.5 + width_ratio * (visible.compute_fractions(points) - 0.5) + 1j * y
