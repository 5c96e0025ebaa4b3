"""The settings of a drape and its style. Importable without torch."""

from ..setting import Setting
from .garment_types import FABRICS

SHADING = Setting(
    "shading",
    1.0,
    "Sets how strongly the light and folds of the capture show on the new garment. 0 gives flat "
    "colours.",
    (0.0, 2),
    0.01,
)
COLOUR = Setting(
    "colour",
    "",
    "Changes the garment's main colour to this one. Give a name such as navy, or a code such as "
    "#1d2f54. Leave it empty to keep the colour.",
)
FABRIC = Setting(
    "fabric",
    "auto",
    "Sets how heavy, stiff and stretchy the cloth is, and so how it hangs. With auto, the fabric "
    "is recognised from the garment's photo.",
    choices=("auto", *FABRICS),
)
WEAR = Setting(
    "wear",
    "untucked",
    "Sets how the garment is worn with the person's other clothes. With tucked, the top goes into "
    "the waistband. With over, a top is put on over the present one, and with open it is also left "
    "open at the front.",
    choices=("untucked", "tucked", "over", "open"),
)
GARMENT_SIZE = Setting(
    "garment_size",
    "",
    "Sews the garment in this ready-made size, such as M, or in the one that is 'recommended' for "
    "the person. Several names with commas between them, or 'all', give one result for each size.",
)
# These defaults are integers because report.json and the catalogue's digests record them as such.
CUT_SETTINGS = (
    Setting(
        "fit",
        0,
        "Sets how loosely the garment hangs, from close to the body (-1) to loose (1).",
        (-1, 1),
        0.05,
    ),
    Setting(
        "length",
        1,
        "Multiplies the length that the garment's photo suggests. Values below 1 shorten the "
        "garment, and values above 1 lengthen it.",
        (0.4, 1.6),
        0.05,
    ),
)
STYLE_SETTINGS = (
    Setting(
        "swatch_cm",
        10,
        "Sets how wide one repeat of the fabric swatch is on the garment, in centimetres.",
        (1, 200),
        0.5,
    ),
    Setting(
        "print_x_cm",
        0,
        "Moves the print on the front to your right by this many centimetres. Negative values "
        "move it to your left.",
        (-50, 50),
        0.5,
    ),
    Setting(
        "print_y_cm",
        0,
        "Moves the print on the front down by this many centimetres. Negative values move it up.",
        (-50, 50),
        0.5,
    ),
    Setting(
        "print_scale",
        1,
        "Resizes the print, or an all-over pattern. 1 keeps its size, and 2 doubles it.",
        (0.1, 4),
        0.05,
    ),
    Setting(
        "logo_cm", 10, "Sets the width of the logo on the garment, in centimetres.", (1, 60), 0.5
    ),
    Setting(
        "logo_x_cm",
        0,
        "Moves the logo from the middle of the front to your right by this many centimetres. "
        "Negative values move it to your left.",
        (-50, 50),
        0.5,
    ),
    Setting(
        "logo_y_cm",
        20,
        "Sets how far the logo is below the shoulders, or below a skirt's waist, in centimetres.",
        (0, 150),
        0.5,
    ),
)
STYLE_DEFAULTS = {setting.name: setting.default for setting in (*CUT_SETTINGS, *STYLE_SETTINGS)}
