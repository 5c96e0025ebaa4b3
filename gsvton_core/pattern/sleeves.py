"""Drafts each sleeve as a front and a back half. x = 0 runs from the shoulder to the cuff."""

from functools import partial

import numpy as np
from scipy import optimize

from .bodice import Yoke, format_edge_name
from .sewing_pattern import (
    Gathers,
    Piece,
    PieceId,
    PieceKind,
    Seam,
    SewingPattern,
    Side,
    WidthProfile,
    compute_arc_lengths,
    compute_smoothstep,
    sample_bezier,
    scale_x,
)
from .sizing import MIN_EASE, Sizing

# Lengths are in centimetres.
BARE_SLEEVE_START = 8.0  # below the shoulder's tip, where an off-shoulder sleeve begins
_SHOULDER_ALLOWANCE = 2.5  # the cloth from the shoulder's tip to the level of its joint
_WRIST_ALLOWANCE = 3.0  # lost to folds
_MIN_PUFF_RATIO = 0.55  # sleeve width over chest; no plain sleeve is wider
_MIN_UNDERARM_SEAM = 1.5
_MIN_OUTER_RATIO = 0.65  # of the cap's height; the cuff of a shorter sleeve would cross the cap
_CAP_SLEEVE_RATIO = 0.8  # a cap sleeve juts out in a photo, so its outline includes the shoulder
_LOOSE_EASE = 7.0  # added to the girth at `fit` 1
_EASE_RATIO = 0.35  # of the chest's ease
_CUFF_EASE = 3.5  # of a ribbed or buttoned cuff
# Of the armhole's length. A narrower cap is so tall that it peaks when the arm is raised.
_CAP_WIDTH_RATIOS = 0.8, 0.9
_TAPER_LENGTH = 7.0  # over which the sleeve takes its own width below the cap, and the cuff's
_CAP_FULLNESS = 0.42  # of the width, at which the cap's two control points lie from its ends
_LEVEL_COUNT = 32
_BICEPS_DISTANCE = 12.0  # from the shoulder joint
_SHORT_CUFF_BAND = 2.0
_MAX_CUFFED_RATIO = 0.97  # a long sleeve hides its width behind the body, so any taper counts
# A bell sleeve hangs in folds, so a photo shows little of it: its opening over the biceps' width,
# per centimetre of its length, and the power of the distance with which it widens.
_BELL_FLARE, _BELL_EXPONENT = 0.016, 2.5
_PUFF_HEIGHT, _BISHOP_HEIGHT = 3.0, 1.6  # by which gathers lift a short and a long sleeve


