"""The M step: maximise the average (Bishop 11.29), and say whether its rise is certain."""

from typing import NamedTuple

import numpy as np

from mixwell.latent.complete import Complete

# A rise is certain if it exceeds this many of its errors: 95% on one side.
_CERTAINTY = 1.645
_WALL = 1e10


class Proposal(NamedTuple):
    """New parameters, and each draw's gain in log density."""

    theta: np.ndarray
    gains: np.ndarray

    @property
    def rise(self) -> float:
        return float(self.gains.mean())


def whitening(complete: Complete, curvature: np.ndarray) -> np.ndarray:
    """Columns of about one complete-data standard error each, whatever the curvature's signs."""
    # A logarithm or a logit may be all but flat, and still has no use for steps far above 1.
    curvature = curvature + np.diag(1.0 * complete.bounded)
    diagonal = np.abs(np.diag(curvature))
    scale = np.where(diagonal > 0, diagonal, 1.0) ** -0.5
    sizes, axes = np.linalg.eigh(curvature * scale * scale[:, None])
    return scale[:, None] * axes / np.sqrt(np.where(np.abs(sizes) > 1e-8, np.abs(sizes), 1.0))


def maximise(complete: Complete, theta: np.ndarray, rows: np.ndarray, axes: np.ndarray) -> Proposal:
    """L-BFGS along the whitened `axes`, which takes a few passes over the draws `rows`."""
    from scipy.optimize import minimize

    flat = rows.reshape(-1, rows.shape[-1])
    before = complete.scores(theta, flat)[0]

    def depth(x: np.ndarray) -> tuple[float, np.ndarray]:
        heights, scores = complete.scores(theta + axes @ x, flat)
        rise, slope = (heights - before).mean(), scores.mean(axis=0) @ axes
        # A finite wall makes the line search back off, where an infinite one would end it.
        return (-rise, -slope) if np.isfinite(rise + slope.sum()) else (_WALL, 0 * x)

    options = {"ftol": 1e-10, "gtol": 1e-5, "maxiter": 200}
    found = minimize(depth, np.zeros(len(theta)), jac=True, method="L-BFGS-B", options=options)
    new = theta + axes @ found.x if found.fun < 0 else theta
    return Proposal(new, (complete.scores(new, flat)[0] - before).reshape(rows.shape[:-1]))


def is_certain(proposal: Proposal, pulls: np.ndarray) -> bool:
    """Whether the true Q rises too (Caffo, Jank and Jones); the likelihood then does.

    `pulls` are the chains' mean scores along the whitened axes. The step was fitted to their
    noise, which flatters the rise by its variance: with many parameters, enough to pass alone.
    """
    others = max(1, len(pulls) - 1)
    error = np.sqrt(proposal.gains.mean(axis=1).var() / others)
    return bool(proposal.rise - pulls.var(axis=0).sum() / others > _CERTAINTY * error + 1e-9)
