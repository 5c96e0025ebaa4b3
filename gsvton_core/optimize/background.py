"""Fits Gaussians to the background, for users who keep it in the result."""

from collections.abc import Sequence

import numpy as np

from ..imaging.resample import make_pixel_grid, to_float32
from ..runtime import Runtime
from ..scene.similarity import normalize_vectors
from ..scene.skeleton import Skeleton
from ..scene.splat import Splat
from .settings import FitSettings
from .trainable_splat import DEFAULT_LEARNING_RATES
from .training_loop import optimize_splat
from .training_target import Target, subsample_evenly

_SURFEL_STRIDE = 5  # pixels between the initial surfels
_MAX_SEED_VIEWS = 16  # views unprojected to surfels; bounds the initial count
_MIN_BODY_DISTANCE = 0.1  # metres; closer Gaussians are pruned, except on the floor
_FLOOR_OFFSET = 0.06  # metres below the lower ankle at which the floor begins
_SPACING_QUANTILE = 0.9  # of the surfel spacings, taken as the reference spacing
_MAX_SCALE_RATIO = 2  # largest Gaussian scale over the reference spacing
_SURFEL_RADIUS_RATIO = 0.8  # initial radius over spacing, so that adjacent surfels overlap
_SURFEL_OPACITY = 0.8  # initial value
_SURFEL_THICKNESS_RATIO = 0.5  # initial thickness over radius


class _BackgroundObjective:
    """An `Objective` that reproduces the photos and keeps Gaussians away from the person."""

    stage = "Fitting the room"
    learning_rates = DEFAULT_LEARNING_RATES
    concurrent_step_count = 1

    def __init__(
        self, targets: Sequence[Target], skeleton: Skeleton, reference_spacing: float
    ) -> None:
        self._targets, self._skeleton = targets, skeleton
        self.cameras = [target.camera for target in targets]
        # Gaussians are sorted by their centres, so a large one can occlude a nearer one.
        self.max_scale = _MAX_SCALE_RATIO * reference_spacing

    def backward(self, splat: Splat, view_index: int, step: int) -> None:
        self._targets[view_index].compare_render(splat).loss.backward()

    def before_step(self, splat: Splat, step: int, is_resampled: bool) -> None:
        """Do nothing: the objective keeps no state per Gaussian."""

    def compose_scene(self, splat: Splat) -> Splat:
        return splat

    def compute_valid_mask(self, positions: np.ndarray) -> np.ndarray:
        is_floor = (
            positions[:, 1] > self._skeleton.get_joint_pair("ANKLE")[:, 1].max() + _FLOOR_OFFSET
        )
        return is_floor | (self._skeleton.find_nearest_parts(positions)[1] > _MIN_BODY_DISTANCE)


def fit_background(
    targets: Sequence[Target],
    depths: Sequence[np.ndarray],
    skeleton: Skeleton,
    settings: FitSettings,
    runtime: Runtime,
) -> Splat:
    """Return a splat of the background of `targets`, without the person.

    In each target, the person must be inpainted and covered by `ignore_mask`. `depths` has the
    background's depth map (H, W), in metres, for each target.
    """
    surfels_per_view = []
    for target, depth in subsample_evenly(list(zip(targets, depths, strict=True)), _MAX_SEED_VIEWS):
        camera, grid_slice = (
            target.camera,
            np.s_[_SURFEL_STRIDE // 2 :: _SURFEL_STRIDE, _SURFEL_STRIDE // 2 :: _SURFEL_STRIDE],
        )
        pixels, pixel_depths = (
            make_pixel_grid(depth.shape)[grid_slice].reshape(-1, 2),
            depth[grid_slice].ravel(),
        )
        points, colours = (
            camera.unproject(pixels, pixel_depths),
            target.photo[grid_slice].reshape(-1, 3),
        )
        assert target.ignore_mask is not None
        is_inpainted = target.ignore_mask[grid_slice].ravel()
        surfels_per_view.append(
            np.column_stack(
                [
                    points,
                    normalize_vectors(camera.position - points),
                    to_float32(colours),
                    pixel_depths * _SURFEL_STRIDE / camera.fx,
                    is_inpainted,
                ]
            )
        )
    # Columns: position (0:3), normal (3:6), colour (6:9), spacing (9), is_inpainted (10).
    surfels = np.vstack(surfels_per_view)
    # Keep one surfel per grid cell, preferring an observed one to an inpainted one.
    surfels = surfels[np.argsort(surfels[:, 10], kind="stable")]
    cell_size = 2 ** np.round(np.log2(surfels[:, 9:10]))
    surfels = surfels[
        np.unique(np.hstack([surfels[:, :3] // cell_size, cell_size]), axis=0, return_index=True)[1]
    ]
    initial_splat = Splat.from_surfels(
        surfels[:, :3],
        surfels[:, 3:6],
        surfels[:, 6:9],
        _SURFEL_RADIUS_RATIO * surfels[:, 9],
        _SURFEL_OPACITY,
        _SURFEL_THICKNESS_RATIO,
    )
    objective = _BackgroundObjective(
        targets, skeleton, float(np.quantile(surfels[:, 9], _SPACING_QUANTILE))
    )
    fitted_splat = optimize_splat(
        initial_splat, np.zeros((len(initial_splat), 3)), objective, settings, runtime
    )
    return fitted_splat.select(objective.compute_valid_mask(fitted_splat.positions.numpy()))
