"""Extracts an accessory's rectified texture: the band is vertical and the centrepiece centred."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from ..anchors.settings import DEFAULT_WATCH_WIDTH_MM
from ..errors import TryOnError
from ..imaging.colour import LUMA_WEIGHTS, max_abs_channel_difference
from ..imaging.opencv import import_opencv
from ..imaging.resample import make_pixel_grid, reflect_coords, sample_image, to_uint8
from ..runtime import Runtime
from .accessory_cutout import extract_accessory_cutout
from .band_rectification import may_show_far_side, rectify_band
from .watch_rectification import rectify_watch

# Physical scale.
_DEFAULT_BAND_LENGTH_MM = {"bracelet": 175.0, "ring": 56.0}  # when laid flat
_LOOP_DIAMETER_PER_LIMB_WIDTH = 1.05  # a closed band is slightly wider than the limb

# Sampling. The repeated section starts beyond the centrepiece and is never empty.
_REPEAT_START_PER_RIGID_LENGTH = 1.15
_MIN_REPEAT_START, _MAX_REPEAT_START = 0.6, 0.94  # fractions of the band's length
_MAX_REPEAT_COLOUR_DIFFERENCE = 0.22  # RGB, from the strap's median; more belongs to the case
_SHADING_SIGMA = 0.25  # of the repeated section; slower changes of brightness are the studio's
_LUMA_OFFSET = 0.04  # stabilises ratios on a dark strap
_WIDTH_FILTER_DIVISOR = 40  # texture height per median filter window; smooths the strap's width
_UNCURVED_BAND_FRACTION = 0.8  # of the band's length; the rest curves away from the camera
_PREVIEW_BACKGROUND = 0.6  # grey level in [0, 1]

# Measurement. A case radius is `half_width`.
_CASE_ROW_EXTENT = 0.3  # case widths; the rows on each side that give the case's radius
_BAND_SAMPLE_START, _STRAP_SAMPLE_END = 1.3, 2.5  # case radii; the rows that give the band's width
_MAX_BAND_SAMPLE_START = 0.9  # of the rows on one side; keeps that sample non-empty
# Of the band's width. A narrower tip is not usable, nor is a wider end: a buckle or the far side.
_STRAP_WIDTH_RATIOS, _BAND_WIDTH_RATIOS = (0.88, 1.06), (0.8, 10)
_BAND_END_MARGIN = 2  # pixels; excludes the feathered end
_MIN_STRAP_LENGTH = 1.15  # case radii from the centre; anything shorter is the case alone
_MIN_STRAP_WIDTH = 0.5  # case radii; anything narrower is a crown or a pocket watch's bow
_MIN_FLAT_STRAP_LENGTH = 2.8  # case radii from the centre; a longer strap is lying open
_MIN_FLAT_BRACELET_LENGTH = 22  # centrepiece widths; a longer bracelet is laid flat
_MIN_CENTREPIECE_RATIO = 1.35  # to the width at the band's ends
_MIN_BAND_LENGTH = 2  # pixels; keeps the sampled range non-empty
_CENTREPIECE_THRESHOLD = 0.12  # the centrepiece begins this far from band width to case width
_MIN_CASE_ROW_WIDTH = 1.6  # case radii; a wider row belongs to the case
_MIN_CASE_SHIFT, _MAX_CASE_SHIFT = 0.1, 0.4  # case radii; the offsets attributed to parallax
_MAX_RIGID_CASE_LENGTH = 1.3  # case radii; includes the lugs
_MAX_RIGID_BAND_FRACTION = 0.6  # of the shorter half; leaves part of the band flexible


@dataclass(frozen=True, eq=False)
class AccessoryTexture:
    """A rectified accessory. Lengths are in texture pixels, measured from the image's centre."""

    kind: str
    image: np.ndarray  # (H, W, 4) RGBA floats in [0, 1]; colours extend beyond the silhouette
    half_width: float  # of the case or centrepiece
    rigid_half_length: float  # vertical half-length of the part that cannot bend
    band_lengths: tuple[float, float]  # usable band lengths above and below the centre
    is_flat: bool  # the band shows its full length, without foreshortening

    def compute_mm_per_pixel(self, size_mm: float, limb_mm: float) -> float:
        """Return the texture's scale on a limb that is `limb_mm` wide.

        `size_mm` is the width of the case or centrepiece; 0 selects a default size.
        """
        if size_mm or self.kind == "watch":
            return (size_mm or DEFAULT_WATCH_WIDTH_MM) / (2 * self.half_width)
        return (
            _DEFAULT_BAND_LENGTH_MM[self.kind]
            if self.is_flat
            else _LOOP_DIAMETER_PER_LIMB_WIDTH * limb_mm
        ) / sum(self.band_lengths)

    @property
    def has_centrepiece(self) -> bool:
        """Whether the middle is distinctly wider than the band."""
        rows = np.array([-self.band_lengths[0], self.band_lengths[1]]) + len(self.image) / 2
        end_width = self._row_statistics[0][rows.astype(int).clip(0, len(self.image) - 1)].mean()
        return bool(2 * self.half_width > _MIN_CENTREPIECE_RATIO * end_width)

    def sample_rgba(self, x: np.ndarray, y: np.ndarray, spacing: float) -> np.ndarray:
        """Return (..., 4) RGBA in [0, 1] at the offsets `x` and `y` from the centre, broadcast.

        Samples are averaged over `spacing` pixels. Beyond its ends, the band repeats by reflection.
        """
        cv2, (height, width) = import_opencv(), self.image.shape[:2]
        band_end = np.where(y < 0, *self.band_lengths)
        repeat_start = np.where(y < 0, *self._repeat_starts)
        is_beyond_end, sign = np.abs(y) > band_end, np.sign(y)
        y = np.where(is_beyond_end, sign * reflect_coords(np.abs(y), repeat_start, band_end), y)

        def interpolate_rows(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
            return np.interp(offsets + height / 2 - 0.5, range(height), values)

        if self.kind != "bracelet":
            widths, centres, _ = self._row_statistics
            # Rescale to the end's width, or a tapering band would repeat with wavy edges.
            end_width = interpolate_rows(widths, sign * band_end).clip(1)
            x = x * np.where(is_beyond_end, interpolate_rows(widths, y) / end_width, 1)
            # Centre the band gradually, so that its two ends meet.
            ramp_length = np.maximum(repeat_start - self.rigid_half_length, 1)
            weights = ((np.abs(y) - self.rigid_half_length) / ramp_length).clip(0, 1)
            x = x + weights * interpolate_rows(centres, y)
        size = np.ceil(np.array([width, height]) / max(spacing, 1)).astype(int)
        sample_x, sample_y = np.broadcast_arrays(
            (x / width + 0.5) * size[0], (y / height + 0.5) * size[1]
        )
        colours = sample_image(
            cv2.resize(self.image, size.tolist(), interpolation=cv2.INTER_AREA),
            sample_x,
            sample_y,
            "bicubic" if spacing < 1 else "bilinear",
        )
        if self.kind == "watch":
            colours[..., :3] *= interpolate_rows(self._strap_gains, y)[..., None].astype(np.float32)
        colours[..., 3] *= np.abs(x) < width / 2
        return colours.clip(0, 1)

    @cached_property
    def _row_statistics(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's width, centre offset and mean RGB, median-filtered along the band."""
        alpha, (height, width) = self.image[..., 3], self.image.shape[:2]
        sums = (alpha[:, None] @ self.image)[:, 0, :3]
        areas = alpha.sum(1)
        is_inside = alpha > 0.5
        left, right = is_inside.argmax(1), width - is_inside[:, ::-1].argmax(1)
        widths, centres, colours = (
            ndimage.median_filter(values, height // _WIDTH_FILTER_DIVISOR | 1, axes=0)
            for values in (
                (right - left) * is_inside.any(1),
                (left + right - width) / 2,
                sums / areas.clip(1)[:, None],
            )
        )
        return widths, centres, colours

    @cached_property
    def _repeat_starts(self) -> list[float]:
        """The distances above and below the centre at which the band's repeated section starts."""
        centre_row, colours, starts = len(self.image) // 2, self._row_statistics[2], []
        halves = colours[:centre_row][::-1], colours[centre_row:]
        for half, length in zip(halves, self.band_lengths, strict=True):
            start = max(
                _REPEAT_START_PER_RIGID_LENGTH * self.rigid_half_length, _MIN_REPEAT_START * length
            )
            if self.kind == "watch" and len(section := half[round(start) : round(length)]):
                # A long case extends into the first half of the section.
                differences = max_abs_channel_difference(section - np.median(section, axis=0))
                is_case = differences[: len(section) // 2] > _MAX_REPEAT_COLOUR_DIFFERENCE
                start += np.flatnonzero(is_case).max(initial=0) + _BAND_END_MARGIN
            starts.append(min(float(start), _MAX_REPEAT_START * length))
        return starts

    @cached_property
    def _strap_gains(self) -> np.ndarray:
        """Each row's gain, which removes the studio's shading from the repeated sections."""
        centre_row, gains = len(self.image) // 2, np.ones(len(self.image))
        luma = self._row_statistics[2] @ LUMA_WEIGHTS + _LUMA_OFFSET
        for sign, start, end in zip((-1, 1), self._repeat_starts, self.band_lengths, strict=True):
            rows = (centre_row + sign * np.arange(int(start), int(end) + 2)).clip(0, len(luma) - 1)
            shading = ndimage.gaussian_filter1d(
                luma[rows], _SHADING_SIGMA * len(rows), mode="nearest"
            )
            gains[rows] = shading[0] / shading
        return gains

    def rotate_180_degrees(self) -> AccessoryTexture:
        """Return the texture rotated by 180 degrees."""
        return replace(self, image=self.image[::-1, ::-1], band_lengths=self.band_lengths[::-1])

    def remove_perspective(self) -> AccessoryTexture:
        """Return a copy with a straight band and no curved ends, which can tile around a limb."""
        alpha, (height, width) = self.image[..., 3], self.image.shape[:2]
        row_centroids = alpha @ (np.arange(width) + 0.5 - width / 2) / alpha.sum(1).clip(1)
        rows = np.arange(height) + 0.5
        target_centroids = np.interp(
            height / 2
            + np.clip(rows - height / 2, -self.rigid_half_length, self.rigid_half_length),
            rows,
            row_centroids,
        )
        pixel_coords = make_pixel_grid((height, width))
        image = sample_image(
            self.image,
            pixel_coords[..., 0] + (row_centroids - target_centroids)[:, None],
            pixel_coords[..., 1],
        )
        return replace(
            self,
            image=image,
            band_lengths=(
                _UNCURVED_BAND_FRACTION * self.band_lengths[0],
                _UNCURVED_BAND_FRACTION * self.band_lengths[1],
            ),
        )

    def render_preview(self) -> np.ndarray:
        """Return the texture composited over grey, as (H, W, 3) uint8."""
        alpha = self.image[..., 3:]
        return to_uint8(self.image[..., :3] * alpha + _PREVIEW_BACKGROUND * (1 - alpha))


def extract_accessory_texture(
    photo: np.ndarray,
    name: str,
    kind: str,
    mask: np.ndarray | None = None,
    runtime: Runtime | None = None,
) -> AccessoryTexture:
    """Return the segmented, rectified and measured accessory in the product image `photo`.

    `name` identifies the photo in error messages. `mask` (H, W) is an optional foreground mask.
    With a `runtime`, SAM separates the accessory from a cluttered backdrop.
    """
    cutout = extract_accessory_cutout(photo, name, kind, mask, runtime)
    if kind == "watch":
        texture = measure_texture(kind, rectify_watch(cutout, name))
        if not _has_strap(texture):
            raise TryOnError(
                f"The watch in {name} has no strap on both sides of its case. Use a photo of a "
                "wristwatch that shows the dial and some of each strap."
            )
        return texture
    image, is_flat = rectify_band(cutout, name, kind)
    if runtime and kind == "ring" and may_show_far_side(image):
        runtime.notify(
            f"The two edges of the ring in {name} differ, so the far side of its band may show. "
            "If it does, use a photo that is taken straight from the front."
        )
    return measure_texture(kind, image, is_flat)


def _has_strap(watch: AccessoryTexture) -> bool:
    """Return whether `watch` continues on both sides of its case, at a strap's width."""
    widths, distance = (
        (watch.image[..., 3] > 0.5).sum(1),
        round(_MIN_STRAP_LENGTH * watch.half_width),
    )
    rows = len(widths) // 2 + np.array([-distance, distance])
    return bool(
        np.interp(rows, range(len(widths)), widths).min() > _MIN_STRAP_WIDTH * watch.half_width
    )


def measure_texture(kind: str, image: np.ndarray, is_flat: bool = False) -> AccessoryTexture:
    """Return the rectified RGBA `image` with its dimensions, measured from its row widths."""
    mask, centre_row = image[..., 3] > 0.5, len(image) // 2
    row_widths = mask.sum(1)
    if kind == "watch":
        # The median rejects the rows in which the crown protrudes.
        offsets = np.arange(
            -_CASE_ROW_EXTENT * row_widths[centre_row],
            _CASE_ROW_EXTENT * row_widths[centre_row] + 1,
        ).astype(int)
        rows = (centre_row + offsets).clip(0, len(row_widths) - 1)
        half_width = min(
            np.median(np.hypot(row_widths[rows] / 2, offsets)), row_widths[centre_row] / 2
        )
    else:
        half_width = row_widths.max() / 2
    half_width = max(float(half_width), 1.0)
    band_lengths: list[float] = []
    centrepiece_lengths = []
    for profile in row_widths[:centre_row][::-1], row_widths[centre_row:]:
        profile = np.append(np.trim_zeros(profile, "b"), 0)
        band_profile = profile[
            min(
                round(_BAND_SAMPLE_START * half_width), int(_MAX_BAND_SAMPLE_START * len(profile))
            ) : round(_STRAP_SAMPLE_END * half_width) if kind == "watch" else None
        ]
        band_width = float(np.median(band_profile)) if len(band_profile) else 0.0
        min_ratio, max_ratio = _STRAP_WIDTH_RATIOS if kind == "watch" else _BAND_WIDTH_RATIOS
        is_band = (profile >= min_ratio * band_width) & (profile <= max_ratio * band_width + 1)
        band_lengths.append(float(np.flatnonzero(is_band).max(initial=0)) - _BAND_END_MARGIN)
        is_centrepiece = profile >= np.minimum(
            band_width + _CENTREPIECE_THRESHOLD * (2 * half_width - band_width), profile.max()
        )
        # A bracelet's centrepiece may have a gap in it, and a strap may end in a wide clasp.
        centrepiece_lengths.append(
            is_centrepiece.argmin() if kind == "watch" else np.flatnonzero(is_centrepiece)[-1]
        )
    case_offsets = np.flatnonzero(row_widths > _MIN_CASE_ROW_WIDTH * half_width) - centre_row
    shift = round(np.median(case_offsets)) if kind == "watch" and len(case_offsets) else 0
    if _MIN_CASE_SHIFT < abs(shift) / half_width < _MAX_CASE_SHIFT:
        # Viewed from one end, a thick case is offset from its dial.
        image = np.pad(image, ((max(-2 * shift, 0), max(2 * shift, 0)), (0, 0), (0, 0)), "edge")
        band_lengths = [band_lengths[0] + shift, band_lengths[1] - shift]
    rigid_half_length = float(np.mean(centrepiece_lengths))
    rigid_half_length = (
        float(np.clip(rigid_half_length, half_width, _MAX_RIGID_CASE_LENGTH * half_width))
        if kind == "watch"
        else min(rigid_half_length, _MAX_RIGID_BAND_FRACTION * min(band_lengths))
    )
    is_flat = is_flat or (
        kind == "bracelet" and sum(band_lengths) > _MIN_FLAT_BRACELET_LENGTH * 2 * half_width
    )
    is_flat |= kind == "watch" and min(band_lengths) > _MIN_FLAT_STRAP_LENGTH * half_width
    return AccessoryTexture(
        kind,
        image,
        half_width,
        rigid_half_length,
        (max(band_lengths[0], _MIN_BAND_LENGTH), max(band_lengths[1], _MIN_BAND_LENGTH)),
        is_flat,
    )
