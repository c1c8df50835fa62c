"""Offsets for CatBoost, as `baseline`."""

from typing import ClassVar

import numpy as np

from imbsample._fitting import Params
from imbsample._offsets.base import OffsetAdapter, add_intercept
from imbsample._offsets.validation import list_eval_set
from imbsample._utils import Estimator, Floats

CONFLICTING_PARAMETERS = (
    # These define the classes or their order.
    "class_names",
    "classes_count",
    "target_border",
    # CatBoost rejects these together with a baseline, or disables them.
    "boost_from_average",
    "langevin",
    "model_shrink_rate",
    "posterior_sampling",
)
FEATURE_PARAMETERS = ("cat_features", "text_features", "embedding_features")


class CatBoostAdapter(OffsetAdapter):
    """CatBoost stores the intercept in its first tree, or for softmax as its bias."""

    offset_parameter = "baseline"
    shifted_corrections = ("offset",)
    class_weight_defaults: ClassVar[Params] = {
        "auto_class_weights": "None",
        "class_weights": None,
        "scale_pos_weight": 1,
    }

    def supports_offset(
        self, model: Estimator, params: Params, class_count: int
    ) -> bool:
        settings = model.get_params()
        loss = settings.get("loss_function") or settings.get("objective")
        return (
            loss in (None, "Logloss" if class_count == 2 else "MultiClass")
            and not any(map(settings.get, CONFLICTING_PARAMETERS))
            and params.get("init_model") is None
        )

    def supports_weights(self, model: Estimator) -> bool:
        return True

    def clone_unweighted(self, model: Estimator, names: list[str]) -> Estimator:
        # After `set_params` with None, a CatBoost model cannot be cloned.
        return type(model)(**(model.get_params() | dict.fromkeys(names)))

    def prepare_fit(
        self, model: Estimator, params: Params, intercept: Floats, classes: np.ndarray
    ) -> Params:
        from catboost import Pool

        if isinstance(classes[0], str):  # CatBoost would sort "2" before "10"
            model.set_params(class_names=tuple(classes.tolist()))
        pools = []
        for given in list_eval_set(params):
            if isinstance(given, Pool):  # copied, so that the caller's is unchanged
                pool = given.slice(np.arange(given.num_row()))
            else:
                pool = Pool(*given, **_get_feature_params(model, params))
            baseline = pool.get_baseline()
            margins = baseline if baseline.size else None
            pool.set_baseline(add_intercept(margins, intercept, pool.num_row()))
            pools.append(pool)
        return {"eval_set": pools} if pools else {}

    def supports_validation_weights(self, model: Estimator, params: Params) -> bool:
        # Most other metrics, such as AUC, ignore weights unless they are told not to.
        settings = model.get_params()
        return (
            settings.get("eval_metric") in (None, "Logloss", "MultiClass")
            and not settings.get("custom_metric")
            and all(isinstance(pair, tuple) for pair in list_eval_set(params))
        )

    def format_validation_weights(
        self, model: Estimator, params: Params, weights: list[Floats | None]
    ) -> Params:
        from catboost import Pool

        features = _get_feature_params(model, params)
        pairs = zip(params["eval_set"], weights, strict=True)
        return {"eval_set": [Pool(*pair, weight=w, **features) for pair, w in pairs]}

    def shift_log_odds(self, model: Estimator, shift: Floats) -> None:
        scale, bias = model.get_scale_and_bias()
        if shift.ndim:
            bias = (bias + shift).tolist()
        else:  # the ONNX export of a binary model misapplies a bias
            values = model.get_leaf_values()
            values[: model.get_tree_leaf_counts()[0]] += shift / scale
            model.set_leaf_values(values)
        # Unlike `set_leaf_values`, this also discards the cached evaluator.
        model.set_scale_and_bias(scale, bias)


def _get_feature_params(model: Estimator, params: Params) -> Params:
    settings = model.get_params() | params
    return {name: settings.get(name) for name in FEATURE_PARAMETERS}
