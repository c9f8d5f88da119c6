"""Loading a model file, and reporting an error in one at the user's own line."""

import inspect
import runpy
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bayes_egm.data import Table
from bayes_egm.errors import InputError
from bayes_egm.options import Items, find_model, shipped_models

ModelSource = str | Path | Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Model:
    """A NumPyro model of a table, with the settings that it is called with."""

    function: Callable[..., Any]
    settings: Mapping[str, Any]
    name: str
    source: str
    filename: str

    def __call__(self, data: Table) -> Any:
        with _blame(self.filename):
            return self.function(data, **self.settings)

    def may_set(self, argument: str) -> bool:
        """Whether the model takes this argument, and the user has left it alone."""
        return argument in inspect.signature(self.function).parameters.keys() - self.settings.keys()


def load_model(model: ModelSource, settings: Mapping[str, Any] | None = None) -> Model:
    """A function, the path of a model file, or the name of a shipped one. A file is run."""
    if isinstance(model, Model):
        return model
    if callable(model):
        function, name = model, getattr(model, "__name__", type(model).__name__)
        filename = getattr(getattr(model, "__code__", None), "co_filename", "")
        try:
            source = inspect.getsource(model)
        except (OSError, TypeError):  # typed at a prompt, or not a plain function
            source = ""
    else:
        path = find_model(model)
        name, filename = path.stem, str(path)
        with _blame(filename):
            function = runpy.run_path(filename).get("model")  # type: ignore[assignment]
            source = path.read_text(encoding="utf-8-sig")
        if not callable(function):
            raise InputError(
                f"{path} defines no function called `model`. Add `def model(data):`, as in "
                f"{shipped_models()['ising']}."
            )
    try:
        inspect.signature(function).bind(None, **(settings or {}))
    except TypeError as error:
        raise InputError(
            f"The model {name}{inspect.signature(function)} cannot be called: {error}. It takes "
            "the data first, and each further argument from --set NAME=VALUE."
        ) from error
    return Model(function, dict(settings or {}), name, source, filename)


def nominal_for(model: Any, nominal: Items | None) -> Items | None:
    """The option ``nominal`` of ``read_table``, for a model or a family that may read labels."""
    function = model.function if isinstance(model, Model) else model
    return () if nominal is None and getattr(function, "reads_labels", False) else nominal


@contextmanager
def _blame(filename: str) -> Iterator[None]:
    """Turn any error raised under the user's code into one message that quotes their line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == filename]
        if isinstance(error, SyntaxError):
            place, cause = f", line {error.lineno} (`{(error.text or '').strip()}`)", error.msg
        else:
            place = f", line {frames[-1].lineno} (`{frames[-1].line}`)" if frames else ""
            cause = (str(error).strip().splitlines() or [""])[0]
        raise InputError(
            f"The model failed in {filename or 'your function'}{place}: {type(error).__name__}: "
            f"{cause.rstrip('.')}. Fix that line and run again."
        ) from error
