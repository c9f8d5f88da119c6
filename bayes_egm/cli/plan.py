"""``bayes-egm plan``."""

import argparse

from bayes_egm import analysis
from bayes_egm.cli.table_flags import file_with_flags
from bayes_egm.errors import collected_doubts
from bayes_egm.files import write_table
from bayes_egm.plots.axes import save
from bayes_egm.plots.questions import plan_chart
from bayes_egm.results.folder import held_folder

_DPI = 200


def run(arguments: argparse.Namespace) -> None:
    source = arguments.source
    output = arguments.output or (source if source.is_dir() else source.parent) / "plan"
    names = ("found", "width", "smallest", "graph", "seed")
    with held_folder(output, True) as folder, collected_doubts() as doubts:
        file = file_with_flags(source, arguments)
        plan = analysis.plan(file, arguments.rows, **{n: getattr(arguments, n) for n in names})
        write_table(folder / "plan.csv", plan.table)
        for stem, measure in (("plan", "found"), ("plan_width", "width")):
            save(plan_chart(plan, measure), folder / f"{stem}.png", _DPI)
    print(plan, f"Wrote plan.csv, plan.png and plan_width.png in {folder}.", sep="\n")
    for doubt in doubts:
        print(f"Problem: {doubt}")
