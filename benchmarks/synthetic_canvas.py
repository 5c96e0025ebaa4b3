"""Procedural skin, hair, cloth and metal, for the images that train the ear classifier.

Coordinates are (x, y) in millimetres. Literal ranges are those of the random distributions.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from gsvton_core.imaging.resample import make_pixel_grid, to_float32, to_uint8

from .synthetic_prints import Random

type Point = Sequence[float] | np.ndarray

_SUPERSAMPLING = 2  # canvas pixels per output pixel
_SUBPIXEL_BITS = 4  # of OpenCV's fixed-point coordinates
# RGB, from dark to light.
_SKIN_COLOURS = (
    np.array([(62, 40, 32), (130, 80, 55), (205, 140, 100), (232, 185, 155), (245, 220, 210)]) / 255
)
_HAIR_COLOURS = (
    np.array(
        [(10, 9, 10), (24, 20, 20), (45, 32, 28), (85, 52, 36), (140, 90, 55), (195, 165, 120)]
    )
    / 255
)
_METAL_COLOURS = np.array(
    [
        (1, 0.8, 0.45),
        (0.95, 0.68, 0.32),
        (0.9, 0.58, 0.25),
        (1, 0.9, 0.72),
        (0.95, 0.95, 0.95),
        (0.9, 0.86, 0.82),
    ]
)


def sample_palette(colours: np.ndarray, random: Random) -> np.ndarray:
    """Return a colour near the polyline through `colours` (N, 3)."""
    position = random.uniform(0, len(colours) - 1)
    colour = [np.interp(position, range(len(colours)), channel) for channel in colours.T]
    return np.multiply(colour, np.exp(random.normal(0, 0.025, 3))).astype(np.float32)


def build_curve(points: Sequence[Point] | np.ndarray) -> np.ndarray:
    """Return the control polygon `points` (N, 2), smoothed by Chaikin's corner cutting."""
    curve = np.array(points, float)
    for _ in range(3):
        steps = np.diff(curve, axis=0) / 4
        cuts = np.stack([curve[:-1] + steps, curve[1:] - steps], 1).reshape(-1, 2)
        curve = np.vstack([curve[:1], cuts, curve[-1:]])
    return curve


def build_ellipse(centre: Point, radii: Point, count: int = 40) -> np.ndarray:
    """Return `count` + 1 points of a closed ellipse, clockwise from its top."""
    angles = np.linspace(0, 2 * np.pi, count + 1)
    return np.add(centre, np.column_stack([np.sin(angles), -np.cos(angles)]) * radii)


