"""The main job: from a model and a table to a posterior, and to its folder."""

import hashlib
import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bayes_egm.analysis.block_model import cluster_files
from bayes_egm.analysis.differences import group_differences, has_group_evidence
from bayes_egm.binding.model_file import ModelSource, load_model, nominal_for
from bayes_egm.binding.target import Target
from bayes_egm.data import read_table
from bayes_egm.data.phrases import quoted
from bayes_egm.data.survey_checks import survey_problems
from bayes_egm.errors import InputError, distrust
from bayes_egm.files import write_json, write_table
from bayes_egm.fitted import further_tables
from bayes_egm.model import family_warnings
from bayes_egm.options import CHECKPOINTS, Settings, scaling_of
from bayes_egm.results.folder import clear_results, held_folder
from bayes_egm.results.storage import write_tree
from bayes_egm.samplers.checkpoint import Checkpoints, fingerprint
from bayes_egm.samplers.devices import require_same_everywhere
from bayes_egm.samplers.generalized import require_score_for_rate
from bayes_egm.samplers.limits import check_memory
from bayes_egm.samplers.metric import MOST_DENSE
from bayes_egm.samplers.plans import plan
from bayes_egm.samplers.run import run_plan
from bayes_egm.samplers.runtime import Runtime
from bayes_egm.scores import Rule
from bayes_egm.study import takes_study
from bayes_egm.workflows.densities import inspect_densities
from bayes_egm.workflows.posterior import Posterior
from bayes_egm.workflows.survey import adjust_for_design, widen_for_design
from bayes_egm.workflows.tree import build_tree, versions
from bayes_egm.workflows.verdict import diagnose

logger = logging.getLogger("bayes_egm")


@takes_study
def sample(
    model: ModelSource,
    data: Any,
    *,
    output: str | Path | None = None,
    likelihood: str | Rule = "auto",
    sampler: str = "auto",
    num_chains: int = 4,
    num_warmup: int | None = None,
    num_draws: int | None = None,
    seed: int = 0,
    effort: float = 1.0,
    enumeration: bool = True,
    missing: str = "keep",
    calibration: str = "curvature",
    learning_rate: float | None = None,
    smallest_edge: float | None = None,
    model_arguments: Mapping[str, Any] | None = None,
    force: bool = False,
    resume: bool = False,
    progress: bool = True,
    **study: Any,
) -> Posterior:
    """Draw from the posterior, audit the draws, and warn if they cannot be trusted.

    Args:
        model: a NumPyro model of a table, the path of a model file, or a shipped model's name.
        data: a DataFrame, an array, a path, or a table from ``read_table``.
        output: a folder for the results and the report, and for checkpoints on the way.
        likelihood: "auto", the name of a method such as "exact", or a scoring rule or its name.
        sampler: "nuts", "hmc" or "noisy-hmc"; "auto" takes the likelihood's usual one.
        num_chains: chains, which run in parallel.
        num_warmup: warm-up draws per chain.
        num_draws: draws per chain. By default the run goes on until ESS and R-hat are met.
        seed: the same seed on the same machine gives the same draws.
        effort: multiplies what is spent on accuracy: more simulated rows, and shorter steps.
        enumeration: False keeps "auto" and the audit from summing over states.
        missing: "keep" incomplete rows, as missing at random, or "drop" them.
        calibration: for a scoring rule, "curvature", "scalar" or "none".
        learning_rate: multiplies the summed score, in place of a calibration.
        smallest_edge: under a prior that selects edges, the size below which one is negligible: θ,
            or for mixed nodes the standardised weight. By default 0.1 for binary nodes.
        model_arguments: keyword arguments for the model.
        force: replace finished results in ``output``.
        resume: continue an interrupted run in ``output``.
        progress: show progress bars in a terminal.
        study: the fields of ``Study``, such as ``covariates``, ``group`` and ``keep``, and
            any other keyword of ``read_table``.
    """
    settings = Settings(
        likelihood=likelihood,
        sampler=sampler,
        num_chains=num_chains,
        num_warmup=num_warmup,
        num_draws=num_draws,
        seed=seed,
        effort=effort,
        enumeration=enumeration,
        missing=missing,
        calibration=scaling_of(calibration, learning_rate),
        smallest_edge=smallest_edge,
    )
    if resume and output is None:
        raise InputError("resume=True needs the folder of the interrupted run, as `output`.")
    if resume and jax.process_count() > 1:
        raise InputError("A run over several hosts keeps no checkpoints. Start it with --force.")
    loaded = load_model(model, model_arguments)
    study["nominal"] = nominal_for(loaded, study.get("nominal"))
    data = read_table(data, **study)
    runtime = Runtime(np.random.default_rng(seed), progress, enumeration)
    with jax.enable_x64(), ExitStack() as stack:
        target = Target(loaded, data, missing, settings.can_select)
        methods = plan(target, settings, runtime)
        require_score_for_rate(methods[0], learning_rate)
        check_memory(target, settings)
        survey = adjust_for_design(target, enumeration, seed)
        record = {field.name: getattr(settings, field.name) for field in fields(settings)}
        record["likelihood"] = getattr(likelihood, "name", likelihood)
        if learning_rate is not None:
            record["learning_rate"] = record.pop("calibration")
        record["model_arguments"] = target.model.settings
        folder = None
        if output is not None or jax.process_count() > 1:
            identity = _identity(target, record)
            require_same_everywhere(identity)
        if output is not None and jax.process_index() == 0:
            folder = stack.enter_context(_run_folder(Path(output), force, resume))
            if jax.process_count() == 1:
                runtime.checkpoints = Checkpoints.open(folder / CHECKPOINTS, identity, resume)

        unsuited = (w for site in target.graphs for w in family_warnings(site.rows, site.names))
        notices = [*target.table.describe(), *dict.fromkeys(unsuited)]
        notices += [survey.describe()] if survey else []
        notices += _pooled_groups(target)
        for notice in notices:
            logger.warning("%s", notice)
        # Between small products, idle BLAS threads spin on the cores that the chains need.
        with threadpool_limits(1 if target.size <= MOST_DENSE else None, "blas"):
            attempt = run_plan(target, methods, settings, runtime)
        if target.table.design.is_survey and not survey:
            survey = widen_for_design(target, attempt, runtime)
            notices.append(survey.describe())
            logger.warning("%s", notices[-1])
        densities = inspect_densities(target, attempt)
        for notice in densities.notices:
            logger.warning("%s", notice)
        notices += densities.notices
        problems = densities.problems + survey_problems(target.table)
        diagnostics = diagnose(target, attempt, likelihood == "auto", notices, problems)
        diagnostics["design_effect"] = survey and survey.summary
        posterior = Posterior(build_tree(target, attempt, record, diagnostics))
        for name, group in (densities.groups | (survey.groups if survey else {})).items():
            posterior.tree[name] = group
        del attempt
        if folder:
            save(posterior, folder, force=True)
    distrust("This posterior", posterior.problems)
    return posterior


