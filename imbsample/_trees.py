"""Boosted trees as plain node arrays, scored with NumPy alone."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from imbsample._utils import Floats, Integers, Mask

BLOCK_ROWS = 2**16  # amortises the NumPy call per node; a column stays in the L2 cache
TRANSPOSE_ROWS = 512  # a row-major block of this length is transposed in the L1 cache
MIN_COLUMNWISE_ROWS = 768  # below this, a call per tree level beats a call per node
LEAF = -1


class TreeEnsemble(NamedTuple):
    """Additive trees. Each tree's nodes are consecutive and in preorder.

    A row goes to the left child, which is the next node, if its value is at most the
    node's threshold.
    """

    intercept: float
    roots: Integers  # (n_trees,) the index of each tree's first node
    features: Integers  # (n_nodes,) the column that a node tests, or LEAF
    thresholds: Floats  # (n_nodes,)
    missing_left: Mask  # (n_nodes,) whether NaN goes to the left child
    right_children: Integers  # (n_nodes,) indices in these arrays
    values: Floats  # (n_nodes,) the log-odds that a leaf adds

    def to_state(self) -> dict[str, Any]:
        """Return the fields as plain values, for a pickle."""
        return self._asdict()

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> TreeEnsemble:
        """Invert `to_state`."""
        return cls(**state)

    def compute_log_odds(self, X: Floats) -> Floats:
        """Return the sum of the intercept and the trees for float32 or float64 rows."""
        if len(X) < MIN_COLUMNWISE_ROWS:
            return self._score_by_level(X)
        block_count = -(-len(X) // BLOCK_ROWS)
        blocks = np.array_split(X, block_count)
        return np.concatenate([self._score_by_node(block) for block in blocks])

    def _score_by_level(self, X: Floats) -> Floats:
        """Move all rows down all trees together, one level per iteration."""
        nodes = np.repeat(self.roots[:, None], len(X), axis=1)
        rows = np.arange(len(X))
        while (is_split := (features := self.features[nodes]) != LEAF).any():
            values = X[rows, features]
            is_left = values <= self.thresholds[nodes]
            is_left |= np.isnan(values) & self.missing_left[nodes]
            nodes = np.where(
                is_left | ~is_split, nodes + is_split, self.right_children[nodes]
            )
        # In tree order, so that both scorers round alike.
        return sum(self.values[nodes], np.full(len(X), self.intercept))

    def _score_by_node(self, X: Floats) -> Floats:
        """Evaluate each node on whole columns, with branch-free byte arithmetic."""
        columns = list(_to_column_major(X))
        features, missing_left = self.features.tolist(), self.missing_left.tolist()
        thresholds = list(_round_down(self.thresholds, X.dtype))
        ends = [*self.roots[1:].tolist(), len(features)]
        log_odds = np.full(len(X), self.intercept)
        for root, end in zip(self.roots.tolist(), ends, strict=True):
            index_type = np.min_scalar_type(end - root - 1)
            # In reverse preorder, a node's two subtrees are on top of the stack. Each
            # entry holds the leaf that each row reaches in that subtree.
            stack: list[Any] = []
            for node in range(end - 1, root - 1, -1):
                if features[node] == LEAF:
                    stack.append(np.array([node - root], index_type))
                    continue
                left, right, column = stack.pop(), stack.pop(), columns[features[node]]
                if missing_left[node]:  # a comparison with NaN is false
                    mask, if_true, if_false = column > thresholds[node], right, left
                else:
                    mask, if_true, if_false = column <= thresholds[node], left, right
                leaves = mask.view(np.uint8).astype(index_type, copy=False)
                leaves *= if_true - if_false  # unsigned overflow cancels in the sum
                leaves += if_false
                stack.append(leaves)
            log_odds += self.values[root:end].take(stack.pop(), mode="clip")
        return log_odds


def export_trees(model: HistGradientBoostingClassifier) -> TreeEnsemble:
    """Return the trees of a binary model that has no categorical features.

    scikit-learn has no public accessor for them. This is the only function that reads
    its node records, and a test compares the result with `decision_function`.
    """
    trees = [predictor.nodes for (predictor,) in model._predictors]
    sizes = [len(tree) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    nodes = np.concatenate(trees)
    return TreeEnsemble(
        float(model._baseline_prediction.item()),
        roots,
        np.where(nodes["is_leaf"], LEAF, nodes["feature_idx"]).astype(np.int32),
        nodes["num_threshold"].copy(),
        nodes["missing_go_to_left"].astype(bool),
        nodes["right"].astype(np.int32) + np.repeat(roots, sizes),
        nodes["value"].copy(),
    )


def _to_column_major(X: Floats) -> Floats:
    """Return `X.T` with contiguous rows."""
    if X.strides[0] == X.itemsize:
        return X.T
    columns = np.empty(X.shape[::-1], X.dtype)
    for start in range(0, len(X), TRANSPOSE_ROWS):
        rows = slice(start, start + TRANSPOSE_ROWS)
        columns[:, rows] = X[rows].T
    return columns


def _round_down(thresholds: Floats, dtype: np.dtype) -> Floats:
    """Return thresholds of `dtype` that split its values as the originals do."""
    with np.errstate(over="ignore"):
        rounded = thresholds.astype(dtype)
        return np.where(rounded > thresholds, np.nextafter(rounded, -np.inf), rounded)
