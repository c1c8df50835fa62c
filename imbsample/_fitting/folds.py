"""Assign rows to stratified folds without splitting groups.

`StratifiedGroupKFold` loops in Python over groups and folds, which is slow.
"""

from heapq import heapify, heapreplace

import numpy as np

from imbsample._data import Labels
from imbsample._utils import Integers, Vector

# Groups per class that are assigned greedily. Smaller ones are assigned round-robin.
MAX_GREEDY_GROUPS = 2000


def encode_groups(groups: Vector) -> Integers:
    """Return each row's group as a consecutive integer code from 0."""
    values = np.asarray(groups).ravel()
    if values.dtype.kind != "O":
        return np.unique(values, return_inverse=True)[1]
    codes: dict[str, int] = {}  # as text, all missing values are one group
    return np.array([codes.setdefault(str(v), len(codes)) for v in values.tolist()])


def assign_folds(codes: Integers, n_folds: int, seed: int) -> Integers:
    """Return each row's fold. `StratifiedKFold` would sort the labels three times."""
    shuffled = np.random.default_rng(seed).permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    folds = np.empty(len(codes), np.intp)
    folds[by_class] = np.arange(len(codes)) % n_folds
    return folds


def assign_group_folds(
    labels: Labels, groups: Integers, n_folds: int, seed: int | None
) -> Integers:
    """Return each row's fold, given its group code from `encode_groups`.

    In ascending order of class size, each unassigned group that contains the class goes
    to the fold with the fewest rows of that class, the largest groups first.
    """
    sizes = np.bincount(groups)
    order = np.arange(len(sizes))
    if seed is not None:
        order = np.random.default_rng(seed).permutation(order)
    group_folds, totals = np.full(len(sizes), -1), np.zeros(n_folds)
    by_class = np.split(
        groups[np.argsort(labels.codes, kind="stable")], labels.counts.cumsum()[:-1]
    )
    for code in np.argsort(labels.counts, kind="stable"):
        members, counts = np.unique(by_class[code], return_counts=True)
        has_fold = group_folds[members] >= 0
        loads = np.bincount(group_folds[members[has_fold]], counts[has_fold], n_folds)
        members, counts = members[~has_fold], counts[~has_fold]
        priority = np.lexsort((order[members], -counts))
        members, counts = members[priority], counts[priority]
        group_folds[members] = _assign_greedily(counts, loads, totals)
        totals += np.bincount(group_folds[members], sizes[members], n_folds)
    return group_folds[groups]


def _assign_greedily(
    counts: Integers, loads: np.ndarray, totals: np.ndarray
) -> Integers:
    """Return a fold for each of the descending `counts`; `totals` break ties."""
    heap = list(zip(loads.tolist(), totals.tolist(), range(len(loads)), strict=True))
    heapify(heap)
    folds = np.arange(len(counts)) % len(loads)
    for i, count in enumerate(counts[:MAX_GREEDY_GROUPS].tolist()):
        load, total, folds[i] = smallest = heap[0]
        heapreplace(heap, (load + count, total, smallest[-1]))
    return folds
