"""A long session keeps room for new programs."""

import jax
import numpy as np
import pytest

import bayes_egm as egm
from bayes_egm import memory


@pytest.mark.skipif(not memory._MAP_LIMIT.exists(), reason="only Linux limits the memory maps")
def test_programs_are_dropped_near_the_limit_on_maps_and_not_before(monkeypatch, tmp_path):
    def num_maps():
        return memory._MAPS.read_bytes().count(b"\n")

    programs = [jax.jit(lambda x, k=k: (jax.numpy.sin(x) * k).sum()) for k in range(30)]
    for program in programs:
        program(np.ones(3))
    held, rows = num_maps(), np.random.default_rng(0).integers(2, size=(50, 3))
    monkeypatch.setattr(memory, "_MAP_LIMIT", limit := tmp_path / "max_map_count")
    limit.write_text(f"{4 * held}\n")
    egm.bind("ising", rows)
    assert all(program._cache_size() for program in programs)
    limit.write_text(f"{held}\n")
    egm.bind("ising", rows)
    assert not any(program._cache_size() for program in programs)
    assert num_maps() < held
