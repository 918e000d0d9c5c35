"""A linear correction to the calibrated sum, with weights that vary smoothly with it, fitted in closed form."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from calograin.estimators.base import Array, Spread, is_validation
from calograin.estimators.calibration import energy_span
from calograin.estimators.tensors import Tensor, hats, log_fraction
from calograin.estimators.tridiagonal import BlockCholesky

PRIOR_STRENGTHS = 10.0 ** np.arange(-1, 6.5, 0.5)


def smooth_precision(knots: int, reach: float) -> Array:
    """The inverse covariance of weights whose correlation falls by 1/e over `reach` knots."""
    index = np.arange(knots)
    return np.linalg.inv(np.exp(-np.abs(index[:, None] - index) / reach))


@dataclass(frozen=True)
class Rows:
    """A chunk of training events."""

    shares: Array
    """The features, as fractions of the sum."""
    total: Array
    truth: Array
    width: Array
    """The expected error, which weights each event."""

    @classmethod
    def of(cls, shares: Array, total: Array, truth: Array, spread: Spread) -> "Rows":
        """An event far from its sum, as when a pion decays to a muon, pulls no harder than one at three widths."""
        width = spread(truth)
        return cls(shares, total, truth, width * np.maximum(1, np.abs(total - truth) / (3 * width)))


def edge_free_ceiling(total: Array, truth: Array) -> float:
    """Above this sum, a fit would learn that no true energy exceeds the training range, and shrink its answers.

    Leaving those events out biases nothing, since the choice depends on the hits alone.
    """
    return float(max(np.quantile(total[truth >= np.quantile(truth, 0.98)], 0.1), np.quantile(total, 0.8)))


class Reweighting:
    """estimate = total * (1 + Σ_k hat_k(ln total) * weights_k · shares).

    The prior has weights near zero and smooth, so a rarely filled feature changes little. Its strength is chosen on
    the validation events.
    """

    def __init__(self, chunks: Sequence[Rows], precision: Array, knots: int) -> None:
        total, truth = (np.concatenate([getattr(rows, name) for rows in chunks]) for name in ("total", "truth"))
        self.ceiling = edge_free_ceiling(total, truth)
        self._span, self._knots, self._size = energy_span(truth), knots, len(precision)
        gram, moment, _ = self._moments(chunks, self._fitted)
        held_gram, held_moment, held_squares = self._moments(
            chunks, lambda r: (r.total < self.ceiling) & ~self._fitted(r)
        )
        # Neither the events nor the prior couple knots that are not neighbours.
        blocks, prior = gram.reshape(knots, self._size, knots, self._size), smooth_precision(knots, 2 * knots)

        best = np.inf
        for strength in PRIOR_STRENGTHS[::-1]:
            diagonal, above = (
                [blocks[k, :, k + step] + strength * prior[k, k + step] * precision for k in range(knots - step)]
                for step in (0, 1)
            )
            factor = BlockCholesky(diagonal, above)
            weights = factor.solve(moment)
            loss = weights @ (held_gram @ weights - 2 * held_moment) + held_squares
            if loss > 1.02 * best:
                break
            if loss < best:
                best, self._factor, self._solution = loss, factor, weights
        self._weights = self._solution.reshape(knots, self._size).T.astype(np.float32)

    def _moments(self, chunks: Sequence[Rows], choose: Callable[[Rows], Array]) -> tuple[Array, Array, float]:
        """XᵀX, Xᵀy and yᵀy of the chosen events."""
        size = self._knots * self._size
        gram, moment, squares = np.zeros((size, size)), np.zeros(size), 0.0
        for rows in chunks:
            for _, block, x, y in self._blocks(rows, choose(rows)):
                gram[block, block] += x.T @ x
                moment[block] += x.T @ y
                squares += y @ y
        return gram, moment, squares

    def _fitted(self, rows: Rows) -> Array:
        return (rows.total < self.ceiling) & ~is_validation(len(rows.total))

    def _gates(self, total: Tensor) -> Tensor:
        return hats(log_fraction(total, *self._span), self._knots)

    def _blocks(self, rows: Rows, chosen: Array) -> Iterator[tuple[Array, slice, Array, Array]]:
        """The weighted design matrix. An event lies between two knots, so only one block of its row is filled."""
        gates = self._gates(rows.total).numpy()
        below = np.minimum(np.argmax(gates > 0, axis=1), self._knots - 2)
        for knot in range(self._knots - 1):
            events = np.flatnonzero(chosen & (below == knot))
            scaled = rows.shares[events].astype(float) * (rows.total / rows.width)[events, None]
            x = np.hstack([scaled * gates[events, knot, None], scaled * gates[events, knot + 1, None]])
            block = slice(knot * self._size, (knot + 2) * self._size)
            yield events, block, x, ((rows.truth - rows.total) / rows.width)[events]

    def unseen_estimates(self, chunks: Sequence[Rows]) -> Array:
        """What each event would get from a fit without it, so that later stages see errors of the true size."""
        covariances = self._factor.inverse_pairs()
        estimates = []
        for rows in chunks:
            estimate, fitted = np.empty(len(rows.total)), self._fitted(rows)
            for events, block, x, y in self._blocks(rows, np.ones(len(estimate), bool)):
                leverage = np.einsum("ij,ij->i", x @ covariances[block.start // self._size], x) * fitted[events]
                residual = (x @ self._solution[block] - y) / np.maximum(1 - leverage, 0.05)
                estimate[events] = rows.truth[events] + residual * rows.width[events]
            estimates.append(estimate)
        return np.concatenate(estimates)

    def __call__(self, shares: Tensor, total: Tensor) -> Tensor:
        return total * (1 + tf.reduce_sum(tf.matmul(shares, self._weights) * self._gates(total), axis=1))
