"""Trains the GMM on pairs (GlamTry, section 4.2)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor

from ..accessory.thin_plate_spline import compute_grid_irregularity
from ..anchors.settings import GmmTraining
from ..errors import TryOnError, require_library
from ..imaging.loss_chart import plot_loss_curve
from ..optimize.checkpoint import export_training_state, restore_training_state
from ..runtime import Runtime
from ..scene.views import compute_digest
from ..storage.array_file import read_arrays, write_arrays
from ..storage.atomic_write import write_atomically
from ..storage.output_guard import OutputGuard, lock_output
from ..storage.read_scope import ReadScope
from .dataset import SPLITS, DatasetSplit
from .gmm import INPUT_SIZE, Gmm

WEIGHTS_NAME, _STATE_NAME = "gmm.safetensors", "training.npz"
_LEARNING_RATE_DECAY = 0.5  # learning rate factor per `decay_every` steps
_ADAM_BETAS = 0.5, 0.999  # decay rates of the first and second moment estimates
_CHECKPOINT_INTERVAL = 500  # steps; bounds the work lost in a crash
_MAX_CACHED_PAIRS = 1500  # 1.5 MB each
_MAX_EVALUATED_PAIRS = 128  # bounds the evaluation time
_WORKING_BYTES = 2 << 30  # device memory requested for training


@dataclass(frozen=True)
class TrainingResult:
    """The weights file, the total loss of every step, and the held-out warp errors."""

    weights_path: Path
    losses: list[float]
    held_out_errors: tuple[float, float] | None  # with the identity warp, and with the trained GMM

    def format_summary(self) -> str:
        """Return one line with the step count and the held-out errors."""
        if self.held_out_errors is None:
            return f"{len(self.losses)} steps; too few pairs to hold any out."
        return "{} steps; warp error on held-out pairs {:.3f} before, {:.3f} now.".format(
            len(self.losses), *self.held_out_errors
        )


def compute_warp_error(
    gmm: Gmm, pairs: Tensor, theta: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return the mean L1 error between warped and worn products in `pairs`, and the sampling grid.

    `pairs` is (N, 15, H, W), as from `DatasetSplit.load_tensor`. `theta` overrides the prediction.
    Alpha counts as a fourth channel, since a steel watch on white gives little colour gradient.
    """
    person, product, worn = pairs.split([7, 4, 4], dim=1)
    grid = gmm.compute_sampling_grid(
        gmm(person, product[:, :3]) if theta is None else theta, *INPUT_SIZE[::-1]
    )
    return (gmm.warp_images(product, grid) - worn).abs().mean(), grid


@torch.inference_mode(False)
def train_gmm(
    dataset_directory: Path,
    output_directory: Path,
    settings: GmmTraining,
    scope: ReadScope,
    runtime: Runtime,
) -> TrainingResult:
    """Train or resume a GMM on `dataset_directory`; return its weights path, losses and errors.

    The errors are those of the held-out pairs. The weights, the resumable state and the TensorBoard
    log are written to `output_directory`.
    """
    with lock_output(output_directory):
        return _run_training(dataset_directory, output_directory, settings, scope, runtime)


