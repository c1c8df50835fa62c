"""The scores of a sampling curve, their tests and their summary."""

from collections.abc import Sequence
from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np

from imbsample._model_selection.curve_folds import RANDOM, TWO_STAGE
from imbsample._model_selection.statistics import run_paired_test
from imbsample._persistence import Versioned
from imbsample._utils import Estimator, Floats, Printable, Table

ALPHA = 0.05  # probability of recommending a size that loses more than the tolerance
MIN_SPEED_RATIO = 1.15  # a smaller ratio of two fit times is noise


class SamplingCurve(Printable, Versioned):
    """The result of `sampling_curve`. Its `repr` is a table and a summary.

    Attributes
    ----------
    recommended_rows_ : int
        The smallest size that is shown to be within `tolerance` of the largest. If
        there is none, it is the largest.
    recommended_estimator_ : classifier
        Unfitted: `TwoStageClassifier(estimator, max_rows=recommended_rows_)`, or a
        clone of the estimator itself if that is all rows.
    is_shown_ : bool
        Whether any size below the largest is shown to be within `tolerance`.
    sizes : list of int
        Ascending, in rows of the whole data.
    scores, fit_times : dict
        For "two-stage" and for "random", an array of shape (n_sizes, n_splits). Times
        are in seconds, and include sampling, the pilot and any calibration.
    metric : str
    greater_is_better : bool
    tolerance : float
    n_rows : int
        The rows of the data, excluding those of zero weight.
    n_rare : int
        The rows of the positive class that were scored.
    test_to_train : float
        Test rows for each training row, as used by the corrected test.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from imbsample import sampling_curve
    >>> X, y = make_classification(1600, weights=[0.95], random_state=0)
    >>> sampling_curve(GaussianNB(), X, y, cv=2, random_state=0).sizes
    [200, 400, 800, 1600]
    """

    recommended_estimator_: Estimator

    def __init__(
        self,
        sizes: Sequence[int],
        *,
        scores: dict[str, Floats],
        fit_times: dict[str, Floats],
        metric: str,
        greater_is_better: bool,
        tolerance: float,
        n_rows: int,
        n_rare: int,
        test_to_train: float,
    ) -> None:
        self.sizes = list(sizes)
        self.scores = scores
        self.fit_times = fit_times
        self.metric = metric
        self.greater_is_better = greater_is_better
        self.tolerance = tolerance
        self.n_rows = n_rows
        self.n_rare = n_rare
        self.test_to_train = float(test_to_train)
        self.recommended_rows_ = self.rows_for(tolerance)
        self.is_shown_ = self.recommended_rows_ < self.sizes[-1]

    def losses(self, method: str = TWO_STAGE) -> Floats:
        """Return how much worse each size is than the largest two-stage one.

        The shape is (n_sizes, n_splits). A gain is negative.
        """
        if method not in self.scores:
            raise ValueError(f"method must be in {list(self.scores)}; got {method!r}.")
        reference, scores = self.scores[TWO_STAGE][-1], self.scores[method]
        return reference - scores if self.greater_is_better else scores - reference

    def loss_bounds(self, method: str = TWO_STAGE) -> Floats:
        """Return the one-sided 95% bound on each size's mean loss; NaN for one split.

        The bounds are pointwise. The recommendation accounts for multiple testing.
        """
        bounds = np.array(
            [self._compute_loss_bound(losses) for losses in self.losses(method)]
        )
        if method == TWO_STAGE or self.sizes[-1] == self.n_rows:
            bounds[-1] = 0  # the reference itself
        return bounds

    def _compute_loss_bound(self, losses: Floats) -> float:
        test = run_paired_test(losses, self.test_to_train, 1 - 2 * ALPHA)
        if test.standard_error != 0:
            return test.interval[1]
        # The t-test is undefined at zero variance. By the rule of three, an error that
        # no minority row showed may still occur at this rate.
        unobserved_rate = -np.log(ALPHA) / self.n_rare
        reference_score = float(np.abs(self.scores[TWO_STAGE][-1]).mean())
        return test.difference + unobserved_rate * reference_score

    def rows_for(self, tolerance: float) -> int:
        """Return the size to recommend at any `tolerance`.

        Fixed-sequence testing: sizes are tested in descending order until the first
        failure, so the familywise error rate is that of one test.
        """
        bounds, index = self.loss_bounds(), len(self.sizes) - 1
        while index > 0 and bounds[index - 1] <= tolerance:
            index -= 1
        return self.sizes[index]

    def _compute_speed_ups(self, method: str) -> Floats:
        reference_time = self.fit_times[TWO_STAGE][-1].mean()
        return reference_time / self.fit_times[method].mean(axis=1)

    def summary(self) -> str:
        """Return the recommended size, its loss and its speed-up, in words.

        It also says so if a random sample passes the same tests.
        """
        metric, largest = self.metric.replace("_", " "), self.sizes[-1]
        reference = "all rows" if largest == self.n_rows else f"{largest:,} rows"
        bounds, index = self.loss_bounds(), self.sizes.index(self.recommended_rows_)
        if self.scores[TWO_STAGE].shape[1] < 2:
            return f"Keep {reference}: one split is too few to test {metric}."
        if not self.is_shown_:
            text = (
                f"Keep {reference}: the data cannot show that fewer hold {metric} "
                f"within {self.tolerance:g} (95%)."
            )
            if index == 0:
                return text
            loss = self.losses()[-2].mean()
            return (
                f"{text} {self.sizes[-2]:,} rows {'lost' if loss > 0 else 'gained'} "
                f"{abs(loss):.2g}, and may lose {bounds[-2]:.2g}."
            )
        # A bound tighter than the tolerance is valid only if no test failed
        # (Hsu and Berger's stepwise bounds).
        margin = self.tolerance if index else bounds[:-1].max()
        quality = f"within {margin:.2g} of" if margin > 0 else "no worse than with"
        ratio = self._compute_speed_ups(TWO_STAGE)[index]
        factor = max(ratio, 1 / ratio)
        speed = f"{factor:.{int(factor < 10)}f}x {'faster' if ratio > 1 else 'slower'}"
        text = (
            f"Keep {self.recommended_rows_:,} of {self.n_rows:,} rows: {metric} "
            f"{quality} {reference} (95%), fitting "
            f"{speed if factor >= MIN_SPEED_RATIO else 'no faster'}."
        )
        if (self.loss_bounds(RANDOM)[index:-1] <= self.tolerance).all():
            text += f" A random sample of that size is also within {self.tolerance:g}."
        return text

    def to_frame(self, per_split: bool = False, backend: str = "pandas") -> Any:
        """Return a frame with a row for each `method` and number of `rows`.

        Its other columns are `score`, `loss`, `fit_time`, `loss_bound` and `speed_up`.

        Parameters
        ----------
        per_split : bool, default=False
            A row for each `split` too, instead of means, bounds and speed-ups.
        backend : {"pandas", "polars", "pyarrow"}, default="pandas"
            The library to use. It must be installed.

        Returns
        -------
        frame
        """
        methods = list(self.scores)
        values = {
            "score": np.vstack([self.scores[method] for method in methods]),
            "loss": np.vstack([self.losses(method) for method in methods]),
            "fit_time": np.vstack([self.fit_times[method] for method in methods]),
        }
        n_points, n_splits = values["score"].shape
        repeats = n_splits if per_split else 1
        columns: dict[str, Any] = {
            "method": np.repeat(methods, len(self.sizes) * repeats).tolist(),
            "rows": np.repeat(self.sizes * len(methods), repeats),
        }
        if per_split:
            columns["split"] = np.tile(np.arange(n_splits), n_points)
            columns |= {name: value.ravel() for name, value in values.items()}
        else:
            columns |= {name: value.mean(axis=1) for name, value in values.items()}
            columns["loss_bound"] = np.hstack([self.loss_bounds(m) for m in methods])
            columns["speed_up"] = np.hstack(
                [self._compute_speed_ups(m) for m in methods]
            )
        return nw.from_dict(columns, backend=cast(Any, backend)).to_native()

    def _make_report(self) -> tuple[Table, list[str]]:
        numbers = {
            TWO_STAGE: self.scores[TWO_STAGE].mean(axis=1),
            "loss": self.losses().mean(axis=1),
            "at most": self.loss_bounds(),
            "fit s": self.fit_times[TWO_STAGE].mean(axis=1),
            RANDOM: self.scores[RANDOM].mean(axis=1),
            "its fit s": self.fit_times[RANDOM].mean(axis=1),
        }
        rows = [
            [
                f"{size:,}{' *' * (size == self.recommended_rows_)}",
                *("n/a" if np.isnan(value) else f"{value:.3f}" for value in values),
            ]
            for size, *values in zip(self.sizes, *numbers.values(), strict=True)
        ]
        table = Table(["rows", *numbers], rows)
        n_splits = self.scores[TWO_STAGE].shape[1]
        return table, [
            f"Mean {self.metric} of {n_splits} split{'s' * (n_splits > 1)}; "
            '"at most" is a 95% bound on the loss; * recommended.',
            self.summary(),
        ]
