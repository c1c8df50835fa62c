"""Baseline strategies, which a comparison evaluates and a search may refit.

Unlike imbalanced-learn's samplers, these accept polars frames, raw text, a ratio with
more than two classes, and a fold above the ratio. Negligible classes are not resampled.
"""

from numbers import Real
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from imblearn.over_sampling import SMOTE
from sklearn.base import BaseEstimator, clone

from imbsample._classifiers import DelegatingClassifier, SamplingClassifier
from imbsample._data import Labels, encode_labels, find_negligible_classes, take_rows
from imbsample._fitting import resample
from imbsample._persistence import Versioned
from imbsample._utils import (
    Data,
    Estimator,
    Integers,
    InvalidParameterError,
    Label,
    NotApplicableError,
    RandomState,
    Sampler,
    Vector,
    convert_input_errors,
    draw_seed,
)

__all__ = ["CutToRatio", "RandomOver", "RandomUnder", "SampledClassifier", "Smote"]

_K_NEIGHBORS = 5  # SMOTE's own default
# Balancing a long-tailed target multiplies the rows by the number of classes.
_MAX_GROWTH, _MIN_ROW_LIMIT = 10, 100_000


class SampledClassifier(DelegatingClassifier, SamplingClassifier):
    """A sampler and then a classifier, with routing of weights and fit parameters.

    It predicts as the pipeline of the two would. `ResampledClassifier` also corrects
    the probabilities.

    Parameters
    ----------
    estimator : classifier
    sampler : sampler, default=None
        One sampler, or a pipeline of them. None is `RandomUnder()`.

    Attributes
    ----------
    estimator_, sampler_
        The fitted clones.
    n_rows_fit_ : int
        Number of rows that `estimator_` was fitted on.
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from imbsample.baselines import SampledClassifier
    >>> SampledClassifier(SVC()).fit([[0], [1], [2], [9]], [0, 0, 0, 1]).n_rows_fit_
    2
    """

    def __init__(self, estimator: Estimator, sampler: Sampler = None) -> None:
        self.estimator = estimator
        self.sampler = sampler

    def _make_default_sampler(self) -> Sampler:
        return RandomUnder()

    def fit(
        self, X: Data, y: Vector, sample_weight: Vector = None, **params: Any
    ) -> Self:
        """Resample and fit. Weights and per-row `params` follow the kept rows."""
        data = self._check_fit_input(X, y, sample_weight, params)
        prepared = self._preprocess(data)
        sampler = prepared.adapt_sampler(clone(self._check_sampler()))
        sample = resample(sampler, prepared.data)
        model = sample.data.fit(prepared.pipeline.classifier)
        self.estimator_, self._sampler = prepared.assemble(model), sample.sampler
        self.n_rows_fit_ = sample.data.n_rows
        return self


class CutToRatio(Versioned):
    """A `sampling_strategy` that sizes classes by the smallest non-negligible class.

    Parameters
    ----------
    ratio : float
        Minority rows per selected row of another class, in (0, 1].

    Examples
    --------
    >>> from imbsample.baselines import CutToRatio
    >>> CutToRatio(0.5)(["ok"] * 90 + ["fraud"] * 10 + ["OK"])
    {'OK': 1, 'fraud': 10, 'ok': 20}
    """

    def __init__(self, ratio: float) -> None:
        self.ratio = ratio

    def __call__(self, y: Vector) -> dict[Label, int]:
        """Return the sample size of each class."""
        labels = encode_labels(y)
        counts = _compute_under_sizes(labels, self.ratio)
        return dict(zip(labels.classes.tolist(), counts.tolist(), strict=True))

    def __repr__(self) -> str:
        return f"CutToRatio({self.ratio})"


class _RatioSampler(Versioned, BaseEstimator):
    """Resamples until the minority class is at least `ratio` times the largest."""

    def __init__(self, ratio: float = 1.0, random_state: RandomState = None) -> None:
        self.ratio = ratio
        self.random_state = random_state


class _RandomSampler(_RatioSampler):
    _is_oversampler: bool

    def fit_resample(self, X: Data, y: Vector) -> tuple[Data, Vector]:
        """Return the sampled rows of `X` and `y`, in their original order."""
        labels = encode_labels(y)
        rng = np.random.default_rng(draw_seed(self.random_state))
        by_class = np.argsort(labels.codes, kind="stable")
        class_rows = np.split(by_class, labels.counts.cumsum()[:-1])
        if self._is_oversampler:
            extra = _compute_over_sizes(labels, self.ratio) - labels.counts
            samples = [*class_rows, *map(rng.choice, class_rows, extra, strict=True)]
        else:
            sizes = _compute_under_sizes(labels, self.ratio)
            pairs = zip(class_rows, sizes, strict=True)
            samples = [rng.choice(rows, size, replace=False) for rows, size in pairs]
        self.sample_indices_ = np.sort(np.concatenate(samples))
        return take_rows(X, self.sample_indices_), take_rows(y, self.sample_indices_)