def _run_training(
    dataset_directory: Path,
    output_directory: Path,
    settings: GmmTraining,
    scope: ReadScope,
    runtime: Runtime,
) -> TrainingResult:
    with require_library("tensorboard", "Training the GMM"):
        from torch.utils.tensorboard import SummaryWriter
    train_split, test_split = (
        DatasetSplit.from_directory(dataset_directory, split, scope) for split in SPLITS
    )
    if len(train_split) < settings.batch:
        raise TryOnError(
            f"{dataset_directory} has {len(train_split)} pairs to train on, "
            f"fewer than a batch of {settings.batch}."
        )
    # The digest excludes `steps`, so that raising it resumes the same job.
    job_digest = compute_digest(
        [(pair["image"].name, pair["image"].stat().st_size) for pair in train_split.files],
        replace(settings, steps=0),
    )
    state = read_arrays(output_directory / _STATE_NAME, requires_checksum=False)
    if (
        (str(state.get("job")) != job_digest)
        if state
        else (output_directory / WEIGHTS_NAME).exists()
    ):
        raise TryOnError(
            f"{output_directory} holds a GMM from other pairs or settings. "
            "Choose another name for this one."
        )
    guard = OutputGuard(
        output_directory, "train-gmm", is_legacy_output=lambda path: state is not None
    )
    guard.check_replaceable([_STATE_NAME, WEIGHTS_NAME])

    gmm = _initialize_gmm(settings).to(device := runtime.get_device(_WORKING_BYTES))
    optimizer = torch.optim.Adam(gmm.parameters(), betas=_ADAM_BETAS)
    weights = gmm.state_dict(keep_vars=True)
    losses = restore_training_state(state, weights, optimizer) if state else []
    load_pair: Callable[[int], Tensor] = lru_cache(_MAX_CACHED_PAIRS)(
        lambda index: train_split.load_tensor(index).half()
    )

    def save_checkpoint() -> None:
        state = export_training_state(weights, optimizer, losses) | {"job": np.array(job_digest)}
        tensors = {name: weight.detach().cpu().contiguous() for name, weight in weights.items()}
        with guard.stage_files() as staging:
            write_arrays(staging / _STATE_NAME, state)
            with write_atomically(staging / WEIGHTS_NAME) as temp_path:
                save_file(tensors, temp_path)

    first_step = len(losses)
    with SummaryWriter(str(output_directory / "tensorboard"), purge_step=first_step) as writer:
        try:
            for step in range(first_step, settings.steps):
                runtime.report_progress(
                    "Training", step, settings.steps, partial(plot_loss_curve, losses)
                )
                # Each step has its own seed, so that a resumed job matches an uninterrupted one.
                batch_indices = np.random.default_rng([settings.seed, step]).choice(
                    len(train_split), settings.batch, replace=False
                )
                pairs = torch.stack([load_pair(index) for index in batch_indices.tolist()]).to(
                    device, torch.float32
                )
                scalars = _run_training_step(gmm, optimizer, pairs, settings, step)
                losses.append(scalars["loss/total"])
                for tag, value in scalars.items():
                    writer.add_scalar(tag, value, step)
                if len(losses) % _CHECKPOINT_INTERVAL == 0 and len(losses) < settings.steps:
                    save_checkpoint()
        finally:
            if len(losses) > first_step or (
                losses and not (output_directory / WEIGHTS_NAME).exists()
            ):
                save_checkpoint()
        runtime.report_progress("Training", settings.steps, settings.steps)
        errors = compute_held_out_errors(gmm.eval(), test_split, device)
        if errors:
            writer.add_scalar("held_out/l1", errors[1], len(losses))
    return TrainingResult(output_directory / WEIGHTS_NAME, losses, errors)


def _initialize_gmm(settings: GmmTraining) -> Gmm:
    with torch.random.fork_rng([]):
        torch.manual_seed(settings.seed)
        gmm = Gmm(width=settings.width)
    # Start from the identity warp. A random warp can move the product out of the image permanently.
    for weight in gmm.regression.linear.parameters():
        torch.nn.init.zeros_(weight)
    return gmm


def _run_training_step(
    gmm: Gmm, optimizer: torch.optim.Adam, pairs: Tensor, settings: GmmTraining, step: int
) -> dict[str, float]:
    """Run one optimiser step of `gmm` on `pairs`, and return the scalars by TensorBoard tag."""
    learning_rate = optimizer.param_groups[0]["lr"] = (
        settings.learning_rate * _LEARNING_RATE_DECAY ** (step // settings.decay_every)
    )
    error, grid = compute_warp_error(gmm, pairs)
    irregularity = settings.regularity * compute_grid_irregularity(grid)
    loss = error + irregularity
    if not loss.isfinite():
        raise TryOnError("The GMM's loss is not finite. Lower its learning rate.")
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return {
        "loss/total": loss.item(),
        "loss/l1": error.item(),
        "loss/regulariser": irregularity.item(),
        "learning_rate": learning_rate,
    }


@torch.no_grad()
def compute_held_out_errors(
    gmm: Gmm, test_split: DatasetSplit, device: torch.device
) -> tuple[float, float] | None:
    """Return the mean L1 errors on `test_split` of the identity warp and `gmm`; None if empty."""
    errors = []
    for index in range(min(len(test_split), _MAX_EVALUATED_PAIRS)):
        pair = test_split.load_tensor(index)[None].to(device)
        identity_theta = torch.zeros(1, gmm.regression.linear.out_features, device=device)
        errors.append(
            [compute_warp_error(gmm, pair, theta)[0].item() for theta in (identity_theta, None)]
        )
    return tuple(np.mean(errors, axis=0).tolist()) if errors else None
