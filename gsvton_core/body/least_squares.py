"""Accumulates the normal equations of an iteratively reweighted least-squares problem."""

import numpy as np

OUTLIER_RATIO = 4.0  # in deviations; a residual is most influential at 0.58 of this


class NormalEquations:
    """The Gauss-Newton approximation of a cost, which is a negative log probability."""

    def __init__(self, parameter_count: int) -> None:
        self.hessian = np.zeros((parameter_count, parameter_count))
        self.gradient = np.zeros(parameter_count)
        self.cost = 0.0

    def add_gaussian(
        self, residuals: np.ndarray, jacobian: np.ndarray, deviations: np.ndarray | float
    ) -> None:
        """Add normally distributed `residuals` (N,), whose derivatives are `jacobian` (N, P)."""
        precisions = np.broadcast_to(1 / np.square(deviations), residuals.shape)
        self.cost += float(precisions @ residuals**2) / 2
        self._accumulate(residuals, jacobian, precisions)

    def add_robust(
        self,
        residuals: np.ndarray,
        jacobian: np.ndarray,
        deviations: np.ndarray | float,
        weights: np.ndarray | float = 1.0,
        outlier_ratio: float = OUTLIER_RATIO,
    ) -> None:
        """Add heavy-tailed `residuals` (N,), each counted as `weights` independent observations.

        The loss is Geman-McClure's: it is bounded, so a residual well beyond `outlier_ratio` times
        its deviation has no influence.
        """
        factors = 1 / (1 + np.square(residuals / (outlier_ratio * deviations)))
        self.cost += float(np.sum(weights * factors * np.square(residuals / deviations))) / 2
        self._accumulate(residuals, jacobian, weights * np.square(factors / deviations))

    def solve_step(self, damping: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """Return the step (P,) to the minimum over the parameters at `indices`.

        `damping` (P,) is added to the diagonal.
        """
        step, hessian = np.zeros(len(damping)), self.hessian + np.diag(damping)
        step[indices] = -np.linalg.solve(hessian[np.ix_(indices, indices)], self.gradient[indices])
        return step

    def compute_marginal_cost(self) -> float:
        """Return the negative log evidence, up to a constant, by Laplace's approximation."""
        return self.cost + float(np.linalg.slogdet(self.hessian)[1]) / 2

    def _accumulate(
        self, residuals: np.ndarray, jacobian: np.ndarray, precisions: np.ndarray
    ) -> None:
        roots = np.sqrt(precisions)
        weighted = jacobian * roots[:, None].astype(jacobian.dtype)
        self.hessian += weighted.T @ weighted
        self.gradient += (roots * residuals).astype(jacobian.dtype) @ weighted
