"""Choose the held-out rows on which a calibrator is fitted."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from imbsample._data import find_negligible_classes, group_duplicate_rows
from imbsample._fitting import (
    FitInputs,
    Preprocessed,
    Split,
    assign_folds,
    assign_group_folds,
    compute_used_features,
    encode_groups,
    has_required_classes,
    make_splits,
)
from imbsample._utils import Estimator

FOLD_COUNT = 3
SMALL_CLASS_SIZE = 15  # with fewer minority rows, a training fold must keep most:
SMALL_CLASS_FOLD_COUNT = 5
MIN_HOLDOUT_COUNT = 100  # held-out minority rows that determine the calibration
# Minority rows in the single holdout, which saves the refit on all rows. It is used
# if they are at most a tenth of their class.
SINGLE_HOLDOUT_COUNT = 150
MAX_FOLD_COUNT = 30  # a smaller single holdout no longer improves the model


class CalibrationSplits(NamedTuple):
    """The splits for a calibration."""

    splits: list[Split]
    is_single_holdout: bool = False  # the model of the only split is the final model
    is_independent: bool = False  # no group, duplicate or time order links the rows


def make_preprocessed_splits(
    prepared: Preprocessed, cv: Any, seed: int, allow_single_holdout: bool = False
) -> CalibrationSplits:
    """Return `make_calibration_splits`; a splitter gets the caller's own columns."""
    data = prepared.data if isinstance(cv, str | Integral) else prepared.original
    return make_calibration_splits(data, cv, seed, None, allow_single_holdout)


def make_calibration_splits(
    data: FitInputs,
    cv: Any,
    seed: int,
    estimator: Estimator,
    allow_single_holdout: bool = False,
    min_fold_count: int = FOLD_COUNT,
) -> CalibrationSplits:
    """Return all splits of `cv`; for "auto", as few as hold enough minority rows.

    Rows that are duplicates for `estimator` stay in one fold. It is None if `data` is
    already preprocessed.
    """
    labels, groups = data.labels, data.split_params.get("groups")
    if isinstance(cv, str) and cv != "auto":
        raise ValueError(f'cv must be "auto", a number or a splitter; got {cv!r}.')
    if not isinstance(cv, str | Integral):
        return CalibrationSplits(make_splits(cv, data.X, labels, **data.split_params))
    if groups is None:
        X = data.get_sampler_input()
        if estimator is not None:
            X = compute_used_features(estimator, data)
        groups = group_duplicate_rows(X, labels)
    else:
        groups = encode_groups(groups)
    if cv != "auto":
        return CalibrationSplits(make_splits(cv, data.X, labels, seed, groups=groups))
    minority_count = int(labels.counts[labels.minority])
    is_single = allow_single_holdout and minority_count >= 10 * SINGLE_HOLDOUT_COUNT
    fold_count = max(min_fold_count, FOLD_COUNT)
    if is_single:
        fold_count = min(minority_count // SINGLE_HOLDOUT_COUNT, MAX_FOLD_COUNT)
    elif minority_count < SMALL_CLASS_SIZE:
        fold_count = max(fold_count, SMALL_CLASS_FOLD_COUNT)
    if groups is None:
        folds = assign_folds(labels.codes, fold_count, seed)
    else:
        folds = assign_group_folds(labels, groups, fold_count, seed)
    # The smallest classes stay in training, so that every model has them.
    is_tiny = find_negligible_classes(labels.counts) | (labels.counts < 2)
    folds[is_tiny[labels.codes]] = -1
    splits: list[Split] = []
    holdout_count = 0
    for fold in range(fold_count):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        if len(test) and has_required_classes(labels, train):
            splits.append((train, test))
            holdout_count += int(np.sum(labels.codes[test] == labels.minority))
        if holdout_count >= MIN_HOLDOUT_COUNT:
            break
    # One large group can make a fold much larger than its nominal size.
    is_single &= len(splits) == 1 and holdout_count <= 2 * minority_count / fold_count
    return CalibrationSplits(splits, is_single, groups is None)
