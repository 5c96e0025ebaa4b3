"""Random neck openings, composed of photos of cloth, with the mask of the inside of the back.

Lengths are in centimetres, and shading is in log luminance.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from gsvton_core.garment.fabric_analysis import apply_log_ratios
from gsvton_core.garment.neck_opening import (
    PIXELS_PER_CM,
    SAMPLE_POINTS,
    encode_neck,
    reduce_samples,
)
from gsvton_core.garment.neckline import Neckline
from gsvton_core.imaging.resample import inpaint_push_pull

from .synthetic_prints import (
    ClothPhoto,
    Random,
    choose_item,
    crop_at_random,
    sample_cloth,
    sample_ink_colour,
    sample_log_uniform,
    sample_noise,
    sample_print,
    simulate_photo,
)

_SEAM_HALF_WIDTH = 0.16
_CROP_COUNT = 4  # of which the first that is mostly cloth is used


@dataclass(frozen=True, eq=False)
class _Neck:
    """The geometry of one example, at `SAMPLE_POINTS`."""

    x: np.ndarray
    y: np.ndarray
    neckline: Neckline
    front_distances: np.ndarray  # from the front's edge; negative inside the opening
    top_distances: np.ndarray  # below the outline

    @property
    def is_cloth(self) -> np.ndarray:
        return self.top_distances > 0


def sample_neck_example(
    plain_cloths: Sequence[ClothPhoto],
    patterned_cloths: Sequence[ClothPhoto],
    artworks: Sequence[np.ndarray],
    random: Random,
) -> tuple[np.ndarray, np.ndarray]:
    """Return a random image, and the classifier's input for it followed by the label and weight."""
    neck = _sample_geometry(random)
    if random.random() < 0.4:
        cloth, order = (
            choose_item(patterned_cloths, random),
            random.permutation(3),
        )
        colour = cloth.colour[order]
        front, back = (_crop_cloth(cloth, random)[..., order] for _ in range(2))
    else:
        shading, mask, colour = sample_cloth(choose_item(plain_cloths, random), random)
        front = inpaint_push_pull(shading, mask > 0.99) * random.uniform(0.2, 1)
        back = front if random.random() < 0.5 else front[::-1]
    front, back = (apply_log_ratios(colour, layer).clip(0, 1) for layer in (front, back))
    if random.random() < 0.5:
        alpha, ink = sample_print(colour, artworks, random)
        is_below = neck.y > neck.neckline.depth + random.uniform(2, 8)
        front = _blend(front, ink, alpha * (is_below & (neck.front_distances > 2)))
    band_width = random.uniform(0.5, 2.8)
    trim = sample_ink_colour(colour, random) if random.random() < 0.15 else None
    image = _blend(
        _finish_back(back, colour, neck, band_width, trim, random),
        _finish_front(front, colour, neck, band_width, trim, random),
        _smooth_step(neck.front_distances),
    )
    image = simulate_photo(image.astype(np.float32), random)
    is_inside, weights = reduce_samples(neck.front_distances < 0), reduce_samples(neck.is_cloth)
    return image, np.dstack([encode_neck(image, neck.is_cloth), is_inside, weights])


def _sample_geometry(random: Random) -> _Neck:
    shift = random.normal(0, (0.9, 0.6)) @ (1, 1j)
    points = (SAMPLE_POINTS - shift) * np.exp(1j * random.normal(0, 0.05))
    points += random.uniform(0, 0.5) * (sample_noise(random, 45) + 1j * sample_noise(random, 45))
    x, y = points.real.astype(np.float32), points.imag.astype(np.float32)
    half_width, kind = np.exp(random.normal(np.log(9), 0.22)), random.random()
    if kind < 0.45:
        neckline = Neckline(half_width, sample_log_uniform(random, 2, 11), random.uniform(1.7, 2.6))
    elif kind < 0.6:
        neckline = Neckline(1.25 * half_width, random.uniform(8, 18), random.uniform(1.7, 4))
    elif kind < 0.8:
        neckline = Neckline(half_width, random.uniform(8, 22), random.uniform(1, 1.45))
    else:
        depth, exponent = sample_log_uniform(random, 1, 16), random.uniform(1, 1.6)
        neckline = Neckline(0.72 * half_width, depth, exponent, rise=random.uniform(1.5, 4))
    is_open = (np.abs(x) < neckline.half_width) & (y < neckline.compute_edge(x))
    if random.random() < 0.1:  # a notch, or an unbuttoned placket
        is_open |= np.abs(x) < random.uniform(0.2, 0.6) * (neckline.depth + 7 - y.clip(2))
    outside, inside = (
        cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 5) for mask in (~is_open, is_open)
    )
    past_neck = (np.abs(x) - neckline.half_width).clip(0)
    back_dip = random.uniform(
        0, 1 if neckline.rise else random.choice((2, 4, 9), p=(0.5, 0.4, 0.1))
    )
    back_edge = Neckline(neckline.half_width, back_dip, random.uniform(1.5, 3)).compute_edge(x)
    top_y = random.uniform(0.05, 0.5) * (past_neck - random.uniform(0, 2)).clip(0) + back_edge
    top_y -= (neckline.rise - past_neck).clip(0)
    if random.random() < 0.2:  # armholes
        top_y += random.uniform(2, 6) * (past_neck - random.uniform(1.5, 9)).clip(0, 4)
    # A wearer, or a hanger's mask, hides the back.
    top_y = np.maximum(top_y, neckline.compute_edge(x)) if random.random() < 0.08 else top_y
    return _Neck(x, y, neckline, (outside - inside) / PIXELS_PER_CM, y - top_y)


