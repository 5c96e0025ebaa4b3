"""The outline of a garment as it lies or hangs in a photo, as a function of its parameters.

Points are complex numbers x + iy in centimetres, with y down. The origin is on the centre line,
level with the highest point of the shoulder, or with the waist of a lower garment. Each parameter
may have leading batch axes. Sides are in the photo's order: left, then right.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .garment_types import (
    BARE_SHOULDER_SLEEVE_WIDTH,
    GARMENT_TYPES,
    NECKLINE_TYPES,
    SLEEVE_PRIORS,
    GarmentType,
    Prior,
)

type Values = Mapping[str, np.ndarray]

SIDE_SIGNS = -1, 1
_WAIST_LEVEL = 40  # cm below the shoulder
_MAX_WAIST_FRACTION, _HIP_FRACTION = 0.6, 0.5  # of a bodice's length; of the part below its waist
_SKIRT_HIP_LEVEL, _MAX_SKIRT_HIP_FRACTION = 19, 0.45  # cm below the waist; of the length
_HIP_RISE_FRACTION = 0.75  # of the rise, at which trousers are widest
_CAP_LENGTH, _MAX_CAP_FRACTION = 8, 0.35  # cm, and of the limb's length; it rounds the shoulder
_JOINT_FRACTION = 0.55  # of a limb's length, at which it may bend
_BARE_TOP_FRACTION = 0.62  # of the armhole depth, at which a strapless edge lies
_ARMHOLE_CURVE_LEVEL = 0.65  # of the way from the shoulder down to the armpit
_CURVE_FRACTION, _CURVE_DROP = 0.7, 0.75  # an inner vertex of the neck and hem curves: x and y
_MIN_VISIBLE_SLEEVE = 0.38  # of the half chest; the width of a hanging sleeve beside the armpit
_COLLAR_TAPER = 0.85  # the width of a collar's top, over that of its base


@dataclass(frozen=True)
class PosePrior:
    """A normal distribution, of an angle in radians or an offset in centimetres."""

    mean: float
    deviation: float


@dataclass(frozen=True, eq=False)
class Limb:
    """A sleeve or a leg, with four matching points from its root to its opening on each edge."""

    outer: np.ndarray  # (..., 4)
    inner: np.ndarray  # (..., 4); the first two may lie inside the body
    root: np.ndarray  # (...,) the armpit or the crotch

    @property
    def polygon(self) -> np.ndarray:
        return np.concatenate([self.outer, self.inner[..., :1:-1], self.root[..., None]], axis=-1)


@dataclass(frozen=True, eq=False)
class PatternOutline:
    top_edges: tuple[np.ndarray, np.ndarray]  # from the centre line outwards, to the side seam
    side_seam: np.ndarray  # (..., K): the right one, from the armpit or the waist down
    hem: np.ndarray  # (..., 2): the rest of the right half, to the centre line
    sleeves: tuple[Limb, ...]
    legs: tuple[Limb, ...]

    @property
    def polygons(self) -> list[np.ndarray]:
        """The vertices (..., V) of the body, then of each limb."""
        left, right = (
            np.concatenate([top_edge, self.side_seam, self.hem], axis=-1)
            for top_edge in self.top_edges
        )
        body = np.concatenate([right, -left.conj()[..., -2:0:-1]], axis=-1)
        return [body, *(limb.polygon for limb in (*self.sleeves, *self.legs))]

    def measure_sleeve_overlaps(self, includes_forearms: bool) -> np.ndarray:
        """Return how far (..., K) the sleeves overlap the body, as fractions of the half chest.

        The values are those at the armpits, then optionally at each sleeve's inner elbow and cuff.
        """
        half_chest, armpit_overlaps = self.side_seam[..., :1].real, []
        for sleeve in self.sleeves:
            span = sleeve.inner[..., 1] - sleeve.outer[..., 1]
            visible_width = ((sleeve.root - sleeve.outer[..., 1]) * span.conj()).real / np.abs(span)
            armpit_overlaps.append(_MIN_VISIBLE_SLEEVE * half_chest[..., 0] - visible_width)
        points = np.concatenate([sleeve.inner[..., 2:] for sleeve in self.sleeves], axis=-1)
        starts, steps = self.side_seam[..., None, :-1], np.diff(self.side_seam)[..., None, :]
        fractions = ((points[..., None] - starts).imag / steps.imag.clip(1e-6)).clip(0, 1)
        half_widths = half_chest + (fractions * steps.real).sum(-1)
        overlaps = (
            _stack_points(*armpit_overlaps),
            half_widths - np.repeat(SIDE_SIGNS, 2) * points.real,
        )
        return np.concatenate(overlaps[: 1 + includes_forearms], axis=-1).clip(0) / half_chest


@dataclass(frozen=True)
class Cut:
    """The discrete choices that select a pattern."""

    type_name: str
    sleeve: str = "none"
    neckline: str = "crew"
    has_shoulders: tuple[bool, bool] = True, True

    @property
    def garment_type(self) -> GarmentType:
        return GARMENT_TYPES[self.type_name]

    @cached_property
    def measurement_priors(self) -> dict[str, Prior]:
        """The prior of each measurement. A reference precedes the measurements that use it."""
        priors = dict(self.garment_type.priors)
        if self.garment_type.has_bodice:
            priors |= SLEEVE_PRIORS[self.sleeve]
            if self.sleeve != "none" and not any(self.has_shoulders):
                priors["sleeve_width"] = BARE_SHOULDER_SLEEVE_WIDTH
            priors["neck_width"] = NECKLINE_TYPES[self.neckline].width
        if self.garment_type.has_bodice and self.garment_type.has_legs:
            del priors["hem"]
        return priors

    @cached_property
    def pose_priors(self) -> dict[str, PosePrior]:
        """The priors of the parameters that depend on how the garment was arranged."""
        priors = {"top_dip": PosePrior(0.5, 2), "hem_drop": PosePrior(1, 2)}
        limb_priors = {}
        if self.garment_type.has_bodice:
            collar_height = NECKLINE_TYPES[self.neckline].collar_height
            # Through a wide or sleeveless neck, a photo often shows the backdrop.
            dip = PosePrior(-collar_height, 1.5 + collar_height / 2)
            open_dip = PosePrior(8, 7) if self.sleeve == "none" else PosePrior(3, 4.5)
            priors["top_dip"] = dip if collar_height else open_dip
            priors["armhole_curve"] = PosePrior(0.3, 0.2)
            priors["shoulder_drop"] = PosePrior(3 if self.sleeve == "none" else 5.5, 2)
        else:
            priors["hem_drop"] = PosePrior(2.5, 5)
        if self.sleeve != "none":
            limb_priors["sleeve"] = PosePrior(0.6, 0.45), PosePrior(-0.12, 0.25)
            priors["cap_angle"] = PosePrior(0.2, 0.2)
        if self.garment_type.has_legs:
            limb_priors["leg"] = PosePrior(0.02, 0.12), PosePrior(-0.02, 0.1)
        for limb, (angle, bend) in limb_priors.items():
            priors[f"{limb}_angle"], priors[f"{limb}_bend"] = angle, bend
            # Differences between the sides.
            priors[f"{limb}_angle_skew"] = PosePrior(0, angle.deviation / 3)
            priors[f"{limb}_bend_skew"] = PosePrior(0, bend.deviation)
            priors[f"{limb}_length_skew"] = PosePrior(0, 1.5)
        return priors


def build_outline(cut: Cut, values: Values) -> PatternOutline:
    """Return the outline of `cut`, given `values` for its measurement and pose priors."""
    garment_type, length = cut.garment_type, values["length"]
    zero = np.zeros_like(length)
    waist_level = zero
    side_seam = []
    if garment_type.has_bodice:
        # A crop top has less room below the armhole than the usual depth would leave.
        armpit = values["chest"] / 2 + 1j * np.minimum(values["armhole_depth"], 0.9 * length)
        waist_level = np.minimum(_WAIST_LEVEL, _MAX_WAIST_FRACTION * length)
        waist_level = np.maximum(waist_level, (3 * armpit.imag + length) / 4)
        side_seam.append(armpit)
        left_edge, right_edge = (
            _build_top_edge(values, armpit, has_shoulder) for has_shoulder in cut.has_shoulders
        )
    else:
        left_edge = right_edge = _stack_points(1j * values["top_dip"])
    side_seam.append(values["waist"] / 2 + 1j * waist_level)

    legs: tuple[Limb, ...] = ()
    if garment_type.has_legs:
        crotch = 1j * np.minimum(waist_level + values["rise"], 0.95 * length)
        hip = (
            values["hip"] / 2 + 1j * waist_level + _HIP_RISE_FRACTION * (crotch - 1j * waist_level)
        )
        side_seam.append(hip)
        hem = _stack_points((hip + crotch) / 2, crotch)
        widths = values["hip"] / 2, values["knee"], values["leg_opening"]
        legs = tuple(
            _build_limb("leg", values, sign, hip, crotch, length - hip.imag, widths, zero)
            for sign in SIDE_SIGNS
        )
    else:
        hem_level = length - values["hem_drop"]
        hip_level = (
            waist_level + _HIP_FRACTION * (hem_level - waist_level)
            if garment_type.has_bodice
            else np.minimum(_SKIRT_HIP_LEVEL, _MAX_SKIRT_HIP_FRACTION * hem_level)
        )
        side_seam += [values["hip"] / 2 + 1j * hip_level, values["hem"] / 2 + 1j * hem_level]
        curve_level = hem_level + _CURVE_DROP * values["hem_drop"]
        hem = _stack_points(_CURVE_FRACTION * values["hem"] / 2 + 1j * curve_level, 1j * length)

    sleeves: tuple[Limb, ...] = ()
    if cut.sleeve != "none":
        widths = values["sleeve_width"], values["sleeve_width"], values["cuff"]
        length, cap_angle = values["sleeve_length"], values["cap_angle"]
        sleeves = tuple(
            _build_limb("sleeve", values, sign, edge[..., -2], armpit, length, widths, cap_angle)
            for sign, edge in zip(SIDE_SIGNS, (left_edge, right_edge), strict=True)
        )
    return PatternOutline((left_edge, right_edge), _stack_points(*side_seam), hem, sleeves, legs)


def _stack_points(*points: np.ndarray) -> np.ndarray:
    return np.stack(points, axis=-1)


def _build_top_edge(values: Values, armpit: np.ndarray, has_shoulder: bool) -> np.ndarray:
    """Return the right top edge of a bodice. The last two points are the shoulder and armhole."""
    if not has_shoulder:
        corner = armpit.real + 1j * _BARE_TOP_FRACTION * armpit.imag
        return _stack_points(1j * corner.imag, corner / 2 + 0.5j * corner.imag, corner, corner)
    dip, half_neck = values["top_dip"], values["neck_width"] / 2
    half_shoulder = np.maximum(values["shoulder"] / 2, half_neck + 0.5)
    shoulder = half_shoulder + 1j * values["shoulder_drop"]
    span = armpit - shoulder
    is_collar = dip < 0
    return _stack_points(
        1j * dip,
        np.where(is_collar, _COLLAR_TAPER, _CURVE_FRACTION) * half_neck + 1j * _CURVE_DROP * dip,
        half_neck + 0j,
        shoulder,
        shoulder + values["armhole_curve"] * span.real + 1j * _ARMHOLE_CURVE_LEVEL * span.imag,
    )


def _build_limb(
    name: str,
    values: Values,
    sign: int,
    start: np.ndarray,
    root: np.ndarray,
    length: np.ndarray,
    widths: tuple[np.ndarray, np.ndarray, np.ndarray],
    cap_angle: np.ndarray,
) -> Limb:
    """Return the limb on side `sign`, from `start` and `root` as they lie on the right side.

    `widths` are at the cap, the joint and the opening. Angles are outwards from straight down.
    """
    angle, bend, length = (
        value + sign * values[f"{name}_{key}_skew"]
        for key, value in (
            ("angle", values[f"{name}_angle"]),
            ("bend", values[f"{name}_bend"]),
            ("length", length),
        )
    )
    cap_length = np.minimum(_CAP_LENGTH, _MAX_CAP_FRACTION * length)
    joint = _JOINT_FRACTION * length
    directions = 1j * np.exp(-1j * _stack_points(angle + cap_angle, angle, angle + bend))
    steps = directions * _stack_points(cap_length, joint - cap_length, length - joint)
    outer = start[..., None] + np.concatenate([0 * steps[..., :1], steps.cumsum(-1)], axis=-1)
    normals = 1j * directions[..., [1, 1, 1, 2]]
    inner = outer + normals * _stack_points(widths[0], *widths)
    return Limb(
        *(np.asarray(part if sign > 0 else -np.conj(part)) for part in (outer, inner, root))
    )
