"""The sample size of each class, from `sampling_strategy` and `max_rows`."""

from collections.abc import Callable, Mapping
from numbers import Real

import numpy as np

from imbsample._data import (
    Labels,
    encode_labels,
    find_minority_class,
    find_negligible_classes,
    find_smallest_class,
)
from imbsample._utils import Integers, Label, Vector, check_param

type SamplingStrategy = str | float | Mapping[Label, int] | Callable[[Vector], Mapping]

IMBLEARN_STRATEGIES = ("not minority", "majority", "not majority", "all")
STRATEGIES = ("auto", "ample", "adaptive", *IMBLEARN_STRATEGIES, "natural")
AMPLE_RATIO = 4  # majority rows for each minority row; with offsets, more gain little
AMPLE_MIN_SIZE = 2000  # below this, a fit is fast and each row still adds accuracy


def class_quotas(
    y: Vector,
    sampling_strategy: SamplingStrategy = "auto",
    *,
    max_rows: int | None = None,
) -> dict[Label, int]:
    """Return the sample size of each class that `sampling_strategy` targets.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The labels.
    sampling_strategy : str, float, dict or callable, default="auto"
        As for imbalanced-learn's under-samplers, but a count is an upper bound, and a
        float (smallest class / each other class) applies to any number of classes.
    max_rows : int, default=None
        The maximum total sample size. The largest classes are reduced first.

    Returns
    -------
    dict
        Label to count. Classes that are not in it are kept whole.

    Examples
    --------
    >>> from imbsample.stages import class_quotas
    >>> class_quotas(["fraud"] * 7 + ["ok"] * 500 + ["refund"] * 40, 0.07)
    {'ok': 100, 'refund': 40}
    """
    labels = encode_labels(y)
    strategy = resolve_callable(sampling_strategy, labels)
    sizes = compute_sample_sizes(strategy, labels.classes, labels.counts, max_rows)
    return {labels.classes.tolist()[code]: size for code, size in sizes.items()}


def resolve_callable(strategy: SamplingStrategy, labels: Labels) -> SamplingStrategy:
    """Return `strategy(y)` for a callable, and any other `strategy` unchanged."""
    if not callable(strategy):
        return strategy
    counts = strategy(labels.classes[labels.codes])
    if not isinstance(counts, Mapping):
        raise ValueError(
            f"A callable sampling_strategy must return a dict; got {counts!r}."
        )
    return counts


def check_strategy(strategy: SamplingStrategy) -> None:
    """Reject a `sampling_strategy` that is invalid for any data."""
    if isinstance(strategy, Mapping):
        for label, count in strategy.items():
            check_param(f"sampling_strategy[{label!r}]", count, integer=0)
        return
    is_ratio = isinstance(strategy, Real) and not isinstance(strategy, bool)
    is_name = isinstance(strategy, str) and strategy in STRATEGIES
    ratio = float(strategy) if is_ratio else np.nan  # type: ignore[arg-type]
    if 1 < ratio < np.inf:
        raise ValueError(
            f"sampling_strategy={strategy} is above 1. The ratio is minority / "
            f"majority: for {ratio:g} majority rows for each minority row, "
            f"pass {1 / ratio:.3g}."
        )
    if not (is_name or callable(strategy) or 0 < ratio <= 1):
        raise ValueError(
            f"sampling_strategy must be one of {STRATEGIES}, a ratio (smallest class / "
            "each other class) above 0 and up to 1, a dict of counts, or a callable "
            f"that returns one; got {strategy!r}."
        )


def compute_sample_sizes(
    strategy: SamplingStrategy,
    classes: np.ndarray,
    counts: Integers,
    max_rows: int | None,
) -> dict[int, int]:
    """Return the sample size of each targeted class; `strategy` is not a callable."""
    check_strategy(strategy)
    only_max_rows = max_rows is not None and strategy == "auto"
    targets = {} if only_max_rows else _compute_targets(strategy, classes, counts)
    capped = np.array([min(targets.get(k, n), n) for k, n in enumerate(counts)])
    if max_rows is not None and capped.sum() > max_rows:
        capped = _cap_class_sizes(capped, max_rows)
    return {k: int(n) for k, n in enumerate(capped) if k in targets or n < counts[k]}


def _compute_targets(
    strategy: SamplingStrategy, classes: np.ndarray, counts: Integers
) -> dict[int, int]:
    """Return the maximum sample size of each class that `strategy` targets."""
    codes, largest = range(len(classes)), int(counts.argmax())
    # A class whose rows all have zero weight has a count of 0.
    smallest = find_smallest_class(np.where(counts > 0, counts, np.inf))
    if isinstance(strategy, Mapping):
        code_of = dict(zip(classes.tolist(), codes, strict=True))
        if unknown := [label for label in strategy if label not in code_of]:
            raise ValueError(
                f"sampling_strategy names {unknown}, not present in y. "
                f"Its classes are {classes.tolist()}."
            )
        return {code_of[label]: count for label, count in strategy.items()}
    if isinstance(strategy, Real):
        count = round(min(int(counts[smallest]) / float(strategy), counts[largest]))
        return {code: count for code in codes if code != smallest}
    if strategy == "natural":
        raise ValueError(
            'sampling_strategy="natural" has no sample sizes. Pass a float or a dict.'
        )
    if strategy == "auto":
        minority = find_minority_class(counts)
        targeted = np.flatnonzero(~find_negligible_classes(counts)).tolist()
        return {code: counts[minority] for code in targeted if code != minority}
    if strategy in ("ample", "adaptive"):  # the sampler may increase the latter
        is_minority = AMPLE_RATIO * counts < counts[largest]
        total = counts[is_minority & ~find_negligible_classes(counts)].sum()
        count = max(AMPLE_RATIO * total, AMPLE_MIN_SIZE) if total else counts[largest]
        return {code: count for code in codes if not is_minority[code]}
    targeted = {
        "majority": [largest],
        "not majority": [code for code in codes if code != largest],
        "not minority": [code for code in codes if code != smallest],
    }.get(str(strategy), list(codes))
    return dict.fromkeys(targeted, counts[smallest])


def _cap_class_sizes(sizes: Integers, total: int) -> Integers:
    """Cap `sizes` at one value, to within 1, so that they sum to `total`."""
    if total < np.count_nonzero(sizes):
        raise ValueError(
            "max_rows must be at least the number of classes, "
            f"{np.count_nonzero(sizes)}; got {total}."
        )
    ordered = np.sort(sizes)
    # The cap of the remaining classes, if all smaller classes are kept whole.
    caps = (total - ordered.cumsum() + ordered) // np.arange(len(sizes), 0, -1)
    capped = np.minimum(sizes, caps[np.argmax(caps < ordered)])
    capped[np.argsort(-sizes, kind="stable")[: total - capped.sum()]] += 1
    return capped
