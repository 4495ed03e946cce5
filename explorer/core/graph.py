"""Connected components of an undirected graph."""

import numpy as np


def label_graph_components(node_count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each node's component index, given the edges from `first` to `second`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(node_count, node_count))
    return connected_components(graph, directed=False)[1]
