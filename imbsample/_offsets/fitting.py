"""Fit a model with an offset, so that it alone predicts the population's log-odds.

Given an offset, a booster starts from zero and not from the class priors, and would
spend its first trees on reaching them. So an intercept is added to the offset, and is
stored in the fitted model afterwards.
"""

import numpy as np
from sklearn.base import clone

from imbsample._calibration import to_class_logits
from imbsample._fitting import FitInputs
from imbsample._offsets.base import OffsetAdapter, to_offset
from imbsample._utils import Estimator, Floats

# The intercept is only a starting point, so a rough proportional fit is sufficient.
INTERCEPT_STEPS = 20


def fit_with_offsets(
    adapter: OffsetAdapter,
    estimator: Estimator,
    data: FitInputs,
    offsets: Floats,
    seed: int | None,
) -> Estimator:
    """Return a clone that is fitted with `offsets`, and predicts without them."""
    model, name = clone(estimator), adapter.offset_parameter
    if data.fit_params.get(name) is not None:
        raise ValueError(
            f"The model's {name} is set to the sampler's offset. Pass your own as "
            "fit(X, y, offset=...), and it is added."
        )
    needs_intercept = "offset" in adapter.shifted_corrections
    intercept = np.asarray(_fit_intercept(offsets, data) * needs_intercept)
    params = data.fit_params | {name: offsets + intercept}
    params |= adapter.prepare_fit(
        model, data.fit_params, intercept, data.labels.classes
    )
    fitted = data._replace(fit_params=params).fit(model, seed)
    adapter.store_intercept(fitted, intercept)
    return fitted


def _fit_intercept(offsets: Floats, data: FitInputs) -> Floats:
    """Return the constant that, added to `offsets`, predicts the sample's priors."""
    logits = to_class_logits(offsets)
    odds = np.exp((logits - logits.max(axis=0)).clip(-50))  # (n_classes, n_rows)
    weights = np.ones(data.n_rows) if data.sample_weight is None else data.sample_weight
    totals = np.maximum(data.class_totals, 1e-12)
    factors = totals / np.exp(np.log(odds).mean(axis=1))
    for _ in range(INTERCEPT_STEPS):
        factors = totals / (odds @ (weights / (factors @ odds)))
    return to_offset(np.log(factors / factors.max()))
