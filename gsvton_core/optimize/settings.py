"""The settings of a fit and of a bake. Importable without torch."""

from dataclasses import dataclass

from ..setting import SEED_BOUNDS, declare_field, get_settings

_MAX_STEP_COUNT = 100_000
_GAUSSIAN_COUNT_BOUNDS = 1000, 5_000_000
_IMAGE_SIDE_BOUNDS = 128, 4096  # pixels


@dataclass(frozen=True)
class FitSettings:
    steps: int = declare_field(
        1500,
        "Sets how many training steps turn the photos into a splat. More steps take longer and "
        "give finer detail. Photos that go only part of the way round use as few as half.",
        (1, _MAX_STEP_COUNT),
    )
    max_gaussians: int = declare_field(
        65_000,
        "Limits the number of Gaussians, the small coloured blobs that a splat is made of. More "
        "of them hold more detail and make a larger file.",
        _GAUSSIAN_COUNT_BOUNDS,
    )
    longest_side: int = declare_field(
        1024,
        "Each photo is cropped to the person and reduced until its longer side has at most this "
        "many pixels. Larger values are sharper and slower.",
        _IMAGE_SIDE_BOUNDS,
    )
    harmonics_degree: int = declare_field(
        1,
        "Sets how much a colour may change with the viewing angle. 0 looks the same from every "
        "side. Raise it for shiny cloth.",
        (0, 3),
    )
    seed: int = declare_field(
        0,
        "Sets the random order in which the photos are used. Another seed gives a slightly "
        "different splat.",
        SEED_BOUNDS,
    )


@dataclass(frozen=True)
class BakeSettings:
    steps: int = declare_field(
        0,
        "Sets how many training steps bake the edited images into the splat. 0 chooses a number "
        "that suits the number of images.",
        (0, _MAX_STEP_COUNT),
    )
    max_gaussians: int = declare_field(
        80_000,
        "Limits the number of Gaussians, the small coloured blobs that a splat is made of, in the "
        "new garment. More of them hold a finer print.",
        _GAUSSIAN_COUNT_BOUNDS,
    )
    longest_side: int = declare_field(
        1024,
        "Edited images are reduced until their longer side has at most this many pixels. Larger "
        "values are sharper and slower.",
        _IMAGE_SIDE_BOUNDS,
    )
    grow: bool = declare_field(
        True,
        "Lets the new garment cover more than the old one where the edited images show a longer "
        "sleeve or a wider hem.",
    )
    full_lpips: bool = declare_field(
        False,
        "Compares the texture of the whole garment with the edited images at every step (the "
        "LPIPS loss), instead of small patches. This is much slower.",
    )
    seed: int = declare_field(
        0,
        "Sets the random order in which the edited images are used. Another seed gives a slightly "
        "different splat.",
        SEED_BOUNDS,
    )


FIT_SETTINGS = get_settings(FitSettings)
BAKE_SETTINGS = get_settings(BakeSettings)
