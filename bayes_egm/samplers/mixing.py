"""Effective sample sizes and R-hat, as Vehtari et al. (2021) define them and ArviZ gives them.

ArviZ takes a second to import and works one parameter at a time, which would be a fifth of a small
run. Draws here have the shape (parameters, chains, draws).
"""

import numpy as np
import scipy.fft
from scipy.special import ndtri

#: Tail ESS is that of the quantiles at this share from either end.
_TAIL = 0.05


def diagnose(draws: np.ndarray) -> np.ndarray:
    """(3, parameters) bulk ESS, tail ESS and rank-normalised split R-hat."""
    ends = np.quantile(draws, [_TAIL, 1 - _TAIL], axis=(1, 2), keepdims=True)
    halves = _split(draws)
    scores = _normal_scores(halves)
    folded = _normal_scores(np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True)))
    tail = np.minimum(*(_ess(halves <= end) for end in ends))
    return np.array([_ess(scores), tail, np.fmax(_r_hat(scores), _r_hat(folded))])


def error_of_mean(draws: np.ndarray) -> np.ndarray:
    """(parameters,) the Monte Carlo standard error."""
    return draws.std(axis=(1, 2), ddof=1) / np.sqrt(_ess(_split(draws)))


def _split(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[2] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    """The normal quantile of each draw's pooled rank. Ties share their mean rank."""
    flat = draws.reshape(len(draws), -1)
    order, places = flat.argsort(axis=1), np.arange(flat.shape[1], dtype=np.int32)
    rises = np.diff(np.take_along_axis(flat, order, axis=1), axis=1) > 0
    first = np.maximum.accumulate(np.pad(rises, ((0, 0), (1, 0))) * places, axis=1)
    from_end = np.maximum.accumulate(np.pad(rises[:, ::-1], ((0, 0), (1, 0))) * places, axis=1)
    table = ndtri((np.arange(2 * len(places) - 1) / 2 + 5 / 8) / (len(places) + 1 / 4))
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, order, table[first + places[-1] - from_end[:, ::-1]], axis=1)
    return scores.reshape(draws.shape)


def _variances(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Within chains, and over all of them."""
    within = draws.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (1 - 1 / draws.shape[2]) + draws.mean(axis=2).var(axis=1, ddof=1)


def _r_hat(draws: np.ndarray) -> np.ndarray:
    within, pooled = _variances(draws)
    with np.errstate(all="ignore"):
        return np.sqrt(pooled / within)


def _ess(draws: np.ndarray) -> np.ndarray:
    """By Geyer's initial monotone sequence of the sums of pairs of autocorrelations."""
    draws, length, count = draws.astype(np.float32), draws.shape[2], draws[0].size
    size = scipy.fft.next_fast_len(2 * length, real=True)
    spectrum = scipy.fft.rfft(draws - draws.mean(axis=2, keepdims=True), size)
    lagged = scipy.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), size) / length
    within, pooled = (x[:, None] for x in _variances(draws))
    lags = 2 * max(1, (length - 1) // 2)
    correlations = 1 - (within - lagged[:, :lags]) / np.where(pooled > 0, pooled, 1)
    correlations[:, 0] = 1
    pairs = np.minimum.accumulate(correlations[:, ::2] + correlations[:, 1::2], axis=1)
    pairs[:, -1] = 0
    last = np.take_along_axis(correlations, 2 * (pairs <= 0).argmax(axis=1)[:, None], axis=1)
    time = 2 * pairs.clip(min=0).sum(axis=1) - 1 + last[:, 0].clip(min=0)
    return count / np.where(pooled[:, 0] > 0, time.clip(min=1 / np.log10(count)), 1)
