"""The state of a running simulation, and the order of the kernels in one frame."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from operator import call

import numpy as np

from ..render.cpu.jit import get_thread_count, run_jobs
from ..render.cpu.simd import LANE_COUNT
from .bending import build_bending, select_bending_interval
from .body_contacts import (
    BodyPose,
    allocate_contacts,
    build_topology,
    search_foreign_parts,
    update_body_contacts,
)
from .collider import Collider
from .fabric import GRAVITY, Fabric
from .integration import Particles, StepParameters, run_substeps
from .membrane import build_membrane
from .mesh import ClothMesh
from .motion import build_motion, interpolate_keyframes
from .pins import Pins, PinTargets, compute_pin_lines
from .schedule import Frame, Schedule
from .self_contacts import allocate_self_contacts, update_self_contacts
from .self_search import build_cloth_topology, search_layers, take_snapshot
from .vectors import pack_rows

_Job = Callable[[], None]

_MIN_MASS_RATIO = 0.5  # of the median; the stiffness that one substep reaches scales with the mass
_FRAMES_PER_LAYER_SEARCH = 2  # layers at 0.5 m/s approach by 5 mm between searches
_FRAMES_PER_PART_SEARCH = 6  # a limb at 1 m/s travels 3 cm between searches
_SETTLE_SEARCH_FACTOR = 2  # multiplies both intervals once the collider has stopped
_MIN_BLOCKS_PER_JOB = 64  # a smaller job does not offset the cost of dispatching it
_MIN_SEPARATION_RATIO = 0.45  # of the median edge; edges of closer layers cross between vertices
_MAX_SEPARATION_RATIO = 0.6  # of the median edge; a larger separation would act within one layer
_MAX_SELF_ACCELERATION = 2000.0  # m/s^2; one contact can carry the weight of 200 vertices


def _sort_spatially(points: np.ndarray) -> np.ndarray:
    """Return the order of `points` (N, D) in a k-d tree whose leaves are whole SIMD blocks."""
    order = np.arange(len(points))
    ranges = [(0, len(points))]
    while ranges:
        start, stop = ranges.pop()
        if stop - start > LANE_COUNT:
            members = points[order[start:stop]]
            keys = members[:, np.ptp(members, axis=0).argmax()]
            order[start:stop] = order[start:stop][np.argsort(keys, kind="stable")]
            middle = start + math.ceil((stop - start) / (2 * LANE_COUNT)) * LANE_COUNT
            ranges += [(start, middle), (middle, stop)]
    return order


class Simulation:
    """The solver's arrays, with the vertices sorted spatially and padded to whole blocks."""

    def __init__(
        self,
        mesh: ClothMesh,
        positions: np.ndarray,
        fabric: Fabric,
        collider: Collider,
        anchors: np.ndarray,
        pins: Pins,
        schedule: Schedule,
    ) -> None:
        self.fabric, self.substep_duration = fabric, schedule.substep_duration
        vertex_count = len(positions)
        order = _sort_spatially(np.column_stack([positions, collider.part_ids[anchors]]))
        self.ranks = np.argsort(order)
        order = np.pad(order, (0, LANE_COUNT - vertex_count % LANE_COUNT), "edge")
        mesh = replace(mesh, faces=self.ranks[mesh.faces])
        origin = positions.mean(axis=0, dtype=np.float64)
        points = positions[order] - origin

        corner_areas = np.abs(mesh.compute_signed_areas()).repeat(3) / 3
        areas = np.bincount(mesh.faces.ravel(), corner_areas, vertex_count)
        areas = np.maximum(areas, _MIN_MASS_RATIO * np.median(areas[areas > 0]))
        inverse_masses = np.pad(1 / (fabric.areal_density * areas), (0, len(order) - vertex_count))
        blocks = points.reshape(-1, LANE_COUNT, 3).transpose(0, 2, 1)
        self.particles = Particles(
            pack_rows(points, inverse_masses), np.ascontiguousarray(blocks, np.float32)
        )
        self.membrane = build_membrane(mesh, fabric, self.substep_duration, len(order) - 1)
        rest_edges = mesh.rest_corners - np.roll(mesh.rest_corners, 1, axis=1)
        edge_length = float(np.median(np.linalg.norm(rest_edges, axis=2)))
        self.bending_interval = select_bending_interval(fabric, edge_length, self.substep_duration)
        self.bending = build_bending(
            mesh, fabric, self.substep_duration, self.bending_interval, inverse_masses
        )

        ratio = np.clip(
            fabric.thickness / edge_length, _MIN_SEPARATION_RATIO, _MAX_SEPARATION_RATIO
        )
        self.cloth_topology = build_cloth_topology(mesh.faces, len(order), edge_length)
        self.self_contacts = allocate_self_contacts(len(blocks), float(ratio * edge_length))
        job_count = max(1, min(get_thread_count(), len(blocks) // _MIN_BLOCKS_PER_JOB))
        limits = [len(blocks) * index // job_count for index in range(job_count + 1)]
        self.block_ranges = list(pairwise(limits))

        self.motion = build_motion(collider, anchors, origin)
        self.topology = build_topology(collider)
        self.contacts = allocate_contacts(anchors[order])
        self.pin_vertices = self.ranks[pins.indices].astype(np.int32)
        self.pin_gains = (pins.stiffness**2 / schedule.quality**2).clip(0, 1).astype(np.float32)
        self.pin_lines = compute_pin_lines(
            points[self.pin_vertices], anchors[pins.indices], self.motion, self.topology.fans
        )

    def _split_kernel(self, kernel: Callable[..., None], *arguments: object) -> list[_Job]:
        """Return jobs that together call `kernel(start, stop, *arguments)` on every block."""
        return [partial(kernel, *block_range, *arguments) for block_range in self.block_ranges]

    def advance_frame(self, frame_index: int, frame: Frame) -> None:
        """Update the contacts, then run the substeps while other threads search for new ones."""
        positions, fans = self.particles.positions, self.cloth_topology.fans
        pose = BodyPose(
            interpolate_keyframes(self.motion.surfaces, frame.start_pose),
            interpolate_keyframes(self.motion.surfaces, frame.end_pose),
            interpolate_keyframes(self.motion.normals, frame.start_pose),
        )
        run_jobs(
            call,
            self._split_kernel(update_body_contacts, positions, pose, self.topology, self.contacts),
        )
        run_jobs(
            call,
            self._split_kernel(update_self_contacts, positions, fans, self.self_contacts),
        )
        pins = PinTargets(
            self.pin_vertices,
            self.pin_gains,
            interpolate_keyframes(self.pin_lines, frame.start_pose),
            interpolate_keyframes(self.pin_lines, frame.end_pose),
        )
        parameters = StepParameters(
            fall=0.0 if frame.is_relaxing else GRAVITY * self.substep_duration**2,
            retention=math.exp(-frame.drag * self.substep_duration),
            friction=0.0 if frame.is_relaxing else float(self.fabric.friction),
            softening=frame.softening,
            max_self_correction=_MAX_SELF_ACCELERATION * self.substep_duration**2,
            bending_interval=self.bending_interval,
        )
        jobs: list[_Job] = [
            partial(
                run_substeps,
                self.particles,
                self.membrane,
                self.bending,
                pins,
                self.contacts.planes,
                self.self_contacts,
                parameters,
            )
        ]
        factor = _SETTLE_SEARCH_FACTOR if frame.is_settling else 1
        if frame_index % (factor * _FRAMES_PER_LAYER_SEARCH) == 0:
            snapshot = take_snapshot(positions, fans)
            jobs += self._split_kernel(
                search_layers, snapshot, self.cloth_topology, self.self_contacts.nearest
            )
        if frame_index % (factor * _FRAMES_PER_PART_SEARCH) == 1:
            jobs += self._split_kernel(
                search_foreign_parts, positions.copy(), pose.surface, self.topology, self.contacts
            )
        run_jobs(call, jobs)

    def get_positions(self) -> np.ndarray:
        """Return the positions (V, 3) in the caller's order and coordinates."""
        points = self.particles.positions[self.ranks, :3].astype(np.float64)
        return (
            np.einsum("ij,vj->vi", self.motion.final_rotation, points)
            + self.motion.final_translation
        )

    def get_anchors(self) -> np.ndarray:
        return self.contacts.home.corners[:, 0].ravel()[self.ranks].astype(np.int64)
