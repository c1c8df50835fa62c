"""Make cross-validation splits for imbalanced classes and grouped rows."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import check_consistent_length
from sklearn.utils.metadata_routing import get_routing_for_object

from imbsample._data import Labels, find_negligible_classes
from imbsample._fitting.folds import assign_group_folds, encode_groups
from imbsample._fitting.routing import Params
from imbsample._fitting.sorted_rows import split_sorted_rows
from imbsample._fitting.weights import is_routing_enabled
from imbsample._utils import (
    Data,
    Estimator,
    Integers,
    NotApplicableError,
    Vector,
    find_step,
    get_steps,
)

type Split = tuple[Integers, Integers]  # training indices and test indices


def get_group_consumer(cv: Any) -> Any:
    """Return the routing consumer for `cv`; an integer `cv` accepts groups."""
    return StratifiedGroupKFold() if cv is None or isinstance(cv, Integral) else cv


def get_group_params(estimator: Estimator, groups: Vector, prefix: str = "") -> Params:
    """Return the parameter that passes `groups` to a splitter in `estimator.fit`."""
    if groups is None:
        return {}
    if steps := get_steps(estimator):
        name, last = steps[-1]
        params = get_group_params(last, groups, f"{prefix}{name}__")
        if params and find_step(estimator, "fit_resample") is not None:
            raise NotApplicableError(
                "A Pipeline does not resample groups along with the rows. Put "
                f"{type(last).__name__} around the pipeline."
            )
        return params
    is_wrapper = hasattr(estimator, "_get_splitter")
    cv = estimator._get_splitter() if is_wrapper else getattr(estimator, "cv", None)
    if is_wrapper and cv is None:
        return get_group_params(estimator._get_estimator(), groups, prefix)
    key = "groups" if is_routing_enabled() else f"{prefix}groups"
    return {key: groups} if _requests_groups(cv) else {}


def _requests_groups(cv: Any) -> bool:
    return bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def make_splits(
    cv: Any, X: Data, labels: Labels, random_state: int | None = None, **params: Any
) -> list[Split]:
    """Return the splits whose training rows contain every required class.

    An integer gives stratified folds, grouped if `params` has groups, and shuffled if
    there is a `random_state`. Otherwise they are contiguous, or interleaved if the
    rows are sorted by a predictive column.
    """
    groups = params.pop("groups", None)
    if groups is not None:
        check_consistent_length(labels.codes, groups)
        params["groups"] = groups
    if cv is None or isinstance(cv, Integral):
        fold_count = 5 if cv is None else int(cv)
        splits = _make_stratified_splits(fold_count, X, labels, groups, random_state)
    else:
        splitter, indices = check_cv(cv), np.arange(len(labels.codes))
        splits = [
            (indices[train], indices[test])  # a list of splits may hold masks
            for train, test in splitter.split(X, labels.classes[labels.codes], **params)
        ]
        if groups is not None and not _requests_groups(splitter):
            _check_groups_disjoint(splits, groups)
    return [s for s in splits if len(s[1]) and has_required_classes(labels, s[0])]


def has_required_classes(labels: Labels, train: Integers) -> bool:
    """Return whether `train` has every class but negligible and single-row ones."""
    has_rows = np.bincount(labels.codes[train], minlength=len(labels.classes)) > 0
    is_optional = find_negligible_classes(labels.counts) | (labels.counts < 2)
    return bool((has_rows | is_optional).all() and has_rows.sum() > 1)


def _make_stratified_splits(
    n_folds: int, X: Data, labels: Labels, groups: Vector, seed: int | None
) -> list[Split]:
    if n_folds < 2:
        raise ValueError(f"cv must be at least 2; got {n_folds}.")
    if labels.counts.max() < 2:
        return []
    # With more folds than this, some would hold a single class.
    n_folds = min(n_folds, max(int(np.sort(labels.counts)[-2]), 2))
    if groups is not None:
        folds = assign_group_folds(labels, encode_groups(groups), n_folds, seed)
        return [
            (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
            for fold in range(n_folds)
        ]
    if seed is None and (splits := split_sorted_rows(X, labels, n_folds)):
        return splits
    splitter = StratifiedKFold(n_folds, shuffle=seed is not None, random_state=seed)
    with warnings.catch_warnings():
        # A class with fewer rows than folds is handled by `has_required_classes`.
        warnings.filterwarnings("ignore", "The least populated class")
        return list(splitter.split(labels.codes, labels.codes))


def _check_groups_disjoint(splits: list[Split], groups: Vector) -> None:
    ids = encode_groups(groups)
    if any(np.isin(ids[test], ids[train]).any() for train, test in splits):
        raise ValueError(
            "cv ignores groups: it puts rows of one group on both sides of a split. "
            "Pass a number of folds, or a splitter such as StratifiedGroupKFold."
        )
