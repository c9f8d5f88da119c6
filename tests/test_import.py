import subprocess
import sys

SCRIPT = """
import jax
before = dict(jax.config.values)
import bayes_egm
assert {name: jax.config.values[name] for name in before} == before
jax.config.update("jax_num_cpu_devices", 3)  # raises once a backend has started
assert all(hasattr(bayes_egm, name) for name in bayes_egm.__all__)
"""


def test_importing_leaves_jax_as_it_was():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode()
