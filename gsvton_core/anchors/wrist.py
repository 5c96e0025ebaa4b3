"""The location of an accessory in a photo. For a ring, the "wrist" is the finger."""

from dataclasses import dataclass

import numpy as np

from ..errors import TryOnError
from ..imaging.image_patch import Patch
from ..imaging.oriented_crop import compute_bounding_box, get_box_pixel_coords
from ..models.hands import Hand
from .limb_contour import LimbContour

# Axial half-length of the band mask, in limb widths.
_HALF_LENGTHS = {"watch": 0.42, "bracelet": 0.2, "ring": 0.4}
_MAX_BAND_LATERAL_COORD = 1.08  # a band extends slightly beyond the limb's edges
# Half-size of the mask's box, in limb widths. The larger also contains an old accessory.
_BOX_RADIUS, _BOX_RADIUS_WITH_OLD_ACCESSORY = 0.9, 1.8
LIMB_ASPECTS = {"watch": 46 / 60, "bracelet": 46 / 60, "ring": 0.92}  # thickness over width
# Degrees of roll, as measured and as used. The landmarks of a flat hand are tilted by up to 12.
_MEASURED_ROLLS, _USED_ROLLS = (0, 12, 60, 120, 168, 180), (0, 0, 55, 125, 180, 180)


@dataclass(frozen=True, eq=False)
class Wrist:
    """A measured limb and its masks, in the pixel coordinates of one photo."""

    kind: str
    shape: tuple[int, int]  # the photo's height and width
    limb: LimbContour  # centred on the accessory, with its axis away from the fingertips
    width_mm: float  # the limb's real width, projected onto the image plane
    mask: Patch  # the region of the new accessory and any old one
    side: str = "left"
    hand: Hand | None = None
    old_accessory_mask: Patch | None = None
    sleeve_mask: Patch | None = None  # occludes the new accessory

    @property
    def centre(self) -> np.ndarray:
        return self.limb.origin

    @property
    def direction(self) -> np.ndarray:
        """The unit vector (x, y) toward the fingertips."""
        return -self.limb.axis

    @property
    def width(self) -> float:
        """The limb's width at the accessory's centre, in pixels."""
        return self.limb.interpolate_width(0)

    @property
    def visible_hand_side(self) -> str:
        """The side of the hand that faces the camera: "back", "palm" or "unknown"."""
        if self.hand is None:
            return "unknown"
        return "back" if self.hand.facing_cosine >= 0 else "palm"

    @property
    def crown_direction(self) -> np.ndarray:
        """The (2,) unit vector from the dial's centre to its crown: `direction` or its negative.

        A watch's crown points toward a left hand and away from a right hand.
        """
        return -self.direction if self.kind == "watch" and self.side == "right" else self.direction

    def estimate_roll(self, lateral_axis: np.ndarray) -> float:
        """Return the angle about the limb from the camera to the back of the hand, in radians.

        It is positive toward the image direction `lateral_axis`, and 0 without a hand.
        """
        if self.hand is None:
            return 0.0
        roll = np.arctan2(self.hand.dorsal_normal[:2] @ lateral_axis, self.hand.facing_cosine)
        degrees = np.interp(abs(np.degrees(roll)), _MEASURED_ROLLS, _USED_ROLLS)
        return float(np.copysign(np.radians(degrees), roll))

    def check_image_size(self, shape: tuple[int, ...], name: str) -> None:
        """Raise `TryOnError` unless the input `name`, of `shape`, has the photo's size."""
        if shape[:2] != self.shape:
            raise TryOnError(
                f"'{name}' is {shape[1]} x {shape[0]}, but the wrist was found in "
                f"a photo of {self.shape[1]} x {self.shape[0]}. Use the same photo for both."
            )

    def format_summary(self) -> str:
        """Return one line with the hand, centre, width and direction."""
        (x, y), (direction_x, direction_y) = self.centre, self.direction
        hand_description = (
            "" if self.hand is None else f"{self.side} hand, {self.visible_hand_side} side; "
        )
        return (
            f"{hand_description}centre {x:.0f}, {y:.0f}; {self.width:.0f} pixels wide; pointing "
            f"{np.degrees(np.arctan2(direction_x, -direction_y)):.0f} degrees clockwise of up"
        )


def compute_band_mask(
    limb: LimbContour, kind: str, shape: tuple[int, ...], old_accessory_mask: Patch | None
) -> Patch:
    """Return a binary float32 mask of a default-sized `kind` and of any `old_accessory_mask`."""
    width = limb.interpolate_width(0)
    box = compute_bounding_box(
        limb.origin,
        shape,
        _BOX_RADIUS_WITH_OLD_ACCESSORY * width if old_accessory_mask else _BOX_RADIUS * width,
    )
    axial, lateral = limb.to_limb_coords(get_box_pixel_coords(box))
    band = (np.abs(axial) < _HALF_LENGTHS[kind] * width) & (
        np.abs(lateral) < _MAX_BAND_LATERAL_COORD
    )
    return Patch(
        box,
        (band | (old_accessory_mask.extract_box(box) > 0) if old_accessory_mask else band).astype(
            np.float32
        ),
    )
