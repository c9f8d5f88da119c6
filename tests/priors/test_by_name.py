"""Knowledge of edges by the names of their nodes."""

import jax
import naive
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro.infer import Predictive
from scipy import stats

import bayes_egm as egm
from bayes_egm.analysis.edge_rows import supported_pairs
from bayes_egm.binding.model_file import load_model
from bayes_egm.binding.target import Target
from bayes_egm.fitted import Fitted, Graph, describe
from bayes_egm.priors.pairs import Pairs

NAMES = ("sad", "tired", "tense", "calm")
DATA = egm.Table(np.random.default_rng(0).random((60, 4)) < 0.4, NAMES)
KNOWN = {"zero": ("calm", "sad"), "positive": ["sad -- tired"], "negative": [("calm", "tense")]}


def edges_of(prior, **options):
    simulate = Predictive(lambda: prior("theta", DATA, **options), num_samples=4000)
    return np.array(jax.jit(simulate)(jax.random.key(0))["theta_edges"], float).T


def assert_follows(values, law, low=-np.inf, high=np.inf):
    assert low <= values.min() and values.max() <= high
    shares = (law.cdf(values) - law.cdf(low)) / (law.cdf(high) - law.cdf(low))
    assert stats.kstest(shares, "uniform").pvalue > 1e-4


@pytest.mark.parametrize(
    ("prior", "law"), [(egm.priors.normal, stats.norm), (egm.priors.laplace, stats.laplace)]
)
def test_each_edge_has_the_prior_that_was_named(prior, law):
    location = {("tired", "sad"): 0.2, ("tired", "calm"): -1}
    scale = {("tense", "tired"): 2.0, "others": 0.3}
    edges = edges_of(prior, **KNOWN, location=location, scale=scale)
    assert_follows(edges[0], law(0.2, 0.3), low=0)
    assert_follows(edges[1], law(0, 0.3))
    assert not edges[2].any()
    assert_follows(edges[3], law(0, 2))
    assert_follows(edges[4], law(-1, 0.3))
    assert_follows(edges[5], law(0, 0.3), high=0)


def test_others_takes_every_pair_that_is_not_named():
    edges = edges_of(egm.priors.double_pareto, zero=[("sad", "calm")], positive="others")
    assert not edges[2].any()
    assert_follows(np.delete(edges, 2, 0).ravel(), stats.lomax(1), low=0)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.permutations(NAMES), st.permutations(NAMES), st.integers(0, 1000))
def test_every_form_of_table_gives_the_same_values(rows, columns, seed):
    values = np.random.default_rng(seed).uniform(size=6)
    j, k = np.triu_indices(4, 1)
    upper = np.full((4, 4), np.nan)
    upper[j, k] = values
    square = pd.DataFrame(upper, NAMES, NAMES).loc[rows, columns]
    whole = square.fillna(square.T)
    listing = pd.DataFrame({"Source": np.take(NAMES, k), "Target": np.take(NAMES, j), "x": values})
    mapping = listing.set_index(["Source", "Target"])["x"]
    wider = whole.assign(extra=1.0)
    for table in (square, whole, whole.reset_index(), wider, upper, listing, mapping, {**mapping}):
        assert Pairs("scale", NAMES).values(table)[0] == dict(enumerate(values))
    assert (Pairs("zero", NAMES).marked(whole > 0.5) == (values > 0.5)).all()


