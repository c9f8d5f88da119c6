import numpy as np
import pandas as pd
import pytest
from naive import CASES, ising

import bayes_egm as egm
from bayes_egm import InputError, UntrustedResultWarning, analysis
from bayes_egm.fitting import fit


@pytest.fixture(params=["summed", "simulated"])
def route(request, sum_nothing):
    if request.param == "simulated":
        sum_nothing()
    return request.param


def given_each_row(run, rows):
    """(states, p) and (states, rows) each state's probability given a row, over the draws."""
    states, mass = run.masses()
    joint = mass[:, :, None] * run.agrees(states, rows)
    return states, (joint / joint.sum(axis=1, keepdims=True)).mean(axis=0)


def expected(run, rows, table):
    states, mass = given_each_row(run, rows)
    cells = zip(table.row, table.node, table.value, strict=True)
    return np.array([mass[states[:, "abcd".index(j)] == x, i].sum() for i, j, x in cells])


@pytest.mark.parametrize(("name", "hidden"), [("ising", 1), ("ordinal", 0)])
def test_missing_cells_are_those_of_enumeration(stated, name, hidden, route):
    run = stated.around(CASES[name], num_rows=20, num_draws=20, gaps=0.4, hidden=hidden, spread=0.2)
    table = analysis.missing_cells(run.posterior)
    assert len(table.groupby(["row", "node"])) == np.isnan(run.rows[:, :3]).sum()
    errors = table.probability - expected(run, run.rows, table)
    # Gibbs chains average 400 conditional probabilities, each with an sd below one half.
    assert abs(errors).max() < (1e-9 if route == "summed" else 4 * 0.5 / 20)
    assert np.sqrt((errors**2).mean()) < 2 * np.sqrt((table.mcse**2).mean()) + 0.005


def test_the_named_nodes_are_predicted_without_their_values(stated):
    run = stated.around(CASES["truncated_poisson"], num_rows=6, num_draws=10)
    frame = pd.DataFrame(run.rows, columns=list("abcd")).assign(note="x")[["d", "note", "b", "a"]]
    table = analysis.predict(run.posterior, frame, nodes=["a", "d"])
    assert set(table.node) == {"a", "d"}
    blanked = run.rows * [np.nan, 1, np.nan, np.nan]
    np.testing.assert_allclose(table.probability, expected(run, blanked, table))


def test_completed_sets_draw_a_rows_gaps_together(stated, route):
    case = ising(4)
    draws = np.tile([-2, -2, 0, 0, 1.5, 0.3, 0, 0, -0.4, 0], (4, 1))
    run, rows = stated(case, {"t": (draws, np.eye(4))}), np.tile([np.nan, np.nan, 1, 0], (500, 1))
    sets = analysis.complete(run.posterior, rows, num_sets=4)
    assert sets.index.names == ["set", "row"] and (sets[["c", "d"]] == [1, 0]).all(axis=None)
    states, mass = given_each_row(run, rows[:1])
    shares = run.agrees(states, sets.to_numpy(float)).mean(axis=1)
    np.testing.assert_allclose(shares, mass[:, 0], atol=4 * 0.5 / np.sqrt(2000))


def test_chains_that_never_meet_give_a_warning(stated, sum_nothing):
    sum_nothing()
    run = stated(ising(4), {"t": (np.tile([-30.0] * 4 + [10] * 6, (2, 1)), np.eye(4))})
    with pytest.warns(UntrustedResultWarning, match="did not meet"):
        assert analysis.predict(run.posterior, [[np.nan] * 4]).mcse.min() > 0.1


CODING = {
    "a": {"n": 0.0, "y": 1.0},
    "b": {"1": 0.0, "2": 1.0},
    "c": {"below 4.5": 0.0, "4.5 or more": 1.0},
    "d": {"never": 0.0, "rarely": 0.0, "often": 1.0},
}