def _pooled_groups(target: Target) -> list[str]:
    table = target.table
    if (
        table.groups is None
        or target.has_free_shifts
        or any(len(site.values) < table.num_rows for site in target.sites)
    ):
        return []
    return [
        f"The model {target.model.name} takes all rows together, whatever their group in "
        f"{quoted(table.group_column)}. To adjust for the group, pass it as --covariates. To "
        "compare groups, use a model with `priors.groups`, such as ising_groups."
    ]


def save(posterior: Posterior, output: str | Path, *, force: bool = False) -> None:
    """Write ``posterior.nc``, the tables, ``report.html`` and last ``diagnostics.json``."""
    from bayes_egm.report import write_report  # which a run in memory does not need

    tables = {"parameters.csv": posterior.summary}
    if posterior.record("graphs"):
        tables["edges.csv"] = posterior.edges
        tables |= {f"{name}.csv": table for name, table in further_tables(posterior).items()}
    if has_group_evidence(posterior):
        tables["differences.csv"] = group_differences(posterior).edges
    tables |= cluster_files(posterior)
    with held_folder(output, force) as folder:
        clear_results(folder)
        write_tree(folder / "posterior.nc", posterior.tree)
        for name, table in tables.items():
            write_table(folder / name, table)
        write_report(posterior, folder / "report.html")
        write_json(folder / "diagnostics.json", posterior.diagnostics)


@contextmanager
def _run_folder(output: Path, force: bool, resume: bool) -> Iterator[Path]:
    """The locked folder. Checkpoints outlive an interruption, and neither success nor a refusal."""
    started = any((output / CHECKPOINTS).glob("*.npz"))
    with held_folder(output, force or (resume and started)) as folder:
        if started and not (force or resume):
            raise InputError(
                f"{folder} holds an interrupted run. Pass --resume to continue it, or --force to "
                "start again."
            )
        try:
            yield folder
        except InputError:
            if not (resume and started):
                shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
            raise
        shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)


def _identity(target: Target, settings: dict[str, Any]) -> dict[str, Any]:
    """What must stay the same for a run to resume."""
    data = hashlib.sha256(repr(target.table.names).encode())
    data.update(np.nan_to_num(target.table.values, nan=np.pi).tobytes())
    if target.table.kinds:
        data.update(repr(target.table.kinds).encode())
    design = target.table.design
    if design.flags or design.keep:
        data.update(repr((design.regressors, design.flags, design.min_total)).encode())
        data.update(pd.DataFrame(design.columns).to_csv().encode())
    # The prior's gradient at one point also catches a change in a file that the model reads.
    probe = target.density.gradients(np.sin(np.arange(1.0, target.size + 1))[None])
    return {
        "data": data.hexdigest(),
        "model": target.model.source,
        "observed rows": np.sum([fingerprint(site.values) for site in target.sites], 0).tolist(),
        # Compressed, so that one steep coordinate hides no change in the others.
        "prior": fingerprint(np.arcsinh(probe)),
        "settings": repr(settings),
        "software": versions(),
    }
