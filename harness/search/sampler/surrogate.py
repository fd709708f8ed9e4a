"""A Gaussian process that learns which features matter as observations arrive."""

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtr

from harness.search.sampler.axis import Floats, Indices

_PRIOR_WEIGHT = 0.75
_PRIOR_NOISE = 0.02
_PRIOR_SPREAD = 1.0  # of the logarithms
_NOISE_FLOOR = 1e-3  # keeps the covariance positive definite
_LEARNING_RATE = 0.15
_OFFSET_VARIANCE = 1.0  # a constant term in the kernel, which stands for the unknown mean


def _distances(left: Floats, right: Floats) -> Floats:
    squares = left @ (-2 * right.T)
    squares += (left**2).sum(axis=1)[:, None]
    squares += (right**2).sum(axis=1)
    distances: Floats = np.sqrt(np.abs(squares, out=squares), out=squares)
    return distances


def _matern(distances: Floats) -> Floats:
    return (1 + distances) * np.exp(-distances) + _OFFSET_VARIANCE


class GaussianProcess:
    """Matérn 3/2 kernel with one weight for each aspect, a group of feature columns. Higher scores win."""

    def __init__(self, aspect_of_column: Indices) -> None:
        self._aspect_of_column = aspect_of_column
        aspects = int(aspect_of_column.max()) + 1
        self._prior = np.log([_PRIOR_WEIGHT] * aspects + [_PRIOR_NOISE])
        self._logs = self._prior.copy()  # of the aspects' weights, and last of the noise
        self._gradient_power = np.ones_like(self._logs)

    def learn(self, features: Floats, scores: Floats) -> None:
        """One step up the weights' posterior. Steps add up over calls, so no proposal pays for a full fit."""
        scaled = self._scaled(features)
        distances = _distances(scaled, scaled)
        whitener = self._whitener(distances)
        precision = whitener.T @ whitener
        residuals = precision @ scores
        amplitude = max(float(scores @ residuals) / len(scores), 1e-9)
        # The log likelihood's derivatives, chained from the covariance down to each column's log weight.
        by_covariance = (np.outer(residuals, residuals / amplitude) - precision) / 2
        by_square = by_covariance * np.exp(-distances) / -2
        by_column = 2 * (by_square.sum(axis=1) @ scaled**2 - (scaled * (by_square @ scaled)).sum(axis=0))
        by_noise = np.trace(by_covariance) * np.exp(self._logs[-1])
        gradient = np.append(np.bincount(self._aspect_of_column, by_column), by_noise)
        gradient -= (self._logs - self._prior) / _PRIOR_SPREAD**2
        self._gradient_power = 0.9 * self._gradient_power + 0.1 * gradient**2
        self._logs += _LEARNING_RATE * gradient / np.sqrt(self._gradient_power + 0.1)

    def expected_improvement(
        self, features: Floats, scores: Floats, pending: Floats, candidates: Floats
    ) -> Floats:
        """Pending points are believed to score as predicted, which leaves little to gain near them."""
        known = self._scaled(np.concatenate([features, pending]))
        distances = _distances(known, known)
        whitener = self._whitener(distances)
        count = len(scores)
        # The whitener is triangular, so its leading block is the whitener of the observed points alone.
        surprises = whitener[:count, :count] @ scores
        amplitude = max(float(surprises @ surprises) / count, 1e-9)
        believed = _matern(distances[:, :count]) @ (surprises @ whitener[:count, :count])

        projected = _matern(_distances(self._scaled(candidates), known)) @ whitener.T
        mean = projected[:, :count] @ surprises
        unexplained = 1 + _OFFSET_VARIANCE - np.einsum("ij,ij->i", projected, projected)
        deviation = np.sqrt(amplitude * np.maximum(unexplained, 1e-9))
        lead = (mean - believed.max()) / deviation
        gain: Floats = deviation * (lead * ndtr(lead) + np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi))
        return gain

    def _scaled(self, features: Floats) -> Floats:
        scaled: Floats = features * np.exp(self._logs[self._aspect_of_column] / 2)
        return scaled

    def _whitener(self, distances: Floats) -> Floats:
        """The inverse of the covariance's lower Cholesky factor."""
        covariance = _matern(distances)
        covariance.flat[:: len(covariance) + 1] += np.exp(self._logs[-1]) + _NOISE_FLOOR
        factor, _ = lapack.dpotrf(covariance, lower=True)
        inverse: Floats = lapack.dtrtri(factor, lower=True)[0]
        return inverse
