"""Arrange the scores of a search as `GridSearchCV` does, and select the best."""

import warnings
from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning

from imbsample._fitting import Params


class FoldResult(NamedTuple):
    """The scores of one candidate on one fold, and the seconds that they took."""

    scores: dict[str, float]
    fit_time: float
    score_time: float


type Outcome = FoldResult | Exception


def replace_errors(
    outcomes: list[list[Outcome]], error_score: float
) -> list[list[FoldResult]]:
    """Give `error_score` to each failed fit, with a warning; raise if all failed."""
    flat = [outcome for row in outcomes for outcome in row]
    errors = [outcome for outcome in flat if isinstance(outcome, Exception)]
    messages = Counter(f"{type(error).__name__}: {error}" for error in errors)
    summary = "".join(f"\n{count} x {text}" for text, count in messages.items())
    if len(errors) == len(flat):
        errors[0].add_note(f"All the {len(flat)} fits failed:{summary}")
        raise errors[0]
    if errors:
        warnings.warn(
            f"{len(errors)} of {len(flat)} fits failed, and their scores are "
            f'{error_score}. Pass error_score="raise" to debug them.{summary}',
            FitFailedWarning,
            stacklevel=4,
        )
    names = next(o.scores for o in flat if isinstance(o, FoldResult))
    failed = FoldResult(dict.fromkeys(names, error_score), 0.0, 0.0)
    return [[o if isinstance(o, FoldResult) else failed for o in r] for r in outcomes]


def format_results(
    candidates: Sequence[Params], results: list[list[FoldResult]]
) -> dict[str, Any]:
    """Return `cv_results_`, given each candidate's result on each fold."""
    table: dict[str, Any] = {}

    def add_moments(name: str, values: Any) -> None:
        table[f"mean_{name}"] = np.mean(values, axis=1)
        table[f"std_{name}"] = np.std(values, axis=1)

    for name in ("fit_time", "score_time"):
        add_moments(name, [[getattr(r, name) for r in row] for row in results])
    for name in dict.fromkeys(name for params in candidates for name in params):
        table[f"param_{name}"] = _make_param_column(candidates, name)
    table["params"] = list(candidates)
    for metric in results[0][0].scores:
        name = f"test_{metric}"
        scores = np.array([[r.scores[metric] for r in row] for row in results], float)
        table |= {f"split{i}_{name}": column for i, column in enumerate(scores.T)}
        add_moments(name, scores)
        means = np.where(np.isnan(m := table[f"mean_{name}"]), -np.inf, m)
        table[f"rank_{name}"] = rankdata(-means, method="min").astype(np.int32)
    return table


def _make_param_column(candidates: Sequence[Params], name: str) -> np.ma.MaskedArray:
    """Return the values of a parameter, masked where a candidate does not set it."""
    values = {i: params[name] for i, params in enumerate(candidates) if name in params}
    is_numeric = all(isinstance(v, int | float | np.number) for v in values.values())
    dtype = np.array(list(values.values())).dtype if is_numeric else object
    column = np.ma.masked_all(len(candidates), dtype)
    for index, value in values.items():
        column[index] = value
    return column


def check_refit(refit: Any, names: Sequence[str]) -> None:
    """Reject a `refit` that does not select one of several metrics."""
    if not (refit is False or callable(refit) or refit in names):
        raise ValueError(
            f"With several metrics, refit must be one of {list(names)}, a callable or "
            f"False; got {refit!r}."
        )


def select_best_index(table: dict[str, Any], refit: Any, metric: str) -> int:
    """Return the index that a callable `refit` selects, or the best on `metric`."""
    if not callable(refit):
        if np.isnan(table[f"mean_test_{metric}"]).all():
            raise ValueError(
                f"No candidate has a {metric} on every fold. Pass "
                'error_score="raise" to see why.'
            )
        return int(table[f"rank_test_{metric}"].argmin())
    index, count = refit(table), len(table["params"])
    if not (isinstance(index, Integral) and 0 <= int(index) < count):
        raise ValueError(
            f"refit must return an integer from 0 to {count - 1}; got {index!r}."
        )
    return int(index)
