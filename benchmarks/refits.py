"""CPU seconds of successive `egm.sample` calls on 10 columns, each with other rows.

Usage: python -m benchmarks.refits DATA.csv SECONDS.json
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd

from bayes_egm import sample

if __name__ == "__main__":
    frame, seconds = pd.read_csv(sys.argv[1]).iloc[:, :10], []
    for seed in range(4):
        rows, start = frame.sample(600, random_state=seed), time.process_time()
        sample("ising", rows)
        seconds.append(time.process_time() - start)
    Path(sys.argv[2]).write_text(json.dumps(seconds))
