"""Per-view parameters that absorb exposure, white balance, camera error and body sway in a fit."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import softshrink

from ..scene.camera import Camera
from ..scene.skeleton import Skeleton

# Joints whose neighbourhoods move independently.
_PAIRED_NODES = "ELBOW", "WRIST", "KNEE"
_AXIAL_NODES = "EAR", "SHOULDER", "HIP"
_NODE_RADIUS = 0.18  # metres; standard deviation of a node's influence
_NODE_WEIGHT = 0.5  # scales the nodes' rate relative to the camera terms, which are preferred
_AFFINE_RADIUS = 1.0  # metres from the hips at which an affine term equals the translation
# Initial and final learning rates, between which the rate decays exponentially.
_OFFSET_RATES = 1.5e-3, 5e-5  # metres per visit of a view
_GAIN_RATES = 3e-2, 1e-3  # log gain per visit of a view
_ADAM_BETAS = 0.6, 0.95  # low, because a view is visited only some tens of times
_SHRINKAGE = 0.3  # of the learning rate, per visit of a view
_GAUGE_RIDGE = 1e-3  # per view; keeps the depth term finite on a narrow arc


class ViewCorrections:
    """A colour gain and a smooth displacement field per view. Use it outside inference mode.

    The displacement is parallel to the view's image plane. Its affine part equals a small change of
    the camera's pose and focal length, and its other terms move the body's parts. Both the gain and
    the displacement average to zero over the views, so the splat keeps the mean exposure and pose.
    """

    def __init__(self, cameras: Sequence[Camera], skeleton: Skeleton, device: torch.device) -> None:
        nodes = np.vstack(
            [skeleton.get_joint_pair(name) for name in _PAIRED_NODES]
            + [skeleton.get_midpoint(name) for name in _AXIAL_NODES]
        )
        self._nodes = torch.tensor(nodes, dtype=torch.float32, device=device)
        self._origin = self._nodes.new_tensor(skeleton.get_midpoint("HIP"))
        self._image_axes = self._nodes.new_tensor(np.array([c.rotation[:2] for c in cameras]))
        basis_size = len(self.compute_basis(self._nodes))
        # Tensors and an optimiser per view, so that different views can be updated concurrently.
        self._offsets = [self._nodes.new_zeros(basis_size, 2).requires_grad_() for _ in cameras]
        self._log_gains = [self._nodes.new_zeros(3).requires_grad_() for _ in cameras]
        self._optimizers = [
            torch.optim.Adam(
                [{"params": [offset]}, {"params": [log_gain]}], betas=_ADAM_BETAS, fused=True
            )
            for offset, log_gain in zip(self._offsets, self._log_gains, strict=True)
        ]
        axes = self._image_axes.flatten(0, 1)
        ridge = _GAUGE_RIDGE * len(cameras) * torch.eye(3, device=device)
        self._static_solver = torch.linalg.solve(axes.T @ axes + ridge, axes.T)

    @torch.no_grad()
    def compute_basis(self, positions: torch.Tensor) -> torch.Tensor:
        """Return the basis functions (K, N) of the displacement at `positions` (N, 3)."""
        influence = torch.exp(-0.5 * (torch.cdist(positions, self._nodes) / _NODE_RADIUS) ** 2)
        affine_terms = torch.nn.functional.pad(
            (positions - self._origin) / _AFFINE_RADIUS, (0, 1), value=1.0
        )
        return torch.cat([affine_terms.T, _NODE_WEIGHT * influence.T])

    def compute_displacement(self, basis: torch.Tensor, view_index: int) -> torch.Tensor:
        """Return the world displacement (N, 3) in one view, for `basis` from `compute_basis`."""
        # On a CPU, a product with long rows is about twice as fast as its transpose.
        return ((self._offsets[view_index] @ self._image_axes[view_index]).T @ basis).T

    def compute_gain(self, view_index: int) -> torch.Tensor:
        """Return the factor (3,) from the splat's colours to those of one view."""
        return self._log_gains[view_index].exp()

    @torch.no_grad()
    def step(self, view_index: int, progress_fraction: float) -> None:
        """Update one view from its gradients. `progress_fraction`, 0 to 1, decays the rates."""
        optimizer = self._optimizers[view_index]
        for group, (initial_rate, final_rate) in zip(
            optimizer.param_groups, (_OFFSET_RATES, _GAIN_RATES), strict=True
        ):
            group["lr"] = initial_rate * (final_rate / initial_rate) ** progress_fraction
        optimizer.step()
        # Soft thresholding keeps a term at zero unless its gradient is consistent. Otherwise the
        # corrections of a still capture would absorb errors that the splat should correct.
        for group in optimizer.param_groups:
            (parameter,) = group["params"]
            parameter.copy_(softshrink(parameter, _SHRINKAGE * group["lr"]))
        optimizer.zero_grad()

    @torch.no_grad()
    def remove_mean(self) -> None:
        """Subtract the gain and the static displacement that are common to all views."""
        mean_log_gain = torch.stack(self._log_gains).mean(0)
        static_field = torch.cat(self._offsets, dim=1) @ self._static_solver.T
        for offset, log_gain, axes in zip(
            self._offsets, self._log_gains, self._image_axes, strict=True
        ):
            offset -= static_field @ axes.T
            log_gain -= mean_log_gain
