"""Dresses a body in a sewn pattern: from the standing pose to rest in the captured pose."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..body.measurement import CENTIMETRES_PER_METRE
from ..cloth.collider import Collider
from ..cloth.fabric import FABRIC_PRESETS, Fabric
from ..cloth.mesh import ClothMesh
from ..cloth.schedule import Schedule
from ..errors import require_library
from ..garment.garment_types import GARMENT_TYPES
from ..garment.spec import GarmentSpec
from ..garment.style import Style
from ..pattern.drafting import draft_pattern
from ..pattern.size_selection import SizeSelection, select_size
from ..pattern.sizing import USUAL_WAISTBAND_RISE, Sizing
from ..pattern.triangulation import SewnMesh, sew_pattern
from ..runtime import Runtime
from ..scene.body import BONE_NAMES, Body
from .arrangement import arrange_cloth
from .dressing_body import DressingBody
from .intersections import compute_tangle_ratio, count_intersections
from .rest_shape import build_rest_shape
from .worn_cloth import WornCloth

if TYPE_CHECKING:
    from ..cloth.solver import ClothState

_EDGE_LENGTH = 1.2  # cm; resolves folds that are about 4 cm apart
_RELAX_DURATION = 0.15  # s
_MIN_MOTION_DURATION = 0.3  # s; the cloth needs this long to fall into place in any pose
_MEAN_LIMB_SPEED = 1.0  # m/s; the peak, 57% higher, is the fastest that a limb can push cloth
_PIN_STIFFNESS = 0.3  # from 0 for free to 1 for rigid
_MAX_LIMB_SHIFT = 0.04  # metres at a wrist or an ankle; about the radius of a cuff


@dataclass(frozen=True)
class _Attempt:
    layer_thickness: float  # metres that cloth gets beyond its clearance, where limbs touch
    slowdown: float  # multiplies the durations of the relaxation and the motion
    quality: float  # divides the time step


_ATTEMPTS = _Attempt(0.003, 1.0, 1.0), _Attempt(0.005, 2.0, 1.5)


@dataclass(frozen=True, eq=False)
class SimulatedGarment:
    size_selection: SizeSelection
    mesh: SewnMesh
    rest_shape: ClothMesh
    body: Body  # in the captured pose, with its limbs separated
    state: ClothState
    body_intersections: int
    self_intersections: int

    @property
    def sizing(self) -> Sizing:
        return self.size_selection.worn.sizing

    @property
    def fabric(self) -> Fabric:
        return FABRIC_PRESETS[self.sizing.fabric_name]

    @property
    def tangle_ratio(self) -> float:
        """Above 1 if an intersection count is beyond its limit."""
        return compute_tangle_ratio(self.body_intersections, self.self_intersections)

    def to_report(self) -> dict[str, object]:
        """Return the simulation's outcome as JSON values."""
        return {
            "fabric": self.sizing.fabric_name,
            "ease_cm": round(self.sizing.worn_ease, 1),
            "vertices": self.mesh.vertex_count,
            "is_at_rest": self.state.is_at_rest,
            "body_intersections": self.body_intersections,
            "self_intersections": self.self_intersections,
        }


def simulate_garment(
    spec: GarmentSpec,
    style: Style,
    dressing_body: DressingBody,
    runtime: Runtime,
    waistband_rise: float = USUAL_WAISTBAND_RISE,
) -> SimulatedGarment:
    """Return `spec`, sewn for `dressing_body` and simulated on it.

    Cloth that does not come to rest, or that tangles, is simulated again, and the better result is
    returned. `waistband_rise` is as in `Sizing`. Raises `SizeTooSmallError` if the size of
    `style` cannot close.
    """
    with require_library("numba", "Simulating cloth"):
        from ..cloth.solver import Pins, simulate_cloth
    body, has_legs = dressing_body.body, GARMENT_TYPES[spec.type_name].has_legs
    form = dressing_body.get_form(has_legs)
    size_selection = select_size(Sizing(spec, form, style, waistband_rise))
    sizing = size_selection.worn.sizing
    mesh = sew_pattern(draft_pattern(sizing), _EDGE_LENGTH)
    positions, anchors = arrange_cloth(mesh, form)
    rest_shape, pinned = build_rest_shape(mesh), mesh.find_pinned_vertices()
    results = []
    for attempt in _ATTEMPTS:
        collider, dressed = dressing_body.get_collider(has_legs, attempt.layer_thickness)
        state = simulate_cloth(
            rest_shape,
            positions + body.joints[0] - form.body.joints[0],
            FABRIC_PRESETS[sizing.fabric_name],
            collider,
            anchors,
            Pins(pinned, np.full(len(pinned), _PIN_STIFFNESS)),
            _plan_schedule(collider, attempt),
            partial(runtime.report_progress, "Simulating the cloth"),
        )
        cloth = WornCloth(state.positions, mesh.faces, np.ones(mesh.vertex_count), state.anchors)
        counts = count_intersections(cloth, dressed)
        results.append(SimulatedGarment(size_selection, mesh, rest_shape, dressed, state, *counts))
        if state.is_at_rest and results[-1].tangle_ratio <= 1:
            break
    best = min(results, key=lambda entry: (max(entry.tangle_ratio, 1), not entry.state.is_at_rest))
    _check_limb_shift(body, best.body, runtime)
    return best


def _check_limb_shift(captured: Body, dressed: Body, runtime: Runtime) -> None:
    """Notify if the separation of the limbs moved a forearm or a shin far from the capture's."""
    bones = [index for index, name in enumerate(BONE_NAMES) if name.endswith(("_HAND", "_FOOT"))]
    shift = np.linalg.norm(dressed.joints[bones] - captured.joints[bones], axis=1).max()
    if shift > _MAX_LIMB_SHIFT:
        runtime.notify(
            "A limb of the fitted body overlaps the rest of it, and was moved by "
            f"{CENTIMETRES_PER_METRE * shift:.0f} cm to be dressed. Check the cuffs and hems."
        )


def _plan_schedule(collider: Collider, attempt: _Attempt) -> Schedule:
    """Return a schedule whose motion is timed to the longest path of a vertex of `collider`."""
    travel = np.linalg.norm(np.diff(collider.keyframes, axis=0), axis=2).sum(0).max()
    duration = max(float(travel) / _MEAN_LIMB_SPEED, _MIN_MOTION_DURATION)
    return Schedule(
        attempt.slowdown * _RELAX_DURATION, attempt.slowdown * duration, quality=attempt.quality
    )
