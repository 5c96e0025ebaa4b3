"""Gaussian parameters with an Adam optimiser. The Gaussian count may change between steps."""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass

import torch

from ..scene.harmonics import CONSTANT_BASIS
from ..scene.splat import Splat

# Metres. Larger Gaussians span hems and necklines, and could not be assigned to one garment.
MAX_PERSON_SCALE = 0.012
_MIN_SCALE = 2e-4  # metres; keeps Gaussians from degenerating
_LOGIT_EPSILON = 1e-6  # keeps the logits of opacities 0 and 1 finite
_ADAM_BETAS = 0.9, 0.99  # decay rates of the first and second moments
# Losses are sums over pixels. A large epsilon keeps barely visible Gaussians from drifting.
_ADAM_EPSILON = 1e-3

type Parameters = dict[str, torch.Tensor]  # by the field names of `LearningRates`


@dataclass(frozen=True)
class LearningRates:
    """Adam's initial step size for each parameter. Each decays exponentially to its final value."""

    positions: float = 1e-3  # metres
    log_scales: float = 1e-2
    wxyz: float = 4e-3
    logits: float = 5e-2
    base_colour: float = 2e-2
    view_colour: float = 5e-4
    final_positions: float = 1.2e-5  # metres
    final_fraction: float = 0.15  # of the initial rate, for all parameters but the positions

    def interpolate(self, other: LearningRates, fraction: float) -> LearningRates:
        """Return the rates at `fraction` of the way to `other`, on a logarithmic scale."""
        pairs = zip(astuple(self), astuple(other), strict=True)
        return LearningRates(*(first * (second / first) ** fraction for first, second in pairs))

    def compute_rate(self, name: str, progress_fraction: float) -> float:
        """Return the rate of the parameter `name` at `progress_fraction`, from 0 to 1."""
        initial_rate = getattr(self, name)
        decay = self.final_positions / initial_rate if name == "positions" else self.final_fraction
        return initial_rate * decay**progress_fraction


DEFAULT_LEARNING_RATES = LearningRates()


def build_splat(parameters: Parameters) -> Splat:
    """Return the Gaussians of `parameters`, differentiable with respect to them."""
    harmonics = torch.cat([parameters["base_colour"], parameters["view_colour"]], dim=1)
    scales, opacities = parameters["log_scales"].exp(), parameters["logits"].sigmoid()
    return Splat(parameters["positions"], scales, parameters["wxyz"], opacities, harmonics)


class TrainableSplat:
    """A splat's parameters and optimiser state. Construct and use it outside inference mode."""

    def __init__(
        self,
        initial_splat: Splat,
        learning_rates: LearningRates = DEFAULT_LEARNING_RATES,
        max_scale: float = MAX_PERSON_SCALE,
    ) -> None:
        self._log_scale_range = math.log(_MIN_SCALE), math.log(max_scale)
        self._learning_rates = learning_rates
        parameters = {
            "positions": initial_splat.positions,
            "log_scales": initial_splat.scales.log(),
            "wxyz": initial_splat.wxyz,
            "logits": initial_splat.opacities.logit(_LOGIT_EPSILON),
            "base_colour": initial_splat.harmonics[:, :1],
            "view_colour": initial_splat.harmonics[:, 1:],
        }
        self.parameters = {
            name: tensor.clone(memory_format=torch.contiguous_format).requires_grad_()
            for name, tensor in parameters.items()
        }
        groups = [{"params": [tensor], "name": name} for name, tensor in self.parameters.items()]
        self._optimizer = torch.optim.Adam(groups, betas=_ADAM_BETAS, eps=_ADAM_EPSILON, fused=True)

    def __len__(self) -> int:
        return len(self.parameters["positions"])

    def to_splat(self) -> Splat:
        """Return the current Gaussians, differentiable with respect to the parameters."""
        return build_splat(self.parameters)

    def copy_parameters(self) -> Parameters:
        """Return differentiable copies of the parameters, which `step` does not modify."""
        return {
            name: tensor.detach().clone().requires_grad_()
            for name, tensor in self.parameters.items()
        }

    def set_gradients(self, copies: Parameters) -> None:
        """Take the gradients of `copies`, a result of `copy_parameters`, for the next `step`."""
        for name, tensor in self.parameters.items():
            tensor.grad = copies[name].grad

    @torch.no_grad()
    def export_splat(self) -> Splat:
        """Return a detached copy on the CPU, with unit quaternions."""
        cpu_splat = self.to_splat().map_tensors(lambda tensor: tensor.to("cpu", copy=True))
        cpu_splat.wxyz.div_(cpu_splat.wxyz.norm(dim=1, keepdim=True))
        return cpu_splat

    @torch.no_grad()
    def step(self, progress_fraction: float) -> None:
        """Run one Adam step, zero the gradients, and clamp the scales and base colours.

        `progress_fraction`, from 0 to 1, sets the decay of the learning rates.
        """
        for group in self._optimizer.param_groups:
            group["lr"] = self._learning_rates.compute_rate(group["name"], progress_fraction)
        self._optimizer.step()
        self._optimizer.zero_grad()
        self.parameters["log_scales"].clamp_(*self._log_scale_range)
        self.parameters["base_colour"].clamp_(-0.5 / CONSTANT_BASIS, 0.5 / CONSTANT_BASIS)

    @torch.no_grad()
    def select_rows(self, rows: torch.Tensor) -> None:
        """Keep the Gaussians and optimiser state at `rows`. A repeated index makes a copy."""
        for group in self._optimizer.param_groups:
            (old_parameter,) = group["params"]
            new_parameter = old_parameter[rows].requires_grad_()
            state = self._optimizer.state.pop(old_parameter, {})
            self._optimizer.state[new_parameter] = {
                k: v[rows] if v.ndim else v for k, v in state.items()
            }
            group["params"], self.parameters[group["name"]] = [new_parameter], new_parameter
