"""Where a fitted pattern lies in one photo: its landmarks, and the user's corrections to them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..segmentation.cutout import Cutout
from .flat_pattern import SIDE_SIGNS, Cut, PatternOutline, build_outline
from .garment_types import SLEEVE_PRIORS, SLEEVES
from .landmarks import Points
from .neckline import Neckline
from .pattern_image import PatternImage

_MIN_LENGTH = 4.0  # cm; the least that a correction leaves of any measurement
_MIN_HOOD_FRACTION = 0.25  # of the chest; hood points that are closer together remove the hood
_V_DEPTH_RATIO = 1.4  # depth over half width, beyond which a deepened neckline becomes a V
_SINGLE_POINT_NAMES = "neckline", "hem", "crotch"
_SIGNS = np.array(SIDE_SIGNS)


@dataclass(frozen=True, eq=False)
class Layout:
    """All lengths are in the pattern's centimetres, with widths as they appear in the photo."""

    source: PatternImage
    cut: Cut
    values: Mapping[str, float]  # the parameters of the outline
    hem_level: float  # the outline keeps its fitted length, so that a raised hem cuts it off
    neckline: Neckline | None  # None for a lower garment, and without two shoulders
    has_hood: bool = False
    waist_level: float = 0.0  # where a lower garment starts
    corrections: Points = ()

    @cached_property
    def outline(self) -> PatternOutline:
        return build_outline(self.cut, {name: np.array(v) for name, v in self.values.items()})

    @property
    def measurements(self) -> dict[str, float]:
        """The value of each of the cut's measurements, and of the neckline's."""
        measurements = {name: self.values[name] for name in self.cut.measurement_priors}
        measurements["length"] = self.hem_level - self.waist_level
        if self.neckline:
            measurements["neck_width"] = 2 * self.neckline.half_width
            measurements["neck_depth"] = self.neckline.depth
        return measurements

    @property
    def points(self) -> Points:
        """The landmarks, with those that the user gave where they were given."""
        points = []
        for name, positions in self._get_landmarks().items():
            pixels = self.source.placement.to_pixels(np.atleast_1d(positions))
            if (
                given := _find_given_pixels(name, self.corrections, self.source.cutout)
            ) is not None:
                pixels = given
            percent = np.column_stack([pixels.real, pixels.imag]) / _get_percent(self.source.cutout)
            points += [(name, x, y) for x, y in percent.clip(0, 100).tolist()]
        return tuple(points)

    def _get_landmarks(self) -> dict[str, np.ndarray | complex]:
        outline, neckline = self.outline, self.neckline
        landmarks: dict[str, np.ndarray | complex] = {"hem": 1j * self.hem_level}
        first = outline.side_seam[0]
        if self.cut.garment_type.has_bodice:
            landmarks["armpit"] = _SIGNS * first.real + 1j * first.imag
        else:
            landmarks["waist"] = _SIGNS * first.real + 1j * self.waist_level
        if neckline:
            collar = neckline.offset + _SIGNS * neckline.half_width + 1j * neckline.level
            landmarks |= {"hood": collar} if self.has_hood else {}
            landmarks["collar"] = collar
            landmarks["neckline"] = neckline.offset + 1j * (neckline.level + neckline.depth)
        if outline.sleeves:
            landmarks["shoulder"], landmarks["cuff"] = (
                np.array([sleeve.outer[index] for sleeve in outline.sleeves]) for index in (0, -1)
            )
        if outline.legs:
            landmarks["crotch"] = complex(outline.legs[0].root)
        return landmarks

    def apply_corrections(self, corrections: Points) -> Layout:
        """Return a copy in which each point in `corrections` sets only what it names."""
        layout = replace(self, corrections=corrections)
        # A point that is measured from another comes after it.
        for name in "waist", "hem", "crotch", "armpit", "shoulder", "cuff", "collar", "neckline":
            pixels = _find_given_pixels(name, corrections, self.source.cutout)
            if pixels is not None and name in self._get_landmarks():
                layout = layout._move_landmark(name, self.source.placement.to_pattern(pixels))
        pixels = _find_given_pixels("hood", corrections, self.source.cutout)
        if pixels is not None and self.neckline:
            width = np.ptp(pixels.real) / self.source.placement.pixels_per_cm
            layout = replace(layout, has_hood=width > _MIN_HOOD_FRACTION * self.values["chest"])
        return layout

    def _move_landmark(self, name: str, points: np.ndarray) -> Layout:
        width, level = max(float(np.ptp(points.real)), _MIN_LENGTH), float(points.imag.mean())
        neckline = self.neckline
        match name:
            case "hem":
                return replace(self, hem_level=max(level, self.waist_level + 2 * _MIN_LENGTH))
            case "waist":
                waist_level = min(level, self.hem_level - 2 * _MIN_LENGTH)
                return replace(self._update_values(waist=width), waist_level=waist_level)
            case "crotch":
                waist = self.outline.side_seam[-2].imag
                return self._update_values(rise=max(level - waist, _MIN_LENGTH))
            case "armpit":
                return self._update_values(chest=width, armhole_depth=max(level, _MIN_LENGTH))
            case "shoulder":
                return self._update_values(shoulder=width, shoulder_drop=level)
            case "cuff":
                return self._move_cuffs(points)
            case "collar" if neckline:
                offset, level = float(points.real.mean()), min(level, self.hem_level / 2)
                neckline = replace(neckline, half_width=width / 2, offset=offset, level=level)
            case "neckline" if neckline:
                depth = max(level - neckline.level, 0)
                is_v = depth > max(
                    _V_DEPTH_RATIO * neckline.half_width, neckline.depth + _MIN_LENGTH
                )
                neckline = replace(neckline, depth=depth, exponent=1 if is_v else neckline.exponent)
        return replace(self, neckline=neckline)

    def _update_values(self, **values: float) -> Layout:
        return replace(self, values={**self.values, **values})

    def _move_cuffs(self, cuffs: np.ndarray) -> Layout:
        """Return a copy whose sleeves keep their bends, and end at the two points `cuffs`."""
        shoulders, old_cuffs = (
            np.array([sleeve.outer[index] for sleeve in self.outline.sleeves]) for index in (0, -1)
        )
        ratios = (cuffs - shoulders) / (old_cuffs - shoulders)
        values = self.values
        lengths = np.abs(ratios) * (values["sleeve_length"] + _SIGNS * values["sleeve_length_skew"])
        lengths, turns = lengths.clip(_MIN_LENGTH), -_SIGNS * np.angle(ratios)
        sleeve = min(
            SLEEVES[1:],
            key=lambda name: abs(SLEEVE_PRIORS[name]["sleeve_length"].median - lengths.mean()),
        )
        return replace(self, cut=replace(self.cut, sleeve=sleeve))._update_values(
            sleeve_length=lengths.mean(),
            sleeve_length_skew=(_SIGNS * lengths).mean(),
            sleeve_angle=values["sleeve_angle"] + turns.mean(),
            sleeve_angle_skew=values["sleeve_angle_skew"] + (_SIGNS * turns).mean(),
        )


def _get_percent(cutout: Cutout) -> np.ndarray:
    """Return the (x, y) size in pixels of one percent of `cutout`."""
    return (np.array(cutout.mask.shape[::-1]) - 1) / 100


def _find_given_pixels(name: str, corrections: Points, cutout: Cutout) -> np.ndarray | None:
    """Return the complex pixel coordinates that `corrections` give for `name`, or None.

    One correction of a pair moves both points, in mirror image.
    """
    given = [(x, y) for other, x, y in corrections if other == name]
    if not given:
        return None
    if name in _SINGLE_POINT_NAMES:
        given = given[-1:]
    else:
        given = sorted(given if len(given) > 1 else [*given, (100 - given[0][0], given[0][1])])
        given = [given[0], given[-1]]
    return np.array(given) * _get_percent(cutout) @ (1, 1j)
