"""What follows from which transitions are possible, whatever their probabilities."""

import numpy as np


def communicating_classes(matrix: np.ndarray) -> list[np.ndarray]:
    """The sets of states that can all reach each other, in the order of their first states."""
    from scipy.sparse import csgraph, csr_array

    count, labels = csgraph.connected_components(csr_array(matrix > 0), connection="strong")
    return sorted((np.flatnonzero(labels == label) for label in range(count)), key=min)


def is_closed(matrix: np.ndarray, members: np.ndarray) -> bool:
    """Whether the chain never leaves `members`."""
    return not np.delete(matrix[members], members, axis=1).any()


def period(matrix: np.ndarray) -> int:
    """The greatest common divisor of the lengths of an irreducible chain's cycles.

    Along any cycle the amounts by which its edges fail to go one step deeper sum to its length.
    """
    from scipy.sparse import csgraph, csr_array

    edges = csr_array(matrix > 0)
    depth = csgraph.shortest_path(edges, unweighted=True, indices=0).astype(np.int64)
    sources, ends = edges.nonzero()
    return int(np.gcd.reduce(depth[sources] + 1 - depth[ends]))


def closed_classes(matrix: np.ndarray) -> list[np.ndarray]:
    """The communicating classes that are never left."""
    return [members for members in communicating_classes(matrix) if is_closed(matrix, members)]
