"""Random prints and trims on photos of plain cloth, with the mask of their ink.

Lengths are in pixels at `PIXELS_PER_CM`.
"""

import string
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gsvton_core.garment.fabric_analysis import (
    ANALYSIS_PIXELS_PER_CM,
    apply_log_ratios,
    compute_log_ratios,
)
from gsvton_core.garment.neck_opening import SAMPLE_SIDE
from gsvton_core.garment.pixel_classifier import encode_cloth
from gsvton_core.imaging.colour import LUMA_WEIGHTS
from gsvton_core.imaging.resample import resize_image

PIXELS_PER_CM = 8
_SIDE = SAMPLE_SIDE  # of an example; synthetic necks use the same functions
_ANALYSIS_SIDE = round(_SIDE * ANALYSIS_PIXELS_PER_CM / PIXELS_PER_CM)
_MIN_INK_CONTRAST = 0.12  # log colour; fainter ink is left unlabelled
_MIN_INK_COVERAGE = 0.2  # of an analysed pixel, for it to be labelled as ink
_ALPHABETS = string.ascii_uppercase + string.digits, string.ascii_letters, "ILTHE17-"

type Random = np.random.Generator


@dataclass(frozen=True, eq=False)
class ClothPhoto:
    """A garment's cut-out, at `PIXELS_PER_CM`."""

    log_ratios: np.ndarray  # (H, W, 3), over `colour`
    mask: np.ndarray
    colour: np.ndarray

    @cached_property
    def channels(self) -> np.ndarray:
        return np.dstack([self.log_ratios, self.mask])


@dataclass(frozen=True, eq=False)
class PrintExample:
    """Arrays are at `ANALYSIS_PIXELS_PER_CM`, except for `log_ratios`."""

    log_ratios: np.ndarray
    ground: np.ndarray
    is_cloth: np.ndarray
    is_ink: np.ndarray
    is_labelled: np.ndarray

    @property
    def training_channels(self) -> np.ndarray:
        """The classifier's input, then the label and its weight."""
        channels = encode_cloth(self.log_ratios, self.ground, self.is_cloth)
        return np.dstack([channels, self.is_ink, self.is_labelled])


def sample_print_example(
    cloths: Sequence[ClothPhoto], artworks: Sequence[np.ndarray], random: Random
) -> PrintExample:
    """Return part of one of `cloths`, dyed and lit at random, with up to three prints on it.

    `artworks` are float RGB images, from which multicoloured prints are cut.
    """
    shading, mask, colour = sample_cloth(choose_item(cloths, random), random)
    shading += _sample_folds(random)[..., None] * (0.5 + 0.7 * colour)
    albedo, coverage = np.tile(colour, (_SIDE, _SIDE, 1)), np.zeros((_SIDE, _SIDE), np.float32)
    for _ in range(random.choice(4, p=(0.25, 0.4, 0.25, 0.1))):
        alpha, ink = sample_print(colour, artworks, random)
        albedo += alpha[..., None] * (ink - albedo)
        coverage = np.maximum(coverage, alpha)
    contrasts = np.abs(compute_log_ratios(albedo, colour)).max(-1)
    image = simulate_photo(apply_log_ratios(albedo, shading), random)
    mask, coverage, clear_coverage = (
        resize_image(array, _ANALYSIS_SIDE, _ANALYSIS_SIDE)
        for array in (mask, coverage, coverage * (contrasts > _MIN_INK_CONTRAST))
    )
    is_cloth, is_ink = mask > 0.99, clear_coverage > _MIN_INK_COVERAGE
    ground = apply_log_ratios(colour, random.normal(0, 0.06, 1)).clip(0, 1).astype(np.float32)
    return PrintExample(
        compute_log_ratios(image, ground),
        np.tile(ground, (_ANALYSIS_SIDE, _ANALYSIS_SIDE, 1)),
        is_cloth,
        is_ink & is_cloth,
        is_cloth & (is_ink | (coverage == 0)),
    )


def sample_print(
    cloth_colour: np.ndarray, artworks: Sequence[np.ndarray], random: Random
) -> tuple[np.ndarray, np.ndarray]:
    """Return the opacity of a print, and its ink: a colour or an image."""
    draw = choose_item(_DRAW_FUNCTIONS, random)
    alpha, ink = _distort(draw(random), random), sample_ink_colour(cloth_colour, random)
    if draw is _draw_patch and random.random() < 0.6:
        ink = crop_at_random(choose_item(artworks, random), random, 0.5)
        ink = ink + random.choice((0, 0, 0.6)) * (cloth_colour - ink)  # a faded print
    return alpha, ink


def choose_item[Item](items: Sequence[Item], random: Random) -> Item:
    return items[int(random.integers(len(items)))]


