import re
import subprocess
import sys

import numpy as np
import pytest
from report.made_up import AUDIT, AWKWARD_NAMES, made_up_run, with_evidence
from report.reading import Page

from bayes_egm import InputError, Posterior
from bayes_egm.report import write_report


@pytest.fixture
def page_of(tmp_path):
    def write(run, **options):
        write_report(run, tmp_path / "report.html", **options)
        page = Page(tmp_path / "report.html")
        assert not re.search(r"\b(nan|NaN)\b", re.sub(r"base64,[^\"]*", "", page.source))
        return page

    return write


def changed(run, group, name, change):
    tree = run.tree.copy(deep=True)
    tree[group][name].values[...] = change(tree[group][name].values)
    return Posterior(tree)


def test_the_verdict_comes_first_and_the_rest_follows(page_of):
    page = page_of(made_up_run(4, notices=["Coded 'n' as 0."]))
    assert " ".join(page.sections) == (
        "verdict network edges odds-ratios centrality other-parameters convergence audit "
        "model-fit sample methods settings model"
    )
    assert page.within("verdict", "h2") == ["Verdict: ok"]
    assert page.within("verdict", "li") == ["Coded 'n' as 0."]
    for picture in ("A network", "A heat map", "Intervals", "R-hat", "trace", "ranks", "energy"):
        assert any(picture in found for found in page.pictures)
    assert "bayes-egm report DIR --checks" in page.text("model-fit")
    assert "0 < data.num_rows  # </pre>" in page.text("model")
    assert ["'no' → 0, '<b>yes' → 1", "item 1"] in page.rows["settings"]


def test_a_failed_run_gives_its_problems_and_earlier_attempts(page_of):
    earlier = [{"likelihood": "anchored", "effort": 4.0, "problems": ["The bank collapsed."]}]
    audit = AUDIT | {"passed": False, "error": 0.52, "gibbs_chains_agree": False}
    page = page_of(made_up_run(3, problems=["Off by 0.52."], audit=audit, earlier_attempts=earlier))
    assert page.within("verdict", "h2") == ["Verdict: not ok"]
    assert page.within("verdict", "li") == ["Off by 0.52."]
    assert [row[-1] for row in page.rows["audit"][1:5]] == ["no", "yes", "yes", "no"]
    assert page.rows["audit"][1][1] == "0.52 sd"
    assert page.rows["audit"][-1] == ["anchored", "4", "The bank collapsed."]


def test_the_edge_table_holds_the_posterior_strongest_first(page_of):
    run = made_up_run(4)
    header, *rows = page_of(run).rows["edges"]
    assert header == list(run.edges.columns)
    expected = run.edges.sort_values("mean", key=abs, ascending=False)
    assert [row[:2] for row in rows] == expected[["source", "target"]].values.tolist()
    numbers = [[float(cell.replace("−", "-")) for cell in row[2:6]] for row in rows]
    np.testing.assert_allclose(numbers, expected[["mean", "sd", "lower", "upper"]], atol=5.1e-4)


def test_a_tiny_parameter_keeps_its_digits_beside_large_ones(page_of):
    run = changed(made_up_run(3), "posterior", "scale", lambda x: 1e-5 * x)
    name, mean, *_ = page_of(run).rows["other-parameters"][1]
    assert (name, float(mean)) == ("scale", pytest.approx(run.summary["mean"][0], rel=0.01))


def test_the_network_shows_the_supported_edges(page_of):
    page = page_of(made_up_run(4))
    assert page.drawn_edges() == {"item 1 — item 2", "item 2 — item 3", "item 3 — item 4"}
    assert "3 of 6 possible edges" in page.text("network")


def test_an_edge_is_not_supported_just_because_the_model_fixes_its_sign(page_of):
    page = page_of(changed(made_up_run(4), "posterior", "theta_edges", lambda x: -np.abs(x)))
    assert len(page.drawn_edges()) == 3
    assert "two standard deviations" in page.text("network")


def test_the_selected_graph_follows_the_false_discovery_rate(page_of):
    run = with_evidence(made_up_run(4, fixed=[2]), [30, -2, np.nan, 1.5, -0.3, 0.3])
    strict, loose = page_of(run), page_of(run, fdr=0.2)
    assert strict.drawn_edges() == {"item 1 — item 2", "item 2 — item 3"}
    assert loose.drawn_edges() - strict.drawn_edges() == {"item 3 — item 4"}
    assert "false discovery rate of 20%" in loose.text("network")
    assert "Of 5 pairs, the data speak for an edge in 2 and against one in 1" in loose.text(
        "evidence"
    )


def test_names_stay_text(page_of):
    run = made_up_run(AWKWARD_NAMES, prefixes=("<i>men", "$女$"), notices=["<img src=x>"])
    page = page_of(run)
    assert not page.tags & {"script", "i", "b", "img"}
    for section in ("network", "edges", "centrality"):
        assert {name.replace("\n", " ") for name in AWKWARD_NAMES} <= set(
            page.within(section, "text")
        )
    assert page.within("network", "h3") == ["Graph '<i>men'", "Graph '$女$'"]


def test_groups_are_compared(page_of):
    page = page_of(made_up_run(4, prefixes=("a", "b", "c")))
    assert page.within("group-differences", "h3") == [
        "'b' against 'a'",
        "'c' against 'a'",
        "'c' against 'b'",
    ]
    assert page.text("group-differences").count("declared for 1 of 6 pairs") == 3


