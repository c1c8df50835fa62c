"""Prototype selection and spatially stratified sampling inside one cluster."""

from functools import partial
from typing import NamedTuple

import numpy as np
from imblearn.over_sampling.base import BaseOverSampler
from scipy.spatial import KDTree

from imbsample._utils import (
    Data,
    Floats,
    Integers,
    RandomState,
    Sampler,
    check_param,
    clone_with_seed,
    draw_seed,
    fit_or_skip_small_sample,
)
from imbsample.stages._checks import check_finite
from imbsample.stages.condensing import condense

MAX_MINORITY_ROWS = 1024  # condensing is quadratic, so a larger cluster is split
SMALL_SAMPLE_SIZE = 16  # minority rows that any neighbour-based sampler's defaults need


class Reduction(NamedTuple):
    """The ascending indices of the selected rows, and the selection method's name."""

    rows: Integers
    method: str


def reduce_mixed(
    rare: Data,
    common: Data,
    *,
    mixed_sampler: str | Sampler = "cnn",
    seed_multiplier: float = 1.0,
    n_neighbors: int = 1,
    random_state: RandomState = None,
) -> Integers:
    """Select the majority prototypes of a cluster that contains minority rows.

    A cluster with no more majority rows than seeds is kept whole. One with over 1,024
    minority rows is split recursively along its widest axis, so the cost is linear.

    Parameters
    ----------
    rare, common : array-like of shape (n_rows, n_dimensions)
        The cluster's minority and majority points.
    mixed_sampler : {"cnn", "random"} or sampler, default="cnn"
        "random" keeps the seeds alone. An imbalanced-learn sampler gets the minority
        as class 1 and must have `sample_indices_`; if a class has too few rows for it,
        "cnn" is the fallback.
    seed_multiplier : float, default=1.0
        The number of initial random majority rows for each minority row.
    n_neighbors : int, default=1
        The number of neighbours that vote in `condense`.
    random_state : int, Generator, RandomState or None, default=None
        Determines the seeds and the iteration order.

    Returns
    -------
    ndarray
        Indices in `common`.

    Examples
    --------
    >>> from imbsample.stages import reduce_mixed
    >>> common = [[x] for x in range(100)]
    >>> kept = reduce_mixed([[99.4]], common, random_state=0)
    >>> 99 in kept, len(kept) < 10
    (True, True)
    """
    check_mixed_params(mixed_sampler, seed_multiplier, n_neighbors)
    rng = np.random.default_rng(draw_seed(random_state))
    rare, common = check_finite(rare), check_finite(common)
    params = mixed_sampler, seed_multiplier, n_neighbors
    return select_prototypes(rare, common, *params, rng).rows


def select_prototypes(
    minority: Floats,
    majority: Floats,
    sampler: str | Sampler,
    seed_multiplier: float,
    n_neighbors: int,
    rng: np.random.Generator,
) -> Reduction:
    """Implement `reduce_mixed` on validated input, and report the method used."""
    methods = set()

    def reduce(minority: Floats, rows: Integers) -> Integers:
        n_seeds = max(1, ceil_count(seed_multiplier * len(minority)))
        if len(rows) <= n_seeds:
            return rows
        if sampler == "random":
            methods.add("random")
            return rows[:n_seeds]
        if len(minority) > MAX_MINORITY_ROWS:
            axis = minority.var(axis=0).argmax()
            low, high = np.array_split(minority[minority[:, axis].argsort()], 2)
            below = majority[rows, axis] < high[0, axis]
            return np.hstack([reduce(low, rows[below]), reduce(high, rows[~below])])
        if sampler != "cnn":
            kept = _apply_sampler(sampler, minority, majority[rows], draw_seed(rng))
            if kept is not None:
                methods.add(type(sampler).__name__)
                return rows[kept] if len(kept) else rows[:1]  # to carry the weight
        methods.add("cnn")
        return rows[condense(minority, majority[rows], n_seeds, n_neighbors)]

    rows = np.sort(reduce(minority, rng.permutation(len(majority))))
    return Reduction(rows, ", ".join(sorted(methods)))


def reduce_pure(
    points: Data,
    random_fraction: float = 0.05,
    *,
    pure_sampler: str = "spread",
    random_state: RandomState = None,
) -> Integers:
    """Draw a spatially stratified sample of a cluster that has no minority rows.

    Parameters
    ----------
    points : array-like of shape (n_rows, n_dimensions)
        The cluster's points.
    random_fraction : float, default=0.05
        The sampling fraction, rounded up.
    pure_sampler : {"spread", "random"}, default="spread"
        "spread" draws one row from each of equally many regions of a k-d tree.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the draw.

    Returns
    -------
    ndarray
        Ascending indices in `points`.

    Examples
    --------
    >>> from imbsample.stages import reduce_pure
    >>> reduce_pure([[x] for x in range(100)], 0.04, random_state=0) // 25
    array([0, 1, 2, 3])
    """
    check_pure_params(pure_sampler, random_fraction)
    rng = np.random.default_rng(draw_seed(random_state))
    Z = check_finite(points)
    size = ceil_count(random_fraction * len(Z))
    if pure_sampler == "random" or size == 0:
        return np.sort(rng.choice(len(Z), size, replace=False))
    order = KDTree(Z, leafsize=max(1, len(Z) // (2 * size))).indices
    edges = np.arange(size + 1) * len(Z) // size
    return np.sort(order[rng.integers(edges[:-1], edges[1:])])


def ceil_count(rows: float) -> int:
    """Round up, ignoring floating-point error: 0.07 of 100 rows is 7."""
    return int(np.ceil(rows * (1 - 1e-12)))


def check_mixed_params(
    sampler: str | Sampler, seed_multiplier: float, n_neighbors: int
) -> None:
    """Check the parameters of `reduce_mixed`."""
    check_param("mixed_sampler", sampler, ["cnn", "random"], method="fit_resample")
    check_param("seed_multiplier", seed_multiplier, number=(0, np.inf))
    check_param("n_neighbors", n_neighbors, integer=1)
    if isinstance(sampler, BaseOverSampler):
        raise _make_sampler_error(sampler)


def check_pure_params(sampler: str, random_fraction: float) -> None:
    """Check the parameters of `reduce_pure`."""
    check_param("pure_sampler", sampler, ["spread", "random"])
    check_param("random_fraction", random_fraction, number=(0, 1))


def _apply_sampler(
    sampler: Sampler, minority: Floats, majority: Floats, seed: int
) -> Integers | None:
    """Return the majority rows that `sampler` selects; None if the rows are too few."""
    if len(majority) <= len(minority):  # it would swap the two classes
        return np.arange(len(majority))
    sampler = clone_with_seed(sampler, seed)
    y = np.repeat([0, 1], [len(majority), len(minority)])
    fit = partial(sampler.fit_resample, np.vstack([majority, minority]), y)
    if fit_or_skip_small_sample(fit, len(minority), SMALL_SAMPLE_SIZE) is None:
        return None
    if not hasattr(sampler, "sample_indices_"):
        raise _make_sampler_error(sampler)
    kept = np.unique(sampler.sample_indices_)
    return kept[kept < len(majority)]


def _make_sampler_error(sampler: Sampler) -> ValueError:
    return ValueError(
        "mixed_sampler must select rows and set sample_indices_, like NearMiss or "
        f"TomekLinks; got {type(sampler).__name__}, which generates rows."
    )
