"""Offsets for XGBoost, as `base_margin`."""

from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from imbsample._data import count_rows
from imbsample._fitting import Params
from imbsample._offsets.base import OffsetAdapter, add_intercept
from imbsample._offsets.validation import read_validation_sets
from imbsample._utils import Estimator, Floats

BINARY_OBJECTIVES = (None, "binary:logistic", "reg:logistic")
# With more than two classes, XGBClassifier replaces a binary objective by softmax.
MULTICLASS_OBJECTIVES = (*BINARY_OBJECTIVES, "multi:softprob", "multi:softmax")
WEIGHTED_METRICS = {None, "auc", "aucpr", "error", "logloss", "merror", "mlogloss"}
TREE_BOOSTERS = (None, "gbtree", "dart")
# Class weights also keep the Hessians of minority rows large, and so the Newton steps
# small. When the weights are removed, this bound on a leaf's value replaces that.
MAX_DELTA_STEP = 2.0


class XGBoostAdapter(OffsetAdapter):
    """XGBoost stores the intercept as `base_score`."""

    offset_parameter = "base_margin"
    takes_categories = True
    shifted_corrections = ("offset",)
    class_weight_defaults: ClassVar[Params] = {"scale_pos_weight": 1}

    def supports_offset(
        self, model: Estimator, params: Params, class_count: int
    ) -> bool:
        settings, is_binary = model.get_params(), class_count == 2
        objectives = BINARY_OBJECTIVES if is_binary else MULTICLASS_OBJECTIVES
        return (
            settings["objective"] in objectives
            # "gblinear" ignores a `base_score` with one value per class.
            and (is_binary or settings["booster"] in TREE_BOOSTERS)
            and _is_boosted(model)
            and params.get("xgb_model") is None  # it has its own `base_score`
        )

    def supports_weights(self, model: Estimator) -> bool:
        # With "binary:logitraw", `predict_proba` returns margins.
        return _is_boosted(model) and model.objective != "binary:logitraw"

    def clone_unweighted(self, model: Estimator, names: list[str]) -> Estimator:
        model = super().clone_unweighted(model, names)
        has_trees = model.booster in TREE_BOOSTERS
        if _is_boosted(model) and has_trees and not model.max_delta_step:
            model.set_params(max_delta_step=MAX_DELTA_STEP)
        return model

    def prepare_fit(
        self, model: Estimator, params: Params, intercept: Floats, classes: np.ndarray
    ) -> Params:
        model.set_params(base_score=_to_base_score(intercept))
        if params.get("base_margin_eval_set") is None:
            return {}
        # A margin replaces `base_score`, so it has to include the intercept.
        margins = [
            add_intercept(part.margins, intercept, count_rows(part.y))
            for part in read_validation_sets(params)
        ]
        return {"base_margin_eval_set": margins}

    def supports_validation_weights(self, model: Estimator, params: Params) -> bool:
        return set(np.ravel([model.eval_metric])) <= WEIGHTED_METRICS

    def format_validation_weights(
        self, model: Estimator, params: Params, weights: list[Floats | None]
    ) -> Params:
        return {"sample_weight_eval_set": weights}

    def store_intercept(self, model: Estimator, intercept: Floats) -> None:
        """Do nothing: `prepare_fit` has set `base_score`."""

    def shift_log_odds(self, model: Estimator, shift: Floats) -> None:
        score = np.asarray(model.base_score)
        intercept = score if shift.ndim else logit(score)
        model.set_params(base_score=_to_base_score(intercept + shift))


def _is_boosted(model: Estimator) -> bool:
    # A random forest is one Newton step, which does not converge.
    return model.get_num_boosting_rounds() > 1


def _to_base_score(intercept: Floats) -> float | list[float]:
    return intercept.tolist() if intercept.ndim else float(expit(intercept))
