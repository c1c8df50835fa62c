"""Cross-validate a model at increasing sample sizes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.parallel import delayed
from tqdm.auto import tqdm

from imbsample._classifiers import TwoStageClassifier
from imbsample._fitting import read_target
from imbsample._model_selection.cross_validation import split_unsampled_pipeline
from imbsample._model_selection.curve_folds import count_nonzero_weights, score_split
from imbsample._model_selection.curve_result import SamplingCurve
from imbsample._model_selection.evaluation import (
    check_has_splits,
    compute_test_to_train_ratio,
    make_scorable_splits,
    run_jobs,
)
from imbsample._model_selection.folds import EvaluationTask
from imbsample._model_selection.scoring import MetricSet, read_metrics
from imbsample._sampler import DiversifiedUnderSampler
from imbsample._utils import (
    Data,
    Estimator,
    Label,
    RandomState,
    Vector,
    check_param,
    draw_seed,
)

MAX_SIZE_COUNT = 6  # below the largest, at most; each costs two fits per split
MIN_DEFAULT_SIZE = 200  # smaller samples save no time
MIN_SIZE_RATIO = 8  # largest / smallest size, even if minority rows are then dropped


def sampling_curve(
    estimator: Estimator,
    X: Data,
    y: Vector,
    *,
    sampler: DiversifiedUnderSampler | None = None,
    tolerance: float = 0.01,
    max_rows: int | None = None,
    sizes: Sequence[int] | None = None,
    scoring: Any = "average_precision",
    cv: Any = 5,
    groups: Vector = None,
    params: Mapping[str, Any] | None = None,
    pos_label: Label = None,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    verbose: bool = False,
) -> SamplingCurve:
    """Find the smallest sufficient sample size, and the fit time that it saves.

    `TwoStageClassifier(estimator, sampler, max_rows=n)` is cross-validated at several
    sizes, as is the estimator on a uniform sample with the same class counts.

    The recommended size is the smallest that is shown, with 95% confidence, to lose no
    more than `tolerance` against the largest.

    Parameters
    ----------
    estimator : classifier
        Or a pipeline that ends in one, with no sampler in it.
    X : array, sparse matrix or frame of shape (n_samples, n_features)
        Any input that `estimator` accepts.
    y : array-like of shape (n_samples,)
        Class labels.
    sampler : DiversifiedUnderSampler, default=None
        As for `TwoStageClassifier`. Leave its size unset.
    tolerance : float, default=0.01
        The loss that you accept, in the units of the metric.
    max_rows : int, default=None
        The largest size, instead of all rows. No fit of `estimator` gets more.
    sizes : sequence of int, default=None
        The sizes to try below the largest. By default up to six, evenly spaced on a
        log scale from twice the minority count. They refer to the whole data; a
        training fold is sampled at the same rate.
    scoring : str or scorer, default="average_precision"
        One metric, as for `compare_strategies`.
    cv : int, splitter or iterable of splits, default=5
        An integer gives shuffled, stratified folds that keep `groups` apart. A split
        is dropped unless both sides contain the minority class.
    groups : array-like of shape (n_samples,), default=None
        Rows of one group stay on one side of every split.
    params : dict, default=None
        Arguments of `fit`, as in `cross_validate`; per-row values are indexed with
        their rows. `"sample_weight"` weights the fits and the metric.
    pos_label : label, default=None
        The positive class of a named metric. Defaults to the minority class; with more
        than two classes, the metric is averaged over the classes.
    n_jobs : int, default=None
        Number of folds to run in parallel.
    random_state : int or RandomState, default=None
        Seeds the folds and the draws, but not your own estimator.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    SamplingCurve
        With `recommended_rows_`, `recommended_estimator_`, `summary` and `to_frame`.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from imbsample import sampling_curve
    >>> X, y = make_classification(10_000, weights=[0.97], flip_y=0, random_state=0)
    >>> curve = sampling_curve(
    ...     LogisticRegression(), X, y, tolerance=0.05, sizes=[2000], random_state=0
    ... )
    >>> curve.recommended_rows_, curve.recommended_estimator_.max_rows
    (2000, 2000)
    """
    check_param("tolerance", tolerance, number=(0, np.inf))
    pipeline, seed = split_unsampled_pipeline(estimator), draw_seed(random_state)
    if (strategy := getattr(sampler, "sampling_strategy", "auto")) != "auto":
        raise ValueError(
            'sampler must have sampling_strategy="auto", because the curve sets each '
            f"size; got {strategy!r}."
        )
    X, labels = read_target(X, y)
    metric_set = MetricSet.from_labels(read_metrics(scoring), labels, pos_label)
    if len(metric_set.metrics) > 1:
        raise ValueError(f"scoring must be a single metric; got {scoring!r}.")
    task = EvaluationTask.from_arguments(
        pipeline, X, labels, groups, params, {}, metric_set.metrics
    )
    n_rows = count_nonzero_weights(task.data.sample_weight, task.data.n_rows)
    sample_sizes = _resolve_sizes(sizes, max_rows, n_rows, labels.counts)
    splits = make_scorable_splits(cv, task.data, metric_set, seed)
    check_has_splits(splits, task.data)
    # A seed for each split, so that the variance includes that of the sampling.
    seeds = [(seed + index) % 2**32 for index in range(len(splits))]
    models = [TwoStageClassifier(estimator, sampler, random_state=s) for s in seeds]
    jobs = [
        delayed(score_split)(task, metric_set, split, sample_sizes, model)
        for split, model in zip(splits, models, strict=True)
    ]
    with tqdm(total=len(jobs), disable=not verbose, unit="fold") as bar:
        results = run_jobs(jobs, n_jobs, bar)
    points = {method: np.array([r[method] for r in results]).T for method in results[0]}
    tested = np.unique(np.concatenate([test for _, test in splits]))
    curve = SamplingCurve(
        sample_sizes,
        scores={method: scores for method, (scores, _) in points.items()},
        fit_times={method: seconds for method, (_, seconds) in points.items()},
        metric=next(iter(metric_set.metrics)),
        greater_is_better=not metric_set.get_loss_names(),
        tolerance=tolerance,
        n_rows=n_rows,
        n_rare=int(np.sum(labels.codes[tested] == metric_set.metric_classes.positive)),
        test_to_train=compute_test_to_train_ratio(splits),
    )
    model, size = clone(estimator), curve.recommended_rows_
    if size < n_rows:
        model = clone(models[0]).set_params(max_rows=size)
    curve.recommended_estimator_ = model
    return curve


def _resolve_sizes(
    sizes: Sequence[int] | None, max_rows: int | None, n_rows: int, counts: Vector
) -> list[int]:
    """Return the ascending sizes. The last is the reference for the others."""
    min_size, largest = 2 * len(counts), n_rows
    if max_rows is not None:
        check_param("max_rows", max_rows, integer=min_size)
        largest = min(int(max_rows), n_rows)
    if sizes is None:
        balanced_size = 2 * (counts.sum() - counts.max())
        smallest = min(max(balanced_size, MIN_DEFAULT_SIZE), largest / MIN_SIZE_RATIO)
        size_count = min(MAX_SIZE_COUNT, int(np.log2(largest / smallest)))
        steps = np.geomspace(smallest, largest, size_count + 1)[:-1]
        rounded = {max(int(float(f"{step:.2g}")), min_size) for step in steps}
        return [*sorted(size for size in rounded if size < largest), largest]
    if not np.iterable(sizes):
        raise ValueError(f"sizes must be a list of row counts; got {sizes!r}.")
    for size in (sizes := list(sizes)):
        check_param("Each of sizes", size, integer=min_size)
    if not (smaller := {int(size) for size in sizes if size < largest}):
        raise ValueError(f"sizes must include a size below {largest:,}; got {sizes}.")
    return [*sorted(smaller), largest]
