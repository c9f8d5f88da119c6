"""Runs of any size and kind, laid out as stored runs are, with no sampling."""

import json

import numpy as np
import xarray as xr

from bayes_egm import Posterior, families
from bayes_egm.results.storage import FORMAT_VERSION, space_to_dataset

AWKWARD_NAMES = [
    "<script>alert(1)</script>",
    "costs $5 or $_{x",
    "=SUM(A1:A2)",
    'café & "thé"',
    "睡眠の質",
    "тревога",
    "قلق",
    "{{ 7 * 7 }}",
    "_first\nsecond",
]
AUDIT = {
    "passed": True,
    "error": 0.04,
    "noise": 0.03,
    "precision_error": -0.02,
    "reference": "simulation",
    "gibbs_chains_agree": True,
    "gibbs_sweeps": 32,
}
_SAMPLE = ("chain", "draw")


def true_edges(size: int) -> np.ndarray:
    """A chain, whose every third link is negative, and whose weights fall from 1 to 0.5."""
    j, k = np.triu_indices(size, 1)
    return (k == j + 1) * np.where(j % 3 == 1, -1, 1) * (1 - 0.5 * j / size)


def with_evidence(run: Posterior, log10_factors) -> Posterior:
    """The run as if its prior had selected edges, at even prior odds."""
    factors = np.asarray(log10_factors, float)
    columns = {
        "inclusion": np.nan_to_num(1 / (1 + 10**-factors)),
        "inclusion_mcse": 0 * factors,
        "log10_bayes_factor": factors,
        "log10_bayes_factor_mcse": 0 * factors,
    }
    tree = run.tree.copy()
    tree["inclusion"] = xr.Dataset({f"theta_{name}": ("edge", v) for name, v in columns.items()})
    return Posterior(tree)


def made_up_run(
    names, *, chains=2, draws=60, prefixes=("theta",), hidden=0, fixed=(), seed=0, **diagnostics
) -> Posterior:
    """Draws scattered about ``true_edges``. Each further graph gains 1 on its first edge.

    ``names`` may be a count. The last ``hidden`` nodes are unobserved, and the pairs numbered in
    ``fixed`` are masked. The data are the same for every ``seed``.
    """
    names = [f"item {j + 1}" for j in range(names)] if isinstance(names, int) else list(names)
    size, rng = len(names), np.random.default_rng(seed)
    j, k = np.triu_indices(size, 1)
    labels = np.array(names, object)
    flips = np.random.default_rng(0).random((200, size)) < np.where(
        np.arange(size) % 3 == 2, 0.75, 0.25
    )
    values = np.cumsum(flips, axis=1) % 2.0
    values[:, size - hidden :] = np.nan

    variables = {"scale": (_SAMPLE, rng.gamma(9, size=(chains, draws)))}
    groups, observed = {}, {}
    for index, prefix in enumerate(prefixes):
        edges = true_edges(size) + 0.05 * rng.standard_normal((chains, draws, len(j)), np.float32)
        edges[..., 0] += index
        edges[..., list(fixed)] = 0
        variables[f"{prefix}_edges"] = ((*_SAMPLE, "edge"), edges.astype(np.float32))
        variables[f"{prefix}_nodes"] = (
            (*_SAMPLE, "node"),
            rng.normal(0, 0.1, (chains, draws, size)),
        )
        groups[f"family_x_{prefix}"] = space_to_dataset(families.ISING.space(size))
        observed[f"x_{prefix}"] = ((f"x_{prefix}_row", "node"), values)
    coords = {
        "node": names,
        "edge": list(labels[j] + " -- " + labels[k]),
        "source": ("edge", list(labels[j])),
        "target": ("edge", list(labels[k])),
    }
    posterior = xr.Dataset(variables, coords if prefixes else {})
    blank = posterior.std(_SAMPLE).where(lambda sd: sd > 0) * 0
    statistics = {
        "diverging": (_SAMPLE, np.zeros((chains, draws), bool)),
        "energy": (_SAMPLE, rng.normal(size=(chains, draws))),
    }
    groups |= {
        "posterior": posterior,
        "sample_stats": xr.Dataset(statistics),
        "observed_data": xr.Dataset(observed, {"node": names}),
        "ess_bulk": blank.map(lambda x: x + rng.uniform(500, 900, x.shape)),
        "r_hat": blank.map(lambda x: x + rng.uniform(1, 1.008, x.shape)),
    }
    if prefixes:
        groups["audit"] = blank[[f"{prefixes[0]}_edges"]] + xr.DataArray(
            rng.normal(0, 0.05, len(j)), dims="edge"
        )
    found = {
        "ok": not diagnostics.get("problems"),
        "problems": [],
        "notices": [],
        "likelihood": "expansion",
        "generalized": False,
        "sampler": "NUTS",
        "rows": len(values),
        "columns": size - hidden,
        "chains": chains,
        "warmup": 150,
        "draws": draws,
        "divergences": 0,
        "audit": AUDIT,
        "details": {},
        "earlier_attempts": [],
    }
    records = {
        "settings": {"likelihood": "auto", "num_draws": None, "seed": seed},
        "diagnostics": found | diagnostics,
        "versions": {"bayes-egm": "0.1.0"},
        "coding": {names[0]: {"no": 0, "<b>yes": 1}},
        "graphs": {f"x_{prefix}": prefix for prefix in prefixes},
    }
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {name: json.dumps(record) for name, record in records.items()} | {
        "format_version": FORMAT_VERSION,
        "created_at": "2025-01-01T00:00:00+00:00",
        "model_name": "made_up",
        "model_source": "def model(data):\n    assert 0 < data.num_rows  # </pre>\n",
    }
    return Posterior(tree)


def sometimes_absent() -> Posterior:
    """A selection in which a — b is present, a — c absent and b — c undecided."""
    run = made_up_run("abc")
    draws = run.tree["posterior"]["theta_edges"].values
    for edge, zeros in enumerate((4, 55, 25)):
        draws[:, :zeros, edge] = 0
    return with_evidence(run, [1.15, -1.04, 0.15])
