"""A prepared person: the input and output of every edit."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum, StrEnum
from typing import Any

import numpy as np

from .body import Body
from .camera import Camera
from .coverage import Coverage
from .orbit import build_orbit_cameras
from .similarity import Similarity
from .skeleton import Skeleton
from .splat import Splat
from .views import Views, compute_digest

_EDIT_ID_HEX_DIGITS = 15  # the most that fit in an int64
_SAMPLE_COUNT = 30_000  # positions; enough for a stable bounding volume
# Metres from the skeleton: nearer is the person, clothes included, and further is background.
_MAX_PERSON_DISTANCE = 0.2
_MIN_BACKGROUND_DISTANCE = 0.6
_MIN_BACKGROUND_FRACTION = 0.01  # of the Gaussians; fewer are floaters


class Label(IntEnum):
    """What a Gaussian is part of. The values are stored in the cache."""

    OTHER = 0  # the background
    UPPER = 1  # every layer, with its cuffs, collar and tie
    LOWER = 2
    SKIN = 3  # bare skin that a garment may cover: neck, torso, arms and legs
    HAIR = 4  # or headwear
    SHOES = 5  # with socks, or bare feet
    OBJECT = 6  # held or worn, such as a bag or a watch
    FACE = 7
    HANDS = 8


GARMENT_LABELS = Label.UPPER, Label.LOWER
SKIN_LABELS = Label.SKIN, Label.FACE, Label.HANDS
# Excluded from the region that a 2D editor may change.
PROTECTED_LABELS = Label.HAIR, Label.SHOES, Label.OBJECT, Label.FACE, Label.HANDS
CATEGORY_LABELS = {
    "upper": (Label.UPPER,),
    "lower": (Label.LOWER,),
    "dress": GARMENT_LABELS,
}


class ScaleSource(StrEnum):
    """What a subject's real size was derived from. The values are written to report.json."""

    GIVEN_HEIGHT = "the given height"
    CAPTURE_UNITS = "the capture's own units, taken as metres"
    AVERAGE_ADULT = "the size of an average adult"


@dataclass(frozen=True)
class RealScale:
    """The scaling from the nominal upright frame, where all torsos have one length, to metres."""

    factor: float = 1.0
    source: ScaleSource = ScaleSource.AVERAGE_ADULT


@dataclass(frozen=True, eq=False)
class Provenance:
    """The origin of each Gaussian of an edited subject."""

    edit_ids: np.ndarray  # (N,) int64: the edit that added it, or 0 if it was captured
    is_accessory: np.ndarray  # (N,) bool

    @staticmethod
    def from_edit(added: Splat, is_accessory: np.ndarray | bool = False) -> Provenance:
        """Return the provenance of `added`, the Gaussians that one edit added.

        The id is derived from `added.positions`. A counter would give the same id to different
        edits of one subject, which are compared with each other.
        """
        edit_id = 1 + int(compute_digest(added.positions.numpy())[:_EDIT_ID_HEX_DIGITS], 16)
        return Provenance(np.full(len(added), edit_id, np.int64), np.full(len(added), is_accessory))

    def select(self, mask: np.ndarray) -> Provenance:
        return Provenance(self.edit_ids[mask], self.is_accessory[mask])

    def concatenate(self, other: Provenance) -> Provenance:
        return Provenance(
            np.concatenate([self.edit_ids, other.edit_ids]),
            np.concatenate([self.is_accessory, other.is_accessory]),
        )