def test_rows_are_read_and_written_in_the_users_coding(stated, tmp_path):
    plain, coded = (stated.around(ising(4), coding=coding).posterior for coding in ({}, CODING))
    (tmp_path / "new.csv").write_text("id,a,b,c,d\n7,YES,1,5,\n8,,-9,3,rarely\n9,n,1,,Often\n")
    found = analysis.predict(coded, tmp_path / "new.csv", missing_codes=[-9])
    numbers = np.array([[1, 0, 1, np.nan], [np.nan, np.nan, 0, 0], [0, 0, np.nan, 1]])
    np.testing.assert_allclose(found.probability, analysis.predict(plain, numbers).probability)
    assert list(found.row) == [2, 2, 3, 3, 3, 3, 4, 4]
    assert list(found.value) == ["never / rarely", "often", "n", "y", 1, 2, *CODING["c"]]
    table = egm.read_table(tmp_path / "new.csv", missing_codes=-9, order="never,rarely,often")
    np.testing.assert_allclose(analysis.predict(coded, table).probability, found.probability)
    sets = analysis.complete(coded, table, num_sets=1)
    assert sets.loc[(1, 2)].tolist()[:3] == ["y", 1, "4.5 or more"]


def test_codes_stand_for_words_but_not_for_numbers_that_were_cut(stated, caplog):
    posterior = stated.around(ising(4), coding=CODING).posterior
    sets = analysis.complete(posterior, pd.DataFrame({"a": [0, 1], "c": [0, 1]}), num_sets=1)
    assert sets[["a", "c"]].values.tolist() == [["n", "below 4.5"], ["y", "below 4.5"]]
    assert "coded already" in caplog.text and "lack columns 'b' and 'd'" in caplog.text


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ({"a": ["maybe"]}, {}, "'maybe' in row 0"),
        ({"b": [0]}, {}, "had only '1' and '2'"),
        ({"other": ["y"]}, {}, "must have some of"),
        ({"a": ["y"]}, {"nodes": "e"}, "'e' is not a node"),
        ({"a": ["y"], "b": [1], "c": [1], "d": ["often"]}, {}, "nothing is left"),
        ({"a": ["y"]}, {"graph": "men"}, "graphs are 'theta'"),
    ],
)
def test_bad_rows_are_refused(stated, rows, options, message):
    posterior = stated.around(ising(4), coding=CODING).posterior
    with pytest.raises(InputError, match=message):
        analysis.predict(posterior, pd.DataFrame(rows), **options)


def test_a_saturated_fit_predicts_the_observed_shares():
    frame = pd.DataFrame([["y", "y"]] * 6 + [["y", "n"]] * 2 + [["n", "y"], ["n", "n"]] * 3)
    fitted = fit("ising", frame.set_axis(["p", "q"], axis=1))
    table = analysis.predict(fitted, pd.DataFrame({"p": ["y", "n"]}))
    np.testing.assert_allclose(table.probability, [0.25, 0.75, 0.5, 0.5], atol=1e-4)
    with pytest.raises(InputError, match="no rows to work on"):
        analysis.complete(fitted)


@pytest.mark.parametrize("name", ["ising", "ordinal"])
def test_each_cell_is_predicted_from_the_rest_of_its_row(stated, name):
    run = stated.around(CASES[name], num_rows=5, num_draws=20, spread=0.2)
    table = analysis.predict_each(run.posterior, run.rows)
    for node, (_, found) in enumerate(table.groupby("node", sort=False)):
        states, mass = given_each_row(
            run, np.where(np.arange(run.rows.shape[1]) == node, np.nan, run.rows)
        )
        own = (mass * (states[:, node, None] == run.rows[:, node])).sum(axis=0)
        np.testing.assert_allclose(found["mean"], states[:, node] @ mass, atol=1e-6)
        np.testing.assert_allclose(found.log_probability, np.log(own), atol=1e-6)
    with pytest.raises(InputError, match="missing values"):
        analysis.predict_each(run.posterior, np.where(np.eye(*run.rows.shape), np.nan, run.rows))