def sample_log_uniform(random: Random, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def sample_noise(random: Random, cell_size: float) -> np.ndarray:
    count = round(_SIDE / cell_size) + 1
    noise = random.standard_normal((count, count), np.float32)
    return cv2.resize(noise, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC)


def crop_at_random(image: np.ndarray, random: Random, min_scale: float) -> np.ndarray:
    """Return a rotated, scaled crop of `image`, centred where the last channel is set."""
    rows, columns = np.nonzero(image[::8, ::8, -1] > 0)
    index = random.integers(len(rows))
    centre = np.array([columns[index], rows[index]]) * 8.0
    angle = random.normal(0, 12) if random.random() < 0.5 else random.uniform(0, 360)
    scale = sample_log_uniform(random, min_scale, 1.4)
    matrix = cv2.getRotationMatrix2D(centre.tolist(), angle, scale)
    matrix[:, 2] += _SIDE / 2 - centre
    border = cv2.BORDER_REFLECT if random.random() < 0.5 else cv2.BORDER_CONSTANT
    return cv2.warpAffine(image, matrix, (_SIDE, _SIDE), borderMode=border)[
        :, :: random.choice((-1, 1))
    ]


def sample_cloth(cloth: ClothPhoto, random: Random) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the log shading, the mask and the colour of a crop of `cloth`."""
    crop = crop_at_random(cloth.channels, random, 0.6)
    order = random.permutation(3)
    shading, colour = crop[..., order], cloth.colour[order]
    if random.random() < 0.6:
        saturation = random.random() ** 2
        colour = random.random() * (1 - saturation * random.random(3))
        if random.random() < 0.3:  # many garments are white
            colour = random.uniform(0.8, 0.97) + random.normal(0, 0.01, 3)
        # The offset of the logarithm damps the shading of a dark channel.
        luma = (shading @ LUMA_WEIGHTS)[..., None]
        shading = luma * (0.4 + 0.8 * colour) + random.random() * (shading - luma) / 2
    shading = shading * sample_log_uniform(random, 0.3, 2.0)
    shading += sample_noise(random, 90)[..., None] * random.normal((1, 1, 1), 0.2) * 0.1
    weave = sample_noise(random, random.uniform(1, 3))
    if random.random() < 0.25:  # ribs
        weave = weave / 2 + np.sin(np.arange(_SIDE) * random.uniform(0.7, 2.2))
    shading += weave[..., None] * sample_log_uniform(random, 0.002, 0.09)
    return shading.astype(np.float32), crop[..., 3], colour.clip(0, 1).astype(np.float32)


def _sample_folds(random: Random) -> np.ndarray:
    """Return the log shading of a few folds, which are as deep and clean as in a studio photo."""
    x, y = np.meshgrid(*[np.arange(_SIDE, dtype=np.float32) - _SIDE / 2] * 2)
    shading, direction = np.zeros_like(x), random.normal(0, random.choice((0.1, 1)))
    for _ in range(random.choice(7) * (random.random() < 0.6)):
        angle, length = direction + random.normal(0, 0.15), sample_log_uniform(random, 25, 250)
        along = y * np.cos(angle) + x * np.sin(angle) + random.normal(0, 50)
        offsets = x * np.cos(angle) - y * np.sin(angle) + random.normal(0, 45)
        offsets += random.normal(0, 0.001) * along**2
        # One side is steep where the cloth overhangs, and a ridge has a highlight beside it.
        widths = sample_log_uniform(random, 1, 8), sample_log_uniform(random, 5, 30)
        offsets *= random.choice((-1, 1))
        offsets /= np.where(offsets > 0, *widths)
        depth = sample_log_uniform(random, 0.15, 1.1) * random.choice((-1, -1, -1, 1))
        shading += depth * np.exp(-(offsets**2 + (along / length) ** 2).clip(max=30))
    return shading.clip(-1.4, 1.2)


def sample_ink_colour(cloth_colour: np.ndarray, random: Random) -> np.ndarray:
    choices = [
        random.random(3),
        np.full(3, random.uniform(0, 0.2)),
        np.full(3, random.uniform(0.75, 1)),
        apply_log_ratios(cloth_colour, random.choice((-1, 1)) * random.uniform(0.15, 1.2, 1)),
    ]
    return choose_item(choices, random).clip(0, 1).astype(np.float32)


def _sample_word(random: Random) -> str:
    alphabet = _ALPHABETS[random.choice(3, p=(0.5, 0.35, 0.15))]
    gap = " " * random.choice(3, p=(0.7, 0.2, 0.1))
    return gap.join(random.choice(list(alphabet), random.integers(1, 10)))


def draw_lettering(random: Random) -> np.ndarray:
    size, image = sample_log_uniform(random, 6, 150), Image.new("L", (_SIDE, _SIDE))
    text = "\n".join(_sample_word(random) for _ in range(random.integers(1, 4)))
    ImageDraw.Draw(image).text(
        (_SIDE / 2, _SIDE / 2),
        text,
        255,
        ImageFont.load_default(size),
        "mm",
        align="center",
        stroke_width=size * random.choice((0, 0.03, 0.07)),
    )
    alpha = np.array(image)
    if size > 40 and random.random() < 0.3:  # outlined or thin letters
        operation = choose_item((cv2.MORPH_GRADIENT, cv2.MORPH_ERODE), random)
        alpha = cv2.morphologyEx(alpha, operation, np.ones((3, 3)))
    return alpha


def _draw_strokes(random: Random) -> np.ndarray:
    """Return a line drawing or handwriting."""
    image, size = np.zeros((_SIDE, _SIDE), np.uint8), sample_log_uniform(random, 8, 70)
    turns = np.linspace(0, random.uniform(2, 14), 120)[:, None]
    for _ in range(random.integers(1, 5)):
        waves = np.exp(1j * (turns * random.normal(0, 1.2, 3) + random.uniform(0, 7, 3))).sum(1)
        points = size * (waves / 2 + random.normal(0, 0.3) * (turns[:, 0] - turns.mean()))
        corners = np.column_stack([points.real, points.imag]) + _SIDE / 2
        corners = corners[:: random.choice((1, 1, 15))].astype(np.int32)
        width = round(sample_log_uniform(random, 1, 2 + size / 8))
        cv2.polylines(image, [corners], False, 255, width, cv2.LINE_AA)
    return image


def _draw_patch(random: Random) -> np.ndarray:
    image, radius = np.zeros((_SIDE, _SIDE), np.uint8), sample_log_uniform(random, 6, 130)
    count = random.choice((3, 4, 4, 6, 10, 40))
    radii = radius * (1 - random.choice((0, 0, 0.6)) * random.random(count))
    points = radii * np.exp(2j * np.pi * (np.arange(count) + 0.5) / count)
    corners = np.column_stack([points.real, points.imag]) + _SIDE / 2
    return cv2.fillPoly(image, [corners.astype(np.int32)], 255, cv2.LINE_AA)


def _draw_trims(random: Random) -> np.ndarray:
    """Return a row of buttons, or parallel bars such as a zip or side stripes."""
    image, centre = np.zeros((_SIDE, _SIDE), np.uint8), _SIDE // 2
    if random.random() < 0.5:
        radius = int(random.integers(3, 11))
        for y in range(radius, _SIDE, random.integers(4 * radius, 90)):
            cv2.circle(image, (centre, y), radius, 255, -1, cv2.LINE_AA)
        return image
    width, half_length = random.integers(3, 14), random.integers(20, centre + 1)
    for x in centre + 2 * width * np.arange(random.integers(1, 4)):
        image[centre - half_length : centre + half_length, x : x + width] = 255
    return image if random.random() < 0.6 else image.T


_DRAW_FUNCTIONS = (*[draw_lettering] * 4, _draw_strokes, *[_draw_patch] * 2, _draw_trims)


def _distort(drawing: np.ndarray, random: Random) -> np.ndarray:
    """Return the opacity of the uint8 `drawing`, moved, bent by the cloth and perhaps worn."""
    x, y = np.meshgrid(*[np.arange(_SIDE, dtype=np.float32) - _SIDE / 2] * 2)
    points = (x * np.exp(random.normal(0, 0.2)) + 1j * y) * np.exp(1j * random.normal(0, 0.2))
    points += random.normal(_SIDE / 2, 35, 2) @ (1, 1j)
    points += random.uniform(0, 3) * (sample_noise(random, 40) + 1j * sample_noise(random, 40))
    x, y = (part.astype(np.float32) for part in (points.real, points.imag))
    alpha = cv2.remap(drawing / np.float32(255), x, y, cv2.INTER_LINEAR)
    if random.random() < 0.15:
        alpha *= (sample_noise(random, random.uniform(1.5, 4)) + 1.5).clip(0.3, 1)
    return alpha


def simulate_photo(image: np.ndarray, random: Random) -> np.ndarray:
    """Return the float RGB `image` as a JPEG of as few as 3 pixels per centimetre shows it."""
    side = min(round(_SIDE * random.uniform(0.38, 1.3)), _SIDE)
    small = cv2.resize(image.clip(0, 1), (side, side), interpolation=cv2.INTER_AREA)
    quality = cv2.IMWRITE_JPEG_QUALITY, int(random.integers(65, 100))
    decoded = cv2.imdecode(cv2.imencode(".jpg", (255 * small).astype(np.uint8), quality)[1], -1)
    assert decoded is not None
    return cv2.resize(decoded, (_SIDE, _SIDE)) / np.float32(255)
