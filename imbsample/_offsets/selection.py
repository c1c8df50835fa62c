"""Find the adapter for a model, and decide whether the model takes an offset."""

from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import SGDClassifier

from imbsample._fitting import FitInputs, get_fit_key, read_step_params
from imbsample._offsets.base import OffsetAdapter, get_libraries
from imbsample._offsets.catboost import CatBoostAdapter
from imbsample._offsets.hist_gradient_boosting import HistGradientBoostingAdapter
from imbsample._offsets.lightgbm import LightGBMAdapter
from imbsample._offsets.xgboost import XGBoostAdapter
from imbsample._persistence import Versioned
from imbsample._utils import Estimator, Floats, get_final_step, replace_final_step

ADAPTERS = {
    "lightgbm": LightGBMAdapter(),
    "xgboost": XGBoostAdapter(),
    "catboost": CatBoostAdapter(),
}


class BinarySGDAdapter(OffsetAdapter):
    """With unequal weights, stochastic steps leave the intercept inaccurate."""

    shifted_corrections = ("weights",)

    def shift_log_odds(self, model: Estimator, shift: Floats) -> None:
        model.intercept_ = (model.intercept_ + shift).astype(model.intercept_.dtype)


def get_offset_adapter(estimator: Estimator, data: FitInputs) -> OffsetAdapter | None:
    """Return the adapter for `estimator`, or None unless it is known to take offsets.

    Such a model estimates unweighted log-odds, so class weights rule it out.
    """
    model = get_final_step(estimator)
    adapter = get_library_adapter(model)
    params = read_step_params(estimator, data.fit_params)
    is_supported = (
        adapter.supports_offset(model, params, len(data.labels.classes))
        and not adapter.find_class_weights(model)
        and model is estimator  # offsets cannot follow rows through a sampler
    )
    return adapter if is_supported else None


def remove_class_weights(
    estimator: Estimator, data: FitInputs
) -> tuple[Estimator, FitInputs]:
    """Return `estimator` and `data` without the last step's class weighting.

    The sample is already rebalanced, so weights chosen for all rows would apply twice,
    and their shift of the log-odds is what calibration has to undo.
    """
    model = get_final_step(estimator)
    if isinstance(model, Versioned):  # weighting is the purpose of such a wrapper
        return estimator, data
    adapter = get_library_adapter(model)
    if names := adapter.find_class_weights(model):
        estimator = replace_final_step(
            estimator, adapter.clone_unweighted(model, names)
        )
    params = dict(data.fit_params)
    if params:  # LightGBM's early stopping must use the loss that is minimised
        params.pop(get_fit_key(estimator, "eval_class_weight"), None)
    return estimator, data._replace(fit_params=params)


def get_library_adapter(model: Estimator) -> OffsetAdapter:
    """Return the adapter of the library that defines `model`."""
    if isinstance(model, HistGradientBoostingClassifier):
        return HistGradientBoostingAdapter()
    is_logistic = isinstance(model, SGDClassifier) and model.loss == "log_loss"
    if is_logistic and model.fit_intercept and len(getattr(model, "classes_", ())) == 2:
        return BinarySGDAdapter()
    libraries = get_libraries(model)
    adapters = (adapter for name, adapter in ADAPTERS.items() if name in libraries)
    return next(adapters, OffsetAdapter())
