"""Python's messages name keywords, and the command's name flags."""

import ast
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import bayes_egm as egm
from bayes_egm.cli.main import main
from bayes_egm.keywords import KEYWORDS, for_caller

PACKAGE = Path(egm.__file__).parent


def messages():
    """Every text outside the command's own modules and the report's, but for docstrings."""
    for path in PACKAGE.rglob("*.py"):
        if path.relative_to(PACKAGE).parts[0] in ("cli", "report", "models", "keywords.py"):
            continue
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
        yield from (text for text in texts if isinstance(text, str))


def test_no_message_of_the_library_keeps_a_flag():
    assert not [text for text in map(for_caller, messages()) if re.search(r"(?<!\w)--[a-z]", text)]


def test_every_keyword_is_one_that_a_function_takes():
    verbs = egm.sample, egm.fit, egm.fit_boltzmann, egm.simulate, egm.analysis.predict
    verbs += egm.analysis.plan, egm.report.write_report
    owners = {
        "read_table": [egm.read_table],
        "Persistent": [egm.fitting.Persistent],
        "truncated_poisson": [egm.families.truncated_poisson],
    }
    for text in KEYWORDS.values():
        owner, _, name = text.partition("=")[0].rpartition("(")
        functions = owners[owner] if owner else verbs
        assert any(name in inspect.signature(f).parameters for f in functions), text


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("Use --likelihood auto or persistent.", 'Use `likelihood="auto"` or persistent.'),
        ("--missing is 'x'. Try --effort 4, or", "`missing=` is 'x'. Try `effort=4`, or"),
        ("Pass --missing-codes=-9,99.", "Pass `read_table(missing_codes=[-9, 99])`."),
        ("as in --continuous age.", 'as in `continuous="age"`.'),
        ("a penalty (--l1 cv) or --draws.", 'a penalty (`l1="cv"`) or `num_draws=`.'),
        ("as in --set inclusion=[1,1].", 'as in `model_arguments={"inclusion": [1,1]}`.'),
        ("pass --cluster 'a --day'.", "pass `cluster='a --day'`."),
        (
            "The rows' 'a --force' -- b needs --force.",
            "The rows' 'a --force' -- b needs `force=True`.",
        ),
    ],
)
def test_values_go_with_their_keywords(written, read):
    assert for_caller(written) == read


def test_one_mistake_reads_rightly_to_each_caller(tmp_path, capsys):
    np.savetxt(data := tmp_path / "rows.csv", np.eye(3), "%d", ",", header="a,b,c", comments="")
    assert main(["sample", "ising", str(data), "-o", str(tmp_path), "--chains", "0"]) == 2
    assert "--chains is 0" in capsys.readouterr().err
    with pytest.raises(egm.InputError, match=r"^`num_chains=` is 0"):
        egm.sample("ising", data, num_chains=0)
