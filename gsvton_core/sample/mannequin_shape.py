"""Solves for the body shape that has given measurements."""

from collections.abc import Mapping

import numpy as np

from ..body.body_model import BodyModel
from ..body.measurement import CENTIMETRES_PER_METRE
from ..body.posed_model import PARAMETER_COUNT, SHAPE, PosedModel
from ..errors import TryOnError
from .mannequin_settings import DEFAULT_HEIGHTS_CM, WEIGHT, MannequinSettings

_SHAPE_ITERATIONS = 3  # Gauss-Newton steps; the measurements are nearly linear in the shape
_PRECISE_SHAPE_ITERATIONS = 5  # for a build far from the mean
_DENSITY = 980.0  # kg/m^3; the value that Anny uses
# Of a usual shop mannequin of the default height.
_DEFAULT_GIRTHS_CM = {
    "female": {"chest_cm": 87.0, "waist_cm": 67.0, "hip_cm": 94.0},
    "male": {"chest_cm": 100.0, "waist_cm": 82.0, "hip_cm": 98.0},
}
# The norm of the shape's coefficients, in standard deviations. Beyond it the linear model gives
# bodies that look deformed.
_MAX_SHAPE_NORM = 6.5
_MAX_ERROR = 0.5  # centimetres or kilograms


def solve_shape(
    model: BodyModel,
    sex: str,
    targets: Mapping[str, float],
    iteration_count: int = _SHAPE_ITERATIONS,
) -> np.ndarray:
    """Return the parameters of the most probable rest shape that has the values in `targets`.

    The keys are field names of `BodyMeasurements`, or "weight_kg". The iteration ends early at a
    shape that is far beyond the model's range.
    """
    parameters = np.zeros(PARAMETER_COUNT)
    target_values = np.array([*targets.values()]) / CENTIMETRES_PER_METRE
    for _ in range(iteration_count if targets else 0):
        posed = PosedModel(model, sex, parameters)
        rows = {
            name: (
                length.value,
                posed.compute_rest_jacobian(length.indices, length.gradient).sum(0),
            )
            for name, length in model.tape.measure_lengths(posed.rest_vertices).items()
        }
        if WEIGHT.name in targets:
            # Scaled like the lengths, whose unit is 100 times that of their targets.
            weight, gradient = measure_weight(posed.rest_vertices, model.topology.faces)
            jacobian = posed.compute_rest_jacobian(model.topology.faces.ravel(), gradient).sum(0)
            rows[WEIGHT.name] = weight / CENTIMETRES_PER_METRE, jacobian / CENTIMETRES_PER_METRE
        values, jacobians = zip(*(rows[name] for name in targets), strict=True)
        parameters[SHAPE] += np.linalg.lstsq(jacobians, target_values - values)[0]
        if np.linalg.norm(parameters) > 2 * _MAX_SHAPE_NORM:
            break
    return parameters


def measure_weight(vertices: np.ndarray, faces: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the kilograms in a closed mesh in metres, and the gradient (3 F, 3) by corner."""
    corners = vertices[faces]
    gradient = _DENSITY / 6 * np.cross(np.roll(corners, -1, axis=1), np.roll(corners, -2, axis=1))
    return float(np.vecdot(corners[:, 0], gradient[:, 0]).sum()), gradient.reshape(-1, 3)


def solve_build(model: BodyModel, settings: MannequinSettings) -> np.ndarray:
    """Return the parameters of the rest shape of `settings`, with defaults for missing values.

    Raises `TryOnError` if no plausible body has the given values.
    """
    given_values = settings.get_given_values()
    if (parameters := _solve_plausible_shape(model, settings.sex, given_values)) is not None:
        return parameters
    listing = ", ".join(f"{name} {value:g}" for name, value in given_values.items())
    raise TryOnError(
        f"The body model has no {settings.sex} build with {listing}. "
        + _suggest_correction(model, settings.sex, given_values)
    )


def _solve_plausible_shape(
    model: BodyModel, sex: str, given_values: Mapping[str, float]
) -> np.ndarray | None:
    targets = {"height_cm": DEFAULT_HEIGHTS_CM[sex], **given_values}
    if not targets.keys() & {WEIGHT.name, *_DEFAULT_GIRTHS_CM[sex]}:
        # At a constant body mass index, girths grow with the square root of the height.
        scale = (targets["height_cm"] / DEFAULT_HEIGHTS_CM[sex]) ** 0.5
        targets |= {name: scale * girth for name, girth in _DEFAULT_GIRTHS_CM[sex].items()}
    parameters = solve_shape(model, sex, targets, _PRECISE_SHAPE_ITERATIONS)
    if np.linalg.norm(parameters) > _MAX_SHAPE_NORM:
        return None
    values = _measure_shape(model, sex, parameters)
    is_matched = all(abs(values[name] - value) < _MAX_ERROR for name, value in targets.items())
    return parameters if is_matched else None


def _measure_shape(model: BodyModel, sex: str, parameters: np.ndarray) -> dict[str, float]:
    vertices = PosedModel(model, sex, parameters).rest_vertices
    weight = measure_weight(vertices, model.topology.faces)[0]
    return vars(model.tape.measure_body(vertices)) | {WEIGHT.name: weight}


def _suggest_correction(model: BodyModel, sex: str, given_values: Mapping[str, float]) -> str:
    """Return advice on the value whose omission leaves the most probable shape."""
    shapes = {}
    for name in given_values:
        other_values = {key: value for key, value in given_values.items() if key != name}
        if (parameters := _solve_plausible_shape(model, sex, other_values)) is not None:
            shapes[name] = parameters
    if not shapes:
        return "Check their units, or give fewer of them."
    name = min(shapes, key=lambda key: float(np.linalg.norm(shapes[key])))
    typical_value = _measure_shape(model, sex, shapes[name])[name]
    return f"Change or omit {name}, which would typically be {typical_value:.0f}."
