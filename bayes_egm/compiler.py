"""XLA's options under JAX 0.10.2, the only release for Python 3.11 that has Philox.

JAX has no public way to set an option for every program once it has started, so this wraps a
private function of that one release. Delete the module when the package needs a later one.
"""

from functools import cache
from typing import Any

import jaxlib

_OPTIONS = {
    # A product that is fused with a sum goes wrong past 16,384 rows (jax-ml/jax issue 39103).
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    # These emitters double the time to compile, which is most of a small run's.
    "xla_cpu_use_fusion_emitters": False,
}


@cache
def compile_safely() -> None:
    """Protect every program that this process compiles from now on. Importing does not call it."""
    if jaxlib.__version__ != "0.10.2":
        return
    from jax._src import compiler

    usual = compiler.get_compile_options

    def safe(*arguments: Any, **options: Any) -> Any:
        options["env_options_overrides"] = _OPTIONS | (options.get("env_options_overrides") or {})
        return usual(*arguments, **options)

    compiler.get_compile_options = safe
