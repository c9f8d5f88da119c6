"""log z, moments, draws and conditionals of (model, θ, rows), by summing or by simulation."""

from bayes_egm.engine.annealing import (
    NUM_PARTICLES,
    Particles,
    resampled,
    run_annealing,
    run_sweeps,
)
from bayes_egm.engine.clamped import Clamped, condition, exact_normalizer, joined, unjoined_log_z
from bayes_egm.engine.conditionals import NUM_STAGES, Conditionals, conditionals, filled
from bayes_egm.engine.draws import annealed_draws, draws_at, exact_draws, mixed_draws
from bayes_egm.engine.exact import Exact, ExactByUnit
from bayes_egm.engine.gibbs import sweep_layers
from bayes_egm.engine.log_z import (
    LogZ,
    annealed_log_z,
    annealed_rows,
    clamped_log_z,
    corner_bound,
    exact_at,
    exact_log_z,
    in_chunks,
    mean_error,
    unit_offsets,
)
from bayes_egm.engine.normalizer import Estimate, Normalizer, gradient_at, inject
from bayes_egm.engine.over_draws import Sums, free_sums, row_sums, simulates
from bayes_egm.engine.policy import (
    EVERY_DRAW,
    FOR_SAMPLING,
    OFTEN,
    ONCE,
    ROUGHLY,
    Budget,
    affordable_chains,
    every_step,
)
from bayes_egm.engine.population import Population, Simulated, simulate
from bayes_egm.engine.randomness import (
    HALF_STEP,
    draw_nodes,
    generator,
    independent_codes,
    random_key,
    uniforms,
)
