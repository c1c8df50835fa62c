"""Classify each row by its own costs and a calibrated probability."""

from collections.abc import Callable, Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length

from imbsample._calibration import Calibrator, FittedModel, make_calibration_splits
from imbsample._classifiers.base import CalibratedClassifier
from imbsample._data import (
    as_table,
    check_columns,
    check_weights,
    count_rows,
    get_column_indices,
    get_column_names,
    take_columns,
)
from imbsample._fitting import (
    FitInputs,
    ModelInputs,
    check_not_precomputed,
    get_positive_code,
)
from imbsample._utils import (
    Data,
    Estimator,
    Floats,
    Integers,
    Label,
    RandomState,
    Vector,
    check_param,
    draw_seed,
    get_final_step,
)

type Cost = float | str | Callable[[Data], Vector]

COST_PARAMETERS = ("miss_cost", "alert_cost")
# Held-out rows of a class that are scored. Decisions depend on the few majority rows
# that score high, and a small sample holds too few of those.
SCORED_ROWS = 250_000
# The calibration is learned on fold models and applied to the final one. The scale of a
# flexible model's scores depends on its row count, so a fold keeps nearly all rows.
FOLD_COUNT = 10


class ExpectedCostClassifier(CalibratedClassifier):
    """Flag a row when the expected cost of missing it exceeds the cost of an alert.

    That is when ``p * miss_cost > alert_cost``, where p is the calibrated probability
    of the positive class. Each cost may differ by row. The costs do not weight the fit,
    so the probabilities stay calibrated, and the costs can be changed without a refit.
    `sample_weight` is the number of rows that each one stands for, and never a cost.

    Parameters
    ----------
    estimator : classifier
        It needs `predict_proba` or `decision_function`.
    miss_cost : float, str or callable
        The cost of a positive row that is not flagged: a number, the name of a column
        of `X`, or a function of `X` that returns one value per row. A missing value is
        replaced by that cost's mean in `fit`: among the positive rows, or for
        `alert_cost` among all. A negative cost is an error.
    alert_cost : float, str or callable
        The cost of flagging a row, whatever its class.
    pos_label : label, default=None
        The class to flag; by default the minority. A row that is not flagged gets the
        most probable other class.
    drop : column or list of columns, default=None
        Names, or indices, of columns that the costs may read and `estimator` must
        not. By default it reads all, since an amount is often a good feature.
        Validation rows that are passed to `fit` must lack these columns.
    calibrate : "auto" or bool, default="auto"
        Whether to calibrate on held-out rows. "auto" does, unless `estimator` is or
        ends in a `ResampledClassifier`, which is already calibrated so.
    cv : "auto", int, splitter or iterable of splits, default="auto"
        The held-out rows. "auto" fits on as few of 10 folds as hold 100 minority rows.
        Pass a splitter for rows in time order. The final model is fitted on all rows.
    random_state : int, RandomState or None, default=None
        Seeds the folds.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone, uncalibrated.
    pos_label_ : label
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if `X` has text column names.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.dummy import DummyClassifier
    >>> from imbsample import ExpectedCostClassifier
    >>> X, y = pd.DataFrame({"amount": range(100)}), ["fraud"] * 10 + ["ok"] * 90
    >>> model = ExpectedCostClassifier(
    ...     DummyClassifier(), miss_cost="amount", alert_cost=5
    ... ).fit(X, y)
    >>> model.predict(pd.DataFrame({"amount": [40, 60]})).tolist()  # p is 0.1
    ['ok', 'fraud']
    """

    def __init__(
        self,
        estimator: Estimator,
        *,
        miss_cost: Cost,
        alert_cost: Cost,
        pos_label: Label = None,
        drop: Hashable | Sequence[Hashable] | None = None,
        calibrate: bool | str = "auto",
        cv: Any = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.miss_cost = miss_cost
        self.alert_cost = alert_cost
        self.pos_label = pos_label
        self.drop = drop
        self.calibrate = calibrate
        self.cv = cv
        self.random_state = random_state

    def __setattr__(self, name: str, value: Any) -> None:
        # An imputation mean is valid only for the cost that it was computed from.
        if name in (means := vars(self).get("_mean_costs", {})):
            old = getattr(self, name)
            if not (isinstance(value, str | Real | Callable) and value == old):
                self._mean_costs = {k: v for k, v in means.items() if k != name}
        super().__setattr__(name, value)

    def _fit(self, data: FitInputs) -> None:
        positive = get_positive_code(data.labels, self.pos_label)
        self.pos_label_ = self.classes_.tolist()[positive]
        needs_calibration = self._needs_calibration()
        seed = draw_seed(self.random_state)
        self._mean_costs = self._compute_mean_costs(data, positive)
        self._feature_indices = self._get_feature_indices(data.X)
        self._forward_groups(data)
        original, data = data, data._replace(X=self._select_features(data.X))
        self.estimator_, calibrator = data.fit(self.estimator), Calibrator()

        def fit_fold(train: Integers) -> FittedModel:
            return FittedModel(data.take_rows(train).fit(self.estimator))

        if needs_calibration:
            # A splitter may read a dropped column, such as a date.
            source = data if isinstance(self.cv, str | int) else original
            splits = make_calibration_splits(
                source, self.cv, seed, self.estimator, min_fold_count=FOLD_COUNT
            )
            final = self._get_fitted_model()
            calibrator = Calibrator.fit(
                final, fit_fold, data, splits, seed, SCORED_ROWS
            )
        self._calibrator = calibrator.to_state()

    def expected_saving(self, X: Data) -> Floats:
        """Return ``p * miss_cost - alert_cost`` of each row, to rank a review queue."""
        return self._compute_saving(self.predict_proba(X), X)

    def predict(self, X: Data) -> np.ndarray:
        """Return `pos_label_` where an alert is expected to save anything."""
        proba = self.predict_proba(X)
        positive = self.classes_.tolist().index(self.pos_label_)
        others = np.where(np.arange(len(self.classes_)) == positive, -1, proba)
        is_flagged = self._compute_saving(proba, X) > 0
        return self.classes_[np.where(is_flagged, positive, others.argmax(axis=1))]

    def score(self, X: Data, y: Vector, sample_weight: Vector = None) -> float:
        """Return minus the mean cost of the decisions, so that a search lowers it."""
        is_flagged = self.expected_saving(X) > 0
        y = np.asarray(y).ravel()
        check_consistent_length(is_flagged, y)
        if unknown := set(y.tolist()) - set(self.classes_.tolist()):
            raise ValueError(
                f"y holds {sorted(unknown, key=str)[:5]}, which fit did not see. Use "
                f"the labels {self.classes_.tolist()}."
            )
        miss, alert = (self._read_imputed_cost(name, X) for name in COST_PARAMETERS)
        costs = np.where(is_flagged, alert, miss * (y == self.pos_label_))
        return -float(np.average(costs, weights=check_weights(sample_weight, len(y))))

    def _needs_calibration(self) -> bool:
        model = self.estimator
        if not isinstance(self.calibrate, bool | np.bool_) and self.calibrate != "auto":
            raise ValueError(
                f'calibrate must be "auto", True or False; got {self.calibrate!r}.'
            )
        if not hasattr(model, "predict_proba"):
            check_param("estimator", model, method="decision_function")
            if not self.calibrate:
                raise ValueError(
                    f"{type(model).__name__} gives no probabilities. Leave calibrate "
                    'at "auto".'
                )
        final_step = get_final_step(model, stop_at="fit_resample")
        is_needed = bool(self.calibrate)
        if self.calibrate == "auto":
            is_needed = not getattr(final_step, "_is_held_out_calibrated", False)
        if is_needed:
            check_not_precomputed(model)
        return is_needed

    def _get_feature_indices(self, X: Data) -> list[int] | None:
        if self.drop is None or (np.iterable(self.drop) and not list(self.drop)):
            return None
        if not hasattr(self, "n_features_in_"):
            raise ValueError("X has no columns to drop. Pass a frame or a 2-D array.")
        n_columns = self.n_features_in_
        dropped = get_column_indices("drop", self.drop, X, n_columns)
        if not (kept := [j for j in range(n_columns) if j not in dropped]):
            raise ValueError("drop names every column; the model requires one.")
        return kept

    def _make_model_inputs(self, X: Data) -> ModelInputs:
        return ModelInputs(self._select_features(X))

    def _select_features(self, X: Data) -> Data:
        if self._feature_indices is None:
            return X
        table, names = as_table(X), getattr(self, "feature_names_in_", [])
        check_columns(type(self).__name__, self.n_features_in_, names, table)
        return take_columns(X if get_column_names(X) else table, self._feature_indices)

    def _compute_mean_costs(self, data: FitInputs, positive: int) -> dict[str, float]:
        """Return the mean of each cost over the known rows that can incur it."""
        weights = data.sample_weight
        weights = np.ones(data.n_rows) if weights is None else weights
        cost_weights = weights * (data.labels.codes == positive), weights
        means = {}
        for name, row_weights in zip(COST_PARAMETERS, cost_weights, strict=True):
            costs = _read_cost(name, getattr(self, name), data.X)
            if not row_weights[known := ~np.isnan(costs)].any():
                raise ValueError(
                    f"{name} is missing in every row that can incur it. Fill it in."
                )
            means[name] = float(np.average(costs[known], weights=row_weights[known]))
        return means

    def _read_imputed_cost(self, name: str, X: Data) -> Floats:
        costs = _read_cost(name, getattr(self, name), X)
        if not (is_missing := np.isnan(costs)).any():
            return costs
        if name not in self._mean_costs:
            raise ValueError(
                f"{name} is missing in {is_missing.sum():,} rows, and it was changed "
                "after fit, so its mean is unknown. Fill those values, or refit."
            )
        return np.where(is_missing, self._mean_costs[name], costs)

    def _compute_saving(self, proba: Floats, X: Data) -> Floats:
        miss, alert = (self._read_imputed_cost(name, X) for name in COST_PARAMETERS)
        return proba[:, self.classes_.tolist().index(self.pos_label_)] * miss - alert


def _read_cost(name: str, cost: Cost, X: Data) -> Floats:
    """Return the parameter `name` for each row of `X`; NaN where it is missing."""
    n_rows = count_rows(X if hasattr(X, "shape") else np.asarray(X, object))
    if isinstance(cost, str):
        if cost not in (names := get_column_names(X)):
            hint = f"Use one of {names}"
            if not names:
                hint = "For an array, pass lambda X: X[:, 0]"
            raise ValueError(f"{name}={cost!r} is no column of X. {hint}.")
        values = X[cost]
    elif callable(cost):
        values = cost(X)
    elif isinstance(cost, Real):
        check_param(name, cost, number=(0, np.inf))
        values = cost
    else:
        raise ValueError(
            f"{name} must be a number, a column name or a function of X; got a "
            f"{type(cost).__name__}. Store per-row costs in a column of X, and list "
            "that column in drop to exclude it from the features."
        )
    try:
        costs = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must give numbers: {error}") from error
    if costs.shape not in ((), (n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must give one value for each of the {n_rows} rows; got shape "
            f"{costs.shape}."
        )
    if np.isinf(costs).any():
        raise ValueError(f"{name} holds an infinite cost. Use a large finite one.")
    if (costs < 0).any():
        raise ValueError(
            f"{name} must be at least 0; got {np.nanmin(costs)}. Clip negative "
            "amounts, such as refunds, at 0."
        )
    return np.broadcast_to(costs.ravel(), n_rows)
