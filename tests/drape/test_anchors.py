"""Cloth belongs to the body part that wears it, also where another part is nearer."""

import numpy as np

from gsvton_core.drape.person.anchors import find_anchors
from gsvton_core.drape.person.body_surface import BodySurface
from gsvton_core.scene.body import ARM_REGIONS, BodyRegion
from gsvton_core.scene.subject import Label


def test_the_side_of_a_loose_top_is_not_anchored_to_the_bare_arm_beside_it(mannequin_subject):
    surface = BodySurface.from_body(mannequin_subject.body)
    is_arm, points = (
        surface.select_regions(*ARM_REGIONS),
        surface.offset_vertices(np.array([0.005])),
    )
    upper_arms = points[surface.select_regions(BodyRegion.UPPER_ARM)]
    sleeve_end_y = np.quantile(upper_arms[:, 1], 0.4)
    sleeves, bare_arms = (
        upper_arms[sign * (upper_arms[:, 1] - sleeve_end_y) < 0] for sign in (1, -1)
    )
    trunk = surface.vertices[~is_arm]
    lower_arms = bare_arms[bare_arms[:, 1] > sleeve_end_y + 0.05]
    distances = np.linalg.norm(lower_arms[:, None] - trunk, axis=-1)
    arm_index, trunk_index = np.unravel_index(distances.argmin(), distances.shape)
    side = 0.7 * lower_arms[arm_index] + 0.3 * trunk[trunk_index]
    positions = np.vstack([sleeves, side])
    assert is_arm[surface.tree.query(side)[1]]
    anchors = find_anchors(surface, positions, np.full(len(positions), Label.UPPER))
    assert not is_arm[anchors[-1]] and is_arm[anchors[:-1]].mean() > 0.9
