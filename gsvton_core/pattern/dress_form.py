"""The dimensions to which a pattern is drafted: a standing body, with what it keeps on.

Lengths are in centimetres. A level is a y coordinate of the standing body, so it grows downwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from ..body.measurement import CENTIMETRES_PER_METRE
from ..garment.standard_sizes import Stature
from ..scene.body import ARM_REGIONS, BONE_NAMES, Body, BodyRegion, compute_vertex_normals

_SECTION_SPACING = 2.0  # between the levels that are measured
_SLAB_HALF_HEIGHT = 1.6  # about half of the body mesh's longest edge
_MIDLINE_TOLERANCE = 0.05  # the rest pose is symmetric
_SHOULDER_TIP_OFFSET = 0.5  # outwards from the shoulder joint
_NECK_BASE_OFFSET = 1.2  # outwards from the side of the neck, to where the shoulder begins
_RIDGE_WINDOW = 1.0  # half width of the strip in which the top of the shoulder is found
WAIST_FRACTION = 0.6  # of the way from the neck to the crotch
_CLOSED_STANCE_RATIO = 0.8  # ankle spacing over hip joint spacing
_MAX_STRIDE_RATIO = (
    1.4  # a pose widens a skirt by at most this factor; beyond it the cloth rides up
)
_RIDGE_POINT_COUNT, _ARM_SAMPLE_COUNT = 4, 12
_HIP_HEIGHT = 6.0  # above the crotch
_CHEST_DROP = 5.0  # below the armpit, where sections are clear of the arm's muscles
_ARM_GRADE_RATIO = 0.3  # the change of the biceps' girth over that of the chest's
_PROFILE_HALF_WIDTH, _PROFILE_STEP = 3.0, 3.0  # of the strip from the neck down to the waist


@dataclass(frozen=True, eq=False)
class Sections:
    """The convex hulls of horizontal sections, which is how a tape or a garment meets a body."""

    levels: np.ndarray  # (K,), increasing
    girths: np.ndarray  # (K,)
    centres: np.ndarray  # (K,) complex, x + iz
    half_sizes: np.ndarray  # (K,) complex: half the width, and half the depth

    def get_girths(self, levels: np.ndarray | float) -> np.ndarray:
        return np.interp(levels, self.levels, self.girths)

    def get_max_girth(self, first_level: float, last_level: float) -> float:
        return float(self.get_girths(np.linspace(first_level, last_level)).max())


@dataclass(frozen=True, eq=False)
class DressForm:
    """Limbs are those on the side of positive x; the other side is their mirror image."""

    body: Body  # standing, in metres
    surface: np.ndarray  # (V, 3): its vertices, moved out by the clearances
    trunk: Sections  # round both legs below the crotch
    leg: Sections
    min_skirt_girths: np.ndarray  # at `trunk.levels`, with room for the captured stride
    ridge: np.ndarray  # x + iy along the top of the shoulder, from the neck to its tip
    armpit_level: float
    crotch_level: float
    ankle_level: float
    arm_joints: np.ndarray  # (3, 3): shoulder, elbow and wrist
    arm_girths: np.ndarray  # evenly spaced from the shoulder joint to the wrist

    @property
    def neck(self) -> complex:
        return complex(self.ridge[0])

    @property
    def shoulder(self) -> complex:
        return complex(self.ridge[-1])

    @property
    def torso_length(self) -> float:
        return self.crotch_level - self.neck.imag

    @property
    def stature(self) -> Stature:
        return Stature(self.torso_length, self.ankle_level - self.waist_level)

    @property
    def waist_level(self) -> float:
        return self.neck.imag + WAIST_FRACTION * self.torso_length

    @property
    def chest_level(self) -> float:
        return self.armpit_level + _CHEST_DROP

    @property
    def hip_level(self) -> float:
        return self.crotch_level - _HIP_HEIGHT

    @property
    def chest_girth(self) -> float:
        return self.trunk.get_max_girth(self.chest_level, self.waist_level)

    @property
    def arm_length(self) -> float:
        return float(np.linalg.norm(np.diff(self.arm_joints, axis=0), axis=1).sum())

    def offset_girths(self, levels: Sequence[float], offsets: Sequence[float]) -> "DressForm":
        """Return a form for drafting, with `offsets` added to the girths at `levels`.

        The first level is the chest's, with which the arms grow. `body` and `surface` are kept.
        """
        trunk_offsets = np.interp(self.trunk.levels, levels, offsets)
        arm_ratio = 1 + _ARM_GRADE_RATIO * max(offsets[0], 0) / self.arm_girths.max()
        return replace(
            self,
            trunk=replace(self.trunk, girths=self.trunk.girths + trunk_offsets),
            min_skirt_girths=self.min_skirt_girths + trunk_offsets,
            arm_girths=arm_ratio * self.arm_girths,
        )

    def measure_yoke_slack(self, side_sign: int) -> float:
        """Return how much longer than its drop a strip is that hangs from the neck to the waist.

        `side_sign` is 1 for a strip over the chest, and -1 for one over the back.
        """
        x, y, z = self.surface[self.body.regions != BodyRegion.HEAD].T
        is_strip = np.abs(np.abs(x) - self.neck.real - _PROFILE_HALF_WIDTH) < _PROFILE_HALF_WIDTH
        y, z = y[is_strip], side_sign * z[is_strip]
        levels = np.arange(y.min(), self.waist_level, _PROFILE_STEP)
        depths = [z[y <= level].min() for level in levels]
        return float((np.hypot(np.diff(depths), _PROFILE_STEP) - _PROFILE_STEP).sum())

    def get_arm_girths(self, distances: np.ndarray | float) -> np.ndarray:
        """Return the girths at `distances` down the arm from the shoulder joint."""
        samples = np.linspace(0, self.arm_length, len(self.arm_girths))
        return np.interp(distances, samples, self.arm_girths)


def measure_dress_form(body: Body, clearances: np.ndarray, has_legs_apart: bool) -> DressForm:
    """Return the form of `body` with `clearances` (V,), in metres, added along its normals."""
    standing = _pose_standing(body, has_legs_apart)
    surface, posed_surface = (_offset_surface(entry, clearances) for entry in (standing, body))
    joints = dict(zip(BONE_NAMES, CENTIMETRES_PER_METRE * standing.joints, strict=True))
    regions, (x, y, _) = body.regions, surface.T
    is_midline = np.abs(CENTIMETRES_PER_METRE * body.rest_vertices[:, 0]) < _MIDLINE_TOLERANCE
    crotch_level = float(CENTIMETRES_PER_METRE * standing.vertices[is_midline, 1].max())
    face_regions = regions[body.faces]
    is_armhole = (face_regions == BodyRegion.TORSO).any(1)
    is_armhole &= (face_regions == BodyRegion.UPPER_ARM).any(1)
    armpit_level = float(y[body.faces[is_armhole]].max())
    ankle_level = float(joints["LEFT_FOOT"][1])

    def find_ridge_point(ridge_x: float) -> complex:
        is_near = (np.abs(np.abs(x) - ridge_x) < _RIDGE_WINDOW) & (regions != BodyRegion.HEAD)
        return complex(ridge_x, y[is_near].min())

    is_neck = (regions == BodyRegion.NECK) & (y < joints["NECK"][1])
    neck_x = float(np.quantile(np.abs(x[is_neck]), 0.95)) + _NECK_BASE_OFFSET + _RIDGE_WINDOW
    is_trunk = np.isin(regions, (BodyRegion.TORSO, BodyRegion.THIGH, BodyRegion.SHIN))
    levels = np.arange(armpit_level, ankle_level, _SECTION_SPACING)
    trunk = _measure_sections(surface[is_trunk], y[is_trunk], levels)
    # The posed sections keep the standing body's levels, so that a bent leg is measured whole.
    stride = _measure_sections(posed_surface[is_trunk], y[is_trunk], levels).girths
    stride_ratios = (stride / trunk.girths).clip(1, _MAX_STRIDE_RATIO)
    is_leg = is_trunk & (x > 0)
    arm_joints = np.array([joints[f"LEFT_{name}"] for name in ("UPPER_ARM", "FOREARM", "HAND")])
    arm_points = surface[np.isin(regions, ARM_REGIONS[:2])]
    arm_points[:, 0] = np.abs(arm_points[:, 0])
    ridge_xs = np.linspace(neck_x, arm_joints[0, 0] + _SHOULDER_TIP_OFFSET, _RIDGE_POINT_COUNT)
    return DressForm(
        standing,
        surface,
        trunk,
        _measure_sections(surface[is_leg], y[is_leg], levels),
        trunk.girths * np.where(levels > crotch_level, stride_ratios, 1),
        np.array([find_ridge_point(ridge_x) for ridge_x in ridge_xs]),
        armpit_level,
        crotch_level,
        ankle_level,
        arm_joints,
        _measure_arm_girths(arm_points, arm_joints),
    )


def _pose_standing(body: Body, has_legs_apart: bool) -> Body:
    """Return `body` in its rest pose, with the legs together unless `has_legs_apart`."""
    rotations = np.tile(np.eye(3), (len(BONE_NAMES), 1, 1))
    for side in () if has_legs_apart else ("LEFT", "RIGHT"):
        hip_index, ankle_index = (BONE_NAMES.index(f"{side}_{name}") for name in ("THIGH", "FOOT"))
        hip, ankle = body.rest_joints[[hip_index, ankle_index]]
        angle = (ankle[0] - _CLOSED_STANCE_RATIO * hip[0]) / (ankle[1] - hip[1])
        rotations[hip_index] = Rotation.from_rotvec([0, 0, angle]).as_matrix()
    return body.apply_pose(rotations, body.rest_joints[0])


def _offset_surface(body: Body, clearances: np.ndarray) -> np.ndarray:
    normals = compute_vertex_normals(body.vertices, body.faces)
    return CENTIMETRES_PER_METRE * (body.vertices + clearances[:, None] * normals)


def _measure_sections(points: np.ndarray, point_levels: np.ndarray, levels: np.ndarray) -> Sections:
    """Return the sections of `points` (N, 3), grouped by the nearness of `point_levels` (N,)."""
    girths, bounds = [], []
    for level in levels:
        distances = np.abs(point_levels - level)
        section = points[distances < distances.min() + _SLAB_HALF_HEIGHT, ::2]
        girths.append(ConvexHull(section, qhull_options="QJ").area)
        bounds.append(np.array([section.min(0), section.max(0)]) @ (1, 1j))
    low, high = ndimage.gaussian_filter1d(np.transpose(bounds), 1, mode="nearest")
    # A slab that misses a ring of the mesh is too small, never too large.
    smooth_girths = ndimage.gaussian_filter1d(ndimage.grey_closing(girths, 3), 1, mode="nearest")
    return Sections(levels, smooth_girths, (low + high) / 2, (high - low) / 2)


def _measure_arm_girths(points: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """Return `DressForm.arm_girths`, from the mean distance of `points` (N, 3) to the bones."""
    bones = np.diff(joints, axis=0)
    lengths = np.linalg.norm(bones, axis=1)
    offsets = points[:, None] - joints[:2]
    fractions = (np.vecdot(offsets, bones) / lengths**2).clip(0, 1)
    radii = np.linalg.norm(offsets - fractions[..., None] * bones, axis=-1)
    distances = np.choose(radii.argmin(1), (fractions * lengths + (0, lengths[0])).T)
    samples, spacing = np.linspace(0, lengths.sum(), _ARM_SAMPLE_COUNT, retstep=True)
    weights = np.exp(-np.square(2 * (distances - samples[:, None]) / spacing))
    return 2 * np.pi * (weights @ radii.min(1)) / weights.sum(1)
