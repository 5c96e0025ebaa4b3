"""Draws ears with and without earrings, to train the ear classifier. No photo is used.

Coordinates are millimetres from the predicted lobe, with x away from the face and y down.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from gsvton_core.anchors.ear_segmentation import EAR_WINDOW
from gsvton_core.imaging.oriented_crop import build_rotation_2d

from .synthetic_canvas import Canvas, build_curve, build_ellipse
from .synthetic_prints import Random

_EARRING_PROBABILITY = 0.75
_MIN_EARRING_COVERAGE = 0.2  # of a pixel, for it to be labelled
_PIERCING_SIGMA_MM = 2.5  # of the label's peak


def sample_ear_example(random: Random) -> np.ndarray:
    """Return the classifier's input channels (H, W, C), followed by its two labels."""
    canvas = Canvas(EAR_WINDOW.size, EAR_WINDOW.centre_mm, EAR_WINDOW.mm_per_pixel, random)
    yaw = random.uniform(-0.5, 0.35) if random.random() < 0.7 else random.uniform(0.35, 1)
    lobe = random.normal(0, (3, 5))
    roll = random.normal(0, 0.1 if random.random() < 0.8 else 0.3)
    axes = build_rotation_2d(np.array([np.sin(roll), np.cos(roll)])) * random.uniform(0.85, 1.15)

    def transform_curve(points: list[tuple[float, float]]) -> np.ndarray:
        return lobe + build_curve(points) @ axes

    canvas.paint_backdrop()
    _paint_body(canvas, lobe, yaw)
    ear = _paint_ear(canvas, lobe, axes, yaw)
    edge = -random.uniform(2, 6) - 12 * min(0, yaw + 0.2) - 3 * max(yaw, 0)
    jaw: list[tuple[float, float]] = [
        (edge + random.uniform(-2, 7), -70),
        (edge + 2, -20),
        (edge - 1, 6),
    ]
    jaw += [
        (edge - random.uniform(3, 14), 30),
        (edge - random.uniform(25, 50), random.uniform(48, 62)),
    ]
    outline = transform_curve([*jaw, (-110, 70), (-150, 0), (-100, -90)])
    face = canvas.draw_mask([outline])
    _paint_face(canvas, face, yaw)

    hair = np.zeros_like(face)
    if random.random() < 0.7:
        is_covering = random.random() < 0.22
        tip = (
            (random.uniform(-6, 8), random.uniform(-10, 110))
            if is_covering
            else (edge, random.uniform(-40, -5))
        )
        width = random.uniform(8, 45) if is_covering else random.uniform(0, 10)
        hair = canvas.draw_mask(
            [
                transform_curve(
                    [
                        (-22, -80),
                        (edge - 5, -25),
                        tip,
                        (tip[0] + width, tip[1]),
                        (width, -30),
                        (width + 15, -80),
                    ]
                )
            ]
        )
    earring, visibility = np.zeros_like(face), 1 - face * (yaw < 0.25 or random.random() < 0.3)
    if random.random() < _EARRING_PROBABILITY:
        earring = _paint_earring(canvas, lobe, ear, visibility)
    if hair.any():
        canvas.paint_hair(hair)
    canvas.paint_strands(np.add(lobe, (3, -30)), int(random.choice([0, 0, 0, 1, 2, 4])))

    is_visible = ((1 - face) * (1 - hair))[
        np.linalg.norm(canvas.coords - lobe, axis=-1) < 2
    ].mean() > 0.4
    piercing = np.exp(-np.square(canvas.coords - lobe).sum(-1) / (2 * _PIERCING_SIGMA_MM**2))
    labels = np.dstack(
        [
            canvas.reduce_mask(earring * (1 - hair)) > _MIN_EARRING_COVERAGE,
            canvas.reduce_mask(piercing) * is_visible,
        ]
    )
    image = canvas.capture_photo()
    if random.random() < 0.12:  # the photo's top edge cuts the head
        row = random.integers(8, 45)
        image[:row], labels[:row] = image[row], 0
    # The face mesh's outline is a few millimetres off.
    is_face = canvas.reduce_mask(canvas.draw_mask([outline + random.normal(0, 2.2, 2)])) > 0.5
    inside, outside = (
        cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3) for mask in (is_face, ~is_face)
    )
    skin_colour = canvas.skin_colour * np.exp(random.normal(0.05, 0.12))
    return np.dstack([EAR_WINDOW.encode_image(image, skin_colour, inside - outside), labels])


