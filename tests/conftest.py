import os

import jax
import pytest
from threadpoolctl import threadpool_limits

from bayes_egm.engine.policy import Budget
from bayes_egm.memory import release_programs


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """Each core has a worker already, and idle BLAS threads spin."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """Compilation is most of a small run's time, so the tests of one session share its results."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "compiled"
    if not jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    jax.config.update("jax_compilation_cache_max_size", 2**30)  # which makes workers take a lock
    return jax.config.jax_compilation_cache_dir


@pytest.fixture(scope="module", autouse=True)
def room_for_programs():
    """Many tests compile below `sample` and `fit`, which do this for themselves."""
    release_programs()


@pytest.fixture
def sum_nothing(monkeypatch):
    """A call makes the engine simulate from then on, as it would for a large graph."""

    def switch():
        monkeypatch.setattr(Budget, "sums", lambda self, space: False)
        monkeypatch.setattr(Budget, "affords", lambda self, work: work == 0)

    return switch
