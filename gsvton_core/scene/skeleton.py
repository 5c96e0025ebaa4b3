"""3D body joints, and a capsule approximation of the body parts between them."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from .similarity import Similarity


class Joint(IntEnum):
    """Row indices of `Skeleton.joints`. Left and right are anatomical."""

    NOSE = 0
    LEFT_EAR = 1
    RIGHT_EAR = 2
    LEFT_SHOULDER = 3
    RIGHT_SHOULDER = 4
    LEFT_ELBOW = 5
    RIGHT_ELBOW = 6
    LEFT_WRIST = 7
    RIGHT_WRIST = 8
    LEFT_INDEX = 9
    RIGHT_INDEX = 10
    LEFT_HIP = 11
    RIGHT_HIP = 12
    LEFT_KNEE = 13
    RIGHT_KNEE = 14
    LEFT_ANKLE = 15
    RIGHT_ANKLE = 16
    LEFT_FOOT_INDEX = 17
    RIGHT_FOOT_INDEX = 18

    @classmethod
    def get_pair(cls, name: str) -> list[Joint]:
        """Return the left and right joints for a `name` such as "WRIST"."""
        return [cls[f"LEFT_{name}"], cls[f"RIGHT_{name}"]]


class BodyPart(IntEnum):
    HEAD = 0
    TORSO = 1
    UPPER_ARM = 2
    FOREARM = 3
    HAND = 4
    THIGH = 5
    SHIN = 6
    FOOT = 7


ARM_PARTS = BodyPart.UPPER_ARM, BodyPart.FOREARM, BodyPart.HAND

# Each paired part's start and end joints, and its typical adult radius in metres.
_LIMBS = {
    BodyPart.TORSO: ("SHOULDER", "HIP", 0.08),
    BodyPart.UPPER_ARM: ("SHOULDER", "ELBOW", 0.05),
    BodyPart.FOREARM: ("ELBOW", "WRIST", 0.04),
    BodyPart.HAND: ("WRIST", "INDEX", 0.04),
    BodyPart.THIGH: ("HIP", "KNEE", 0.08),
    BodyPart.SHIN: ("KNEE", "ANKLE", 0.055),
    BodyPart.FOOT: ("ANKLE", "FOOT_INDEX", 0.05),
}
_HEAD_RADIUS, _SPINE_RADIUS = 0.1, 0.12  # metres, of the two unpaired capsules
_HEAD_EXTENSION = 0.15  # of the neck-to-ear distance; the head capsule ends this far above the ears


@dataclass(frozen=True, eq=False)
class Bone:
    """A capsule of `radius` around the segment from `start` to `end`, in metres."""

    part: BodyPart
    start: np.ndarray
    end: np.ndarray
    radius: float

    def project_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Project `points` (N, 3) onto the segment.

        Return each point's position along the segment (0 to 1) and distance from the segment, both
        (N,).
        """
        axis = (self.end - self.start).astype(points.dtype)
        offsets = points - self.start.astype(points.dtype)
        axial_fraction = (offsets @ axis / max(float(axis @ axis), 1e-12)).clip(0, 1)
        offsets -= axial_fraction[:, None] * axis
        return axial_fraction, np.sqrt(np.einsum("ij,ij->i", offsets, offsets))


@dataclass(frozen=True, eq=False)
class Skeleton:
    joints: np.ndarray  # (len(Joint), 3)
    seen: np.ndarray  # (len(Joint),); False for a joint that was estimated, not observed

    def __post_init__(self) -> None:
        if self.joints.shape != (len(Joint), 3) or self.seen.shape != (len(Joint),):
            raise ValueError(f"A skeleton has {len(Joint)} joints.")

    def get_joint_pair(self, name: str) -> np.ndarray:
        """Return the positions (2, 3) of the left and right joints called `name`."""
        return self.joints[Joint.get_pair(name)]

    def get_midpoint(self, name: str) -> np.ndarray:
        """Return the midpoint (3,) of the left and right joints called `name`."""
        return self.get_joint_pair(name).mean(0)

    def apply_transform(self, transform: Similarity) -> Skeleton:
        return Skeleton(transform.transform_points(self.joints), self.seen)

    def build_bones(self) -> list[Bone]:
        """Return capsules that approximate the body. The joints must be in metres."""
        ears, neck = self.get_midpoint("EAR"), self.get_midpoint("SHOULDER")
        axial_bones = [
            Bone(BodyPart.HEAD, ears, ears + _HEAD_EXTENSION * (ears - neck), _HEAD_RADIUS),
            Bone(BodyPart.TORSO, neck, self.get_midpoint("HIP"), _SPINE_RADIUS),
        ]
        paired_bones = []
        for part, (start_name, end_name, radius) in _LIMBS.items():
            endpoints = np.stack(
                [self.get_joint_pair(start_name), self.get_joint_pair(end_name)], axis=1
            )
            if part == BodyPart.TORSO:
                # The side capsules are halfway from the spine to the shoulders and hips.
                endpoints = (endpoints + endpoints.mean(0)) / 2
            paired_bones += [Bone(part, start, end, radius) for start, end in endpoints]
        return axial_bones + paired_bones

    def find_nearest_parts(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the nearest `BodyPart` (uint8) and signed capsule distance of each of `points`.

        Both are (N,). Distances are in metres, and negative inside the capsule.
        """
        parts, min_distance = (
            np.zeros(len(points), np.uint8),
            np.full(len(points), np.inf, points.dtype),
        )
        for bone in self.build_bones():
            distance = bone.project_points(points)[1] - bone.radius
            parts[distance < min_distance] = bone.part
            np.minimum(min_distance, distance, out=min_distance)
        return parts, min_distance