def _paint_body(canvas: Canvas, lobe: np.ndarray, yaw: float) -> None:
    """Paint the neck, the shoulder and the hair behind the ear."""
    random = canvas.random
    neck_x, shoulder_y = random.normal(-17 + 30 * yaw, 5), random.uniform(50, 120)
    neck = [
        (neck_x + 4, -60),
        (neck_x, 10),
        (neck_x - 3, shoulder_y - 8),
        (neck_x + 25, shoulder_y + 8),
        (120, shoulder_y + 35),
    ]
    body = canvas.draw_mask(
        [np.vstack([lobe + build_curve(neck), (120, 200), (-90, 200), (-90, -60)])]
    )
    length, width = random.uniform(-30, 110), random.uniform(0, 16) + max(0, 25 * yaw)
    width += 55 * random.random() ** 2 * (length > 15)
    hair_outline = [
        (-30, -90),
        (width, -70),
        (width + random.normal(0, 6), length - 20),
        (width * random.uniform(0.2, 1.2), length),
        (neck_x, length + 10),
        (neck_x + 3, 15),
        (-10, -20),
    ]
    hair, has_hair = canvas.draw_mask([lobe + build_curve(hair_outline)]), random.random() < 0.8
    canvas.paint(
        body,
        canvas.skin_colour ** random.uniform(1, 1.35),
        0.1 * canvas.sample_noise(25) - random.uniform(0, 0.3),
    )
    if random.random() < 0.7:
        neckline = (
            canvas.coords[..., 1]
            + 0.5 * canvas.coords[..., 0]
            - shoulder_y
            - random.uniform(-15, 20)
        )
        canvas.paint_cloth(body * neckline.clip(0, 1))
    if has_hair:
        canvas.paint_hair(hair, random.random() < 0.22)
        canvas.paint_strands(np.add(lobe, (width * random.random(), -10)), int(random.integers(5)))


def _paint_ear(canvas: Canvas, lobe: np.ndarray, axes: np.ndarray, yaw: float) -> np.ndarray:
    """Paint an ear whose piercing is at `lobe`, and return its mask."""
    random = canvas.random
    width = random.uniform(0.45, 0.85) + 0.45 * max(yaw, 0)
    frame = np.array([(width, 0), (random.uniform(-0.2, 0.08), random.uniform(0.8, 1.05))]) @ axes

    def transform_curve(points: Sequence[tuple[float, float]]) -> np.ndarray:
        return (
            lobe + build_curve(np.array(points) + random.normal(0, 0.9, (len(points), 2))) @ frame
        )

    rim = [
        (-14, 3),
        (-5, 7),
        (3, 7.5),
        (9, 0),
        (11, -9),
        (19, -22),
        (20, -44),
        (6, -56),
        (-12, -44),
    ]
    ear = canvas.draw_mask([transform_curve(rim)])
    scapha = canvas.draw_mask(
        [transform_curve([(5, -9), (13, -22), (15, -41), (5, -49), (-6, -40)])],
        random.uniform(1, 2.5),
    )
    concha = canvas.draw_mask(
        [
            transform_curve(
                [(-5, -8), (0, -10), (8, -18), (7, -31), (-4, -31), (-7, -22), (-2, -17), (-5, -8)]
            )
        ]
    )
    colour = canvas.skin_colour ** (1 + random.uniform(0, 0.45) * np.array([0.3, 1, 1]))
    interior = canvas.blur_mask(ear, 1.5)
    canvas.paint(np.roll(interior, 4, 0) * random.uniform(0, 0.4) * (yaw > 0.2), colour**3 / 3)
    canvas.paint(
        ear,
        colour,
        random.uniform(0, 0.6) * (interior - 1)
        + 0.09 * canvas.sample_noise(7)
        + random.normal(-0.05, 0.1),
    )
    for hollow in scapha, concha:
        opacity = (random.uniform(0.2, 0.8) + 0.25 * canvas.sample_noise(8)).clip(0, 1)
        canvas.paint(
            canvas.blur_mask(hollow, random.uniform(0.5, 1.4)) * opacity * ear,
            colour**2 * (0.55, 0.36, 0.3),
        )
    ridges = [
        transform_curve([(8, -8), (16, -22), (18, -42)]),
        transform_curve([(-2, -5), (3, -8), (10, -18), (10, -34)]),
    ]
    gloss = canvas.blur_mask(canvas.draw_mask(ridges, 1.5), 0.7) * canvas.sample_noise(7).clip(0, 1)
    canvas.paint(gloss * ear * random.uniform(0, 0.8), colour**0.4)
    return ear


