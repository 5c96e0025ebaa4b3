"""Creates command-line options from the core's settings."""

from argparse import ArgumentTypeError, _ActionsContainer
from collections.abc import Callable
from typing import Any

from ..setting import Setting


def add_option(
    parser: _ActionsContainer, setting: Setting, flag: str | None = None, **overrides: Any
) -> None:
    """Add the option for `setting` to `parser`, named `flag` or else after `setting`.

    A boolean option stores whether its flag was given, so it negates a setting that defaults to
    True. `overrides` are arguments of `add_argument`.
    """
    options: dict[str, Any] = {"help": setting.help.replace("%", "%%")}
    if setting.value_type is bool:
        options["action"] = "store_true"
        if setting.default:
            options["help"] = f"Turns off this default behaviour: {options['help']}"
    else:
        options["default"] = setting.default
        if overrides.get("default", setting.default) not in ("", None):
            options["help"] += " The default is %(default)s."
    if setting.choices:
        options["choices"] = setting.choices
    if setting.bounds:
        options |= {
            "type": _create_number_parser(setting.value_type, *setting.bounds),
            "metavar": "N",
        }
    parser.add_argument(flag or "--" + setting.name.replace("_", "-"), **options | overrides)


def _create_number_parser(
    number_type: type, minimum: float, maximum: float
) -> Callable[[str], float]:
    def parse_number(text: str) -> float:
        try:
            value = number_type(text)
        except ValueError:
            raise ArgumentTypeError(f"invalid {number_type.__name__} value: {text!r}") from None
        if not minimum <= value <= maximum:
            raise ArgumentTypeError(f"{text} is not between {minimum} and {maximum}")
        return value

    return parse_number
