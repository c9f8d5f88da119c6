"""Run benchmarks, each in a process of its own. The default gives the README's figures."""

import argparse
import subprocess
import sys
from pathlib import Path

_SUPPORT = {"__init__", "__main__", "baseline", "measures", "refits"}
_STUDIES = sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - _SUPPORT)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"of {', '.join(_STUDIES)}")
parser.add_argument("--data", required=True, help="the folder of data sets")
parser.add_argument("--reference", help="a folder of reference posteriors, one CSV per data set")
arguments = parser.parse_args()
if unknown := set(arguments.studies) - set(_STUDIES):
    parser.error(f"there is no study {unknown.pop()!r}; choose from {', '.join(_STUDIES)}")
failed = []
for name in arguments.studies or ["headline"]:
    print(f"\n## {name}", flush=True)
    command = [sys.executable, "-m", f"benchmarks.{name}", "--data", arguments.data]
    if arguments.reference and name in ("accuracy", "designs", "headline", "questions", "shifts"):
        command += ["--reference", arguments.reference]
    if subprocess.run(command, check=False).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