def draft_sleeves(sizing: Sizing, yoke: Yoke) -> tuple[SewingPattern, list[Seam]]:
    """Return both sleeves, and the seams that set them into the armholes of `yoke`."""
    form, spec = sizing.form, sizing.spec
    origin = yoke.shoulder.real - form.shoulder.real - _SHOULDER_ALLOWANCE
    armhole_length = compute_arc_lengths(yoke.armhole)[-1]
    photo_girth = 2 * sizing.scale * spec.measurements["sleeve_width"]
    biceps = float(form.get_arm_girths(_BICEPS_DISTANCE))
    ease = max(_EASE_RATIO * sizing.ease, sizing.apply_fit(photo_girth - biceps, 0, _LOOSE_EASE))
    width = (biceps + max(ease, MIN_EASE)) / 2
    cap = _draft_cap(
        np.clip(width / armhole_length, *_CAP_WIDTH_RATIOS) * armhole_length, armhole_length
    )
    shape = _choose_shape(sizing)
    outer_length = max(_choose_length(sizing, origin), _MIN_OUTER_RATIO * cap[-1].imag)
    # A sleeve that is shorter than its cap slants down to the underarm.
    length = max(outer_length, cap[-1].imag + _MIN_UNDERARM_SEAM)
    y = np.linspace(cap[-1].imag, length, _LEVEL_COUNT)

    arm_girths, fractions = form.get_arm_girths(origin + y), np.linspace(0, 1, _LEVEL_COUNT)
    cuff_ratio = spec.measurements["cuff"] / spec.measurements["sleeve_width"]
    match shape:
        case "bell":
            flare = max(cuff_ratio - 1, _BELL_FLARE * length)
            ratios = 1 + flare * fractions ** (1 if spec.sleeve == "short" else _BELL_EXPONENT)
        case "puff":
            ratios = np.ones_like(y)
        case _:
            ratios = 1 + (cuff_ratio - 1) * fractions
            # The sleeve of a tight garment tapers with the arm.
            arm_ratios = (arm_girths + max(ease, MIN_EASE)) / (2 * width)
            ratios += max(spec.details.tightness, 0) * (arm_ratios - ratios).clip(max=0)
    widths = np.maximum(width * ratios, (arm_girths + max(ease / 2, MIN_EASE)) / 2)
    widths += (cap[-1].real - widths[0]) * compute_smoothstep(y, y[0] + _TAPER_LENGTH, y[0])
    band = sizing.construction.cuff_band if spec.sleeve == "long" else _SHORT_CUFF_BAND
    is_tapered = cuff_ratio < _MAX_CUFFED_RATIO or sizing.construction.has_ribbing
    if shape == "puff" or (shape == "plain" and spec.sleeve == "long" and is_tapered):
        # The taper starts below the cap, whose end the underarm seam must meet.
        start = max(length - band - _TAPER_LENGTH, y[0])
        stop = max(length - band, (start + length) / 2)
        widths += compute_smoothstep(y, start, stop) * ((arm_girths + _CUFF_EASE) / 2 - widths)
    edges = {
        "cap": cap,
        "outer": np.array([0, 1j * outer_length]),
        "underarm": widths + 1j * y,
        "cuff": sample_bezier(
            1j * outer_length, widths[-1] / 2 + 1j * length, widths[-1] + 1j * length
        ),
    }
    start = BARE_SLEEVE_START * (not any(spec.has_shoulders))
    height = _PUFF_HEIGHT if spec.sleeve == "short" else _BISHOP_HEIGHT
    gathers = Gathers(start, length - band, height) if shape == "puff" else None
    pieces, seams, armhole_seams = {}, list[Seam](), list[Seam]()
    for limb_sign in -1, 1:
        front, back = (PieceId(PieceKind.SLEEVE, side, limb_sign) for side in Side)
        seams += [((front, name), (back, name)) for name in ("outer", "underarm")]
        for piece_id in front, back:
            inward = -limb_sign * piece_id.side.sign
            profile = WidthProfile(y, 0 * widths, inward * widths)
            pieces[piece_id] = Piece(
                {name: scale_x(edge, inward) for name, edge in edges.items()},
                profile,
                origin,
                partial(_map_to_photo, profile, sizing.scale, edges["cuff"]),
                {"cuff": band},
                folds=("outer",),
                gathers=gathers,
            )
            bodice_id = PieceId(PieceKind.BODICE, piece_id.side)
            armhole_seams += [
                ((piece_id, "cap"), (bodice_id, format_edge_name("armhole", limb_sign)))
            ]
    return SewingPattern(pieces, tuple(seams)), armhole_seams


def _choose_shape(sizing: Sizing) -> str:
    """Return the recognised `sleeve_shape`, unless the measurements contradict it."""
    spec = sizing.spec
    if spec.sleeve != "short":
        return "plain" if spec.details.sleeve_shape == "cap" else spec.details.sleeve_shape
    is_full = spec.measurements["sleeve_width"] > _MIN_PUFF_RATIO * spec.measurements["chest"]
    return "puff" if is_full else spec.details.sleeve_shape


def _choose_length(sizing: Sizing, origin: float) -> float:
    """Return the length of the outer edge of a sleeve that starts `origin` down the arm."""
    spec, full_length = sizing.spec, sizing.form.arm_length - origin + _WRIST_ALLOWANCE
    if spec.sleeve == "long":
        return full_length
    length = sizing.scale * spec.measurements["sleeve_length"]
    length *= _CAP_SLEEVE_RATIO if _choose_shape(sizing) == "cap" else 1
    return min(length + BARE_SLEEVE_START * (not any(spec.has_shoulders)), full_length)


def _draft_cap(width: float, arc_length: float) -> np.ndarray:
    """Return the S-curve of `arc_length` from the shoulder point to the underarm at `width`."""

    def sample_cap(height: float) -> np.ndarray:
        end, handle = complex(width, height), _CAP_FULLNESS * width
        return sample_bezier(0, handle, end - handle, end)

    return sample_cap(
        optimize.brentq(
            lambda height: compute_arc_lengths(sample_cap(height))[-1] - arc_length, 0, arc_length
        )
    )


def _map_to_photo(
    profile: WidthProfile, scale: float, cuff: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Return the photo's centimetres from the sleeve's middle, and the fraction of its length."""
    middle = profile.compute_edges(points.imag)[1] / 2
    lengths = np.interp(np.abs(points.real), cuff.real, cuff.imag)
    return (points.real - middle) / scale + 1j * points.imag / lengths
