"""Python's messages give the keyword for each flag, and the command's do not."""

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


def test_every_flag_in_a_message_of_the_library_has_a_keyword():
    flags = {flag for text in messages() for flag in re.findall(r"(?<!\w)--([a-z][\w-]*)", text)}
    assert len(flags) > 40 and not flags - KEYWORDS.keys()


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


def test_each_flag_is_explained_once_and_the_message_stays_whole():
    message = "Pass --missing-codes=-9,99 (or --l1 cv) to 'a -- b', or --l1."
    legend = " In Python, --missing-codes is `read_table(missing_codes=)`; --l1 is `l1=`."
    assert for_caller(message) == for_caller(for_caller(message)) == message + legend


def test_one_mistake_reads_rightly_to_each_caller(tmp_path, capsys):
    np.savetxt(data := tmp_path / "rows.csv", np.eye(3), "%d", ",", header="a,b,c", comments="")
    assert main(["sample", "ising", str(data), "-o", str(tmp_path), "--chains", "0"]) == 2
    assert "--chains is 0" in capsys.readouterr().err
    with pytest.raises(egm.InputError, match=r"--chains is `num_chains=`"):
        egm.sample("ising", data, num_chains=0)
