"""``bayes-egm fit`` and ``simulate``, and the folders that they write and read."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from naive import CASES, ising

import bayes_egm as egm
from bayes_egm.cli import fit as fit_command
from bayes_egm.cli.main import main
from bayes_egm.fitting import BoltzmannFit, fit, load_fit, simulate
from bayes_egm.results.storage import FORMAT_VERSION, read_tree

STORED = Path(__file__).parents[1] / "fixtures" / "fit_v1"
NAMES = ["<script>é", "=1+1", "$x$", "名"]
MODEL = """
import numpyro
import bayes_egm as egm

def model(data):
    family = egm.Family("Blume-Capel", [-1, 0, 1], node_statistics=lambda x: [x, x * x])
    theta = egm.priors.bayesian_lasso("theta", data, family)
    numpyro.sample("x", egm.MarkovField(family, theta), obs=data.values)
"""


def write_rows(path, case, num_rows=400):
    rows = pd.DataFrame(case.enumerate(case.theta(0)).draw(num_rows, 0), columns=NAMES)
    rows.astype(int).to_csv(path, index=False)
    return path


@pytest.fixture
def data(tmp_path):
    return write_rows(tmp_path / "data.csv", ising(4))


def run(*arguments):
    return main([str(argument) for argument in arguments])


def test_fit_writes_its_files_and_they_reopen(data, tmp_path):
    folder = tmp_path / "out"
    flags = ["--l1", "cv", "--path", "--stability"]
    assert run("fit", "ising", data, "-o", folder, "--test", data, *flags) == 0
    expected, stored = fit("ising", data, l1="cv"), load_fit(folder)
    summary = json.loads((folder / "fit.json").read_text(encoding="utf-8"))
    edges = pd.read_csv(folder / "edges.csv")
    assert (summary["ok"], summary["problems"]) == (True, [])
    assert summary["log_likelihood"] == pytest.approx(expected.log_likelihood)
    assert summary["test_log_likelihood"] == pytest.approx(expected.log_likelihood)
    assert list(edges) == ["source", "target", "estimate", "se", "lower", "upper", "caution"]
    assert edges.target[0] == "'=1+1"
    np.testing.assert_allclose(edges.estimate, expected.theta.pairs)
    pd.testing.assert_frame_equal(stored.edges, expected.edges)
    assert set(stored.tables) == {"cross_validation", "path", "stability"}
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;é" in page
    assert "<script>" not in page

    assert run("fit", "ising", data, "-o", folder) == 2
    assert load_fit(folder).l1 == stored.l1
    assert run("fit", "ising", data, "-o", folder, "--force") == 0
    assert load_fit(folder).l1 == 0
    assert not (folder / "path.csv").exists()


def test_an_empty_cell_is_a_problem_and_not_an_error(data, tmp_path, capsys):
    rows = pd.read_csv(data)
    rows[rows[NAMES[2]] <= rows[NAMES[3]]].to_csv(data, index=False)
    assert run("fit", "ising", data, "-o", tmp_path) == 0
    assert "'$x$'–'名'" in capsys.readouterr().out
    assert json.loads((tmp_path / "fit.json").read_text(encoding="utf-8"))["ok"] is False
    assert pd.read_csv(tmp_path / "edges.csv").estimate.isna().tolist() == [False] * 5 + [True]
    assert run("simulate", tmp_path, "-n", 4096, "-o", tmp_path / "new.csv") == 0
    assert "doubtful model" in capsys.readouterr().out


def test_a_family_from_a_model_file_outlives_the_file(tmp_path, capsys):
    case, model, new = CASES["blume_capel"], tmp_path / "model.py", tmp_path / "new.csv"
    data = write_rows(tmp_path / "data.csv", case)
    model.write_text(MODEL)
    assert run("fit", model, data, "-o", tmp_path) == 0
    assert "any mask play no part" in "".join(capsys.readouterr())
    model.unlink()
    expected = fit(case.family, data)
    np.testing.assert_allclose(load_fit(tmp_path).theta.nodes, expected.theta.nodes)

    command = ["simulate", tmp_path, "-n", 100, "-o", new, "--given", "=1+1=-1"]
    assert run(*command) == 0
    rows = egm.read_table(new)
    assert list(rows.names) == NAMES
    np.testing.assert_array_equal(rows.values, simulate(expected, 100, given={"=1+1": -1}))
    assert (run(*command), run(*command, "--force")) == (2, 0)


def test_a_machine_reports_pictures(data, tmp_path):
    flags = ["--hidden", 2, "--image-shape", "2x2", "--validation", data, "--max-steps", 100]
    assert run("fit", "rbm", data, "-o", tmp_path, *flags) == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "rebuilt from their hidden units" in page
    assert page.count("data:image/png") >= 4
    assert run("report", tmp_path) == 0
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == page


def test_an_unwritable_folder_is_found_before_fitting(data, monkeypatch, capsys):
    monkeypatch.setattr(fit_command, "fit", lambda *_, **__: pytest.fail("The fit began."))
    assert run("fit", "ising", data, "-o", data / "out") == 2
    assert "Cannot write" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("ising --hidden 4", "--hidden is for rbm"),
        ("rbm --l1 0.1", "--l1 is for a network"),
        ("ising --l1 much", "not a number, cv or ebic"),
        ("ising --max-count 3", "truncated_poisson"),
        ("ising --step-size 0.1", "--method diagonal"),
        ("ising --method cd", "Boltzmann machines only"),
        ("dbm --hidden 4,two", "not like 16"),
        ("isng", "no family 'isng'"),
    ],
)
def test_bad_flags_exit_with_one_message(flags, message, data, tmp_path, capsys):
    family, *rest = flags.split()
    assert run("fit", family, data, "-o", tmp_path / "out", *rest) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("name", ["ordinal", "rbm"])
def test_a_fit_in_format_1_opens_whole(name, tmp_path):
    result, rows = load_fit(STORED / name), pd.read_csv(STORED / name / "rows.csv")
    summary = json.loads((STORED / name / "fit.json").read_text(encoding="utf-8"))
    assert isinstance(result, BoltzmannFit) == (name == "rbm")
    assert result.log_prob(rows).mean() == pytest.approx(summary["log_likelihood"])
    assert set(simulate(result, 50).iloc[:, 0]) <= set(rows.iloc[:, 0])
    result.save(tmp_path)
    again = json.loads((tmp_path / "fit.json").read_text(encoding="utf-8"))
    assert {key: again[key] for key in summary} == summary
    for table in {path.name for path in (STORED / name).glob("*.csv")} - {"rows.csv"}:
        old = pd.read_csv(STORED / name / table)
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / table)[old.columns], old)
    assert run("report", tmp_path) == 0


def test_a_newer_format_is_refused(tmp_path):
    tree = read_tree(STORED / "ordinal" / "fit.nc")
    tree.attrs["format_version"] = FORMAT_VERSION + 1
    tree.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    with pytest.raises(egm.InputError, match="Upgrade"):
        load_fit(tmp_path)
