import jax
import pytest


@pytest.fixture(scope="module", autouse=True)
def unoptimised_programs():
    """Each density compiles its own programs and runs them briefly, so optimising does not pay."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)
