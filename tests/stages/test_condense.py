import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.neighbors import KNeighborsClassifier

from imbsample.stages import condense, reduce_mixed


def condense_naively(minority, majority, n_seeds, k):
    """Hart's rule, with passes until nothing changes."""
    kept = list(range(min(n_seeds, len(majority))))
    changed = True
    while changed:
        changed = False
        for i, row in enumerate(majority):
            if i in kept:
                continue
            points = np.vstack([majority[kept], minority])
            distances = ((points - row) ** 2).sum(axis=1)
            votes = np.argsort(distances, kind="stable")[:k] >= len(kept)
            if votes.sum() > len(votes) / 2:
                kept.append(i)
                changed = True
    return sorted(kept)


@given(
    seed=st.integers(0, 10**6),
    n_minority=st.integers(1, 15),
    n_majority=st.integers(1, 60),
    n_seeds=st.integers(0, 8),
    k=st.integers(1, 9),
    n_axes=st.integers(1, 4),
    grid=st.booleans(),
)
def test_equals_reference_implementation(
    seed, n_minority, n_majority, n_seeds, k, n_axes, grid
):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n_minority + n_majority, n_axes))
    if grid:  # many ties, and identical rows under both labels
        points = np.round(points * 1.5) + 1.7e9
    minority, majority = points[:n_minority], points[n_minority:]
    expected = condense_naively(minority, majority, n_seeds, k)
    assert_array_equal(condense(minority, majority, n_seeds, k), expected)


@pytest.mark.parametrize("k", [1, 2, 5])
def test_equals_reference_implementation_across_batches(k):
    rng = np.random.default_rng(k)
    minority, majority = rng.normal(size=(400, 3)), rng.normal(size=(1200, 3))
    kept = condense(minority, majority, 5, k)
    assert len(kept) > 300
    assert_array_equal(kept, condense_naively(minority, majority, 5, k))


def test_row_under_both_labels_is_kept_once():
    duplicate = [[0.1, 0.7]]
    assert_array_equal(condense(duplicate, [[5, 5], *duplicate * 50], 1), [0, 1])


def test_kept_rows_classify_every_majority_row():
    rng = np.random.default_rng(0)
    minority, majority = rng.normal(1, 1, (60, 4)), rng.normal(size=(3000, 4))
    kept = reduce_mixed(minority, majority, random_state=0)
    y = np.repeat([1, 0], [len(minority), len(kept)])
    model = KNeighborsClassifier(1).fit(np.vstack([minority, majority[kept]]), y)
    assert not model.predict(majority).any()
    assert len(kept) < 600


def test_large_cluster_is_split_and_stays_nearly_consistent():
    rng = np.random.default_rng(0)
    minority, majority = rng.normal(1, 1, (2500, 2)), rng.normal(size=(20_000, 2))
    kept = reduce_mixed(minority, majority, random_state=0)
    y = np.repeat([1, 0], [len(minority), len(kept)])
    model = KNeighborsClassifier(1).fit(np.vstack([minority, majority[kept]]), y)
    assert model.predict(majority).mean() < 0.005
    assert len(set(kept)) == len(kept) < 10_000
