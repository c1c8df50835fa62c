"""Offsets for LightGBM, as `init_score`."""

from functools import partial
from typing import ClassVar

import numpy as np

from imbsample._data import count_rows
from imbsample._fitting import Params
from imbsample._offsets.base import OffsetAdapter, add_intercept
from imbsample._offsets.validation import read_validation_sets
from imbsample._utils import Estimator, Floats

# The aliases are those of LightGBM's page "Parameters". Values ignore case.
OBJECTIVE_ALIASES = ("objective", "objective_type", "app", "application", "loss")
BOOSTING_ALIASES = ("boosting", "boosting_type", "boost")
LINEAR_TREE_ALIASES = ("linear_tree", "linear_trees")
UNBALANCE_ALIASES = ("is_unbalance", "unbalance", "unbalanced_sets")
CLASS_BAGGING_ALIASES = tuple(
    f"{sign}_{name}"
    for sign in ("pos", "neg")
    for name in ("bagging_fraction", "bagging", "sub_row", "subsample")
)
BINARY_OBJECTIVES = {"binary", "cross_entropy", "xentropy"}
MULTICLASS_OBJECTIVES = {"multiclass", "softmax"}
ADDITIVE_BOOSTING = {"gbdt", "gbrt", "goss", "dart"}  # "rf" averages its trees


class LightGBMAdapter(OffsetAdapter):
    """LightGBM has no intercept, so it is added to the leaves of the first trees."""

    offset_parameter = "init_score"
    takes_categories = True
    shifted_corrections = ("offset",)
    class_weight_defaults: ClassVar[Params] = {
        "class_weight": None,
        "scale_pos_weight": 1,
        **dict.fromkeys(UNBALANCE_ALIASES, False),
        **dict.fromkeys(CLASS_BAGGING_ALIASES, 1),
    }

    def supports_offset(
        self, model: Estimator, params: Params, class_count: int
    ) -> bool:
        get_values = partial(_get_values, model.get_params())
        objectives = BINARY_OBJECTIVES if class_count == 2 else MULTICLASS_OBJECTIVES
        return (
            get_values(*OBJECTIVE_ALIASES) <= objectives
            and get_values(*BOOSTING_ALIASES) <= ADDITIVE_BOOSTING
            # A linear leaf does not use the output that `shift_log_odds` changes.
            and get_values(*LINEAR_TREE_ALIASES) <= {"false", "-"}
            and get_values("sigmoid") <= {"1", "1.0"}
            and params.get("init_model") is None  # its scores replace `init_score`
        )

    def supports_weights(self, model: Estimator) -> bool:
        return _get_values(model.get_params(), *BOOSTING_ALIASES) <= ADDITIVE_BOOSTING

    def prepare_fit(
        self, model: Estimator, params: Params, intercept: Floats, classes: np.ndarray
    ) -> Params:
        scores = [
            add_intercept(part.margins, intercept, count_rows(part.y))
            for part in read_validation_sets(params)
        ]
        return {"eval_init_score": scores} if scores else {}

    def supports_validation_weights(self, model: Estimator, params: Params) -> bool:
        return not any(map(callable, np.ravel([params.get("eval_metric")])))

    def format_validation_weights(
        self, model: Estimator, params: Params, weights: list[Floats | None]
    ) -> Params:
        return {"eval_sample_weight": weights}

    def shift_log_odds(self, model: Estimator, shift: Floats) -> None:
        booster = model.booster_
        first_trees = booster.dump_model(num_iteration=1)["tree_info"]
        for tree, value in zip(first_trees, np.ravel(shift), strict=True):
            for leaf in range(tree["num_leaves"]):
                index = tree["tree_index"], leaf
                booster.set_leaf_output(*index, booster.get_leaf_output(*index) + value)


def _get_values(settings: Params, *names: str) -> set[str]:
    values = (settings.get(name) for name in names)
    return {str(value).lower() for value in values if value is not None}