@pytest.mark.parametrize(
    "text",
    [
        "source,target,value\nsad,tired,0.5\n\ncalm, tense ,1.5\n",
        "\ufeffFrom;To;Scale\r\ntired;sad;0,5\r\ntense;calm;1,5\r\n",
        ",calm,sad,tense,tired\nsad,,,,0.5\ncalm,,,1.5,\n",
        '"node"\t"sad"\t"calm"\n"tired"\t0.5\tNA\n"tense"\tNA\t1.5\n',
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    (path := tmp_path / "scales.csv").write_text(text, "utf-8", newline="")
    assert Pairs("scale", NAMES).values(str(path))[0] == {0: 0.5, 5: 1.5}


LOPSIDED = pd.DataFrame([[0, 1], [2, 0]], NAMES[:2], NAMES[:2])
AMBIGUOUS = pd.DataFrame({"source": ["sad"], "target": ["calm"], "value": [0]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"zero": [("sad", "tierd")]}, "'tierd', which is not a node. Did you mean 'tired'"),
        ({"scale": LOPSIDED.rename(index={"sad": "SAD"})}, "Did you mean 'sad'"),
        ({"zero": [("sad", "calm")], "positive": [("calm", "sad")]}, "both zero and `positive`"),
        ({"positive": ("sad", "calm"), "negative": ("sad", "calm")}, "`positive` and `negative`"),
        ({"positive": ("sad", "calm"), "mask": np.eye(4)}, "both zero and"),
        ({"negative": [("sad", "sad")]}, "pairs 'sad' with itself"),
        ({"zero": ["sad", "calm", "tense"]}, "not a pair"),
        ({"zero": AMBIGUOUS}, "two ways"),
        ({"scale": AMBIGUOUS.drop(columns="target")}, "needs both source and target"),
        ({"scale": AMBIGUOUS.assign(target=None)}, "has a blank"),
        ({"zero": LOPSIDED + LOPSIDED.T}, "has 3 for 'sad' – 'tired'"),
        ({"scale": LOPSIDED}, "both 1 and 2"),
        ({"scale": {("sad", "calm"): 0}}, "'sad' – 'calm' has the scale 0"),
        ({"scale": {("sad", "calm"): "big"}}, "Give a number"),
        ({"scale": np.ones(5)}, "each of the 6 free pairs"),
        ({"location": {("sad", "calm"): -1}, "positive": "others"}, "wrong side"),
        ({"location": {("sad", "calm"): 1}, "zero": ("sad", "calm")}, "is zero, and has its own"),
        ({"positive": ("sad", "calm"), "family": egm.families.poisson(DATA)}, "only negative"),
        ({"inclusion": {("sad", "calm"): 1.2}}, "between 0 and 1"),
        ({"inclusion": {("sad", "calm"): 0}, "positive": ("sad", "calm")}, "no chance"),
    ],
)
def test_contradictions_and_slips_are_named(options, message):
    prior = egm.priors.spike_and_slab if "inclusion" in options else egm.priors.normal
    with pytest.raises(egm.InputError, match=message):
        prior("theta", DATA, **options)


def test_a_nominal_edge_has_no_sign():
    frame = pd.DataFrame(DATA.values[:, :2], columns=NAMES[:2]).assign(job=[*"abc"] * 20)
    table = egm.read_table(frame, nominal="job")
    with pytest.raises(egm.InputError, match="'sad' – 'job' is a nominal column's"):
        egm.priors.laplace("theta", table, egm.families.mixed(table), positive=("job", "sad"))


def test_the_methods_text_names_what_was_known():
    def model(data):
        spread = numpyro.sample("spread", dist.HalfNormal(1.0))
        theta = egm.priors.normal("theta", data, **KNOWN, scale={("sad", "tense"): spread})
        numpyro.sample("x", egm.Ising(theta), obs=data.values)

    with jax.enable_x64():
        words = " ".join(Target(load_model(model), DATA).prior["sentences"])
    assert "We fixed sad – calm at zero." in words
    assert "cut to positive values for sad – tired." in words
    assert "set separately for sad – tense (spread)." in words


def test_a_fixed_sign_is_no_evidence_for_an_edge():
    noise = np.random.default_rng(0).normal(size=(1, 4000, 6))
    draws = noise + np.array([0, 0, 0, 0, 3, 0])
    draws[..., 3:5] = abs(draws[..., 3:5])
    graph = Graph("x", "theta", naive.ising(3).space, NAMES[:3], draws, DATA.values[:, :3])
    assert supported_pairs(Fitted(), graph, describe(graph.edges)).tolist() == [False, True, False]
