"""Creates node inputs from the core's settings, and the inputs that several nodes share."""

from collections.abc import Iterable, Sequence
from typing import Any

from comfy_api.latest import io

from ..gsvton_core.setting import Setting

_INPUT_CLASSES = {
    bool: io.Boolean.Input,
    int: io.Int.Input,
    float: io.Float.Input,
    str: io.String.Input,
}
_HUNDREDTH = 0.01


def create_input(setting: Setting, **overrides: Any) -> io.Input:
    """Return the widget for `setting`. `overrides` are arguments of the host's input class."""
    options = {"id": setting.name, "default": setting.default, "tooltip": setting.help}
    if setting.choices:
        return io.Combo.Input(**options | {"options": list(setting.choices)} | overrides)
    if setting.bounds:
        options |= {"min": setting.bounds[0], "max": setting.bounds[1], "step": setting.step}
    if setting.step == _HUNDREDTH:
        options["default"] = round(setting.default, 2)  # the widget shows two decimals
    if setting.name == "seed":
        # By default the host randomizes a seed after each run, which defeats its cache.
        options["control_after_generate"] = io.ControlAfterGenerate.fixed
    return _INPUT_CLASSES[setting.value_type](**options | overrides)


def create_drape_inputs(settings: Iterable[Setting]) -> list[io.Input]:
    """Return optional float widgets for `settings`, so that a prompt which omits them runs."""
    return [create_input(setting, optional=True, round=_HUNDREDTH) for setting in settings]


def create_upload_input(
    name: str, options: Iterable[str], upload_type: str | Sequence[str], tooltip: str
) -> io.Input:
    """Return a combo with web/upload.js's button. `upload_type` is "folder" or file suffixes."""
    return io.Combo.Input(
        name, options=list(options), tooltip=tooltip, extra_dict={"gsvton_upload": upload_type}
    )


def create_cutout_mask_input(name: str) -> io.Input:
    tooltip = (
        "Separates the product from its background. Connect the mask from Load Image or from a "
        "background remover. Without one, the background is removed automatically."
    )
    return io.Mask.Input(name, optional=True, tooltip=tooltip)