def _paint_face(canvas: Canvas, face: np.ndarray, yaw: float) -> None:
    random, colour = canvas.random, canvas.skin_colour
    interior = canvas.blur_mask(canvas.reduce_mask(face), 2.5)
    interior = cv2.resize(interior, canvas.shape[::-1])
    canvas.paint(
        np.roll(canvas.blur_mask(face, 1.2), 2, 0) * random.uniform(0, 0.6) * (yaw < 0.4),
        colour**2 * 0.5,
    )
    log_gain = (
        random.uniform(-0.1, 0.7) * (interior - 1)
        + 0.06 * canvas.sample_noise(20)
        + 0.012 * canvas.sample_noise(1.5)
    )
    canvas.paint(
        face if yaw < 0.4 else canvas.blur_mask(face, random.uniform(0.5, 3)), colour, log_gain
    )
    if random.random() < 0.08:  # a beard
        stubble = (random.uniform(0.2, 1) + 0.3 * canvas.sample_noise(1)).clip(0, 1)
        canvas.paint(face * stubble * (2.5 * (1 - interior)).clip(0, 1), canvas.hair_colour)
    for y in -32, 28:  # an eye and the mouth, which a turned head shows
        if random.random() < 0.4:
            feature = canvas.draw_mask([build_ellipse(random.normal((-34, y), 7), (13, 5))])
            canvas.paint(
                feature * face, colour * (0.8, 0.5, 0.5), 0.5 * canvas.sample_noise(6, 2.5)
            )


def _paint_earring(
    canvas: Canvas, lobe: np.ndarray, ear: np.ndarray, visibility: np.ndarray
) -> np.ndarray:
    """Paint a hoop, a stud or a drop that hangs from `lobe`, and return its visible mask."""
    random, style = canvas.random, canvas.random.random()
    shear = np.array([(1, random.normal(0, 0.15)), (random.normal(0, 0.12), 1)])
    if style < 0.62:
        radius = float(np.exp(random.uniform(np.log(6), np.log(33))))
        width = float(
            np.exp(
                random.uniform(
                    np.log(1.5 if radius < 11 else 0.8), np.log(5.5 if radius < 18 else 2.5)
                )
            )
        )
        aspect_ratio = random.uniform(0.06, 1.02)
        points = build_ellipse(
            (random.uniform(0, 0.4) * radius * aspect_ratio, radius - random.uniform(0, 2)),
            (radius * aspect_ratio * random.choice([-1, 1]), radius),
        )
        front, back = (
            canvas.draw_mask([lobe + half @ shear], width)
            for half in (points[:21], points[20 : random.choice([41, 41, 34])])
        )
        mask = np.maximum(front, back * (1 - ear))
        if random.random() < 0.1:
            mask = np.maximum(mask, canvas.draw_mask([lobe + 0.6 * points @ shear], width))
        canvas.paint_jewellery(mask, width / 2, visibility)
        return mask * visibility
    radius = random.uniform(1.5, 5.5)
    mask = canvas.draw_mask([build_ellipse(lobe, (radius * random.uniform(0.7, 1), radius))])
    y, max_y = radius, 0 if style < 0.7 else random.uniform(12, 55)
    while y < max_y:
        gap, radius = (
            random.choice([0, 0, 2, 10]) * random.random(),
            random.uniform(2.5, 7 if random.random() < 0.4 else 26),
        )
        radii = np.array([min(15, radius * random.uniform(0.35, 1.1)), radius])
        outline = build_ellipse(
            (0, y + gap + 0.8 * radius), radii, int(random.choice([3, 4, 5, 20, 20]))
        )
        link = canvas.draw_mask([lobe + np.array([(0, y - 2), (0, y + gap + 1)]) @ shear], 1)
        if (fill := random.random()) < 0.25:  # a cluster of stones
            centres = outline.mean(0) + radii * random.uniform(-0.8, 0.8, (int(2 * radius), 2))
            part = canvas.draw_mask(
                [
                    build_ellipse(lobe + centre @ shear, [random.uniform(1.5, 3.2)] * 2, 8)
                    for centre in centres
                ]
            )
        else:
            part = canvas.draw_mask([lobe + outline @ shear], random.uniform(1, 9) * (fill < 0.55))
        mask, y = np.max([mask, link, part], axis=0), y + gap + 1.7 * radius
    canvas.paint_jewellery(mask, random.uniform(0.8, 2.5), visibility)
    return mask * visibility
