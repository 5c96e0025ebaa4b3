"""The settings of accessory placement, compositing and GMM training. Importable without torch."""

from dataclasses import dataclass

from ..setting import SEED_BOUNDS, Setting, declare_field, get_settings

ACCESSORY_KINDS = "watch", "bracelet", "ring"
PORTRAIT_KINDS = "necklace", "earrings"  # worn on the neck or the ears, not on a hand
HAND_CHOICES = "any", "left", "right"
FINGER_CHOICES = "ring", "middle", "index", "little", "thumb"
PLACEMENT_RULES = "measured", "paper"
DEFAULT_WATCH_WIDTH_MM = 40.0  # the default case width


@dataclass(frozen=True)
class Placement:
    kind: str = declare_field(
        "watch",
        "Selects the kind of accessory that the product photo shows.",
        choices=ACCESSORY_KINDS,
    )
    hand: str = declare_field(
        "any",
        "Selects the hand that wears the accessory. Left and right are the person's own, not the "
        "viewer's.",
        choices=HAND_CHOICES,
    )
    number: int = declare_field(
        1,
        "Selects one hand when the photo shows several that match. 1 is the most prominent, 2 is "
        "the next, and so on.",
        (1, 20),
    )
    finger: str = declare_field(
        "ring",
        "Selects the finger that wears a ring. Watches and bracelets ignore it.",
        choices=FINGER_CHOICES,
    )
    rule: str = declare_field(
        "measured",
        "Selects how the position is found. 'measured' traces the edges of the arm, and 'paper' "
        "estimates it from the hand's joints, as the GlamTry paper does.",
        choices=PLACEMENT_RULES,
    )
    points: str = declare_field(
        "",
        "Marks the wrist yourself if it is not found correctly. Give one x,y point in pixels on "
        "each of its two edges, such as: 97,375 180,430.",
    )
    shift_mm: float = declare_field(
        0.0,
        "Moves the accessory toward the elbow by this many millimetres. Negative values move it "
        "toward the fingertips.",
        (-60, 60),
        0.5,
    )
    limb_mm: float = declare_field(
        0.0,
        "Gives the real width of the wrist or finger in millimetres, which sets the accessory's "
        "scale. 0 assumes 60 for a wrist and 18 for a finger.",
        (0, 120),
        0.5,
    )


@dataclass(frozen=True)
class CompositeSettings:
    shadow: float = declare_field(
        1.0,
        "Sets the strength of the shadow that the accessory casts on the skin. 0 casts none.",
        (0.0, 2),
        0.01,
    )
    light: float = declare_field(
        1.0,
        "Sets how closely the accessory's lighting is matched to the photo. 0 keeps the colours "
        "of the product photo.",
        (0.0, 1.0),
        0.01,
    )
    remove_old: bool = declare_field(
        True, "Removes an accessory that the person already wears there before adding the new one."
    )


@dataclass(frozen=True)
class GmmTraining:
    """The settings of GMM training.

    Checkpoints store a digest of the repr, so the class name and fields must not change.
    """

    steps: int = declare_field(
        20_000,
        "Sets the total number of training steps. Raise it and run again to continue a finished "
        "training.",
        (1, 10**7),
    )
    batch: int = declare_field(
        4,
        "Sets how many training pairs each step uses. Lower it if you run out of memory.",
        (2, 256),
    )
    learning_rate: float = declare_field(
        1e-4,
        "Sets how much each step changes the network at the start of training. Too high a rate "
        "makes training unstable.",
        (1e-6, 0.01),
        1e-5,
    )
    decay_every: int = declare_field(
        10_000, "The learning rate is halved each time this many steps have passed.", (1, 10**7)
    )
    regularity: float = declare_field(
        40.0,
        "Sets how strongly uneven warps are discouraged. Higher values distort the product less, "
        "but follow the wrist less closely.",
        (0.0, 1000.0),
    )
    width: int = declare_field(
        64,
        "Sets the size of the network. The published network uses 64, and 16 is small enough to "
        "train without a GPU.",
        (4, 128),
    )
    seed: int = declare_field(
        0,
        "Sets the network's random starting weights and the order of the training pairs.",
        SEED_BOUNDS,
    )


PLACEMENT_SETTINGS = get_settings(Placement)
COMPOSITE_SETTINGS = get_settings(CompositeSettings)
GMM_TRAINING_SETTINGS = get_settings(GmmTraining)

SIZE_MM = Setting(
    "size_mm",
    0.0,
    "Gives the real width of the watch case or the centrepiece in millimetres. 0 makes a watch "
    f"{DEFAULT_WATCH_WIDTH_MM:g} mm wide, and fits jewellery to the wrist or finger.",
    (0, 100),
    0.5,
)
JEWELLERY_SIZE_MM = Setting(
    "size_mm",
    0.0,
    "Gives the real size in millimetres: an earring's height, or the width of a necklace's "
    "pendant, or of its chain if it has none. 0 selects a typical size.",
    (0, 150),
    0.5,
)
LENGTH_MM = Setting(
    "length_mm",
    0.0,
    "Gives the length of a necklace's chain in millimetres, such as 450. 0 makes it end just below "
    "the collarbones.",
    (0, 900),
    5.0,
)
PORTRAIT_POINTS = Setting(
    "points",
    "",
    "Marks the position yourself, as x,y points in pixels. A necklace takes one on each side of "
    "the neck's base, and optionally a third on the middle of the chest. Earrings take one on "
    "each lobe.",
)
FLIP = Setting(
    "flip",
    False,
    "Rotates the product by 180 degrees. Use it if the product comes out upside down.",
)
USE_SAM = Setting(
    "use_sam",
    False,
    "Finds the arm with Segment Anything. This is slower, but more reliable when the background "
    "has the colour of skin.",
)
WHOLE_PHOTO = Setting(
    "whole_photo",
    False,
    "Gives the GMM and ALIAS networks the whole photo, as the GlamTry paper does, instead of a "
    "crop around the wrist.",
)
SYNTHETIC_PAIR_COUNT = Setting(
    "count",
    320,
    "Sets how many synthetic training pairs are generated in place of your own photos.",
    (1, 100_000),
)
SYNTHETIC_PAIR_SEED = Setting(
    "seed",
    0,
    "Sets the random wrists and watches of the synthetic pairs. Another seed gives different "
    "pairs.",
    SEED_BOUNDS,
)
