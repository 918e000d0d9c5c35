"""Normal equations in which each block of unknowns couples only to the next. SciPy has no solver for these."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

Matrix = NDArray[np.float64]


class BlockCholesky:
    """The factors of a positive definite matrix, from its blocks on the diagonal and those just above it."""

    def __init__(self, diagonal: list[Matrix], above: list[Matrix]) -> None:
        self._roots, self._links = [linalg.cholesky(diagonal[0], check_finite=False)], []
        for block, upper in zip(diagonal[1:], above, strict=True):
            link = linalg.solve_triangular(self._roots[-1], upper, "T", check_finite=False)
            self._links.append(link)
            self._roots.append(linalg.cholesky(block - link.T @ link, check_finite=False))

    def solve(self, target: Matrix) -> Matrix:
        parts = list(target.reshape(len(self._roots), -1))
        for k, root in enumerate(self._roots):
            parts[k] = linalg.solve_triangular(root, parts[k] - (self._links[k - 1].T @ parts[k - 1] if k else 0), "T")
        for k, root in reversed(list(enumerate(self._roots))):
            coupled = self._links[k] @ parts[k + 1] if k < len(self._links) else 0
            parts[k] = linalg.solve_triangular(root, parts[k] - coupled)
        return np.concatenate(parts)

    def inverse_pairs(self) -> list[Matrix]:
        """For each two neighbouring blocks, the square of the inverse that they span, by Takahashi's recursion."""
        identity = np.eye(len(self._roots[0]))
        later, pairs = linalg.cho_solve((self._roots[-1], False), identity), []
        for root, link in zip(self._roots[-2::-1], self._links[::-1], strict=True):
            gain = linalg.solve_triangular(root, link)
            between = -gain @ later
            earlier = linalg.cho_solve((root, False), identity) - between @ gain.T
            pairs.append(np.block([[earlier, between], [between.T, later]]))
            later = earlier
        return pairs[::-1]
