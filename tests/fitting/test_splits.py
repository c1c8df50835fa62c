import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedGroupKFold

from imbsample._data import encode_labels
from imbsample._fitting.splits import make_splits


@pytest.mark.parametrize("seed", [None, *range(8)])
def test_five_minority_groups_give_five_folds(seed):
    groups = np.repeat(np.arange(100), 10)
    y = np.isin(groups, [3, 17, 41, 58, 90])
    splits = make_splits(5, y, encode_labels(y), seed, groups=groups)
    assert [(len(test), y[test].sum()) for _, test in splits] == [(200, 10)] * 5


@given(st.integers(0, 999), st.sampled_from([30, 200]), st.integers(2, 3))
def test_group_folds_are_as_balanced_as_stratified_group_kfold(
    seed, n_groups, n_classes
):
    rng = np.random.default_rng(seed)
    groups = rng.integers(n_groups, size=900).astype(str).astype(object)
    y = rng.choice(n_classes, 900, p=[0.1, 0.9] if n_classes == 2 else [0.1, 0.3, 0.6])
    actual = make_splits(5, y, encode_labels(y), seed, groups=groups)
    assert sorted(np.concatenate([test for _, test in actual])) == list(range(900))
    assert not any(set(groups[train]) & set(groups[test]) for train, test in actual)

    def compute_count_range(splits):
        return np.ptp([np.sum(y[test] == 0) for _, test in splits])

    assert (
        compute_count_range(actual)
        <= compute_count_range(StratifiedGroupKFold().split(y, y, groups)) + 1
    )
