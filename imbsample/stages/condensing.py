"""Hart's condensed nearest neighbour rule, in blocks of matrix products."""

import numpy as np

from imbsample._utils import Data, Floats, Integers, Mask, check_param
from imbsample.stages._checks import check_finite

BLOCK_SIZE = 2**17  # distances in memory at once
BATCH_SIZE = 256  # rows processed sequentially between two matrix products
TIE_TOLERANCE = 1e-12  # relative, on squared distances


def condense(rare: Data, common: Data, n_seeds: int, n_neighbors: int = 1) -> Integers:
    """Select majority prototypes by Hart's condensed nearest neighbour rule (CNN).

    The set starts as the minority rows `rare` and the first `n_seeds` majority rows of
    `common`. The others are visited in order, so shuffle them first. One is added when
    over half of its `n_neighbors` nearest rows in the set are minority rows. Ties go
    to the majority, so a row that occurs under both labels is added only once. Adding
    a row never misclassifies another, so one pass is enough.

    Parameters
    ----------
    rare, common : array-like of shape (n_rows, n_dimensions)
        Dense, finite points.
    n_seeds : int
        The number of initial majority rows.
    n_neighbors : int, default=1
        The number of neighbours that vote.

    Returns
    -------
    ndarray
        Ascending indices in `common`, the seeds included.

    Examples
    --------
    >>> from imbsample.stages import condense
    >>> condense(rare=[[10]], common=[[0], [1], [8], [7], [9.5]], n_seeds=1)
    array([0, 2, 4])
    """
    check_param("n_seeds", n_seeds, integer=0)
    check_param("n_neighbors", n_neighbors, integer=1)
    rare, common = (check_finite(points).astype(float) for points in (rare, common))
    selected = [np.arange(min(n_seeds, len(common)))]
    if len(rare) == 0 or n_seeds >= len(common):
        return selected[0]
    # Centring on a median avoids cancellation, and is robust to outliers.
    origin = np.sort(rare[:9], axis=0)[len(rare[:9]) // 2]
    rare, common = rare - origin, common - origin
    # A row is misclassified until `deficit` majority prototypes are as near as the
    # minority row that would decide the vote. `targets @ queries.T` is the squared
    # distance minus the query's squared norm, which cancels in that comparison.
    targets = _as_targets(common)
    pending = np.arange(n_seeds, len(common))
    queries = np.column_stack([common[n_seeds:], np.ones(len(pending))])
    quorum = n_neighbors // 2 + 1
    deficit = np.full(len(pending), min(n_neighbors - quorum + 1, len(rare)))
    radius = _compute_radius(_as_targets(rare), queries, quorum)
    radius += TIE_TOLERANCE * (targets[n_seeds:, -1] + np.abs(radius))
    while True:
        deficit -= _count_in_radius(targets[selected[-1]], queries, radius)
        misclassified = np.flatnonzero(deficit > 0)
        if len(misclassified) == 0:
            return np.concatenate(selected)
        batch, rest = misclassified[:BATCH_SIZE], misclassified[BATCH_SIZE:]
        covers = targets[pending[batch]] @ queries[batch].T <= radius[batch]
        selected.append(
            pending[batch[_select_misclassified_rows(covers, deficit[batch])]]
        )
        pending, queries = pending[rest], queries[rest]
        deficit, radius = deficit[rest], radius[rest]


def _as_targets(points: Floats) -> Floats:
    """Return (n, n_axes + 1): each point times -2, and its squared norm."""
    return np.column_stack([-2 * points, np.einsum("ij,ij->i", points, points)])


def _compute_radius(targets: Floats, queries: Floats, rank: int) -> Floats:
    """Return, for each query, the distance to its `rank`-th nearest target, or inf."""
    radius = np.full(len(queries), np.inf)
    if rank > len(targets):
        return radius
    step = BLOCK_SIZE // len(targets) + 1
    for start in range(0, len(queries), step):
        block = queries[start : start + step]
        if rank == 1:
            radius[start : start + step] = (targets @ block.T).min(axis=0)
        else:
            distances = block @ targets.T
            distances.partition(rank - 1, axis=1)
            radius[start : start + step] = distances[:, rank - 1]
    return radius


def _count_in_radius(targets: Floats, queries: Floats, radius: Floats) -> Integers:
    """Return, for each query, how many targets lie within its `radius`."""
    counts = np.zeros(len(queries), np.int32)
    step = BLOCK_SIZE // max(len(targets), 1) + 1
    for start in range(0, len(queries), step):
        within = (
            targets @ queries[start : start + step].T <= radius[start : start + step]
        )
        within.sum(axis=0, dtype=np.int32, out=counts[start : start + step])
    return counts


def _select_misclassified_rows(covers: Mask, deficit: Integers) -> list[int]:
    """Select, in order, each row that the rows selected before it misclassify.

    `covers[i, j]` is whether selecting row i decrements the `deficit` of row j.
    """
    selected = []
    for row, cover in enumerate(covers.astype(deficit.dtype)):
        if deficit[row] > 0:
            selected.append(row)
            deficit -= cover
    return selected
