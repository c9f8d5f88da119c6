import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata

from bayes_egm.plots import layout
from bayes_egm.plots.alignment import aligned
from bayes_egm.plots.chart import Segments
from bayes_egm.plots.forests import ranked_chart
from bayes_egm.plots.lettering import shortened
from bayes_egm.plots.sampling import rank_counts

quick = settings(max_examples=15, deadline=None, derandomize=True, database=None)
FRAME = np.array([600.0, 450.0])


@quick
@given(st.integers(2, 60), st.integers(0, 1000), st.booleans())
def test_boxes_never_overlap_and_shuffling_the_columns_moves_nothing(size, seed, empty):
    rng = np.random.default_rng(seed)
    names, shuffle = np.array([f"n{j}" for j in range(size)]), rng.permutation(size)
    values = np.zeros((30, size)) if empty else rng.integers(2, size=(30, size))
    boxes = np.column_stack([rng.uniform(20, 200, size), np.full(size, 35)])
    points, shuffled = (
        layout.spring_positions(list(names[o]), layout.data_affinity(values[:, o]), boxes[o], FRAME)
        for o in (np.arange(size), shuffle)
    )
    np.testing.assert_allclose(shuffled, points[shuffle], atol=1e-6)
    j, k = np.triu_indices(size, 1)
    assert (np.abs(points[j] - points[k]) >= (boxes[j] + boxes[k]) / 2).any(axis=1).all()


def test_clusters_stand_together():
    rng = np.random.default_rng(0)
    cluster, names = np.arange(12) % 3, list("abcdefghijkl")
    values = rng.normal(size=(500, 3))[:, cluster] + rng.normal(size=(500, 12))
    values[rng.random(values.shape) < 0.1] = np.nan
    affinity = layout.data_affinity(values)
    assert np.count_nonzero(np.diff(cluster[layout.cluster_order(names, affinity)])) == 2
    points = layout.spring_positions(names, affinity, np.full((12, 2), 20.0), FRAME)
    gaps = np.linalg.norm(points[:, None] - points, axis=2) + 1e9 * np.eye(12)
    assert (cluster[gaps.argmin(axis=1)] == cluster).all()


def test_a_line_bends_round_a_node_in_its_way():
    points, ends = np.array([[0.0, 0], [100, 3], [200, 0]]), (np.array([0, 0]), np.array([2, 1]))
    bends = layout.bends(points, *ends, clearance=12)
    assert bends[1] == 0
    start, control, end = Segments(0, 0, 200, 0, bend=bends[0]).columns[:6].reshape(3, 2)
    assert np.linalg.norm((start + 2 * control + end) / 4 - points[1]) >= 12


@quick
@given(st.lists(st.text("ab \n", max_size=4), unique=True), st.integers(0, 40), st.integers(0, 40))
def test_shortened_names_still_differ(middles, before, after):
    names = [f"{'x' * before}{middle}{'y' * after}" for middle in middles]
    short = shortened(names)
    assert len(set(short)) == len({name.replace("\n", " ") for name in names})
    assert all(len(name) <= 30 and "\n" not in name for name in short)


@pytest.mark.parametrize("kind", ["rbm", "bm", "dbm"])
def test_alignment_undoes_renumbering_and_flipping(kind):
    rng, layer = np.random.default_rng(0), np.repeat([0, 1, 2 if kind == "dbm" else 1], [5, 3, 2])
    allowed = (np.abs(layer[:, None] - layer) == 1) | (kind == "bm")
    truth = np.triu(rng.normal(size=(10, 10)) * allowed, 1)
    draws = []
    for _ in range(20):
        order = np.argsort(layer + rng.random(10) * (layer > 0), kind="stable")
        signs = np.where(layer > 0, rng.choice([-1, 1], 10), 1)
        edges = (truth + truth.T)[np.ix_(order, order)] * np.outer(signs, signs)
        draws.append(edges[np.triu_indices(10, 1)])
    result = aligned(np.array(draws), layer > 0, flip=True)
    np.testing.assert_allclose(result, [result[0]] * 20)
    np.testing.assert_allclose(np.abs(result[0]), np.abs(draws[-1]))


def test_rank_counts_match_a_histogram_of_ranks():
    draws = np.random.default_rng(0).normal([[0], [0], [1]], size=(3, 100))
    ranks = rankdata(draws).reshape(draws.shape) - 0.5
    expected = [np.histogram(chain, np.linspace(0, 300, 11))[0] for chain in ranks]
    np.testing.assert_allclose(rank_counts(draws, 10), expected)


def test_ties_favour_no_chain():
    np.testing.assert_allclose(rank_counts(np.zeros((4, 100)), 10), 10)


def test_merged_intervals_keep_their_extremes():
    centre = np.linspace(-0.1, 0.1, 5000)
    lower = np.where(np.arange(5000) == 1234, -9, -1)
    merged = ranked_chart(
        pd.DataFrame({"mean": centre, "lower": lower, "upper": centre + 1}), "θ"
    ).marks[0]
    assert len(merged.y0) <= 700
    assert (min(merged.y0), max(merged.y1)) == (-9, 1.1)
