"""An artist's changes to a garment: its fit, colour, fabric and print, and a logo."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image, ImageColor
from scipy import ndimage

from ..errors import TryOnError
from ..imaging.colour import LUMA_WEIGHTS
from ..imaging.resample import resize_image, sample_image, to_float32
from .panel import Panel
from .settings import FABRIC, STYLE_DEFAULTS, WEAR
from .size_choice import SizeChoice

_ANTIALIAS_SIGMA = 0.35  # in Gaussian spacings; without it, fine weaves alias into moire
_SWATCH_PIXEL_SIZE = 0.0015  # metres; Gaussians cannot show finer detail
_MIN_MARGIN_FRACTION = 0.3  # of a panel's half width; a narrower repeat looks like stripes
_LOG_OFFSET = 0.06  # added to colours in 0..1, so that ratios are stable near black
# Natural-log differences from the main colour that each count as a distance of 1. Shading changes
# luma far more than chroma.
_CHROMA_TOLERANCE, _LUMA_TOLERANCE = 0.3, 0.9
_RECOLOUR_FADE_DISTANCES = [0.7, 1.3]  # fully recoloured below the first, unchanged above the last
_DEFAULT_PRINT_OFFSET = STYLE_DEFAULTS["print_x_cm"] / 100, STYLE_DEFAULTS["print_y_cm"] / 100
_DEFAULT_LOGO_OFFSET = STYLE_DEFAULTS["logo_x_cm"] / 100, STYLE_DEFAULTS["logo_y_cm"] / 100


@dataclass(frozen=True, eq=False)
class Style:
    """A garment's fit, colour, fabric, print and logo settings.

    Lengths are metres on the cloth. Offsets are (x, y), to the viewer's right and down.
    """

    fit: float = float(STYLE_DEFAULTS["fit"])  # from -1 (tight) to 1 (loose)
    length: float = float(STYLE_DEFAULTS["length"])  # a factor on the photo's length
    fabric: str = FABRIC.default  # "auto" or one of `FABRICS`
    colour: tuple[float, float, float] | None = None  # RGB in 0..1; replaces the main colour
    swatch: np.ndarray | None = None  # (H, W, 3) float32 in 0..1
    swatch_width: float = STYLE_DEFAULTS["swatch_cm"] / 100
    print_offset: tuple[float, float] = _DEFAULT_PRINT_OFFSET
    print_scale: float = float(STYLE_DEFAULTS["print_scale"])
    logo: np.ndarray | None = None  # (H, W, 4) float32 in 0..1, premultiplied
    logo_place: tuple[float, float] = _DEFAULT_LOGO_OFFSET  # offset from the front's top centre
    logo_width: float = STYLE_DEFAULTS["logo_cm"] / 100
    main_colour: np.ndarray | None = None  # (3,) the product's dominant colour
    wear: str = WEAR.default  # one of that setting's choices
    size: SizeChoice | None = None  # None for a garment that is made to measure

    @property
    def is_layered(self) -> bool:
        """Whether the garment goes over the wearer's top, instead of replacing it."""
        return self.wear in ("over", "open")

    @property
    def has_print_transform(self) -> bool:
        return self.print_scale != 1 or any(self.print_offset)

    @staticmethod
    def from_controls(
        colour: str = "",
        swatch: np.ndarray | None = None,
        logo: np.ndarray | None = None,
        swatch_cm: float = STYLE_DEFAULTS["swatch_cm"],
        print_x_cm: float = STYLE_DEFAULTS["print_x_cm"],
        print_y_cm: float = STYLE_DEFAULTS["print_y_cm"],
        print_scale: float = STYLE_DEFAULTS["print_scale"],
        logo_cm: float = STYLE_DEFAULTS["logo_cm"],
        logo_x_cm: float = STYLE_DEFAULTS["logo_x_cm"],
        logo_y_cm: float = STYLE_DEFAULTS["logo_y_cm"],
    ) -> Style:
        """Return a style from the user's inputs.

        `swatch` and `logo` are uint8 images, and the `*_cm` lengths are in centimetres.
        """
        return Style(
            colour=parse_colour(colour),
            swatch=None if swatch is None else to_float32(swatch[..., :3]),
            swatch_width=swatch_cm / 100,
            print_offset=(print_x_cm / 100, print_y_cm / 100),
            print_scale=print_scale,
            logo=None
            if logo is None
            else to_float32(np.asarray(Image.fromarray(logo).convert("RGBA").convert("RGBa"))),
            logo_place=(logo_x_cm / 100, logo_y_cm / 100),
            logo_width=logo_cm / 100,
        )