def _crop_cloth(cloth: ClothPhoto, random: Random) -> np.ndarray:
    for _ in range(_CROP_COUNT):
        if (crop := crop_at_random(cloth.channels, random, 0.45))[..., 3].mean() > 0.8:
            break
    return np.where(crop[..., 3:] > 0.99, crop, crop[::-1, ::-1])[..., :3]


def _smooth_step(distances: np.ndarray) -> np.ndarray:
    return (distances * PIXELS_PER_CM / 2 + 0.5).clip(0, 1)


def _draw_line(distances: np.ndarray) -> np.ndarray:
    return np.exp(-np.square(distances / _SEAM_HALF_WIDTH).clip(max=30))


def _blend(image: np.ndarray, colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return image + alpha[..., None] * (colour - image)


def _sample_strength(random: Random, low: float, high: float) -> np.ndarray:
    """Return the strength of a line or a shadow, which varies across the image with the light."""
    variation = random.uniform(0.2, 0.9) * sample_noise(random, 40)
    return sample_log_uniform(random, low, high) * (1 + variation)


def _finish_back(
    image: np.ndarray,
    colour: np.ndarray,
    neck: _Neck,
    band_width: float,
    trim: np.ndarray | None,
    random: Random,
) -> np.ndarray:
    """Return the inside of the back, with its lining, band and label, in the front's shadow."""
    band_width = neck.neckline.rise + 0.5 if neck.neckline.rise else band_width
    depths = neck.top_distances - band_width
    below_band = _smooth_step(depths)
    if random.random() < 0.2:  # a lining, or the unprinted side of the cloth
        image = _blend(
            image, sample_ink_colour(colour, random), random.uniform(0.4, 1) * below_band
        )
    if trim is not None:
        image = _blend(image, trim, 1 - below_band)
    if random.random() < 0.75:
        half_width, height, gap = random.uniform((0.7, 0.8, 0), (3.2, 5, 2.5))
        alpha = (np.abs(neck.x) < half_width) & (np.abs(depths - gap - height / 2) < height / 2)
        lettering = (sample_noise(random, 2) + np.sin(6 * depths)).clip(0, 1) * alpha
        image = _blend(image, sample_ink_colour(colour, random), alpha * (random.random() < 0.6))
        image = _blend(image, sample_ink_colour(colour, random), lettering)
    inset = (-neck.front_distances).clip(0)
    shadows = _sample_strength(random, 0.01, 0.5) * np.exp(-inset / random.uniform(0.2, 2))
    shadows += _sample_strength(random, 0.02, 0.3) * _draw_line(depths)
    darkness = sample_log_uniform(random, 0.04, 0.9) * (random.random() < 0.6)
    shadows += darkness * (below_band + random.random() * (1 - below_band))
    return apply_log_ratios(image, -shadows[..., None])


def _finish_front(
    image: np.ndarray,
    colour: np.ndarray,
    neck: _Neck,
    band_width: float,
    trim: np.ndarray | None,
    random: Random,
) -> np.ndarray:
    """Return the front with its neck band or collar, and perhaps a placket."""
    distances, neckline = neck.front_distances, neck.neckline
    shadows = (
        random.choice((1, 1, -1)) * _sample_strength(random, 0.02, 0.3) * _draw_line(distances)
    )
    past_band = distances - band_width
    if neckline.rise:
        point_y = min(neckline.depth, 5) + random.uniform(0.3, 1.5) * np.abs(neck.x)
        past_band = np.maximum(distances - random.uniform(3, 7), (neck.y - point_y) / 1.5)
    if neckline.rise or random.random() < 0.8:
        in_band = 1 - _smooth_step(past_band)
        shadows += _sample_strength(random, 0.02, 0.4) * _draw_line(past_band)
        shadows += random.normal(0, 0.04) * in_band
        if trim is not None or random.random() < 0.2:
            image = _blend(image, colour if trim is None else trim, in_band)
    if random.random() < (0.8 if neckline.rise else 0.15):
        shadows += _sample_strength(random, 0.03, 0.3) * _draw_line(np.abs(neck.x) - 1.4)
        spacing = random.uniform(4, 9)
        radii = np.hypot(neck.x, (neck.y - neckline.depth + spacing / 4) % spacing - spacing / 2)
        image = _blend(image, sample_ink_colour(colour, random), _smooth_step(0.55 - radii))
    return apply_log_ratios(image, -shadows[..., None])
