"""Weights for `HistGradientBoostingClassifier`, which takes no offset."""

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe

from imbsample._fitting import Params
from imbsample._offsets.base import OffsetAdapter
from imbsample._utils import Data, Estimator, Floats


class HistGradientBoostingAdapter(OffsetAdapter):
    """The intercept is the baseline prediction, which exporters and SHAP also read."""

    takes_categories = True
    shifted_corrections = ("weights",)

    def supports_weights(self, model: Estimator) -> bool:
        return True

    def prepare_weighted_rows(self, model: Estimator, X: Data) -> Data:
        """Round each numeric column to the nearest of `max_bins` of its own values.

        The weighted quantiles that the model would compute take several times as long
        as its trees. For so few values its bin edges are the midpoints instead, so the
        rounding moves no row to another bin, and the model predicts unrounded rows.
        """
        if is_pandas_dataframe(X):
            X = X.copy()
            for index, dtype in enumerate(X.dtypes):
                if dtype.kind in "iuf":
                    values = X.iloc[:, index].to_numpy(float, na_value=np.nan)
                    X.isetitem(index, _round_to_quantiles(values, model.max_bins))
            return X
        if isinstance(X, np.ndarray) and X.dtype.kind in "iuf" and X.ndim == 2:
            return np.apply_along_axis(_round_to_quantiles, 0, X, model.max_bins)
        if not isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
            return X
        columns = [
            nw.new_series(
                c.name,
                _round_to_quantiles(c.to_numpy(), model.max_bins),
                backend=frame.implementation,
            )
            for c in frame.iter_columns()
            if c.dtype.is_float() or c.dtype.is_integer()
        ]
        return frame.with_columns(columns).to_native()

    def supports_validation_weights(self, model: Estimator, params: Params) -> bool:
        return model.scoring == "loss"

    def format_validation_weights(
        self, model: Estimator, params: Params, weights: list[Floats | None]
    ) -> Params:
        return {"sample_weight_val": weights[0]}

    def shift_log_odds(self, model: Estimator, shift: Floats) -> None:
        model._baseline_prediction += shift  # scikit-learn has no public attribute


def _round_to_quantiles(values: np.ndarray, count: int) -> np.ndarray:
    is_finite = np.isfinite(values)
    ordered = np.sort(values[is_finite])
    if np.count_nonzero(np.diff(ordered)) < count:
        return values
    levels = np.unique(
        ordered[(2 * np.arange(count) + 1) * len(ordered) // (2 * count)]
    )
    if len(levels) < count:  # a frequent value must not leave the others few levels
        others = np.setdiff1d(ordered, levels)
        indices = np.linspace(0, len(others) - 1, count - len(levels)).astype(np.intp)
        levels = np.union1d(levels, others[indices])
    midpoints = (levels[:-1].astype(float) + levels[1:]) / 2
    return np.where(is_finite, levels[np.searchsorted(midpoints, values)], values)
