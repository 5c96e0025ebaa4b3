"""The substeps of one frame: Verlet integration, then one projection of every constraint."""

from typing import NamedTuple

import numpy as np

from ..render.cpu.jit import compile_inline, compile_kernel
from ..render.cpu.simd import Lanes, select_lanes
from .batches import Batches
from .bending import solve_bending
from .body_contacts import (
    BODY_DISPLACEMENT,
    FOREIGN_PLANE,
    HOME_PLANE,
    PLANE_ADVANCE,
    PLANE_OFFSET,
)
from .membrane import solve_membrane
from .pins import PinTargets, solve_pins
from .schedule import SUBSTEPS_PER_FRAME
from .self_contacts import SelfContacts, solve_self_contacts
from .vectors import (
    Vectors,
    add_scaled,
    compute_length,
    dot,
    load_field,
    load_rows,
    load_vectors,
    maximum,
    minimum,
    store_rows,
    store_vectors,
    subtract,
)

_MAX_DISPLACEMENT = 0.0008  # m per substep relative to the body, so that contacts stay valid


class Particles(NamedTuple):
    positions: np.ndarray  # (16 B, 4) float32: position and inverse mass, which is 0 for padding
    previous_positions: np.ndarray  # (B, 3, 16) float32, one substep earlier


class StepParameters(NamedTuple):
    fall: float  # m; gravity times the squared substep duration
    retention: float  # the fraction of the velocity relative to the body that a substep keeps
    friction: float
    softening: float  # see `solve_membrane`
    max_self_correction: float  # m per substep
    bending_interval: int  # substeps per projection of the bending constraints


@compile_inline
def _project_on_plane(
    points: Vectors, planes: np.ndarray, block: int, field: int, substep: int
) -> tuple[Vectors, Vectors, Lanes]:
    """Return `points` moved outside the plane, the plane's normal, and the distance moved."""
    normal = load_vectors(planes, block, field)
    offset = load_field(planes, block, field + PLANE_OFFSET)
    offset += load_field(planes, block, field + PLANE_ADVANCE) * substep
    depth = maximum(offset - dot(normal, points), 0.0)
    return add_scaled(points, normal, depth), normal, depth


@compile_kernel
def _advance_particles(
    start: int,
    stop: int,
    particles: Particles,
    planes: np.ndarray,
    parameters: StepParameters,
    substep: int,
) -> None:
    """End `substep` with the body contacts, and predict the next. Substep 0 only predicts."""
    positions, previous_positions = particles
    for block in range(start, stop):
        points, inverse_mass = load_rows(positions, block)
        previous = load_vectors(previous_positions, block, 0)
        body_displacement = load_vectors(planes, block, BODY_DISPLACEMENT)
        if substep > 0:
            points, _, _ = _project_on_plane(points, planes, block, FOREIGN_PLANE, substep)
            points, normal, depth = _project_on_plane(points, planes, block, HOME_PLANE, substep)
            slip = subtract(body_displacement, subtract(points, previous))
            slip = add_scaled(slip, normal, 0.0 - dot(slip, normal))
            grip = minimum(parameters.friction * depth / compute_length(slip), 1.0)
            points = add_scaled(points, slip, grip)
        if substep < SUBSTEPS_PER_FRAME:
            store_vectors(previous_positions, block, 0, points)
            relative = subtract(subtract(points, previous), body_displacement)
            retention = minimum(_MAX_DISPLACEMENT / compute_length(relative), parameters.retention)
            x, y, z = add_scaled(body_displacement, relative, retention)
            is_moving = select_lanes(inverse_mass > 0.0, 1.0, 0.0)
            points = add_scaled(points, (x, y + parameters.fall, z), is_moving)
        store_rows(positions, block, points, inverse_mass)


@compile_kernel
def run_substeps(
    particles: Particles,
    membrane: Batches,
    bending: Batches,
    pins: PinTargets,
    planes: np.ndarray,
    self_contacts: SelfContacts,
    parameters: StepParameters,
) -> None:
    """Advance `particles` by one frame."""
    positions, first = particles.positions, np.intp(0)
    for substep in range(SUBSTEPS_PER_FRAME + 1):
        if substep > 0:
            if substep % parameters.bending_interval == 0:
                solve_bending(first, len(bending.vertices), positions, bending)
            solve_membrane(first, len(membrane.vertices), positions, membrane, parameters.softening)
            solve_self_contacts(
                positions,
                particles.previous_positions,
                self_contacts,
                parameters.max_self_correction,
                parameters.friction,
            )
            solve_pins(positions, pins, substep / SUBSTEPS_PER_FRAME)
        _advance_particles(first, len(planes), particles, planes, parameters, substep)