@dataclass(frozen=True, eq=False)
class Subject:
    """A labelled splat of one person. Splat, skeleton and views are in the upright frame."""

    splat: Splat
    labels: np.ndarray  # one `Label` per Gaussian, as uint8
    skeleton: Skeleton
    views: Views
    to_upright: Similarity  # from the capture's original coordinates
    provenance: Provenance | None = None  # None until the first edit
    body: Body | None = None  # None until it is fitted
    real_scale: RealScale = field(default_factory=RealScale)  # `to_upright` includes it
    # Values that later layers derive from this subject, by type. It is not a constructor argument,
    # so every edited copy starts with none.
    _derived: dict[type, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.labels.shape != (len(self.splat),) or self.labels.dtype != np.uint8:
            raise ValueError("labels must be uint8, with one value per Gaussian.")
        if self.provenance and len(self.provenance.edit_ids) != len(self.splat):
            raise ValueError("provenance must have one row per Gaussian.")

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, without derived values, which the receiver can compute."""
        return vars(self) | {"_derived": {}}

    def get_or_compute[T](self, value_type: type[T], compute: Callable[[], T]) -> T:
        """Return this subject's `value_type` instance, calling `compute` on first use only.

        The result of `compute` must depend on nothing but the subject.
        """
        if value_type not in self._derived:
            self._derived[value_type] = compute()
        return self._derived[value_type]

    @property
    def is_edited(self) -> bool:
        """Whether the subject has been edited, and so differs from the capture's photos."""
        return self.provenance is not None

    @property
    def garment_labels(self) -> np.ndarray:
        """The labels (N,), with `Label.OTHER` for everything that is not a garment."""
        return np.where(np.isin(self.labels, GARMENT_LABELS), self.labels, np.uint8(Label.OTHER))

    @property
    def accessory_mask(self) -> np.ndarray:
        """(N,) bool: the Gaussians of the accessories that edits added."""
        return self._get_provenance().is_accessory

    def find_added_gaussians(self, other: Subject) -> np.ndarray:
        """Return an (N,) bool mask of the Gaussians from edits that `other` does not contain."""
        edit_ids = self._get_provenance().edit_ids
        return (edit_ids != 0) & ~np.isin(edit_ids, other._get_provenance().edit_ids)

    def _get_provenance(self) -> Provenance:
        count = len(self.splat)
        return self.provenance or Provenance(np.zeros(count, np.int64), np.zeros(count, bool))

    def select_gaussians(self, mask: np.ndarray) -> Subject:
        """Return a subject with only the Gaussians in the (N,) bool `mask`."""
        provenance = self.provenance and self.provenance.select(mask)
        splat, labels = self.splat.select(mask), self.labels[mask]
        return replace(self, splat=splat, labels=labels, provenance=provenance)

    def replace_gaussians(
        self,
        removed_mask: np.ndarray,
        added: Splat,
        labels: np.ndarray,
        is_accessory: np.ndarray | bool = False,
    ) -> Subject:
        """Return a subject with `added` in place of the Gaussians in the (N,) bool `removed_mask`.

        The remaining Gaussians come first, bit-identical and in the original order. `labels`
        (uint8) and `is_accessory` describe `added`.
        """
        splat = self.splat.select(~removed_mask).concatenate(added)
        labels = np.concatenate([self.labels[~removed_mask], labels])
        provenance = self._get_provenance().select(~removed_mask)
        provenance = provenance.concatenate(Provenance.from_edit(added, is_accessory))
        return replace(self, splat=splat, labels=labels, provenance=provenance)

    def apply_scale(self, real_scale: RealScale) -> Subject:
        """Return the subject scaled about the origin, so that it has `real_scale`."""
        transform = Similarity.from_scale(real_scale.factor / self.real_scale.factor)
        return replace(
            self,
            splat=self.splat.apply_transform(transform),
            skeleton=self.skeleton.apply_transform(transform),
            views=self.views.apply_transform(transform),
            to_upright=transform.compose(self.to_upright),
            body=self.body and self.body.apply_transform(transform),
            real_scale=real_scale,
        )

    @property
    def to_nominal(self) -> Similarity:
        """The transform from the capture's coordinates to the upright frame before `real_scale`."""
        return Similarity.from_scale(1 / self.real_scale.factor).compose(self.to_upright)

    def get_splat_in_capture_frame(self) -> Splat:
        """Return the splat in the capture's original coordinates."""
        return self.splat.apply_transform(self.to_upright.compute_inverse())

    @property
    def coverage(self) -> Coverage:
        """The angles and distance around the hips that the capture's cameras span."""
        return Coverage.from_cameras(
            [view.camera for view in self.views], self.skeleton.get_midpoint("HIP")
        )

    def create_orbit_cameras(
        self,
        points: np.ndarray,
        angles: Iterable[tuple[float, float]],
        width: int,
        height: int,
        zoom: float = 1.0,
    ) -> list[Camera]:
        """Return a camera that frames `points` (N, 3) per (yaw, pitch) in `angles`, in degrees.

        If the splat has a background, the cameras are no further away than the capture's, so that
        no camera is outside the room's walls.
        """
        distances = self._compute_skeleton_distances(self._sample_positions())
        has_background = (distances > _MIN_BACKGROUND_DISTANCE).mean() > _MIN_BACKGROUND_FRACTION
        max_distance = self.coverage.distance if has_background else np.inf
        return build_orbit_cameras(points, angles, width, height, zoom, max_distance)

    def _sample_positions(self) -> np.ndarray:
        return self.splat.positions.numpy()[:: max(1, len(self.splat) // _SAMPLE_COUNT)]

    def _compute_skeleton_distances(self, points: np.ndarray) -> np.ndarray:
        return self.skeleton.find_nearest_parts(points)[1]

    def sample_person_points(self) -> np.ndarray:
        """Return an (M, 3) sample of the person's positions, without background, for framing."""
        points = self._sample_positions()
        return points[self._compute_skeleton_distances(points) < _MAX_PERSON_DISTANCE]
