"""Every name, import path, argument and flag that a released manual shows still works.

``fixtures/released_api.json`` lists them. Add to it when a release adds a name; never take away.
"""

import importlib
import inspect
import json
import re
from pathlib import Path

import pytest

from bayes_egm.cli.main import main

RELEASED = json.loads((Path(__file__).parent / "fixtures/released_api.json").read_text("utf-8"))


@pytest.mark.parametrize("module", RELEASED["modules"])
def test_names_and_arguments(module):
    for path, old in RELEASED["modules"][module].items():
        name, _, member = path.partition(".")
        assert name in importlib.import_module(module).__all__
        found = getattr(importlib.import_module(module), name)
        if member:
            assert hasattr(found, member) or member in inspect.signature(found).parameters, path
            found = getattr(found, member, None)
        if old is not None:
            assert_takes(inspect.signature(found).parameters, old, path)


def assert_takes(parameters, old, path):
    """Each old argument has its place and its default, and each new one may be left out."""
    for place, text in enumerate(old):
        name, _, default = text.partition("=")
        if name == "*":
            continue
        new = parameters[name]
        if "*" not in old[:place]:
            assert list(parameters)[place] == name and new.kind != new.KEYWORD_ONLY, (path, name)
        if default:
            assert new.default is not new.empty and default in ("...", repr(new.default)), path
    added = set(parameters) - {text.partition("=")[0] for text in old}
    assert all(parameters[name].default is not inspect.Parameter.empty for name in added), path


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_flags_and_their_choices(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    with pytest.raises(SystemExit):
        main([command, "--help"])
    words = set(re.findall(r"[\w-]+", capsys.readouterr().out))
    assert set(RELEASED["commands"][command]) <= words
