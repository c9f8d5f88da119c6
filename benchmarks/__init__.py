"""Benchmarks. Run all with `python -m benchmarks --data FOLDER`, or one by its module."""

import os

# With constants passed as arguments, runs on different data of one shape share compiled code.
# JAX reads this once, at import. Timed runs are child processes, which do not inherit it.
os.environ.setdefault("JAX_USE_SIMPLIFIED_JAXPR_CONSTANTS", "True")
