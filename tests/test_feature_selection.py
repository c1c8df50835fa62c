import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.feature_selection import SelectKBest, chi2

from imbsample import SelectPerClass

CONTAINERS = [np.asarray, sparse.csr_array, sparse.csc_matrix, sparse.coo_array]


def make_word_counts():
    """Word counts: columns 0-4, 5-9 and 10-14 mark classes of 500, 500 and 10 rows."""
    y = np.repeat([0, 1, 2], [500, 500, 10])
    is_marker = np.arange(30) // 5 == y[:, None]
    return np.random.default_rng(0).poisson(np.where(is_marker, 1.5, 0.1)), y


@pytest.mark.parametrize("score_func", [None, chi2])
def test_minority_class_features_are_selected(score_func):
    X, y = make_word_counts()
    selector = SelectPerClass(3, score_func=score_func).fit(X, y)
    assert_array_equal(selector.class_features_ // 5, [[0] * 3, [1] * 3, [2] * 3])
    assert_array_equal(selector.transform(X), X[:, np.unique(selector.class_features_)])
    assert SelectKBest(k=9).fit(X, y).get_support(indices=True).max() < 10


@given(st.integers(0, 999), st.sampled_from([2, 3, 10]), st.sampled_from(CONTAINERS))
def test_scores_are_pearson_correlations_of_the_observed_rows(
    seed, n_classes, container
):
    rng = np.random.default_rng(seed)
    y = np.arange(90) % n_classes
    X = rng.normal(size=(90, 3)) * (rng.random((90, 3)) < 0.6)
    X[rng.integers(90, size=5), 1] = np.nan
    expected = [
        [stats.pearsonr(x[~np.isnan(x)], y[~np.isnan(x)] == c)[0] for x in X.T]
        for c in range(n_classes)
    ]
    assert_allclose(
        SelectPerClass(1).fit(container(X), y).scores_, expected, atol=1e-12
    )


def test_many_rows_with_a_large_mean():
    rng = np.random.default_rng(0)
    y = rng.random(100_000) < 0.01
    X = rng.normal(size=(len(y), 2)) + y[:, None]
    expected = [stats.pearsonr(x, y)[0] for x in X.T]
    assert_allclose(SelectPerClass().fit(X + 1e9, y).scores_[1], expected, rtol=1e-6)


@pytest.mark.parametrize("container", CONTAINERS)
def test_weights_equal_repeated_rows(container):
    X, y = make_word_counts()
    repeats = np.arange(len(y)) % 3
    weighted = SelectPerClass().fit(container(X), y, repeats)
    repeated = SelectPerClass().fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    assert_allclose(weighted.scores_, repeated.scores_, atol=1e-12)


@pytest.mark.parametrize("container", CONTAINERS)
def test_constant_and_empty_columns_rank_last(container):
    y = np.arange(30) % 3 == 0
    X = np.c_[np.full(30, 0.1), np.full(30, np.nan), y]
    assert (
        SelectPerClass(9).fit(container(X), y).class_features_.tolist()
        == [[2, 0, 1]] * 2
    )


@pytest.mark.parametrize("library", [pd, pl])
def test_names_are_kept(library):
    frame = library.DataFrame(
        {"hi": [1, 1, 1, 0], "the": [1, 0, 1, 1], "win": [0, 0, 0, 1]}
    )
    selector = SelectPerClass(1).set_output(transform=library.__name__)
    assert list(selector.fit_transform(frame, list("aaab")).columns) == ["hi", "win"]


@pytest.mark.parametrize(
    ("params", "cell", "message"),
    [
        ({"k": 0}, 0, "k must be"),
        ({"score_func": "chi2"}, 0, "must be a function"),
        ({}, np.inf, "infinity"),
    ],
)
def test_invalid_input_is_rejected(params, cell, message):
    with pytest.raises(ValueError, match=message):
        SelectPerClass(**params).fit([[0.0], [1], [cell]], [0, 1, 1])
