"""Fine-tunes the inpainter with a LoRA on the edited key views (GS-VTON, Eq. 4 and 5)."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import TryOnError
from ..imaging.loss_chart import plot_loss_curve
from ..models.network import load_to_device
from ..optimize.checkpoint import export_training_state, restore_training_state
from ..runtime import Runtime
from ..scene.views import compute_digest
from ..storage.array_file import Arrays
from ..storage.cache import CacheKey, CacheSource, NamedSource, read_entry, write_entry
from .inpainter import Inpainter
from .lora_examples import encode_examples
from .persona import Persona, attach_lora_layers
from .settings import LoraSettings
from .shared_components import sample_noise_like, tokenize_prompts

_LORA_SCALE, _DROPOUT = 2, 0.1  # alpha is twice the rank
_TEXT_LEARNING_RATE_RATIO = 0.2  # the text encoder's learning rate over the UNet's
_EMPTY_PROMPT_PROBABILITY = 0.1  # caption dropout, per example
_USES_PER_EXAMPLE = 16  # on average; amortises the cost of encoding
_MAX_EXAMPLES = 512  # bounds the encoding time
_CHECKPOINT_INTERVAL = 100  # steps
_MIN_IMAGE_SIDE = 64  # pixels; 8 latent cells
_WORKING_BYTES = 8 << 30
_WEIGHT_DECAY = 0.01  # AdamW's default
_INITIAL_LOSS_SCALE = 2.0**12  # prevents underflow of float16 gradients
_MAX_GRADIENT_NORM = 1.0  # L2 norm over all LoRA weights; limits the effect of outlier batches


def compute_denoising_loss(
    unet: Any, scheduler: Any, examples: Tensor, text: Tensor, generator: torch.Generator
) -> Tensor:
    """Return the scalar MSE of the predicted noise or velocity for `examples` (B, 9, h, w).

    The mask applies only to the conditioning. The loss covers the entire latent.
    """
    clean, conditioning = examples[:, :4], examples[:, 4:]
    noise = sample_noise_like(clean, generator)
    timestep_count = scheduler.config.num_train_timesteps
    timesteps = torch.randint(timestep_count, (len(clean),), generator=generator).to(clean.device)
    noisy = scheduler.add_noise(clean, noise, timesteps)
    predicted = unet(torch.cat([noisy, conditioning], dim=1).to(text), timesteps, text).sample
    if scheduler.config.prediction_type == "v_prediction":
        noise = scheduler.get_velocity(clean, noise, timesteps)
    return torch.nn.functional.mse_loss(predicted.float(), noise)


def train_lora(
    model: Inpainter,
    images: np.ndarray,
    caption: str,
    settings: LoraSettings,
    runtime: Runtime,
    source: CacheSource | None = None,
) -> tuple[Persona, np.ndarray]:
    """Return the LoRA and each step's loss, for `images` (N, H, W, 3) uint8.

    An identical job resumes from its last checkpoint, which is cached under `source`, or else under
    the digest of `images`.
    """
    if min(images.shape[1:3]) < _MIN_IMAGE_SIDE:
        raise TryOnError(
            f"Images under {_MIN_IMAGE_SIDE} pixels on a side are too small to train on."
        )
    key_inputs = images, caption, model.base_id, model.vae_id, settings
    source = source or NamedSource(f"LoRA of {caption}", compute_digest(images))
    key = CacheKey("lora", __file__, source, key_inputs)
    state = read_entry(key, runtime) or {"losses": np.empty(0)}
    if len(state["losses"]) < settings.steps:
        # ComfyUI runs nodes in inference mode, which disables autograd.
        with torch.inference_mode(False):
            state = _run_training(model, images, caption, settings, state, key, runtime)
    weights = {
        name: torch.tensor(array) * (_LORA_SCALE if "lora_B" in name else 1)
        for name, array in state.items()
        if name.endswith(".weight")
    }
    return Persona(weights, caption, model.base_id, model.name), state["losses"]


def compute_example_count(settings: LoraSettings, image_count: int) -> int:
    """Return the number of examples to encode: at least `image_count` and one batch."""
    target_count = min(settings.steps * settings.batch // _USES_PER_EXAMPLE, _MAX_EXAMPLES)
    return max(target_count, image_count, settings.batch)


def _run_training(
    model: Inpainter,
    images: np.ndarray,
    caption: str,
    settings: LoraSettings,
    state: Arrays,
    key: CacheKey,
    runtime: Runtime,
) -> Arrays:
    with torch.no_grad():
        (vae,) = load_to_device(runtime, model.vae)
        count = compute_example_count(settings, len(images))
        examples = encode_examples(vae, images, count, settings.seed, runtime)
    with open_lora_trainer(model, caption, settings, runtime) as trainer:
        trainer.restore_state(state)
        try:
            for step in range(len(trainer.losses), settings.steps):
                runtime.report_progress(
                    "Training", step, settings.steps, partial(plot_loss_curve, trainer.losses)
                )
                trainer.train_step(examples)
                if len(trainer.losses) % _CHECKPOINT_INTERVAL == 0:
                    write_entry(key, trainer.export_state(), runtime)
        finally:
            state = trainer.export_state()
            write_entry(key, state, runtime)
    runtime.report_progress(
        "Training", settings.steps, settings.steps, partial(plot_loss_curve, trainer.losses)
    )
    return state


class LoraTrainer:
    """The optimiser state and loss history of the UNet's and text encoder's LoRA weights."""

    def __init__(
        self,
        model: Inpainter,
        networks: list[Any],
        weights: list[dict[str, torch.nn.Parameter]],
        caption: str,
        settings: LoraSettings,
    ) -> None:
        self._unet, self._text_encoder = networks
        self._scheduler, self._settings = model.scheduler, settings
        self._prompts = tokenize_prompts(model.tokenizer, self._text_encoder, [caption, ""])
        self._weights = weights[0] | weights[1]
        learning_rates = settings.learning_rate, _TEXT_LEARNING_RATE_RATIO * settings.learning_rate
        groups = [
            {"params": list(group.values()), "lr": rate}
            for group, rate in zip(weights, learning_rates, strict=True)
        ]
        self._optimizer = torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY)
        is_half = self._unet.dtype == torch.float16
        self._scaler = torch.amp.GradScaler(
            self._unet.device.type, _INITIAL_LOSS_SCALE, enabled=is_half
        )
        self.losses: list[float] = []

    def train_step(self, examples: Tensor) -> None:
        """Run one optimiser step on a random batch of `examples` (N, 9, h, w)."""
        # Each step has its own seed, so that a resumed job matches an uninterrupted one.
        rng = np.random.default_rng([self._settings.seed, len(self.losses)])
        generator = torch.manual_seed(int(rng.integers(2**62)))
        batch = examples[rng.choice(len(examples), self._settings.batch, replace=False)]
        is_empty_prompt = rng.random(len(batch)) < _EMPTY_PROMPT_PROBABILITY
        prompt_indices, inverse_indices = np.unique(
            is_empty_prompt.astype(int), return_inverse=True
        )
        text = self._text_encoder(self._prompts[prompt_indices]).last_hidden_state[inverse_indices]
        loss = compute_denoising_loss(self._unet, self._scheduler, batch, text, generator)
        if not np.isfinite(loss_value := loss.item()):
            raise TryOnError("The LoRA's loss is not finite. Lower its learning rate.")
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self._optimizer)
        torch.nn.utils.clip_grad_norm_(self._weights.values(), _MAX_GRADIENT_NORM)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        self.losses.append(loss_value)

    def export_state(self) -> Arrays:
        """Return the weights, optimiser state and losses as arrays, for a checkpoint."""
        return export_training_state(self._weights, self._optimizer, self.losses)

    def restore_state(self, state: Arrays) -> None:
        """Load `state`, a checkpoint that `export_state` returned."""
        self.losses = restore_training_state(state, self._weights, self._optimizer)


@contextmanager
def open_lora_trainer(
    model: Inpainter, caption: str, settings: LoraSettings, runtime: Runtime
) -> Iterator[LoraTrainer]:
    """Yield a `LoraTrainer` with new LoRA layers on `model`, which are removed on exit."""
    networks = load_to_device(runtime, model.unet, model.text_encoder, working_bytes=_WORKING_BYTES)
    for network in networks:
        # Weights that the host has moved in inference mode cannot be saved for a backward pass.
        cloned_weights = {name: weight.clone() for name, weight in network.state_dict().items()}
        network.load_state_dict(cloned_weights, assign=True)
    device = networks[0].device
    attach_layers = partial(
        attach_lora_layers, rank=settings.rank, scale=_LORA_SCALE, dropout=_DROPOUT
    )
    # peft's weight initialisation and dropout use the global generators.
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(settings.seed)
        with (
            attach_layers(networks[0], "unet") as unet_weights,
            attach_layers(networks[1], "text_encoder") as text_weights,
        ):
            yield LoraTrainer(model, networks, [unet_weights, text_weights], caption, settings)
