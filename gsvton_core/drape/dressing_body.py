"""The form and the moving collider of a body, which every garment of one kind shares."""

from dataclasses import dataclass, field

import numpy as np

from ..body.flesh_constraints import assign_part_ids
from ..body.pose_path import plan_pose_path
from ..body.soft_contact import separate_limbs
from ..cloth.collider import NO_PART, Collider
from ..pattern.dress_form import DressForm, measure_dress_form
from ..scene.body import Body, BodyRegion

_KEYFRAME_COUNT = 9  # a limb turns by at most about 15 degrees between two
_HAND_CLEARANCE = 0.01  # metres; a finger is thinner than the mesh, and would pass through it
_MAX_SEPARATED_CLEARANCE = 0.006  # metres; with more, a hand would push a hem into loose trousers


@dataclass(frozen=True, eq=False)
class DressingBody:
    """A body in its captured pose. Each form and collider is computed on first use only."""

    body: Body
    clearances: np.ndarray  # (V,), the metres that cloth stays outside each vertex
    _forms: dict[bool, DressForm] = field(default_factory=dict, init=False)
    _colliders: dict[tuple[bool, float], tuple[Collider, Body]] = field(
        default_factory=dict, init=False
    )

    def get_form(self, has_legs: bool) -> DressForm:
        """Return the standing form for a garment with or without legs."""
        if has_legs not in self._forms:
            self._forms[has_legs] = measure_dress_form(self.body, self.clearances, has_legs)
        return self._forms[has_legs]

    def get_collider(self, has_legs: bool, layer_thickness: float) -> tuple[Collider, Body]:
        """Return the collider that moves from the form to the captured pose, and its last pose.

        Where limbs touch, cloth gets `layer_thickness` metres beyond its clearance.
        """
        key = has_legs, layer_thickness
        if key not in self._colliders:
            self._colliders[key] = self._build_collider(*key)
        return self._colliders[key]

    def _build_collider(self, has_legs: bool, layer_thickness: float) -> tuple[Collider, Body]:
        posed, standing = self.body, self.get_form(has_legs).body
        is_hand = posed.regions == BodyRegion.HAND
        clearances = np.maximum(self.clearances, _HAND_CLEARANCE * is_hand)
        margins = clearances.clip(max=_MAX_SEPARATED_CLEARANCE) + layer_thickness
        bodies = separate_limbs(posed, plan_pose_path(standing, posed, _KEYFRAME_COUNT), margins)
        keyframes = np.array([body.vertices for body in bodies])
        part_ids = np.where(posed.regions == BodyRegion.HEAD, NO_PART, assign_part_ids(posed))
        return Collider(keyframes, posed.faces, clearances, part_ids), bodies[-1]
