"""Plan the fits that give each training fold out-of-fold scores of its own rows.

In K-fold splits, the model trained without folds A and B scores B when A is the test
fold, and scores A when B is. That halves the fits, and a threshold is never tuned
on a model or score that depends on its test rows.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from imbsample._fitting import Split, has_required_classes, make_splits, replace_codes
from imbsample._model_selection.folds import EvaluationTask
from imbsample._utils import Integers

_INNER_FOLD_COUNT = 5  # as in ThresholdClassifierCV
_MIN_SHARED_FOLDS = 4  # with fewer, omitting two folds leaves too few training rows


class InnerFit(NamedTuple):
    """Training rows, test sets, and the outer splits that use each test set."""

    train: Integers
    tests: list[Integers]
    outer_indices: list[list[int]]


def plan_inner_fits(
    task: EvaluationTask, splits: list[Split], seed: int
) -> list[InnerFit]:
    """Return inner fits for all `splits`, shared where no test row can leak."""
    fits, start = [], 0
    while start < len(splits):
        n_folds = _count_partition_splits(splits[start:], task.data.n_rows)
        if n_folds >= _MIN_SHARED_FOLDS:
            fits += _plan_shared_fits(splits, np.arange(start, start + n_folds))
            start += n_folds
        else:
            fits += _plan_nested_fits(task, splits[start][0], start, seed)
            start += 1
    return [fit for fit in fits if has_required_classes(task.data.labels, fit.train)]


def _count_partition_splits(splits: list[Split], n_rows: int) -> int:
    """Return how many leading splits form one K-fold partition; 0 if they do not."""
    is_tested = np.zeros(n_rows, dtype=bool)
    for count, (train, test) in enumerate(splits, 1):
        row_counts = np.bincount(np.r_[train, test], minlength=n_rows)
        if (row_counts != 1).any() or is_tested[test].any():
            return 0
        is_tested[test] = True
        if is_tested.all():
            return count
    return 0


def _plan_shared_fits(splits: list[Split], indices: Integers) -> list[InnerFit]:
    # Many folds are joined into blocks, or the pairs would grow quadratically.
    blocks = np.array_split(indices, min(len(indices), _INNER_FOLD_COUNT))
    rows = [np.concatenate([splits[i][1] for i in block]) for block in blocks]
    return [
        InnerFit(
            np.sort(np.concatenate([r for c, r in enumerate(rows) if c not in (a, b)])),
            [rows[a], rows[b]],
            [blocks[b].tolist(), blocks[a].tolist()],
        )
        for a, b in combinations(range(len(blocks)), 2)
    ]


def _plan_nested_fits(
    task: EvaluationTask, rows: Integers, outer: int, seed: int
) -> list[InnerFit]:
    labels = replace_codes(task.data.labels, task.data.labels.codes[rows])
    groups = None if task.groups is None else task.groups[rows]
    splits = make_splits(_INNER_FOLD_COUNT, rows, labels, seed, groups=groups)
    return [InnerFit(rows[train], [rows[test]], [[outer]]) for train, test in splits]
