"""``bayes-egm sample``."""

import argparse
from pathlib import Path

import jax

from bayes_egm.binding.model_file import load_model, nominal_for
from bayes_egm.cli.table_flags import read_with_flags
from bayes_egm.workflows.sample import sample


def _join_hosts(arguments: argparse.Namespace) -> None:
    # That service takes SIGTERM for itself, and the process would then ignore it.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        arguments.coordinator,
        arguments.processes,
        arguments.process_id,
        arguments.local_devices,
        # Having detected Slurm, JAX would give each process one GPU.
        cluster_detection_method="deactivate",
        coordinator_bind_address=arguments.bind_address or arguments.coordinator,
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.coordinator:
        _join_hosts(arguments)
    model = load_model(arguments.model, dict(arguments.set))
    arguments.nominal = nominal_for(model, arguments.nominal)
    posterior = sample(
        model,
        read_with_flags(arguments.data, arguments),
        output=arguments.output,
        likelihood=arguments.likelihood,
        sampler=arguments.sampler,
        num_chains=arguments.chains,
        num_warmup=arguments.warmup,
        num_draws=arguments.draws,
        seed=arguments.seed,
        effort=arguments.effort,
        enumeration=not arguments.no_enumeration,
        missing=arguments.missing,
        calibration=arguments.calibration,
        learning_rate=arguments.learning_rate,
        smallest_edge=arguments.smallest_edge,
        force=arguments.force,
        resume=arguments.resume,
    )
    print(posterior.glance()._replace(steps=None).text())
    if jax.process_index() == 0:
        print(f"Report: {Path(arguments.output) / 'report.html'}")
