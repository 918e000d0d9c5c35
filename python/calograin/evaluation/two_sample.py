"""A classifier that tries to tell two samples apart, and its AUC.

It is validated forwards: the events are dealt into parts, and each part is scored by a classifier that learnt from
the parts before it. If the samples have one source, each part's AUC then has a mean of one half whatever the earlier
parts held, so the parts' errors add as if they were independent. In the usual cross-validation any two parts train each
other's classifier, and the plain error is up to √2 too small.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtr, ndtri

from calograin.evaluation.measured import Measured

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]

PARTS = 5
FEWEST_EVENTS = 100
"""Of each sample, where their beams overlap. With fewer, a part's AUC is too far from Gaussian."""
BEAM_DEGREE = 3
"""Of the polynomial in each of the beam's quantities that the weights balance."""
NEWTON_STEPS = 12
RIDGE = 0.05
"""Added to the features' correlation matrix, so that the discriminant leans on no accident of near duplicates."""
MOST_PRODUCTS = 20
PRODUCT_SIGNIFICANCE = 4.5
"""In standard deviations. Chance hardly takes any of the 13,000 products of two features so far."""
TREES = {
    "objective": "binary",
    "num_leaves": 8,
    "learning_rate": 0.1,
    "min_data_in_leaf": 20,
    "lambda_l2": 10.0,
    "feature_fraction": 0.3,
    "max_bin": 31,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
MOST_TREES = 150
PATIENCE = 15
STOPPING_STRIDE = 5
"""One training event in so many only decides how many trees to keep."""


@dataclass(frozen=True)
class Discrimination:
    """How well the classifier does on events that it has not seen."""

    auc: Measured
    """The chance that it ranks a candidate event above a reference event. Guessing gives 0.5."""
    p_value: float
    """The chance of so high an AUC, if the samples have one source."""
    clue: str
    """The group of features that differs most on its own. It means nothing unless the AUC is significant."""


class _Events(NamedTuple):
    features: Array
    candidate: Mask
    weights: Array

    def where(self, chosen: Mask) -> "_Events":
        return _Events(self.features[chosen], self.candidate[chosen], self.weights[chosen])

    def signed_shares(self) -> Array:
        """A sum with these weights is the candidate's mean less the reference's."""
        totals = np.where(self.candidate, self.weights[self.candidate].sum(), -self.weights[~self.candidate].sum())
        return self.weights / totals


class _Area(NamedTuple):
    value: float
    variance: float
    null_variance: float
    """If the labels were dealt at random."""


def _share_below(values: Array, others: Array, weights: Array) -> Array:
    """For each value, the share of the others' weight that lies below it. A tie counts half."""
    order = np.argsort(others)
    ranked = others[order]
    cumulative = np.concatenate([[0], np.cumsum(weights[order])]) / weights.sum()
    return (
        cumulative[np.searchsorted(ranked, values, "left")] + cumulative[np.searchsorted(ranked, values, "right")]
    ) / 2


def _area(scores: Array, candidate: Mask, weights: Array) -> _Area:
    """The weighted AUC. Its variance is DeLong's: that of the mean place of each sample's events among the other's."""
    pooled_places = _share_below(scores, scores, weights)
    pooled_spread = np.average((pooled_places - 0.5) ** 2, weights=weights)
    variance = null_variance = 0.0
    for own in (~candidate, candidate):
        shares = weights[own] / weights[own].sum()
        places = _share_below(scores[own], scores[~own], weights[~own])
        mean_place = shares @ places
        variance += shares**2 @ (places - mean_place) ** 2
        null_variance += shares @ shares * pooled_spread
    return _Area(mean_place, variance, null_variance)


def _normal_scores(columns: NDArray[np.floating]) -> Array:
    """Each column, replaced by the Gaussian quantiles of its ranks. No tail then sways a linear fit."""
    scores = np.empty(columns.shape, order="F")
    for index, column in enumerate(columns.T):
        _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
        scores[:, index] = ndtri((np.cumsum(counts) - counts / 2) / len(column))[inverse]
    return scores


def _beam_basis(beam: Array) -> Array:
    """Shape (events, terms): a constant, and polynomials in each quantity."""
    polynomials = np.polynomial.hermite_e.hermevander(_normal_scores(beam), BEAM_DEGREE)[..., 1:]
    return np.column_stack([np.ones(len(beam)), polynomials.reshape(len(beam), -1)])


def _overlap_weights(basis: Array, candidate: Mask) -> Array:
    """Each event's probability of being of the other sample, by a logistic regression on its primary.

    With these weights the two samples have the same total, and the same mean of every term of the basis.
    """
    terms = np.zeros(basis.shape[1])
    prior = 0.01 * np.eye(len(terms))  # It keeps the terms finite where the beams do not overlap.
    for _ in range(NEWTON_STEPS):
        chance = expit(basis @ terms)
        curvature = (basis.T * (chance * (1 - chance))) @ basis + prior
        terms += np.linalg.solve(curvature, basis.T @ (candidate - chance) - prior @ terms)
    return np.abs(candidate - expit(basis @ terms))


def _without_beam(features: NDArray[np.floating], basis: Array) -> Array:
    """What the primary leaves unexplained, with unit variance. A wide spectrum would otherwise drown it."""
    scores = _normal_scores(features)
    scores -= basis @ np.linalg.lstsq(basis.T @ basis, basis.T @ scores)[0]
    scores /= np.maximum(scores.std(axis=0), 1e-6)
    return scores


def _differing_pairs(events: _Events) -> NDArray[np.int64]:
    """Shape (2, pairs): the features whose product differs most between the samples, as a correlation or a width does.

    Trees split on one feature at a time, and miss a pair of which neither differs alone.
    """
    features, shares = events.features, events.signed_shares()[:, None].astype(np.float32)
    shift = features.T @ (shares * features)
    variance = (features**2).T @ (shares * features) ** 2
    pulls = np.triu(np.abs(shift) / np.sqrt(variance + 1e-20))
    largest = np.argsort(pulls, axis=None)[-MOST_PRODUCTS:]
    return np.array(np.unravel_index(largest[pulls.flat[largest] > PRODUCT_SIGNIFICANCE], pulls.shape))


def _with_products(features: Array, pairs: NDArray[np.int64]) -> Array:
    return np.hstack([features, features[:, pairs[0]] * features[:, pairs[1]]])


class _Discriminant(NamedTuple):
    """Fisher's, which gathers small shifts in many features."""

    direction: Array
    significance: float
    """The χ² of the shift, in standard deviations above what chance gives."""

    @classmethod
    def of(cls, events: _Events) -> "_Discriminant":
        features, shares = events.features - events.features.mean(axis=0), events.signed_shares()
        shift = shares @ features
        covariance = features.T @ features / len(features)
        inverse = np.linalg.inv(covariance + RIDGE * np.eye(len(shift)))
        direction = inverse @ shift
        chi2 = shift @ direction / (shares @ shares)
        freedom = np.sum(inverse * covariance)
        # James and Stein's shrinkage leaves the log of the odds that new events will have, and little of mere noise.
        kept = max(1 - freedom / chi2, 0.01) if chi2 > 0 else 0
        return cls(kept * direction, (chi2 - freedom) / np.sqrt(2 * max(freedom, 1)))


def _scores(training: _Events, tested: Array) -> Array:
    """The discriminant, and boosted trees that start from it and find what is not linear."""
    import lightgbm

    pairs = _differing_pairs(training)
    training = training._replace(features=_with_products(training.features, pairs))
    tested = _with_products(tested, pairs)
    direction = _Discriminant.of(training).direction
    middle = training.features.mean(axis=0) @ direction

    def dataset(events: _Events) -> lightgbm.Dataset:
        weights = events.weights / events.weights.mean()
        start = events.features @ direction - middle
        return lightgbm.Dataset(events.features, events.candidate, weight=weights, init_score=start)

    stopping = np.arange(len(training.weights)) % STOPPING_STRIDE == 0
    trees = lightgbm.train(
        TREES,
        dataset(training.where(~stopping)),
        MOST_TREES,
        valid_sets=[dataset(training.where(stopping))],
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
    )
    return tested @ direction + np.asarray(trees.predict(tested, raw_score=True, num_threads=1))


def _dealt(candidate: Mask) -> NDArray[np.int64]:
    """Each event's part. Every part gets the same share of each sample, whatever the order of its events."""
    parts = np.empty(len(candidate), np.int64)
    generator = np.random.default_rng(0)
    for own in (~candidate, candidate):
        parts[own] = generator.permutation(np.count_nonzero(own)) % PARTS
    return parts


def discriminate(groups: Mapping[str, NDArray[np.floating]], candidate: Mask, beam: Array) -> Discrimination | None:
    """Try to tell the candidate's events from the others. With too few events there is no answer.

    Each group of features has the shape (events, features). `beam`, of shape (events, quantities), describes the
    primaries. Events are weighted so that the samples agree in it, so a difference there is not learnt.

    >>> features = np.random.default_rng(1).normal(size=(4000, 3))
    >>> candidate = np.arange(4000) >= 2000
    >>> features[candidate, 0] += 1  # The best possible AUC is Φ(1 / √2) = 0.76.
    >>> found = discriminate({"first": features[:, :1], "rest": features[:, 1:]}, candidate, np.zeros((4000, 0)))
    >>> 0.73 < found.auc.value < 0.78, round(found.auc.error, 2), found.clue
    (True, 0.01, 'first')
    """
    if min(np.count_nonzero(candidate), np.count_nonzero(~candidate)) < FEWEST_EVENTS:
        return None
    basis = _beam_basis(beam)
    weights = _overlap_weights(basis, candidate)
    if weights[candidate].sum() < FEWEST_EVENTS / 4:
        return None
    prepared = {name: _without_beam(values, basis) for name, values in groups.items()}
    significances = {
        name: _Discriminant.of(_Events(each, candidate, weights)).significance for name, each in prepared.items()
    }
    events = _Events(np.hstack(list(prepared.values()), dtype=np.float32), candidate, weights)
    del prepared

    parts = _dealt(candidate)
    areas = []
    for part in range(1, PARTS):
        tested = events.where(parts == part)
        areas.append(_area(_scores(events.where(parts < part), tested.features), tested.candidate, tested.weights))
    auc, variance, null_variance = np.mean(areas, axis=0)
    error, null_error = np.sqrt(np.array([variance, null_variance]) / len(areas))
    p_value = ndtr((0.5 - auc) / null_error) if null_error > 0 else 1
    return Discrimination(
        Measured(float(auc), float(error)), float(p_value), max(significances, key=significances.__getitem__)
    )
