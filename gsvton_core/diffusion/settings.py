"""The settings of the diffusion method. Importable without torch."""

from dataclasses import dataclass, replace

from ..models.repository import Repository
from ..optimize.settings import BakeSettings
from ..setting import SEED_BOUNDS, Setting, declare_field, get_settings

TRAINED_HEIGHT = 1024  # pixels; IDM-VTON was trained on 768 x 1024 photos
MAX_VIEW_COUNT = 150

SEED = Setting(
    "seed",
    0,
    "Sets the random noise that generation starts from. The same seed repeats a result, and "
    "another seed gives a different one.",
    SEED_BOUNDS,
)
_FRACTION_BOUNDS = 0.0, 1.0
_DENOISING_STEP_BOUNDS = 1, 200
_BATCH_SIZE_BOUNDS = 1, 64
_CHUNK_HELP = (
    "Sets how many views are processed at once. Lower it if you run out of memory; the result "
    "stays the same."
)


@dataclass(frozen=True)
class TryOnSettings:
    steps: int = declare_field(
        22,
        "Sets how many denoising steps IDM-VTON takes to paint the garment. More steps take "
        "longer and can give cleaner detail.",
        _DENOISING_STEP_BOUNDS,
    )
    guidance: float = declare_field(
        2.0,
        "Sets how strongly the result follows the garment's photo and caption. High values can "
        "exaggerate colour and contrast.",
        (0.0, 10),
        0.01,
    )
    reference_attention: bool = declare_field(
        True,
        "Makes every view refer to the first one while it is painted, so that the garment looks "
        "the same in all of them.",
    )
    reference_share: float = declare_field(
        12 / 22,
        "Sets the fraction of the denoising steps, counted from the start, in which every view "
        "refers to the first one. 0 turns this off.",
        _FRACTION_BOUNDS,
        0.01,
    )
    height: int = declare_field(
        0,
        "The model works on a 3:4 crop around the mask, resized to this height in pixels. It was "
        "trained at 768 x 1024. 0 uses the whole image as it is, which suits key views.",
        (0, 2048),
    )
    chunk: int = declare_field(3, _CHUNK_HELP, _BATCH_SIZE_BOUNDS)
    seed: int = declare_field(SEED.default, SEED.help, SEED.bounds)


@dataclass(frozen=True)
class LoraSettings:
    steps: int = declare_field(
        1000,
        "Sets how many training steps teach the LoRA this person in this garment. More steps take "
        "longer and give a closer likeness.",
        (1, 100_000),
    )
    batch: int = declare_field(
        4,
        "Sets how many images each training step uses. Lower it if you run out of memory.",
        _BATCH_SIZE_BOUNDS,
    )
    rank: int = declare_field(
        8,
        "Sets the size of the LoRA. A higher rank can learn more detail and makes a larger file.",
        (1, 256),
    )
    learning_rate: float = declare_field(
        2e-4,
        "Sets how much each training step changes the image model. The text encoder learns at a "
        "fifth of this rate. Too high a rate ruins the result.",
        (1e-6, 0.1),
        1e-6,
    )
    seed: int = declare_field(
        0,
        "Sets the random crops, masks and noise that training uses. Another seed gives a slightly "
        "different LoRA.",
        SEED_BOUNDS,
    )


@dataclass(frozen=True)
class EditSettings:
    views: int = declare_field(
        64,
        "Sets how many views around the person are repainted and baked into the splat. More views "
        "take longer and cover the garment more evenly.",
        (1, MAX_VIEW_COUNT),
    )
    steps: int = declare_field(
        25,
        "Sets how many denoising steps repaint each view. More steps take longer and can give "
        "cleaner detail.",
        _DENOISING_STEP_BOUNDS,
    )
    persona_attention: bool = declare_field(
        True,
        "Makes each view refer to the edited key views while it is repainted, so that the garment "
        "looks the same from every side.",
    )
    own_weight: float = declare_field(
        0.55,
        "Sets how much each view relies on itself rather than on the edited key views. Lower "
        "values follow the key views more closely.",
        _FRACTION_BOUNDS,
        0.01,
    )
    persona_share: float = declare_field(
        18 / 25,
        "Sets the fraction of the denoising steps in which each view refers to the edited key "
        "views.",
        _FRACTION_BOUNDS,
        0.01,
    )
    controlnet: bool = declare_field(
        True, "Shows the garment's photo to a ControlNet, which guides the repainting."
    )
    controlnet_scale: float = declare_field(
        0.05,
        "Sets how strongly the ControlNet steers each view toward the garment's photo.",
        (0.0, 2),
        0.01,
    )
    rounds: int = declare_field(
        1,
        "Sets how many times the views are repainted and baked. Each round starts from the result "
        "of the previous one.",
        (1, 10),
    )
    start_from_drape: bool = declare_field(
        False,
        "Drapes the garment's photo on the person first and repaints that, which keeps more of "
        "the real print.",
    )
    strength: float = declare_field(
        0.6,
        "Sets how much of a drape, or of the previous round, is repainted. Low values change "
        "little, and 1 repaints it completely.",
        _FRACTION_BOUNDS,
        0.01,
    )
    chunk: int = declare_field(4, _CHUNK_HELP, _BATCH_SIZE_BOUNDS)
    seed: int = declare_field(SEED.default, SEED.help, SEED.bounds)


@dataclass(frozen=True)
class DiffusionSettings:
    try_on: TryOnSettings
    lora: LoraSettings
    edit: EditSettings
    bake: BakeSettings
    key_views: int
    size: tuple[int, int]  # width and height of a key view, in pixels


@dataclass(frozen=True)
class Preset:
    lora: LoraSettings
    edit: EditSettings


PRESETS = {
    "default": Preset(LoraSettings(), EditSettings()),
    "fast": Preset(LoraSettings(steps=150), EditSettings(views=16, steps=12)),
}


def _declare_preset_override(setting: Setting) -> Setting:
    """Return `setting` with the default 0, which stands for the selected preset's value."""
    assert setting.bounds is not None
    help_text = f"{setting.help} 0 uses the preset's value."
    return replace(setting, default=0, help=help_text, bounds=(0, setting.bounds[1]))


def declare_model_source(name: str, repository: Repository) -> Setting:
    """Return the setting `name`, which selects the source of the model of `repository`."""
    help_text = (
        f"Selects the model for this part: {repository.purpose}. Give a Hugging Face id, or the "
        "directory that holds the model."
    )
    return Setting(name, repository.hub_id, help_text)


TRY_ON_SETTINGS = get_settings(TryOnSettings)
LORA_SETTINGS = get_settings(LoraSettings)
EDIT_SETTINGS = get_settings(EditSettings)

# Key views already have the model's framing, but an arbitrary photo needs the crop.
PHOTO_CROP_HEIGHT = replace(TRY_ON_SETTINGS["height"], default=TRAINED_HEIGHT)
LORA_STEPS_OVERRIDE = _declare_preset_override(LORA_SETTINGS["steps"])
EDIT_VIEWS_OVERRIDE = _declare_preset_override(EDIT_SETTINGS["views"])
EDIT_STEPS_OVERRIDE = _declare_preset_override(EDIT_SETTINGS["steps"])
PRESET = Setting(
    "preset",
    "default",
    "Chooses the numbers of steps and views. 'default' uses those of the GS-VTON paper, and "
    "'fast' uses fewer for a quicker, rougher result.",
    choices=tuple(PRESETS),
)
DOWNLOAD = Setting(
    "download",
    False,
    "Allows missing models to be downloaded from Hugging Face. Check their sizes and licences "
    "first.",
)