class Canvas:
    """A supersampled RGB image with a random skin colour and hair colour."""

    def __init__(
        self, size: tuple[int, int], centre_mm: Point, mm_per_pixel: float, random: Random
    ) -> None:
        self.random, self.size = random, size
        self.scale = _SUPERSAMPLING / mm_per_pixel  # canvas pixels per millimetre
        self.shape = _SUPERSAMPLING * size[1], _SUPERSAMPLING * size[0]
        self._origin = np.subtract(centre_mm, mm_per_pixel * np.array(size) / 2)
        self.coords = (make_pixel_grid(self.shape) / self.scale + self._origin).astype(np.float32)
        self.image = np.zeros((*self.shape, 3), np.float32)
        self.skin_colour = sample_palette(_SKIN_COLOURS, random)
        self.hair_colour = sample_palette(_HAIR_COLOURS, random)

    def draw_mask(self, curves: Sequence[np.ndarray], width_mm: float = 0) -> np.ndarray:
        """Return the coverage (H, W) of `curves`: strokes of `width_mm`, or polygons if it is 0."""
        mask, width = np.zeros(self.shape, np.uint8), width_mm * self.scale
        for curve in curves:
            points = [
                (((curve - self._origin) * self.scale - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
            ]
            if width:
                cv2.polylines(
                    mask, points, False, 255, max(1, round(width - 1)), cv2.LINE_AA, _SUBPIXEL_BITS
                )
            else:
                cv2.fillPoly(mask, points, 255, cv2.LINE_AA, _SUBPIXEL_BITS)
        return to_float32(mask) * np.float32(min(1, width or 1))

    def blur_mask(self, mask: np.ndarray, sigma_mm: float) -> np.ndarray:
        return cv2.GaussianBlur(mask, (0, 0), sigma_mm * self.scale)

    def sample_noise(self, width_mm: float, height_mm: float = 0) -> np.ndarray:
        """Return noise (H, W) of about unit variance, with cells of the given size."""
        counts = np.array(self.shape) / self.scale / (height_mm or width_mm, width_mm) + 2
        values = self.random.standard_normal(counts.astype(int), np.float32)
        return cv2.resize(values, self.shape[::-1], interpolation=cv2.INTER_CUBIC)

    def paint(self, mask: np.ndarray, colour: Point, log_gain: np.ndarray | None = None) -> None:
        """Blend in `colour` with the opacity `mask`, scaled per pixel by exp(`log_gain`)."""
        gain = mask if log_gain is None else mask * np.exp(log_gain)
        self.image *= cv2.merge([1 - mask] * 3)
        self.image += cv2.merge([gain * np.float32(channel) for channel in colour])

    def paint_backdrop(self) -> None:
        random, is_studio = self.random, self.random.random() < 0.65
        grey = random.uniform(0.7, 1.05) if is_studio else random.uniform(0.1, 0.9)
        colour = grey * np.exp(random.normal(0, 0.015 if is_studio else 0.2, 3))
        if random.random() < 0.2:  # beige or pink, like skin
            colour = sample_palette(_SKIN_COLOURS, random) ** random.uniform(0.1, 0.6)
        self.paint(np.ones(self.shape, np.float32), colour, 0.03 * self.sample_noise(70))
        for _ in range(0 if is_studio else random.integers(4)):
            noise = self.sample_noise(*random.uniform(6, 70, 2)) - 0.7
            self.paint(
                (noise * random.uniform(0.5, 8)).clip(0, 1),
                random.random() * random.uniform(0.6, 1, 3),
            )

    def paint_cloth(self, mask: np.ndarray) -> None:
        random = self.random
        colour = random.choice([0.06, 0.5, 0.95]) * np.exp(
            random.normal(0, 0.4 * random.random() ** 2, 3)
        )
        self.paint(
            mask,
            colour,
            0.3 * random.random() ** 3 * self.sample_noise(*random.uniform(1.5, 15, 2)),
        )
        if random.random() < 0.25:
            self.paint(
                mask * (self.sample_noise(*random.uniform(2, 15, 2)) > 0.6), random.random(3)
            )

    def paint_hair(self, mask: np.ndarray, is_curly: bool = False) -> None:
        """Paint strands that follow a smooth flow, within a ragged outline of `mask`."""
        random = self.random
        fine, coarse = (
            self.sample_noise(width + is_curly, width + 1 if is_curly else random.uniform(8, 45))
            for width in (random.uniform(0.6, 1.6), random.uniform(2.5, 7))
        )
        y, x = np.indices(self.shape, np.float32)
        x = (
            x
            - random.normal(0.1, 0.4) * y
            + self.scale * random.uniform(1, 8) * self.sample_noise(random.uniform(25, 60))
        )
        fine, coarse = (
            cv2.remap(noise, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
            for noise in (fine, coarse)
        )
        outline = self.blur_mask(mask, random.uniform(0.6, 5))
        raggedness = random.uniform(0.3, 1.5) * np.sqrt(outline * (1 - outline).clip(0))
        alpha = (
            random.uniform(2, 6) * (outline - 0.25 + raggedness * (0.45 * fine + 0.4 * coarse))
        ).clip(0, 1)
        log_gain = (
            random.uniform(0.03, 0.22) * fine
            + random.uniform(0.05, 0.3) * coarse
            + 0.35 * self.sample_noise(22)
        )
        self.paint(alpha, self.hair_colour, log_gain.clip(max=-np.log(self.hair_colour.max())))

    def paint_strands(self, root: Point, count: int) -> None:
        """Paint `count` loose locks of hair that start near `root`."""
        random = self.random
        for _ in range(count):
            steps = random.normal((1, 20), (random.uniform(3, 13), 8), (random.integers(3, 7), 2))
            steps[0] = root + random.normal(0, (9, 18))
            spreads = np.linspace(0.4, 1, len(steps))[:, None] * random.uniform(0.5, 5)
            curves = [
                build_curve(steps.cumsum(0) + spreads * random.normal(0, (1, 3), steps.shape))
                for _ in range(random.integers(1, 9))
            ]
            mask = self.draw_mask(curves, random.uniform(0.15, 0.6 if len(curves) < 3 else 2))
            opacity = (random.uniform(0.3, 0.9) + 0.25 * self.sample_noise(14)).clip(0, 1)
            self.paint(
                mask * opacity,
                (self.hair_colour * random.uniform(0.6, 1.7) + 0.08 * random.random()).clip(0, 0.9),
            )

    def paint_jewellery(self, mask: np.ndarray, radius_mm: float, visibility: np.ndarray) -> None:
        """Paint `mask` as metal, pearl or enamel whose edges are rounded with `radius_mm`."""
        random = self.random
        height = self.blur_mask(mask, max(0.4, 0.7 * radius_mm))
        slopes = [
            cv2.Sobel(height, -1, *order) * np.float32(0.3 * self.scale * radius_mm)
            for order in ((1, 0), (0, 1))
        ]
        # The reflected environment is a random function of the normal and of the position.
        phase = sum(
            slope * np.float32(random.normal(0, 2.5)) for slope in slopes
        ) + 0.7 * self.sample_noise(random.uniform(4, 25))
        brightness = np.sin(
            phase + random.uniform(0, 7)
        ) + random.random() ** 3 * self.sample_noise(random.uniform(1, 3))
        colour, contrast = (
            _METAL_COLOURS[random.integers(len(_METAL_COLOURS))],
            random.uniform(0.2, 0.7),
        )
        level = random.uniform(0.35, 1)
        if (material := random.random()) < 0.12:
            colour, contrast = random.random(3), random.uniform(0.05, 0.4)
        elif material < 0.24:
            colour, contrast, level = np.array([1, 0.95, 0.88]), random.uniform(0.03, 0.15), 1
        shadow = np.roll(
            self.blur_mask(mask, random.uniform(0.6, 2)), random.integers(-2, 4, 2), (0, 1)
        )
        self.paint(shadow * visibility * 0.3 * random.random() ** 2, (0.1, 0.03, 0))
        rim = random.uniform(0, 0.9) * np.hypot(*slopes).clip(0, 1) ** 2
        log_gain = (contrast * (brightness - rim) + np.float32(np.log(level))).clip(max=0.1)
        self.paint(mask * visibility, colour, log_gain)
        self.paint(
            mask * visibility * (2.5 * random.random() ** 2 * (brightness - 0.6)).clip(0, 1),
            (1, 0.98, 0.93),
        )

    def reduce_mask(self, mask: np.ndarray) -> np.ndarray:
        """Return `mask` at the output's size."""
        return cv2.resize(mask, self.size, interpolation=cv2.INTER_AREA)

    def capture_photo(self) -> np.ndarray:
        """Return the float image at the output's size, through a random camera and JPEG."""
        random = self.random
        size = (np.array(self.size) * random.uniform(0.55, 1.25)).astype(int).tolist()
        image: np.ndarray = cv2.resize(self.image.clip(0, 1), size, interpolation=cv2.INTER_AREA)
        image += random.uniform(-0.5, 0.8) * (image - cv2.GaussianBlur(image, (0, 0), 0.9))
        image += (
            0.012 * random.random() ** 2 * random.standard_normal((*image.shape[:2], 1), np.float32)
        )
        options = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(65, 100))]
        decoded = cv2.imdecode(
            cv2.imencode(".jpg", to_uint8(image[..., ::-1]), options)[1], cv2.IMREAD_COLOR_RGB
        )
        assert decoded is not None
        return to_float32(cv2.resize(decoded, self.size, interpolation=cv2.INTER_LINEAR))
