"""The largest real tables, and the random-walk samplers, each on one core."""

import argparse
from collections.abc import Iterator
from functools import partial

from benchmarks import measures

#: The random walks would need many minutes to converge, so their rate comes from a shorter run.
_SHORT = ("--warmup", 50, "--draws", 250)


def case(model: str, name: str, flags: tuple, arguments: argparse.Namespace) -> Iterator[dict]:
    cost, edges, found = measures.run_command(model, arguments.data / f"{name}.csv", *flags)
    yield {
        "Model": model,
        "Data": name,
        "Likelihood": found["likelihood"],
        "CPU s": f"{cost.cpu_seconds:.0f}",
        "GB": f"{cost.gigabytes:.2f}",
        "ESS": f"{edges['ess_bulk'].min():.0f}",
        "ok": " ".join([str(found["ok"]), *found["problems"]]),
    }


if __name__ == "__main__":
    cases = {
        "nltcs": ("ising", "nltcs_train", ()),
        "jester": ("ising", "jester_train", ()),
        "dna": ("ising", "dna_train", ()),
        "exchange": ("ising", "ability_complete", ("--likelihood", "exchange", *_SHORT)),
        "double-mh": ("ising", "ability_complete", ("--likelihood", "double-mh", *_SHORT)),
    }
    measures.main(__doc__, {name: partial(case, *rest) for name, rest in cases.items()})
