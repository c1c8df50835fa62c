import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier

from imbsample import _trees


def score_with_loop(trees, row):
    total = trees.intercept
    for node in trees.roots:
        while trees.features[node] != _trees.LEAF:
            value = float(row[trees.features[node]])
            is_left = value <= trees.thresholds[node]
            if np.isnan(value):
                is_left = trees.missing_left[node]
            node = node + 1 if is_left else trees.right_children[node]
        total += trees.values[node]
    return total


@settings(max_examples=25)
@given(
    seed=st.integers(0, 99),
    leaf_count=st.sampled_from([2, 8, 200]),
    dtype=st.sampled_from([np.float32, np.float64]),
    order=st.sampled_from("CF"),
)
def test_both_scorers_equal_a_loop_and_scikit_learn(seed, leaf_count, dtype, order):
    rng = np.random.default_rng(seed)
    # Adjacent float32 values, so that a threshold between two of them is no float32.
    X = 1 + rng.integers(20, size=(1000, 3)) * 2.0**-23
    X[rng.random(X.shape) < [0, 0.1, 0.5]] = np.nan
    y = rng.random(1000) < np.where(np.isnan(X[:, 1]), 0.8, 0.3)
    model = HistGradientBoostingClassifier(
        max_iter=3, max_leaf_nodes=leaf_count, min_samples_leaf=1
    ).fit(X, y)
    trees = _trees.export_trees(model)
    X[:20] = rng.choice([np.nan, np.inf, -np.inf], (20, 3))
    X = X.astype(dtype, order=order)
    by_node, by_level = trees.compute_log_odds(X), trees.compute_log_odds(X[:100])
    assert_allclose(by_node, model.decision_function(X), atol=1e-12)
    assert_array_equal(by_level, by_node[:100])
    assert_array_equal(by_level, [score_with_loop(trees, row) for row in X[:100]])


@pytest.mark.parametrize("row_count", [0, 1, 70_001])
def test_trees_without_a_split(row_count):
    model = HistGradientBoostingClassifier(max_iter=2).fit([[0]] * 4, [0, 0, 0, 1])
    log_odds = _trees.export_trees(model).compute_log_odds(np.ones((row_count, 1)))
    assert_allclose(log_odds, np.full(row_count, np.log(1 / 3)), rtol=1e-6)
