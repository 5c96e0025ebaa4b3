"""Fits the body model to a labelled splat, by Gauss-Newton steps on all parameters at once."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from ..runtime import Runtime
from ..scene.body import Body
from ..scene.coverage import Coverage
from ..scene.skeleton import Skeleton
from ..scene.splat import Splat
from .body_model import BodyModel, load_body_model
from .cloth_gap import compare_cloth_gaps
from .cloth_terms import add_cloth_gaps, add_cloth_prior
from .fit_checks import check_known_measurements
from .least_squares import NormalEquations
from .observation import Observation, observe_person
from .population import SEXES
from .posed_model import (
    EASE,
    LATERAL_FRACTION,
    LOG_SCALE,
    LOG_TAPER,
    PARAMETER_COUNT,
    PELVIS_POSITION,
    ROTATIONS,
    SHAPE,
    PosedModel,
)
from .prior_terms import add_keypoints, add_known_measurements, add_priors, find_captured_bones
from .self_penetration import add_self_penetration, find_overlaps
from .settings import KnownMeasurements
from .surface_statistics import SurfaceStatistics, average_statistics, estimate_statistics
from .surface_terms import add_penetration, add_silhouettes, add_skin_and_shoes, match_points

FIT_STAGE = "Fitting the body"


@dataclass(frozen=True)
class _Step:
    blur: float | None  # metres added to the surface's deviations; None fits the keypoints alone
    stride: int = 1  # of the surface points
    separates_limbs: bool = False  # changes only the pose, since an overlap is a pose error


# The blur decreases, so that a limb that starts far from its surface is not an outlier.
_POSE_STEPS = [_Step(None)] * 12 + [_Step(blur, 4) for blur in (0.04, 0.03, 0.02, 0.015)]
_SEX_STEPS = [_Step(blur, 2) for blur in (0.012, 0.008, 0.006, 0.004, 0.002, 0.0, 0.0)]
_FINAL_STEPS = [_Step(0.0)] * 8
_SEPARATION_STEPS = [_Step(0.0, 2, separates_limbs=True)] * 8
_STEP_COUNT = len(_POSE_STEPS + len(SEXES) * _SEX_STEPS + _FINAL_STEPS + _SEPARATION_STEPS)
# In deviations. At first every keypoint is far from the model, and none is an outlier.
_INITIAL_OUTLIER_RATIO, _KEYPOINT_OUTLIER_RATIO = 30.0, 6.0
# In nats. When clothes hide the difference, a flat chest is the lesser error. Noise alone gives
# differences of about 5, and a visible female shape gives 20 or more.
_SEX_COSTS = {"male": 0.0, "female": 10.0}
_MAX_ROTATION_STEP = 0.5  # radians; the linearisation fails beyond it

# Levenberg damping: the inverse square of a large step in each parameter.
_DAMPING = np.ones(PARAMETER_COUNT)
_DAMPING[PELVIS_POSITION] = _DAMPING[LOG_SCALE] = 0.05**-2
_DAMPING[ROTATIONS], _DAMPING[EASE] = 0.2**-2, 0.01**-2
_DAMPING[LOG_TAPER] = 0.5**-2
_ALL_INDICES, _POSE_INDICES = np.arange(PARAMETER_COUNT), np.r_[PELVIS_POSITION, ROTATIONS]


def fit_body(
    splat: Splat,
    labels: np.ndarray,
    skeleton: Skeleton,
    coverage: Coverage,
    known: KnownMeasurements,
    runtime: Runtime,
) -> Body:
    """Return the body of the person in the upright `splat`, in the same frame and units.

    `labels` (N,) holds a `Label` per Gaussian. If `known` has a height, its other values hold once
    the result is scaled to that height. Otherwise the frame's unit is taken as the metre.
    """
    observation = observe_person(splat, labels, skeleton, coverage, runtime)
    body = _Solver(load_body_model(runtime), observation, known, runtime).solve().to_body()
    check_known_measurements(body, observation, known, runtime)
    return body


class _Solver:
    def __init__(
        self, model: BodyModel, observation: Observation, known: KnownMeasurements, runtime: Runtime
    ) -> None:
        self.model, self.observation, self.known, self.runtime = model, observation, known, runtime
        self.is_bone_captured = find_captured_bones(observation)
        self.step_counter = count()

    def solve(self) -> PosedModel:
        """Fit the pose, then each sex's shape from it, and refine the more probable one."""
        parameters = np.zeros(PARAMETER_COUNT)
        parameters[PELVIS_POSITION] = self.observation.skeleton.get_midpoint("HIP")
        parameters[ROTATIONS] = self.model.pose_prior.compute_mean_rotation_vectors().ravel()
        posed = self._run_steps(PosedModel(self.model, SEXES[0], parameters), _POSE_STEPS)
        candidates = [self._run_steps(self._convert_sex(posed, sex), _SEX_STEPS) for sex in SEXES]
        # Costs are comparable only under the same deviations.
        statistics = average_statistics([self._estimate_statistics(each) for each in candidates])
        step = _Step(statistics.noise)  # a noisy surface is weaker evidence for either sex
        costs = [
            self._linearize(candidate, step, statistics).compute_marginal_cost()
            + _SEX_COSTS[candidate.sex]
            for candidate in candidates
        ]
        posed = self._run_steps(candidates[int(np.argmin(costs))], _FINAL_STEPS)
        if len(find_overlaps(posed).depths):
            posed = self._run_steps(posed, _SEPARATION_STEPS)
        self.runtime.report_progress(FIT_STAGE, _STEP_COUNT, _STEP_COUNT)
        return posed

    def _run_steps(self, posed: PosedModel, steps: list[_Step]) -> PosedModel:
        for step in steps:
            self.runtime.report_progress(FIT_STAGE, next(self.step_counter), _STEP_COUNT)
            indices = _POSE_INDICES if step.separates_limbs else _ALL_INDICES
            change = self._linearize(posed, step).solve_step(_DAMPING, indices)
            change /= max(1.0, np.abs(change[ROTATIONS]).max() / _MAX_ROTATION_STEP)
            parameters = posed.parameters + change
            parameters[EASE] = parameters[EASE].clip(0)
            parameters[LATERAL_FRACTION] = parameters[LATERAL_FRACTION].clip(0, 1)
            posed = PosedModel(self.model, posed.sex, parameters)
        return posed

    def _linearize(
        self, posed: PosedModel, step: _Step, statistics: SurfaceStatistics | None = None
    ) -> NormalEquations:
        equations, observation = NormalEquations(PARAMETER_COUNT), self.observation
        add_priors(equations, posed, self.is_bone_captured)
        if step.blur is None:
            add_keypoints(equations, posed, observation, _INITIAL_OUTLIER_RATIO)
            return equations
        add_keypoints(equations, posed, observation, _KEYPOINT_OUTLIER_RATIO)
        add_known_measurements(equations, posed, self.known)
        matches = match_points(posed, observation, step.stride)
        add_skin_and_shoes(equations, posed, matches, step.stride, step.blur)
        gaps = compare_cloth_gaps(posed, matches)
        statistics = statistics or estimate_statistics(matches, gaps)
        add_cloth_gaps(equations, gaps, statistics, step.stride, step.blur)
        add_cloth_prior(equations, posed, statistics)
        add_penetration(equations, posed, observation, statistics.noise, step.blur)
        if step.separates_limbs:
            add_self_penetration(equations, posed)
        add_silhouettes(equations, posed, observation, self.is_bone_captured, step.blur)
        return equations

    def _estimate_statistics(self, posed: PosedModel) -> SurfaceStatistics:
        matches = match_points(posed, self.observation, _SEX_STEPS[-1].stride)
        return estimate_statistics(matches, compare_cloth_gaps(posed, matches))

    def _convert_sex(self, posed: PosedModel, sex: str) -> PosedModel:
        """Return the mean shape of `sex`, with the pose and the stature of `posed`."""
        parameters = posed.parameters.copy()
        parameters[SHAPE] = 0
        mean_height = np.ptp(self.model.shape_spaces[sex].mean[:, 1])
        parameters[LOG_SCALE] = np.log(np.ptp(posed.rest_vertices[:, 1]) / mean_height)
        return PosedModel(self.model, sex, parameters)
