"""The chain as a graph. The restart is one extra node, so it costs one row, not one a start."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from rlclt.base.types import Floats, Ints, Sparse
from rlclt.chains.transitions import Transitions


def with_restart_node(table: Transitions, n_states: int, restart: Floats | None) -> Sparse:
    """P between states. If any row terminates, a last node leads on to `restart`, in no time."""
    sources, probability = table.state, table.probability
    targets = np.where(table.terminated, n_states, table.next_state)
    size = n_states
    if restart is not None and table.terminated.any():
        starts = np.flatnonzero(restart)
        sources = np.concatenate([sources, np.full(len(starts), n_states)])
        targets = np.concatenate([targets, starts])
        probability = np.concatenate([probability, restart[starts]])
        size += 1
    return sparse.csr_array((probability, (sources, targets)), shape=(size, size))


def reachable(graph: Sparse, sources: Ints, steps: float = np.inf) -> Ints:
    """The nodes that are at most `steps` edges from one of `sources`."""
    distances = csgraph.dijkstra(
        graph, indices=sources, unweighted=True, min_only=True, limit=steps
    )
    return np.flatnonzero(np.isfinite(distances))


def leading_to(graph: Sparse, targets: Ints) -> Ints:
    """The nodes from which one of `targets` can be reached, with those themselves."""
    return reachable(sparse.csr_array(graph.T), targets) if len(targets) else targets


def closed_classes(graph: Sparse, among: Ints) -> list[Ints]:
    """The classes within `among` that no edge leaves, ordered by their first node."""
    _, classes = csgraph.connected_components(graph, connection="strong")
    sources, targets = graph.nonzero()
    leaking = classes[sources[classes[sources] != classes[targets]]]
    nodes = among[~np.isin(classes[among], leaking)]
    nodes = nodes[np.argsort(classes[nodes], kind="stable")]
    groups = np.split(nodes, np.flatnonzero(np.diff(classes[nodes])) + 1)
    return sorted(groups, key=lambda group: int(group[0]))


def phases(graph: Sparse, n_states: int) -> Ints:
    """Each state's cyclic class, which every step raises by 1 modulo the period."""
    sources, targets = graph.nonzero()
    # In half steps, so that the two edges through the restart node make one step.
    lengths = np.where((sources == n_states) | (targets == n_states), 1, 2)
    weighted = sparse.csr_array((lengths, (sources, targets)), shape=graph.shape)
    depth = csgraph.dijkstra(weighted, indices=0).astype(np.int64)
    period = np.gcd.reduce(depth[sources] + lengths - depth[targets]) // 2
    return np.asarray(depth[:n_states] // 2 % period)
