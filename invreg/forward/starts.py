"""Where the search for a further direction starts. Arrays are rows × variables."""

import numpy as np

from invreg.core.arrays import Array
from invreg.smooth.smooths import Surface

_ROUNDS = 3
_BENDS = 50


def residual_directions(
    inside: Array, outside: Array, residuals: Array, weights: Array
) -> list[Array]:
    """Directions among the whitened `outside` along which the residuals have a pattern.

    The first has a slope, which may vary with the indices `inside`. The next two have curvature,
    and the last a slope in the residuals' size.
    """
    inside = inside / np.sqrt(1 + inside**2 / 4)
    varying = np.column_stack([np.ones(len(inside)), inside, inside**2 - 0.6])
    # Principal Hessian directions (Li, 1992), with far rows drawn in.
    near = outside / np.sqrt(1 + (outside**2).mean(axis=1, keepdims=True))
    residuals = residuals / (np.linalg.norm(residuals, axis=0) + 1e-300)
    sizes = abs(residuals) - weights @ abs(residuals) / weights.sum()

    def leading(matrices: list[Array]) -> Array:
        return np.asarray(np.linalg.eigh(sum(m @ m.T for m in matrices))[1][:, ::-1].T)

    slopes, of_size = (
        leading([(outside.T * e) @ varying for e in each.T * weights])
        for each in (residuals, sizes)
    )
    hessians = leading([(near.T * e) @ near for e in residuals.T * weights])
    return [slopes[0], *hessians[:2], of_size[0]]


def gradient_directions(white: Array, residuals: Array, weights: Array) -> Array:
    """The directions in which a smooth of all the predictors is steepest (Xia and others, 2002).

    Each round stretches the predictors by a power of the last one's outer product of gradients.
    """
    stretch = axes = np.eye(white.shape[1])
    for _ in range(_ROUNDS):
        points = white @ stretch
        surface = Surface.over(points, weights, min(_BENDS, len(points) // 4))
        x = np.hstack([points - weights @ points / weights.sum(), surface.bends(points)])
        ridge = np.append(np.full(len(axes), 1e-9), 0.01 * surface.roughness) * weights.sum()
        solved = np.linalg.solve((x.T * weights) @ x + np.diag(ridge), (x.T * weights) @ residuals)
        gradients = solved[: len(axes)] + surface.gradients(points, solved[len(axes) :])
        gradients = gradients.swapaxes(1, 2).reshape(-1, len(axes)) @ stretch.T
        values, axes = np.linalg.eigh(gradients.T @ gradients)
        stretch = axes * (values.clip(0) / (values[-1] + 1e-300) + 1e-6) ** 0.35
    return np.asarray(axes[:, ::-1])