@dataclass(frozen=True, eq=False)
class PanelSampler:
    """Samples `panel` with the changes of `style`.

    Panel coordinates are column + i row, and garment coordinates are metres from the top centre.
    """

    style: Style
    panel: Panel
    pixels_per_metre: float
    spacing: float  # metres between Gaussians
    is_front: bool  # only the front has a logo, or a print that can be moved

    @cached_property
    def _filtered_panel(self) -> Panel:
        sigma = _ANTIALIAS_SIGMA * self.pixels_per_metre * self.spacing
        image = ndimage.gaussian_filter(self.panel.image, sigma, truncate=2, axes=(0, 1))
        return replace(self.panel, image=image)

    @property
    def _is_moved(self) -> bool:
        return (self.is_front or self.panel.is_patterned) and self.style.has_print_transform

    def sample_colours(self, panel_coords: np.ndarray, garment_coords: np.ndarray) -> np.ndarray:
        """Return the RGB (N, 3), from 0 to 1, of points with these complex coordinates (N,)."""
        style, panel = self.style, self._filtered_panel
        # A loose garment is wider than its panel, whose margin of fabric then repeats.
        edge = panel.image.shape[1] / 2
        period = max(edge - panel.half_width, _MIN_MARGIN_FRACTION * edge)
        repeats = np.ceil((np.abs(panel_coords.real) - edge).clip(0) / period)
        panel_coords = panel_coords - np.copysign(repeats * period, panel_coords.real)
        if self._is_moved and panel.is_patterned:
            moved = self._find_print_source(panel_coords, 0.5j * panel.length)
            columns, rows = panel.wrap_coords(moved.real, moved.imag)
            panel_coords = columns + 1j * rows
        if self._is_moved or style.swatch is not None or style.colour:
            colours = self._sample_restyled(panel_coords, garment_coords)
        else:
            colours = panel.sample_colours(panel_coords.real, panel_coords.imag)
        if style.logo is None or not self.is_front:
            return colours
        size = style.logo_width * np.array([1, len(style.logo) / style.logo.shape[1]])
        uv = (np.column_stack([garment_coords.real, garment_coords.imag]) - style.logo_place) / size
        logo = _sample_filtered(style.logo, uv + 0.5, size / self.spacing)
        logo *= (np.abs(uv) < 0.5).all(1, keepdims=True)
        return colours * (1 - logo[:, 3:]) + logo[:, :3]

    def _sample_restyled(self, panel_coords: np.ndarray, garment_coords: np.ndarray) -> np.ndarray:
        """Return the print composited over the swatch or the recoloured fabric."""
        style, panel, print_alpha = self.style, self._filtered_panel, self.panel.print_alpha
        coords = panel_coords + panel.image.shape[1] / 2
        base_colours = sample_image(panel.image_without_print, coords.real, coords.imag)
        if style.swatch is not None:
            size = style.swatch_width * np.array([1, len(style.swatch) / style.swatch.shape[1]])
            uv = np.column_stack([garment_coords.real, garment_coords.imag]) / size % 1
            base_colours = _sample_filtered(style.swatch, uv, size / _SWATCH_PIXEL_SIZE)[:, :3]
        elif style.colour and style.main_colour is not None:
            target_colour = np.array(style.colour, np.float32)
            base_colours = _recolour_fabric(base_colours, style.main_colour, target_colour)
        if self._is_moved and print_alpha.any():
            coords = self._find_print_source(
                coords, complex(*ndimage.center_of_mass(print_alpha)[::-1])
            )
        alpha = sample_image(print_alpha, coords.real, coords.imag)[:, None]
        colours = sample_image(panel.image, coords.real, coords.imag)
        return base_colours + alpha * (colours - base_colours)

    def _find_print_source(self, coords: np.ndarray, centre: complex) -> np.ndarray:
        """Return where `coords` were before the print was offset, and scaled about `centre`."""
        offset = self.pixels_per_metre * complex(*self.style.print_offset)
        return (coords - centre - offset) / self.style.print_scale + centre


def parse_colour(text: str) -> tuple[float, float, float] | None:
    """Return the RGB in 0..1 of the CSS colour `text`, or None if `text` is blank."""
    if not text.strip():
        return None
    try:
        red, green, blue = np.divide(ImageColor.getrgb(text.strip())[:3], 255).tolist()
    except ValueError as error:
        raise TryOnError(
            f"'{text[:40]}' is not a colour. Write a name such as navy, or #1d2f54."
        ) from error
    return red, green, blue


def _sample_filtered(image: np.ndarray, uv: np.ndarray, max_size: np.ndarray) -> np.ndarray:
    """Sample `image` at (N, 2) `uv` in 0..1, downsampled to `max_size` (width, height)."""
    size = np.minimum(np.ceil(max_size), image.shape[1::-1]).astype(int)
    return sample_image(resize_image(image, *size.tolist()), *(uv * size).T)


def _recolour_fabric(
    colours: np.ndarray, main_colour: np.ndarray, target_colour: np.ndarray
) -> np.ndarray:
    """Map `colours` near `main_colour` to `target_colour`, keeping their shading and any trim."""
    log_ratios = np.log((colours + _LOG_OFFSET) / (main_colour + _LOG_OFFSET))
    log_luma = log_ratios @ LUMA_WEIGHTS
    distance = (
        np.abs(log_ratios - log_luma[:, None]).max(1) / _CHROMA_TOLERANCE
        + (np.abs(log_luma) / _LUMA_TOLERANCE) ** 2
    )
    weight = np.interp(distance, _RECOLOUR_FADE_DISTANCES, [1, 0])[:, None]
    # On dark cloth a small change of brightness is a large ratio.
    shading = np.exp(log_luma * np.interp(main_colour @ LUMA_WEIGHTS, [0, 0.4], [0.3, 1]))[:, None]
    return colours + weight * (target_colour * shading - colours)
