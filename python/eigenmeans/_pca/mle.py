"""Minka's choice of dimension (Automatic choice of dimensionality for PCA, 2000)."""

import math

import numpy as np

_MIN_GAP = np.finfo(float).tiny  # keeps the logarithm finite for equal variances


def estimate_rank_by_mle(variances: np.ndarray, n: int) -> int:
    """Return the rank of largest marginal likelihood for `n` rows, given all d `variances`, descending."""
    d, rank = len(variances), int(np.count_nonzero(variances))
    if rank < d or d == 1:  # With zero noise variance, the rank is the answer.
        return max(rank, 1)
    values = variances / variances[0]
    log_values, tail_sums = np.log(values), np.cumsum(values[::-1])[::-1]
    log_prior = log_gaps = log_inverse_gaps = 0.0
    log_evidences = []
    for k in range(1, d):
        noise, parameter_count = tail_sums[k] / (d - k), d * k - k * (k + 1) / 2
        log_prior += math.lgamma((d - k + 1) / 2) - (d - k + 1) / 2 * math.log(math.pi) - math.log(2)
        # The Hessian A of the Laplace approximation, for l = `values`, and m_i = l_i if i < k, else `noise`:
        # log |A| = sum over i < k, j > i of log(n (l_i - l_j) (1 / m_j - 1 / m_i)).
        log_gaps += _sum_logs(values[k - 1] - values[k:])
        log_inverse_gaps += _sum_logs(1 / values[k - 1] - 1 / values[: k - 1])
        log_noise_gaps = (d - k) * _sum_logs(1 / noise - 1 / values[:k])
        log_determinant = log_gaps + log_inverse_gaps + log_noise_gaps + parameter_count * math.log(n)
        log_likelihood = -n / 2 * (log_values[:k].sum() + (d - k) * math.log(noise))
        log_evidences.append(
            log_prior
            + log_likelihood
            + (parameter_count + k) / 2 * math.log(2 * math.pi)
            - log_determinant / 2
            - k / 2 * math.log(n)
        )
    return int(np.argmax(log_evidences)) + 1


def _sum_logs(gaps: np.ndarray) -> float:
    """Return the sum of the logarithms of `gaps`, each raised to at least `_MIN_GAP`."""
    positive_gaps: np.ndarray = np.maximum(gaps, _MIN_GAP)
    logs: np.ndarray = np.log(positive_gaps)
    return float(logs.sum())