def test_masked_edges_are_left_out(page_of):
    page = page_of(made_up_run(4, fixed=[0, 1]))
    assert "2 of 4 possible edges" in page.text("network")
    assert len(page.rows["edges"]) == 1 + 4
    assert ["theta_edges", "4"] in [row[:2] for row in page.rows["convergence"]]


def test_a_graph_with_no_free_edge(page_of):
    page = page_of(made_up_run(3, prefixes=("a", "b"), fixed=[0, 1, 2]))
    assert "0 of 0 possible edges" in page.text("network")


def test_hidden_units_are_aligned_and_not_judged(page_of):
    run = made_up_run(3, hidden=1, fixed=[0], judged_on=["scale"])
    signs = np.array([1, -1])[:, None, None]
    page = page_of(changed(run, "posterior", "theta_edges", lambda x: x * signs))
    source, target, mean, *_ = page.rows["edges"][1]
    assert (source, target) == ("item 2", "item 3")
    assert float(mean) == pytest.approx(5 / 6, abs=0.02)
    assert "not identified" in page.text("network")
    assert [p for p in page.pictures if "trace" in p] == [
        next(f"The trace of {t}" for t in page.within("convergence", "text") if "scale:" in t)
    ]
    judged = {row[0]: row[-1] for row in page.rows["convergence"][1:]}
    assert judged == {"scale": "yes", "theta_edges": "no", "theta_nodes": "no"}


def test_a_generalized_posterior_without_a_graph(page_of):
    details = {"x": {"calibration": "The rate is 0.3.", "learning_rate": 0.3}}
    page = page_of(
        made_up_run(
            2, prefixes=(), generalized=True, likelihood="ratio-log", audit=None, details=details
        )
    )
    assert " ".join(page.sections) == (
        "verdict parameters convergence calibration methods settings model"
    )
    assert "generalized posterior" in page.text("verdict")
    assert "The rate is 0.3." in page.text("verdict")
    assert page.rows["parameters"][1][0] == "scale"


def test_the_worst_parameters_are_traced(page_of):
    run = changed(
        made_up_run(5), "ess_bulk", "theta_edges", lambda x: np.where(np.arange(10) == 4, 12, x)
    )
    run = changed(run, "r_hat", "theta_nodes", lambda x: np.where(np.arange(5) == 3, 1.4, x))
    first, second, *_ = (name for name in page_of(run).pictures if "trace" in name)
    assert "theta_edges[item 2 -- item 3]: ESS 12," in first
    assert "theta_nodes[item 4]" in second


@pytest.mark.parametrize(("chains", "draws"), [(1, 8), (12, 9)])
def test_any_number_of_chains(page_of, chains, draws):
    page = page_of(made_up_run(2, chains=chains, draws=draws))
    assert ("With one chain" in page.text("convergence")) == (chains == 1)
    assert ("first 8 of 12 chains" in page.text("convergence")) == (chains == 12)


def test_chains_that_never_moved_still_get_a_page(page_of):
    audit = AUDIT | {"passed": False, "error": None, "noise": None, "precision_error": None}
    run = made_up_run(3, problems=["Stuck."], audit=audit)
    for name in ("scale", "theta_edges", "theta_nodes"):
        run = changed(run, "posterior", name, lambda x: np.repeat(x[:, :1], x.shape[1], axis=1))
        run = changed(changed(run, "ess_bulk", name, lambda x: 0), "r_hat", name, lambda x: np.inf)
    run = changed(run, "sample_stats", "energy", lambda x: np.inf)
    page = page_of(changed(run, "sample_stats", "diverging", lambda x: True))
    assert "could not be computed" in page.text("audit")
    assert "Black ticks mark divergences" in page.text("convergence")


def test_a_large_network_makes_a_small_page(page_of):
    page = page_of(made_up_run(180, draws=20))
    assert len(page.source) < 1e6
    assert "first 1,500 of 16,110 rows" in page.text("edges")
    assert len(page.within("network", "text")) >= 180


def test_bad_arguments_are_refused(tmp_path):
    run = made_up_run(3)
    with pytest.raises(InputError, match="needs a posterior"):
        write_report(run.edges, tmp_path / "report.html")
    with pytest.raises(InputError, match="between 0 and 1"):
        write_report(run, tmp_path / "report.html", fdr=5)
    with pytest.raises(InputError, match="folder that exists"):
        write_report(run, tmp_path / "absent" / "report.html")
    assert not list(tmp_path.iterdir())


def test_the_default_page_compiles_nothing_and_draws_without_matplotlib(tmp_path, pytestconfig):
    script = (
        "import sys, jax; from report.made_up import made_up_run;"
        "from bayes_egm.report import write_report;"
        "run = made_up_run(25, prefixes=('a', 'b')); events = [];"
        "jax.monitoring.register_event_duration_secs_listener(lambda e, *_, **k: events.append(e));"
        f"write_report(run, {str(tmp_path / 'report.html')!r});"
        "print(len(events), 'matplotlib.figure' in sys.modules);"
        "jax.jit(lambda x: x + 1)(1); print(len(events) > 0)"
    )
    script = f"import sys; sys.path.append({str(pytestconfig.rootpath / 'tests')!r}); {script}"
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert result.stdout.split() == ["0", "False", "True"]
