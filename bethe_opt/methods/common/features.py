"""Features of a network. They set which methods go first, and shut none out."""

import numpy as np

from bethe_opt.engine.parameters import PARAMETERS
from bethe_opt.model.network import Network

_SAMPLE = 10_000
"""About how many edges tell whether fields are smooth."""


def stiffness(network: Network) -> float:
    """The mean of sinh(W / 4)^2, with which the chord mesh's penalties grow."""
    weights = np.abs(network.weights[network.inner])
    return float((np.sinh(np.minimum(weights / 4, 5.0)) ** 2).sum()) / max(len(weights), 1)


def is_smooth(network: Network) -> bool:
    """Whether a network is attractive and its fields are smooth, as a photograph's are.

    Rough fields pin every wall between two regions, which lets persistency find its corners.
    """
    if len(network.fixed) or not network.is_attractive:
        return False
    sample = slice(None, None, len(network.weights) // _SAMPLE | 1)
    edges, weights = network.edges[sample], network.weights[sample]
    jumps = np.abs(network.theta[edges[:, 0]] - network.theta[edges[:, 1]])
    return bool(weights @ jumps < PARAMETERS.smooth * weights.sum())
