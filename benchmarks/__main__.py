"""Run every benchmark, each in a process of its own. It takes several hours."""

import argparse
import subprocess
import sys
from pathlib import Path

_SUPPORT = {"__init__", "__main__", "baseline", "measures"}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--data", required=True, help="the folder of data sets")
parser.add_argument("--reference", help="a folder of reference posteriors, one CSV per data set")
arguments = parser.parse_args()
failed = []
for name in sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - _SUPPORT):
    print(f"\n## {name}", flush=True)
    command = [sys.executable, "-m", f"benchmarks.{name}", "--data", arguments.data]
    if arguments.reference and name in ("accuracy", "speed"):
        command += ["--reference", arguments.reference]
    if subprocess.run(command, check=False).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
