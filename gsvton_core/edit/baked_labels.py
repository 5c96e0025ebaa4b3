"""Labels the Gaussians of a bake as garment, or as skin that the new garment uncovers."""

import numpy as np
from scipy.spatial import KDTree

from ..scene.skeleton import BodyPart
from ..scene.splat import Splat
from ..scene.subject import CATEGORY_LABELS, GARMENT_LABELS, SKIN_LABELS, Label, Subject
from ..subject.skin_detection import build_skin_models, find_skin, smooth_colours

_MAX_SKIN_FRACTION = 0.6  # of the new torso or thighs; more is a garment in the colour of skin


def label_baked_gaussians(baked: Splat, subject: Subject, category: str) -> np.ndarray:
    """Return a uint8 label for each Gaussian of `baked`, which replaces a garment of `subject`.

    If `category` is "dress", cloth takes the label of the nearest garment Gaussian of `subject`, so
    that the upper or lower part of the dress can be replaced later.
    """
    positions, skeleton = baked.positions.numpy(), subject.skeleton
    labels = np.full(len(baked), CATEGORY_LABELS[category][0], np.uint8)
    if category == "dress":
        is_garment = np.isin(subject.labels, GARMENT_LABELS)
        tree = KDTree(subject.splat.positions.numpy()[is_garment])
        labels = subject.labels[is_garment][tree.query(positions, workers=-1)[1]]
    skin = subject.splat.select(np.isin(subject.labels, SKIN_LABELS))
    models = build_skin_models(skin.positions.numpy(), skin.base_colours.numpy(), skeleton)
    is_skin = find_skin(positions, smooth_colours(baked), models, skeleton)
    main_part = BodyPart.THIGH if category == "lower" else BodyPart.TORSO
    is_main = skeleton.find_nearest_parts(positions)[0] == main_part
    if is_skin[is_main].sum() <= _MAX_SKIN_FRACTION * is_main.sum():
        labels[is_skin] = Label.SKIN
    return labels
