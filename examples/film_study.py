"""Which films do the same people love? The MovieLens study of Bhadra, Chen and Chakraborty.

    python examples/film_study.py FOLDER

FOLDER holds ratings.csv and movies.csv from any MovieLens release (Harper and Konstan 2015,
https://grouplens.org/datasets/movielens/). A rating of 4.5 or more counts as loving a film. An
unrated film is a missing answer; --complete keeps only the users who rated every film, as the
paper does, which needs one of the large releases.
"""

import argparse
import logging
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_egm as egm

LOVED = 4.5


def liked_films(
    folder: Path, num_films: int = 50, complete: bool = False, most_users: int = 1000
) -> pd.DataFrame:
    """Users by the most rated films: 1 for loved, 0 for rated lower, and NaN for unrated."""
    ratings = _read(folder / "ratings.csv", userId="int32", movieId="int32", rating="float32")
    titles = _read(folder / "movies.csv", movieId="int32", title="str").set_index("movieId").title
    films = ratings.groupby("movieId").size().nlargest(num_films).index
    ratings = ratings[ratings.movieId.isin(films)]
    stars = ratings.pivot_table(index="userId", columns="movieId", values="rating", aggfunc="last")
    # A user says nothing about an edge without rating two films.
    rated = stars.notna().sum(axis=1)
    users = rated[rated >= (len(films) if complete else 2)].nlargest(most_users).index
    if len(users) < 2:
        raise egm.InputError(
            f"Only {len(users)} users rated {'all' if complete else 'two'} of the {len(films)} "
            "films. Leave out --complete, lower --films, or use a larger release."
        )
    stars = stars.loc[sorted(users)]
    names = [titles.get(film, "Untitled") for film in stars.columns]
    stars.columns = [
        name if names.count(name) == 1 else f"{name} [{film}]"
        for name, film in zip(names, stars.columns, strict=True)
    ]
    return (stars >= LOVED).astype(float).where(stars.notna(), np.nan).reset_index(drop=True)


def _read(path: Path, **types: str) -> pd.DataFrame:
    try:
        return pd.read_csv(path, usecols=list(types), dtype=types)
    except (OSError, ValueError) as error:
        raise egm.InputError(
            f"Cannot read the columns {', '.join(types)} from {path}. Name the folder of an "
            "unpacked MovieLens release."
        ) from error


def strongest(posterior: egm.Posterior, sign: int, count: int = 10) -> pd.DataFrame:
    edges = posterior.edges[["source", "target", "mean", "lower", "upper"]]
    signed = sign * edges["mean"]
    return edges.loc[signed[signed > 0].nlargest(count).index]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("folder", type=Path, help="holds ratings.csv and movies.csv")
    add("--films", type=int, default=50, help="how many of the most rated films (default: 50)")
    add("--users", type=int, default=1000, help="the most active users to keep (default: 1000)")
    add("--complete", action="store_true", help="keep only users who rated every film")
    add("-o", "--output", help="a folder for the posterior and its report")
    add("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("bayes_egm").setLevel(logging.INFO)
    try:
        liked = liked_films(arguments.folder, arguments.films, arguments.complete, arguments.users)
        unrated = liked.isna().to_numpy().mean()
        print(f"{len(liked):,} users and {liked.shape[1]} films; {unrated:.0%} unrated.")
        posterior = egm.sample("ising", liked, output=arguments.output, seed=arguments.seed)
    except egm.InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    for word, sign in (("positive", 1), ("negative", -1)):
        print(f"\nThe strongest {word} edges: θ and its 95% interval")
        for source, target, mean, lower, upper in strongest(posterior, sign).to_numpy():
            print(f"{mean:6.2f} [{lower:5.2f}, {upper:5.2f}]  {source}  --  {target}")
    print("\nThe run passed its checks." if posterior.ok else "\nThe run failed its checks.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
