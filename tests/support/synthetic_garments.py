"""Synthetic product photos, and a subject whose torso is occluded by arms and hair."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from PIL import Image, ImageDraw

from gsvton_core.garment.garment import Garment
from gsvton_core.garment.spec_fitting import fit_spec
from gsvton_core.sample.mannequin import build_mannequin
from gsvton_core.sample.mannequin_body import RELAXED_POSE
from gsvton_core.scene.harmonics import CONSTANT_BASIS
from gsvton_core.scene.skeleton import BodyPart, Bone
from gsvton_core.scene.splat import Splat
from gsvton_core.scene.subject import Label
from gsvton_core.scene.voxel_grid import VoxelGrid
from gsvton_core.segmentation.cutout import extract_cutout

_CROSSED_ARMS = {
    "LEFT_UPPER_ARM": (0.0, 0.2, -0.18),
    "LEFT_FOREARM": (-0.24, -0.01, -0.07),
    "RIGHT_UPPER_ARM": (0.0, 0.23, -0.14),
    "RIGHT_FOREARM": (0.23, 0.08, -0.07),
}
_HAIR_PATH = (0.075, -1.7, -0.05), (0.085, -1.49, -0.075), (0.08, -1.33, -0.145)  # the left strand
_HAIR_RADIUS = 0.022
# The left half of each outline in pixels, top to bottom; x is the offset from the centre line.
_TORSO_TOP = (0, 95), (30, 88), (48, 60), (125, 85)
HALF_OUTLINES = {
    "tee": [*_TORSO_TOP, (215, 190), (165, 230), (120, 195), (120, 440), (0, 440)],
    "long sleeves": [*_TORSO_TOP, (170, 180), (225, 465), (180, 472), (120, 215), (120, 440),
                     (0, 440)],
    "hoodie": [(0, 0), (45, 8), (66, 60), (62, 125), (125, 150), (170, 245), (225, 530), (180, 537),
               (120, 280), (120, 505), (0, 505)],
    "cropped tank": [(0, 170), (45, 150), (62, 60), (90, 62), (98, 160), (120, 200), (115, 360),
                     (0, 360)],
    "short dress": [*_TORSO_TOP, (170, 150), (140, 190), (120, 190), (115, 280), (175, 510),
                    (0, 510)],
    "circle skirt": [(0, 70), (90, 60), (240, 250), (150, 300), (0, 320)],
    "tank": [(0, 170), (45, 150), (62, 60), (90, 62), (98, 160), (120, 200), (120, 440), (0, 440)],
    "dress": [*_TORSO_TOP, (200, 170), (155, 210), (112, 190), (100, 330), (230, 820), (0, 820)],
    "skirt": [(0, 60), (100, 60), (190, 440), (0, 440)],
    "shorts": [(0, 60), (125, 60), (155, 330), (20, 340), (0, 240)],
    "strapless": [(0, 170), (118, 170), (104, 310), (116, 440), (0, 440)],
    "jumpsuit": [(0, 75), (30, 60), (85, 72), (135, 150), (105, 175), (82, 150), (70, 280),
                 (98, 380), (88, 840), (20, 840), (0, 440)],
    "trousers": [(0, 60), (110, 60), (130, 250), (125, 780), (35, 780), (0, 250)],
}  # fmt: skip
TYPES_BY_SHAPE = {shape: shape.split()[-1] for shape in HALF_OUTLINES} | {
    "tee": "t-shirt",
    "long sleeves": "t-shirt",
    "strapless": "tank",
}
SKIN_COLOUR, HAIR_COLOUR, OLD_TOP_COLOUR, OLD_TROUSERS_COLOUR = (
    (0.85, 0.65, 0.5),
    (0.12, 0.07, 0.04),
    (0, 0.9, 0.9),
    (0.3,) * 3,
)


def draw_product_photo(shape, colour=(25, 40, 90), draw=lambda painter: None):
    """Return an (860, 500, 4) uint8 photo on a transparent background, centred on x = 250."""
    half_outline, photo = HALF_OUTLINES[shape], Image.new("RGB", (500, 860), colour)
    draw(ImageDraw.Draw(photo))
    alpha = Image.new("L", photo.size)
    ImageDraw.Draw(alpha).polygon(
        [(250 - x, y) for x, y in half_outline] + [(250 + x, y) for x, y in half_outline[::-1]], 255
    )
    return np.dstack([photo, alpha])


TEE_OUTLINE = [(150, 60), (350, 60), (470, 190), (410, 240), (370, 200), (370, 450), (130, 450),
           (130, 200), (90, 240), (30, 190)]  # fmt: skip


def draw_tee_photo(cloth_colour=(25, 40, 90), backdrop=(255, 255, 255), circles=()):
    photo = Image.new("RGBA" if len(backdrop) == 4 else "RGB", (500, 500), backdrop)
    draw = ImageDraw.Draw(photo)
    draw.polygon(TEE_OUTLINE, cloth_colour)
    for x, y, radius, colour in circles:
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), colour)
    return np.array(photo)


def composite_on_tiles(photo):
    """Composite the RGBA `photo` over a noisy checkerboard whose right half is shadowed."""
    rows, columns = np.indices(photo.shape[:2])
    floor = np.where(((rows // 70 + columns // 70) % 2)[..., None], (150, 110, 80), (190, 160, 120))
    floor = floor + np.random.default_rng(0).normal(0, 6, floor.shape)
    illumination = np.interp(columns, [200, 300], [1, 0.55])[..., None]
    return (np.where(photo[..., 3:] > 0, photo[..., :3], floor) * illumination).astype(np.uint8)


def create_synthetic_garment(shape, colour=(25, 40, 90), front=lambda painter: None, back=None):
    cutouts = [
        draw and extract_cutout(draw_product_photo(shape, colour, draw), shape)
        for draw in (front, back)
    ]
    return Garment(fit_spec(*cutouts, type_names=[TYPES_BY_SHAPE[shape]]))


def fit_tee_with_hem(hem, *polygons):
    """Return the spec of a navy tee whose `hem` runs from right to left, with red `polygons`.

    Points are as in `HALF_OUTLINES`.
    """
    upper_edge, photo = HALF_OUTLINES["tee"][:-2], Image.new("RGBA", (500, 860))
    outline = [*upper_edge, *hem, *((-x, y) for x, y in upper_edge[::-1])]
    for polygon in outline, *polygons:
        colour = (25, 40, 90) if polygon is outline else (200, 0, 0)
        ImageDraw.Draw(photo).polygon([(250 + x, y) for x, y in polygon], colour)
    return fit_spec(extract_cutout(np.array(photo), "tee"), type_names=["t-shirt"])


def build_occluded_subject():
    """Return a mannequin with crossed arms and long hair, and hair and forearm Gaussian masks."""
    mannequin = build_mannequin(RELAXED_POSE | _CROSSED_ARMS)
    paths = np.concatenate([_HAIR_PATH, np.multiply(_HAIR_PATH, (-1, 1, 1))]).reshape(2, -1, 3)
    grid = VoxelGrid.from_points(paths.reshape(-1, 3), 2 * _HAIR_RADIUS, 0.01)
    distances = [
        Bone(BodyPart.HEAD, start, end, 0).project_points(grid.get_voxel_centres())[1]
        for path in paths
        for start, end in pairwise(path)
    ]
    field = np.min(distances, 0).reshape(grid.shape) - _HAIR_RADIUS
    points, normals = grid.extract_surface(field, 3)
    hair = Splat.from_surfels(points, normals, np.zeros_like(points), 0.0025, 0.98)
    labels = np.concatenate([mannequin.labels, np.full(len(hair), Label.HAIR, np.uint8)])
    subject = replace(mannequin, splat=mannequin.splat.concatenate(hair), labels=labels)
    _, y, z = subject.splat.positions.numpy().T
    is_forearm = np.isin(labels, [Label.SKIN, Label.HANDS]) & (y > -1.35) & (z < -0.15)
    return paint_labels(subject), labels == Label.HAIR, is_forearm


def paint_labels(subject):
    """Return `subject` with one flat colour for each of its skin, hair, top and trousers."""
    palette = np.tile(SKIN_COLOUR, (len(Label), 1))
    palette[[Label.UPPER, Label.LOWER]] = OLD_TOP_COLOUR, OLD_TROUSERS_COLOUR
    palette[Label.HAIR] = HAIR_COLOUR
    harmonics = (palette[subject.labels, None] - 0.5) / CONSTANT_BASIS
    return replace(subject, splat=replace(subject.splat, harmonics=torch.tensor(harmonics).float()))
