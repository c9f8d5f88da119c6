"""``bayes-egm report``, on one real run."""

import numpy as np
import pandas as pd
import pytest
from report.made_up import made_up_run, with_evidence
from report.reading import Page

import bayes_egm as egm
from bayes_egm.cli.main import main

NAMES = ["<script>", "$x$", "=睡眠"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The third column is the sum of the others modulo 2, which no pairwise model can fit."""
    rng = np.random.default_rng(0)
    a, b = rng.integers(2, size=(2, 200))
    values = np.column_stack([a, b, a ^ b]).astype(float)
    values[0, 1] = np.nan
    path = tmp_path_factory.mktemp("run")
    options = {"likelihood": "exact", "num_chains": 2, "num_warmup": 30, "num_draws": 50}
    with pytest.warns(egm.UntrustedResultWarning):
        egm.sample("ising", pd.DataFrame(values, columns=NAMES), output=path, **options)
    return path


def test_the_command_redraws_the_same_page(folder, capsys):
    first = (folder / "report.html").read_bytes()
    (folder / "report.html").unlink()
    assert main(["report", str(folder)]) == 0
    assert (folder / "report.html").read_bytes() == first
    assert capsys.readouterr().out == f"Report: {folder / 'report.html'}\n"
    page = Page(folder / "report.html")
    assert page.within("verdict", "h2") == ["Verdict: not ok"]
    assert set(NAMES) <= set(page.within("network", "text"))


def test_the_checks_find_the_misfit(folder, tmp_path):
    assert main(["report", str(folder), "--checks", "-o", str(tmp_path / "full.html")]) == 0
    page = Page(tmp_path / "full.html")
    assert "row totals and moments of triples, which is a sign of misfit" in page.text("model-fit")
    assert "failed its own checks" in page.text("leave-one-out")
    assert [row[1] for row in page.rows["missing-cells"]] == ["node", "$x$"]
    assert set(NAMES) <= set(page.within("predictability", "text"))
    assert page.rows["prior-sensitivity"][0] == ["prior", "robust", "unclear", "sensitive"]
    assert "script" not in page.tags


def test_a_check_that_does_not_apply_says_why(tmp_path):
    egm.save(made_up_run(2, prefixes=()), tmp_path)
    assert main(["report", str(tmp_path), "--checks"]) == 0
    assert "Not available" in Page(tmp_path / "report.html").text("prior-sensitivity")


def test_the_rate_reaches_the_page(tmp_path):
    egm.save(with_evidence(made_up_run(3), [3, -2, 0.3]), tmp_path)
    assert len(Page(tmp_path / "report.html").drawn_edges()) == 1
    assert main(["report", str(tmp_path), "--fdr", "0.25"]) == 0
    assert len(Page(tmp_path / "report.html").drawn_edges()) == 2


def test_a_fit_has_no_checks(tmp_path, capsys):
    (tmp_path / "fit.nc").touch()
    assert main(["report", str(tmp_path), "--checks"]) == 2
    assert "holds a fit" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["{run}/absent"], "Cannot read"),
        (["{run}", "--fdr", "0.1"], "ising_selection"),
        (["{run}", "-o", "{run}/posterior.nc"], "ends in .html"),
    ],
)
def test_bad_input_gets_one_message(folder, capsys, arguments, message):
    assert main(["report", *(argument.format(run=folder) for argument in arguments)]) == 2
    assert message in capsys.readouterr().err
