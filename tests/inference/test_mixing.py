"""Effective sample sizes and R-hat, against ArviZ."""

import numpy as np
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from bayes_egm.samplers import mixing


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(2, 5), st.integers(60, 400), st.floats(-0.8, 0.95), st.floats(0, 1))
def test_they_are_what_arviz_gives(num_chains, length, memory, offset):
    draws = lfilter(
        [1], [1, -memory], np.random.default_rng(length).normal(size=(3, num_chains, length))
    )
    draws[1, 0] += offset
    draws[2] *= draws[2] > 0  # ties, as under edge selection
    axes = {"chain_axis": 1, "draw_axis": 2}
    expected = [
        array_stats.ess(draws, method="bulk", **axes),
        array_stats.ess(draws, method="tail", prob=0.05, **axes),
        array_stats.rhat(draws, method="rank", **axes),
    ]
    np.testing.assert_allclose(mixing.diagnose(draws), expected, rtol=2e-3)
    errors = array_stats.mcse(draws, method="mean", **axes)
    np.testing.assert_allclose(mixing.error_of_mean(draws), errors, rtol=2e-3)