class RandomUnder(_RandomSampler):
    """Drop rows of the larger classes at random.

    Parameters
    ----------
    ratio : float, default=1.0
        Minority rows per selected row of another class, in (0, 1].
    random_state : int or None, default=None

    Examples
    --------
    >>> from imbsample.baselines import RandomUnder
    >>> RandomUnder(0.5).fit_resample(["a", "b", "c", "d"], [0, 0, 0, 1])[1]
    [0, 0, 1]
    """

    _is_oversampler = False


class RandomOver(_RandomSampler):
    """Repeat rows of the smaller classes at random.

    Parameters
    ----------
    ratio : float, default=1.0
        The minimum size of a class, as a fraction of the largest, in (0, 1].
    random_state : int or None, default=None

    Examples
    --------
    >>> from imbsample.baselines import RandomOver
    >>> RandomOver().fit_resample(["a", "b", "c"], [0, 0, 1])[0]
    ['a', 'b', 'c', 'c']
    """

    _is_oversampler = True


class Smote(_RatioSampler):
    """Add rows to the smaller classes with imbalanced-learn's SMOTE.

    Parameters
    ----------
    ratio : float, default=1.0
        The minimum size of a class, as a fraction of the largest, in (0, 1].
    random_state : int or None, default=None

    Examples
    --------
    >>> from imbsample.baselines import Smote
    >>> len(Smote().fit_resample([[i] for i in range(26)], [0] * 20 + [1] * 6)[1])
    40
    """

    def fit_resample(self, X: Data, y: Vector) -> tuple[Data, Vector]:
        """Return `X` and `y` with the new rows at the end."""
        labels = encode_labels(y)
        if (n_minority := labels.counts[labels.minority]) <= _K_NEIGHBORS:
            raise NotApplicableError(
                f"SMOTE needs {_K_NEIGHBORS + 1} minority rows; got {n_minority}."
            )
        sizes = _compute_over_sizes(labels, self.ratio)
        increased = np.flatnonzero(sizes > labels.counts).tolist()
        smote = SMOTE(
            sampling_strategy={code: int(sizes[code]) for code in increased},
            k_neighbors=_K_NEIGHBORS,
            random_state=self.random_state,
        )
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if is_frame := isinstance(frame, nw.DataFrame):
            dtypes = frame.schema.dtypes()
            if not all(t.is_numeric() or t == nw.Boolean for t in dtypes):
                raise NotApplicableError(
                    "SMOTE needs numeric columns. Encode them in a pipeline."
                )
            X = frame.to_numpy().astype(float)
        with convert_input_errors(smote):
            X, codes = smote.fit_resample(X, labels.codes)
        if is_frame:
            columns = dict(zip(frame.columns, X.T, strict=True))
            X = nw.from_dict(columns, backend=frame.implementation).to_native()
        return X, labels.classes[codes]


def _check_ratio(ratio: float) -> None:
    if isinstance(ratio, bool) or not isinstance(ratio, Real) or not 0 < ratio <= 1:
        raise InvalidParameterError(
            f"ratio must be a number above 0 and at most 1; got {ratio!r}. It is "
            "minority rows per majority row, so use 0.25 for four majority rows each."
        )


def _compute_under_sizes(labels: Labels, ratio: float) -> Integers:
    _check_ratio(ratio)
    size = min(int(labels.counts[labels.minority]) / ratio, len(labels.codes))
    return np.minimum(labels.counts, round(size))


def _compute_over_sizes(labels: Labels, ratio: float) -> Integers:
    _check_ratio(ratio)
    counts = labels.counts
    sizes = np.maximum(counts, round(counts.max() * ratio))
    sizes = np.where(find_negligible_classes(counts), counts, sizes)
    if sizes.sum() > max(_MAX_GROWTH * counts.sum(), _MIN_ROW_LIMIT):
        raise NotApplicableError(
            f"Over-sampling would turn {counts.sum():,} rows into {sizes.sum():,}. "
            "Use class weights, or a lower ratio."
        )
    return sizes
