"""A network of counts, with edges of either sign, under the truncated Poisson model.

    python examples/count_network.py -o counts/                       simulated counts
    python examples/count_network.py reads.csv --rna-seq -o genes/    a table of your own

A table has one row for each sample and one column for each thing counted. Raw RNA-seq reads run
into the millions and vary far more than Poisson counts do, so --rna-seq applies the usual
transform, floor(log(1 + reads)). Correct for sequencing depth first: a factor that all genes of a
sample share would show as positive edges among all of them.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_egm as egm

TRUE_EDGES = {("A", "B"): 0.06, ("B", "C"): -0.08, ("C", "D"): 0.07, ("D", "E"): -0.06}
NUM_ROWS, LARGEST_COUNT = 600, 10


def simulated_counts() -> pd.DataFrame:
    names = list("ABCDE")
    theta = pd.DataFrame(0.8 * np.eye(len(names)), names, names)
    for (source, target), weight in TRUE_EDGES.items():
        theta.loc[source, target] = theta.loc[target, source] = weight
    family = egm.families.truncated_poisson(None, LARGEST_COUNT)
    return egm.simulate(theta, NUM_ROWS, family=family)


def counts_from(path: Path, rna_seq: bool, num_columns: int) -> pd.DataFrame:
    """The columns that vary most, after the transform."""
    table = egm.read_table(path)
    print(*table.notices, sep="\n", end="\n" * bool(table.notices))
    counts = pd.DataFrame(table.values, columns=table.names)
    if (counts < 0).any(axis=None):
        raise egm.InputError(f"{path} holds negative numbers. Give counts that are not centred.")
    if rna_seq:
        counts = np.floor(np.log1p(counts))
    return counts[counts.var().nlargest(num_columns).index]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", type=Path, help="default: simulated counts")
    parser.add_argument("--rna-seq", action="store_true", help="take floor(log(1 + reads))")
    parser.add_argument("--top", type=int, default=8, help="model the TOP most variable columns")
    parser.add_argument("--draws", type=int, help="per chain; default: until they converge")
    parser.add_argument("-o", "--output", type=Path, help="a folder for the results and report")
    arguments = parser.parse_args()
    try:
        if arguments.file:
            counts, largest = counts_from(arguments.file, arguments.rna_seq, arguments.top), None
        else:
            counts, largest = simulated_counts(), LARGEST_COUNT
        posterior = egm.sample(
            "truncated_poisson",
            counts,
            assume="poisson",  # as the paper does
            output=arguments.output,
            num_draws=arguments.draws,
            model_arguments={"max_count": largest},
        )
    except egm.InputError as error:
        parser.exit(2, f"Error: {error}\n")

    edges = posterior.edges[["source", "target", "mean", "lower", "upper"]]
    if not arguments.file:
        pairs = zip(edges["source"], edges["target"], strict=True)
        edges = edges.assign(truth=[TRUE_EDGES.get(pair, 0.0) for pair in pairs])
    strongest = edges.sort_values("mean", key=abs, ascending=False).head(10)
    print("The strongest edges, with 95% intervals:")
    print(strongest.to_string(index=False, float_format="{:.3f}".format))
    print(f"Verdict: {'ok' if posterior.ok else 'NOT ok'}.")


if __name__ == "__main__":
    main()
