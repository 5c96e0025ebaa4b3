"""The declaration from which a node input and a command-line option are both derived.

This module and the modules that declare settings must be importable without torch.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Any

SEED_BOUNDS = 0, 2**32 - 1
_METADATA_KEY = "setting"


@dataclass(frozen=True)
class Setting:
    """A user-settable value. Both interfaces show `help`, which must name no flag or node."""

    name: str
    default: Any
    help: str
    bounds: tuple[float, float] | None = None  # inclusive; for numbers only
    step: float | None = None  # a widget's increment; values between steps are valid
    choices: tuple[str, ...] = ()

    @property
    def value_type(self) -> type:
        """The type of `default`, or float if an integer default has a float `step`."""
        return float if isinstance(self.step, float) else type(self.default)


def declare_field(
    default: Any,
    help: str,
    bounds: tuple[float, float] | None = None,
    step: float | None = None,
    choices: tuple[str, ...] = (),
) -> Any:
    """Return a dataclass field with `default` and a `Setting`, whose name `get_settings` sets."""
    setting = Setting("", default, help, bounds, step, choices)
    return field(default=default, metadata={_METADATA_KEY: setting})


def get_settings(settings_class: type[Any]) -> dict[str, Setting]:
    """Return the `Setting` of each field of `settings_class`, by name and in field order."""
    return {
        entry.name: replace(entry.metadata[_METADATA_KEY], name=entry.name)
        for entry in fields(settings_class)
    }
