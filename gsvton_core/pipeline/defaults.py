"""The defaults and settings of whole jobs, for both interfaces. Importable without torch."""

from ..diffusion.settings import MAX_VIEW_COUNT
from ..garment.garment_types import GARMENT_TYPES
from ..sample.garments import GARMENT_NAMES
from ..setting import Setting

DEFAULT_KEYFRAME_COUNT = 48
SPLAT_FORMATS = "ply", "compressed.ply", "spz", "sog", "glb"
DEFAULT_MASK_VIEW_COUNT = 6
CATEGORIES = "upper", "lower", "dress"
DEFAULT_KEY_VIEW_COUNT = 4
KEY_VIEW_SIZE = 512, 640  # width and height, in pixels
TURNTABLE_FRAME_COUNT = 72
TURNTABLE_SIZE = 640, 960  # width and height, in pixels
FRAME_RATE = 24  # frames per second
BACKGROUND_GREY = 0.78

# A fit omits the backdrop to save time, whereas a splat that the user supplies is left intact.
_BACKDROP_CHOICES = "keep", "drop"
FITTED_SPLAT_BACKDROP = Setting(
    "backdrop",
    "drop",
    "Chooses whether a new splat includes the room around the person. 'keep' fits the room too, "
    "which takes longer, and 'drop' fits only the person.",
    choices=_BACKDROP_CHOICES,
)
SUPPLIED_SPLAT_BACKDROP = Setting(
    "backdrop",
    "keep",
    "Chooses what happens to the room in a splat that you supply. 'keep' leaves it, and 'drop' "
    "removes the room and any stray specks around the person.",
    choices=_BACKDROP_CHOICES,
)

_CATEGORY_HELP = "'upper' is any top, 'lower' is trousers or a skirt, and 'dress' covers both."
EDIT_CATEGORY = Setting(
    "category",
    "upper",
    f"Selects the clothing that is replaced. {_CATEGORY_HELP}",
    choices=CATEGORIES,
)
GARMENT_CATEGORY = Setting(
    "category",
    "auto",
    f"Says what kind of garment the photo shows. {_CATEGORY_HELP} 'auto' decides from the photo.",
    choices=("auto", *CATEGORIES),
)
GARMENT_TYPE = Setting(
    "type",
    "auto",
    "Says which type of garment the photo shows, if it is misread. 'tank' is any strappy or "
    "strapless top. 'auto' decides from the photo.",
    choices=("auto", *GARMENT_TYPES),
)
GARMENT_CAPTION = Setting(
    "caption",
    "",
    "Describes the garment in a few words, such as 'a red linen shirt'. Only the diffusion method "
    "uses it.",
)
GARMENT_POINTS = Setting(
    "points",
    "",
    "Corrects points that were found in the wrong position on the garment. Give each point's name "
    "and its x,y position in percent, such as: hem 50,80; neckline 50,12.",
)
SAMPLE_GARMENT = Setting(
    "garment",
    GARMENT_NAMES[0],
    "Selects one of the built-in T-shirt designs.",
    choices=GARMENT_NAMES,
)

KEY_VIEW_COUNT = Setting(
    "count",
    DEFAULT_KEY_VIEW_COUNT,
    "Sets how many key views there are. Key views are close images from around the person, on "
    "which the new garment is painted in 2D.",
    (1, MAX_VIEW_COUNT),
)
KEY_VIEW_WIDTH, KEY_VIEW_HEIGHT = (
    Setting(name, default, f"Sets the {name} of each key view, in pixels.", (64, 2048), 16)
    for name, default in zip(("width", "height"), KEY_VIEW_SIZE, strict=True)
)

SPLAT_FORMAT = Setting(
    "format",
    "ply",
    "Selects the file format of each splat. 'ply' and 'glb' lose no quality. The others are "
    "several times smaller.",
    choices=SPLAT_FORMATS,
)
MAX_FILE_MB = Setting(
    "max_mb",
    0.0,
    "Limits the file to this many megabytes by merging Gaussians, which loses fine detail. 0 sets "
    "no limit.",
    (0.0, 100_000.0),
    0.1,
)
CATALOGUE_SCORES = Setting(
    "scores",
    True,
    "Scores each result with the DINOv2 model, so that the gallery can rank them and mark the "
    "doubtful ones.",
)
BACKGROUND_LEVEL = Setting(
    "background",
    BACKGROUND_GREY,
    "Sets the shade of grey behind the splat, from black (0) to white (1).",
    (0, 1),
)
