"""Model files that shift each row: a latent trait, and edges that are pooled over sites."""

import argparse
import tempfile
import time
from collections.abc import Iterator

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import bayes_egm as egm
from benchmarks import measures

#: The exact posterior means and sds of the loadings that go with ``ability_trait.csv``.
_LOADINGS = [1.288, 1.040, 1.246, 1.175, 1.041, 1.047], [0.32, 0.25, 0.31, 0.29, 0.26, 0.25]


def latent_trait(data: egm.Table) -> None:
    theta = egm.priors.normal("theta", data, scale=0.15)
    loading = numpyro.sample("loading", dist.LogNormal(0, 0.3).expand([data.num_nodes]))
    with numpyro.plate("row", data.num_rows):
        level = numpyro.sample("trait", dist.Normal())
    numpyro.sample("x", egm.Ising(theta, shift=level[:, None] * loading), obs=data.values)


def pooled(data: egm.Table) -> None:
    theta = egm.priors.normal("theta", data)
    spread = numpyro.sample("spread", dist.HalfNormal(0.3))
    with numpyro.plate("site", len(data.levels("site"))):
        own = numpyro.sample("own", dist.Normal().expand([len(theta.pairs)]).to_event(1))
    graph = egm.Ising(theta, edge_shift=spread * own, unit=data.index("site"))
    numpyro.sample("x", graph, obs=data.values)


def _timed(*arguments: object, **options: object) -> tuple[egm.Posterior, dict]:
    """With nothing compiled beforehand."""
    seconds = []

    def note(event: str, duration: float, **details: object) -> None:
        seconds.append(duration * event.startswith("/jax/core/compile/backend"))

    jax.clear_caches()
    jax.monitoring.register_event_duration_secs_listener(note)
    began = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        posterior = egm.sample(*arguments, output=folder, **options)
    jax.monitoring.unregister_event_duration_listener(note)
    return posterior, {
        "Used": posterior.diagnostics["likelihood"],
        "ok": posterior.ok,
        "CPU s": f"{time.process_time() - began:.0f}",
        "Compiling, s": f"{sum(seconds):.1f}",
    }


def trait(arguments: argparse.Namespace) -> Iterator[dict]:
    items = pd.read_csv(arguments.data / "ability_complete.csv")
    for enumeration in (True, False) if arguments.reference else ():
        posterior, row = _timed(latent_trait, items.iloc[:300, :6], enumeration=enumeration)
        reference = pd.read_csv(arguments.reference / "ability_trait.csv")
        found = "{:.3f}, {:.2f}".format(*measures.error_and_width(posterior.edges, reference))
        misses = posterior.tree["posterior"]["loading"].values.mean(axis=(0, 1)) - _LOADINGS[0]
        worst = f"{abs(misses / _LOADINGS[1]).max():.2f}"
        yield {"Data": "300 × 6"} | row | {"Error, width": found, "Worst loading, sd": worst}
    yield {"Data": "1,248 × 16"} | _timed(latent_trait, items)[1]


def sites(arguments: argparse.Namespace) -> Iterator[dict]:
    """Eight nodes and 30 rows a site. Each site's edges have an sd of 0.15 round the average."""
    rng = np.random.default_rng(0)
    theta = measures.sparse_ising(8, 8, 0.5, rng)
    for count in (5, 100):
        site = np.arange(count).repeat(30)
        graph = egm.Ising(theta, edge_shift=rng.normal(0, 0.15, (count, 28)), unit=site)
        frame = pd.DataFrame(np.array(graph.sample(jax.random.key(count)))).assign(site=site)
        posterior, row = _timed(pooled, frame, keep="site")
        spread = posterior.summary.set_index("parameter").loc["spread"]
        yield {"Sites": count} | row | {"Spread": f"{spread['mean']:.3f} ± {spread['sd']:.3f}"}


if __name__ == "__main__":
    measures.main(__doc__, {"trait": trait, "sites": sites})
