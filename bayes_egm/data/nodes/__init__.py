"""The types of node, one to a file: support, statistics, coding, checks, and how to read them."""

from bayes_egm.data.nodes.base import NodeType
from bayes_egm.data.nodes.binary import Binary
from bayes_egm.data.nodes.continuous import Continuous, Transform
from bayes_egm.data.nodes.count import Count
from bayes_egm.data.nodes.nominal import Nominal
from bayes_egm.data.nodes.ordinal import Ordinal
from bayes_egm.data.nodes.piled import Piled

TYPES: dict[str, NodeType] = {
    kind.name: kind() for kind in (Binary, Nominal, Ordinal, Count, Piled, Continuous)
}


def node_type(name: str, transform: Transform = ()) -> NodeType:
    """The shipped type of this name. Any other has a finite list of values."""
    if transform and name == Continuous.name:
        return Continuous(transform)
    return TYPES.get(name) or NodeType()
