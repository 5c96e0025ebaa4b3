"""Schema checks for widget inputs. The host applies them to typed values but not to linked ones."""

import inspect
import math
import reprlib
from typing import Any

from comfy_api.latest import io

from ..gsvton_core.errors import TryOnError

_MAX_LISTED_OPTIONS = 12  # keeps the message short when the options are a directory listing


def validate_widget_values(
    node_class: type[io.ComfyNode], values: dict[str, Any]
) -> dict[str, Any]:
    """Return `values` converted to the input types of `node_class`; raise if one is invalid."""
    # As in the host, a node's own `validate_inputs` replaces the option check of its parameters.
    self_validated = inspect.getfullargspec(node_class.validate_inputs).args
    schema, validated = node_class.define_schema(), dict(values)
    for spec in schema.inputs:
        if spec.id not in values or not isinstance(spec, io.WidgetInput):
            continue
        if isinstance(spec, io.Combo.Input) and spec.id in self_validated:
            continue
        if (value := values[spec.id]) is None and spec.optional:
            del validated[spec.id]
        elif schema.is_input_list:
            validated[spec.id] = [_validate_value(spec, item) for item in value]
        else:
            validated[spec.id] = _validate_value(spec, value)
    return validated


def _validate_value(spec: io.WidgetInput, value: Any) -> Any:
    match spec:
        case io.Int.Input() | io.Float.Input():
            return _validate_number(spec, value)
        case io.String.Input():
            return "" if value is None else str(value)
        case io.Boolean.Input():
            return bool(value)
        case io.Combo.Input():
            _validate_option(spec, value)
    return value


def _validate_number(spec: io.Int.Input | io.Float.Input, value: Any) -> float:
    try:
        number = int(value) if isinstance(spec, io.Int.Input) else float(value)
        is_finite = math.isfinite(number)
    except (TypeError, ValueError, OverflowError):
        is_finite = False
    if not is_finite:
        raise TryOnError(f"'{spec.id}' must be a finite number, not {reprlib.repr(value)}.")
    if spec.min is not None and number < spec.min:
        raise TryOnError(f"'{spec.id}' must be at least {spec.min}, not {number}.")
    if spec.max is not None and number > spec.max:
        raise TryOnError(f"'{spec.id}' must be at most {spec.max}, not {number}.")
    return number


def _validate_option(spec: io.Combo.Input, value: Any) -> None:
    if isinstance(value, str | int | float) and value in spec.options:
        return
    option_summary = ", ".join(map(str, spec.options[:_MAX_LISTED_OPTIONS]))
    if len(spec.options) > _MAX_LISTED_OPTIONS:
        option_summary += f" and {len(spec.options) - _MAX_LISTED_OPTIONS} more"
    raise TryOnError(
        f"'{spec.id}' is {reprlib.repr(value)}, which is not one of {option_summary}."
        if option_summary
        else f"'{spec.id}' is {reprlib.repr(value)}, but its list is empty."
    )
