"""The fit's terms that need no surface: shape and pose priors, keypoints and known measurements."""

import numpy as np

from ..scene.body import BONE_NAMES
from ..scene.skeleton import Joint
from .least_squares import NormalEquations
from .measurement import CENTIMETRES_PER_METRE
from .observation import Observation
from .posed_model import LOG_SCALE, PARAMETER_COUNT, ROTATIONS, SHAPE, PosedModel
from .settings import KnownMeasurements
from .topology import split_side

_IDENTITY = np.eye(PARAMETER_COUNT)
_LOG_SCALE_DEVIATION = 0.1  # the frame's unit is a metre to within about this fraction
_LIMIT_DEVIATION = 0.03  # radians beyond a joint limit
_UNCAPTURED_DEVIATION = 0.03  # radians; holds a limb outside the capture in the relaxed pose
# The joint that shows each limb bone's direction.
_END_JOINTS = {
    "UPPER_ARM": "ELBOW",
    "FOREARM": "WRIST",
    "FOREARM_TWIST": "WRIST",
    "HAND": "WRIST",
    "THUMB": "WRIST",
    "FINGERS": "WRIST",
    "FINGERTIPS": "WRIST",
    "THIGH": "KNEE",
    "SHIN": "ANKLE",
    "FOOT": "ANKLE",
}
# Metres between a detected joint and the model's keypoint. Hips have no visible landmark.
_KEYPOINT_DEVIATIONS = {"NOSE": 0.015, "HIP": 0.04, "INDEX": 0.035, "FOOT_INDEX": 0.035}
_DEFAULT_KEYPOINT_DEVIATION = 0.025
_GUESSED_DEVIATION_FACTOR = 3  # for a joint that was not observed
_MEASUREMENT_DEVIATION = 0.0005  # relative; makes a given measurement a hard constraint


def find_captured_bones(observation: Observation) -> np.ndarray:
    """Return a mask (B,) of the bones that the splat contains to their end."""
    return np.array(
        [
            name not in _END_JOINTS
            or observation.is_joint_captured[Joint[side + _END_JOINTS[name]]]
            for side, name in map(split_side, BONE_NAMES)
        ]
    )


def add_priors(equations: NormalEquations, posed: PosedModel, is_captured: np.ndarray) -> None:
    """Add the priors on shape, scale and pose. `is_captured` (B,) marks the bones free to move."""
    equations.add_gaussian(posed.parameters[SHAPE], _IDENTITY[SHAPE], 1.0)
    equations.add_gaussian(
        posed.parameters[[LOG_SCALE]], _IDENTITY[[LOG_SCALE]], _LOG_SCALE_DEVIATION
    )
    prior = posed.model.pose_prior
    jacobian = np.vstack(prior.axes @ _IDENTITY[ROTATIONS].reshape(-1, 3, PARAMETER_COUNT))
    angles = (jacobian @ posed.parameters).reshape(-1, 3)
    deviations = np.where(is_captured[:, None], prior.deviations, _UNCAPTURED_DEVIATION)
    equations.add_gaussian((angles - prior.means).ravel(), jacobian, deviations.ravel())
    excess = angles[:, 0] - prior.min_flexions
    equations.add_gaussian(excess[excess < 0], jacobian[::3][excess < 0], _LIMIT_DEVIATION)


def add_keypoints(
    equations: NormalEquations, posed: PosedModel, observation: Observation, outlier_ratio: float
) -> None:
    """Add the offsets from the detected joints, ignoring limb joints outside the capture."""
    skeleton, is_captured = observation.skeleton, observation.is_joint_captured
    names = [split_side(joint.name)[1] for joint in Joint]
    deviations = np.array(
        [_KEYPOINT_DEVIATIONS.get(name, _DEFAULT_KEYPOINT_DEVIATION) for name in names]
    )
    deviations[~(skeleton.seen & is_captured)] *= _GUESSED_DEVIATION_FACTOR
    joints = np.flatnonzero(is_captured | np.isin(names, ["SHOULDER", "HIP"]))
    indices = posed.model.topology.vertex_count + joints
    jacobian = posed.compute_jacobian(indices.repeat(3), np.tile(np.eye(3), (len(joints), 1)))
    residuals = (posed.points[indices] - skeleton.joints[joints]).ravel()
    equations.add_robust(residuals, jacobian, deviations[joints].repeat(3), 1.0, outlier_ratio)


def add_known_measurements(
    equations: NormalEquations, posed: PosedModel, known: KnownMeasurements
) -> None:
    """Add the log ratio of each measurement to its value in `known`.

    With a known height, measurements are in the model's metres, and the scale is free. Without
    one, they are in the frame's units.
    """
    if not (given_values := known.get_given_values()):
        return
    lengths = posed.model.tape.measure_lengths(posed.rest_vertices)
    residuals, jacobian = np.zeros(len(given_values)), np.zeros((len(given_values), len(_IDENTITY)))
    for row, (name, value) in enumerate(given_values.items()):
        length = lengths[name]
        unit = posed.scale if known.height_cm else 1.0
        residuals[row] = np.log(CENTIMETRES_PER_METRE * length.value / (unit * value))
        derivatives = posed.compute_rest_jacobian(length.indices, length.gradient)
        jacobian[row, SHAPE] = derivatives.sum(0) / length.value
        jacobian[row, LOG_SCALE] = not known.height_cm
    equations.add_gaussian(residuals, jacobian, _MEASUREMENT_DEVIATION)
