"""Sums over 20,000 rows are compiled rightly, as they are not by JAX 0.10.2 on its own."""

import os
import subprocess
import sys

SCRIPT = """
import jax, numpy as np
import bayes_egm as egm
from bayes_egm.compiler import compile_safely

[getattr(egm, name) for name in egm.__all__]
assert not compile_safely.cache_info().misses, "importing changed JAX"
jax.numpy.ones(3).sum()  # XLA has now read its flags
rng = np.random.default_rng(0)
matrix, rows = rng.normal(size=(3, 3)), rng.normal(size=(20_000, 3))

signs = 1 * (rows[:, :2] + rows[:, 2:] > 0)
log_odds_ratio = np.log(np.bincount(signs @ [2, 1])) @ [1, -1, -1, 1]
np.testing.assert_allclose(2 * egm.fit("ising", signs).edges.estimate, log_odds_ratio, 1e-4)

def lengths(matrix, rows):
    return ((matrix @ rows.T) ** 2).sum(0)

with jax.enable_x64():
    np.testing.assert_allclose(jax.jit(lengths)(matrix, rows), lengths(matrix, rows))
"""


def test_a_fit_and_a_fused_sum_over_20_000_rows():
    users = {name: x for name, x in os.environ.items() if not name.startswith(("XLA_", "JAX_"))}
    command = [sys.executable, "-c", SCRIPT]
    result = subprocess.run(command, env=users, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
