"""XLA's options under JAX 0.10.2, the only release for Python 3.11 that has Philox.

JAX has no public way to set an option for every program once it has started, so this wraps a
private function of that one release. Delete the module when the package needs a later one.
"""

import math
import re
from functools import cache
from typing import Any

import jaxlib

#: A product that is fused with a sum goes wrong past 16,384 rows, in this release of XLA.
_UNFUSED = "xla_cpu_experimental_ynn_fusion_type", "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
#: Halves the time to compile, which is most of a small run's. But no loop is then vectorised.
_QUICKLY = "xla_cpu_use_fusion_emitters", False
#: The largest array of a small program. Gibbs sweeps, which run longest, are in single precision.
_SMALL, _SMALL_SINGLE = 2**16, 2**14


def _is_small(program: str) -> bool:
    return all(
        math.prod(map(int, shape.split("x"))) <= (_SMALL_SINGLE if kind == "f32" else _SMALL)
        for shape, kind in set(re.findall(r"tensor<([\dx]+)x(\w+)>", program))
    )


@cache
def compile_safely() -> None:
    """Protect every program that this process compiles from now on. Importing does not call it."""
    if jaxlib.__version__ != "0.10.2":
        return
    from jax._src import compiler

    usual = compiler.compile_or_get_cached

    def safe(backend: Any, module: Any, devices: Any, options: Any, *rest: Any, **more: Any) -> Any:
        small = _is_small(module.operation.get_asm(large_elements_limit=1))
        options.env_option_overrides = [
            *options.env_option_overrides,
            _UNFUSED,
            *[_QUICKLY] * small,
        ]
        return usual(backend, module, devices, options, *rest, **more)

    compiler.compile_or_get_cached = safe  # type: ignore[assignment]
