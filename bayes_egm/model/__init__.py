"""What a model of a graph is: its nodes, its edges, θ, and rows of data in its terms."""

from bayes_egm.model.arrays import (
    Array,
    bucket,
    namespace,
    principal_directions,
    pytree,
    spaced,
    static,
    summing,
)
from bayes_egm.model.builtin import ISING, ordinal, poisson, truncated_poisson
from bayes_egm.model.edges import EdgeSet, allowed_pairs
from bayes_egm.model.family import Family
from bayes_egm.model.layers import layer_mask, layer_sizes
from bayes_egm.model.machine import Blocks, Machine, bipartite, layer_space
from bayes_egm.model.mixed import counts, mixed
from bayes_egm.model.partition import Partition
from bayes_egm.model.residuals import deviations
from bayes_egm.model.rows import Rows
from bayes_egm.model.space import StateSpace
from bayes_egm.model.suitability import family_warnings
from bayes_egm.model.tables import GAP, MOST_STATES
from bayes_egm.model.theta import Theta, Varying, as_theta
from bayes_egm.model.units import FEW_UNITS, Units
