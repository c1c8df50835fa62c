"""The scores of a comparison, their tests and their summary."""

from collections.abc import Sequence
from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np

from imbsample._model_selection.scoring import COST_COLUMNS
from imbsample._model_selection.statistics import (
    PairedTest,
    adjust_holm,
    run_paired_test,
)
from imbsample._persistence import Versioned
from imbsample._utils import Floats, Label, Printable, Table

_ALPHA = 0.05  # significance level
_COLUMN_HEADERS = {
    "average_precision": "avg prec",
    "roc_auc": "ROC AUC",
    "balanced_accuracy": "bal acc",
    "fit_time": "fit s",
}


class StrategyComparison(Printable, Versioned):
    """The result of `compare_strategies`. Its `repr` is a table and a summary.

    Attributes
    ----------
    scores : dict
        `scores[strategy][metric]` is an array with one value per split. Besides the
        metrics, `"rows"` is the number of rows that the classifier (or an average
        member of an ensemble) was trained on, and `"fit_time"` is in seconds.
    strategies : list of str
        The strategies that ran, `baseline` first.
    metrics : list of str
        The metrics. The first is the default of every method.
    greater_is_better : dict
        For each metric, False if it is a loss.
    baseline : str
        The name of the strategy that the others are tested against.
    skipped : dict
        The reason for each strategy that could not be applied.
    n_splits : int
        The number of splits that were scored.
    test_to_train : float
        Test rows for each training row, as used by the corrected test.
    pos_label : label or None
        The positive class; None if metrics are averaged over the classes.
    tuned_for : str or None
        The metric for which thresholds were tuned, if any were.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from imbsample import compare_strategies
    >>> X, y = make_classification(300, weights=[0.9], random_state=0)
    >>> result = compare_strategies(GaussianNB(), X, y, random_state=0)
    >>> result.test("tuned threshold", "nothing", "roc_auc").pvalue
    1.0
    """

    _against = "doing nothing"  # the baseline, in a sentence

    def __init__(
        self,
        scores: dict[str, dict[str, Floats]],
        *,
        test_to_train: float,
        skipped: dict[str, str] | None = None,
        losses: Sequence[str] = (),
        pos_label: Label = None,
        tuned_for: str | None = None,
        baseline_is_plain: bool = True,
    ) -> None:
        self.scores = scores
        self.strategies = list(scores)
        self.baseline = self.strategies[0]
        self.metrics = [key for key in scores[self.baseline] if key not in COST_COLUMNS]
        self.greater_is_better = {name: name not in losses for name in self.metrics}
        self.skipped = skipped or {}
        self.n_splits = len(scores[self.baseline][self.metrics[0]])
        self.test_to_train = float(test_to_train)
        self.pos_label = pos_label
        self.tuned_for = tuned_for
        if not baseline_is_plain:
            self._against = self.baseline

    def _get_scores(self, strategy: str, metric: str | None) -> Floats:
        if strategy in self.skipped:
            raise ValueError(f"{strategy!r} was skipped: {self.skipped[strategy]}")
        if strategy not in self.scores:
            raise ValueError(
                f"Unknown strategy {strategy!r}. Use one of {self.strategies}."
            )
        if metric is not None and metric not in self.scores[strategy]:
            raise ValueError(f"Unknown metric {metric!r}. Use one of {self.metrics}.")
        return self.scores[strategy][metric or self.metrics[0]]

    def means(self, metric: str | None = None) -> dict[str, float]:
        """Return each strategy's mean of `metric` over the splits."""
        return {
            name: float(self._get_scores(name, metric).mean()) for name in self.scores
        }

    def intervals(
        self, metric: str | None = None, confidence: float = 0.95
    ) -> dict[str, tuple[float, float]]:
        """Return a corrected confidence interval for each strategy's mean.

        These may overlap where a paired `test` still finds a difference.
        """
        return {
            name: run_paired_test(
                self._get_scores(name, metric), self.test_to_train, confidence
            ).interval
            for name in self.scores
        }

    def test(
        self,
        a: str,
        b: str,
        metric: str | None = None,
        corrected: bool = True,
        confidence: float = 0.95,
    ) -> PairedTest:
        """Test whether two strategies differ, pairing their scores by split.

        Parameters
        ----------
        a, b : str
            Names of strategies. The difference is `a - b`.
        metric : str, default=None
            By default the first metric.
        corrected : bool, default=True
            Widen the variance as Nadeau and Bengio propose, since training folds
            overlap. False gives `scipy.stats.ttest_rel`, whose p-values are too low.
        confidence : float, default=0.95
            Level of the interval.

        Returns
        -------
        PairedTest
            With `statistic`, `pvalue`, `difference`, `interval`, `standard_error`
            and `df`.
        """
        differences = self._get_scores(a, metric) - self._get_scores(b, metric)
        return run_paired_test(differences, self.test_to_train * corrected, confidence)

    def against_baseline(
        self, metric: str | None = None, confidence: float = 0.95
    ) -> dict[str, PairedTest]:
        """Test each strategy against the baseline, with Holm-adjusted p-values.

        The intervals are not adjusted.
        """
        tests = {
            name: self.test(name, self.baseline, metric, confidence=confidence)
            for name in self.strategies[1:]
        }
        adjusted = adjust_holm(
            np.array([test.pvalue for test in tests.values()])
        ).tolist()
        return {
            name: test._replace(pvalue=pvalue)
            for (name, test), pvalue in zip(tests.items(), adjusted, strict=True)
        }

    def _find_significant_gains(self, metric: str, alpha: float) -> dict[str, float]:
        """Return the significant gains over the baseline, largest first."""
        tests = self.against_baseline(metric)
        sign = 1 if self.greater_is_better.get(metric) else -1
        gains = {n: sign * t.difference for n, t in tests.items() if t.pvalue < alpha}
        return dict(sorted(gains.items(), key=lambda item: -item[1]))

    def summary(self, metric: str | None = None, alpha: float = _ALPHA) -> str:
        """Describe which strategies differ from the baseline at level `alpha`."""
        metric = metric or self.metrics[0]
        tests = self.against_baseline(metric)
        if np.isnan(self.means(metric)[self.baseline]):
            return f"The estimator gives no {metric}, so nothing was tested on it."
        if self.n_splits < 2:
            return f"One split is too few to test {metric}."
        gains = self._find_significant_gains(metric, alpha)

        def format_names(names: list[str]) -> str:
            *first, last = (f"{name} ({tests[name].difference:+.3f})" for name in names)
            return f"{', '.join(first)} and {last}" if first else last

        better = [name for name, gain in gains.items() if gain > 0]
        worse = [name for name, gain in gains.items() if gain < 0]
        subject = "no strategy is clearly"
        if better:
            subject = f"{format_names(better)} {'is' if len(better) == 1 else 'are'}"
        text = f"On {metric}, {subject} better than {self._against}."
        return f"{text} Worse: {format_names(worse)}." if worse else text

    def to_frame(self, per_split: bool = False, backend: str = "pandas") -> Any:
        """Return the scores as a frame, with the names in a `strategy` column.

        Parameters
        ----------
        per_split : bool, default=False
            One row for each strategy and `split`, instead of one row of means.
        backend : {"pandas", "polars", "pyarrow"}, default="pandas"
            The library to use. It must be installed.

        Returns
        -------
        frame
        """
        repeats = self.n_splits if per_split else 1
        columns: dict[str, Any] = {
            "strategy": np.repeat(self.strategies, repeats).tolist()
        }
        if per_split:
            columns["split"] = np.tile(np.arange(repeats), len(self.strategies))
        for key in self.scores[self.baseline]:
            values = np.array([scores[key] for scores in self.scores.values()])
            columns[key] = values.ravel() if per_split else values.mean(axis=1)
        return nw.from_dict(columns, backend=cast(Any, backend)).to_native()

    def _make_report(self) -> tuple[Table, list[str]]:
        keys = list(self.scores[self.baseline])
        columns = []
        for key in keys:
            gains = (
                {} if key in COST_COLUMNS else self._find_significant_gains(key, _ALPHA)
            )
            signs = {name: "+" if gain > 0 else "-" for name, gain in gains.items()}
            format_spec = ",.0f" if key == "rows" else ".3f"
            columns.append(
                [
                    ("n/a" if np.isnan(mean) else format(mean, format_spec))
                    + signs.get(name, " ")
                    for name, mean in self.means(key).items()
                ]
            )
        header = ["strategy", *(f"{_COLUMN_HEADERS.get(key, key)} " for key in keys)]
        table = Table(header, list(zip(self.strategies, *columns, strict=True)))
        positive_text = f"positive class {self.pos_label}"
        details = [
            f"Means of {self.n_splits} split{'s' * (self.n_splits > 1)}",
            "averaged over the classes" if self.pos_label is None else positive_text,
            *([f"threshold tuned for {self.tuned_for}"] if self.tuned_for else []),
        ]
        summarized = [m for m in self.metrics if m in (self.metrics[0], self.tuned_for)]
        return table, [
            "; ".join(details) + ".",
            f"+ better, - worse than {self._against} (Holm-adjusted p < {_ALPHA}).",
            *(f"Skipped {name}: {reason}" for name, reason in self.skipped.items()),
            *map(self.summary, summarized),
        ]
