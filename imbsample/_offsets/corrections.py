"""Choose the correction for a model, and fit the model with it."""

import numpy as np
from sklearn.linear_model import (
    LogisticRegression,
    LogisticRegressionCV,
    RidgeClassifier,
    RidgeClassifierCV,
    SGDClassifier,
)
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC
from sklearn.utils.validation import has_fit_parameter

from imbsample._calibration import to_class_logits
from imbsample._fitting import FitInputs
from imbsample._offsets.fitting import fit_with_offsets
from imbsample._offsets.priors import PopulationSample
from imbsample._offsets.selection import get_library_adapter, get_offset_adapter
from imbsample._utils import Estimator, Floats, NotApplicableError

CORRECTIONS = ("offset", "weights", "stacking")
LINEAR_MODELS = (
    LogisticRegression,
    LogisticRegressionCV,
    RidgeClassifier,
    RidgeClassifierCV,
    LinearSVC,
    SGDClassifier,
)
# These divide the loss by the row count or take steps in proportion to the weights, so
# their penalty and learning rate keep their meaning if the mean weight is unchanged.
MEAN_LOSS_MODELS = (SGDClassifier, MLPClassifier)


def is_weighted_linear(estimator: Estimator) -> bool:
    """Return whether `estimator` is a linear model that "auto" fits with weights."""
    # With another loss, large weights make the scale of SGD's margins differ between
    # fits, so that a calibration on folds does not hold for the final model.
    if isinstance(estimator, SGDClassifier):
        return estimator.loss == "log_loss"
    return isinstance(estimator, LINEAR_MODELS)


def list_corrections(
    correction: str, estimator: Estimator, data: FitInputs
) -> list[str]:
    """Return the corrections to try, in order, for a value of the parameter."""
    takes_offset = get_offset_adapter(estimator, data) is not None
    if data.offset is not None and correction not in ("auto", "offset"):
        raise ValueError(
            f'offset requires correction="auto" or "offset"; got {correction!r}.'
        )
    if data.offset is not None or correction == "offset":
        if not takes_offset:
            name = 'correction="offset"' if data.offset is None else "offset"
            raise NotApplicableError(
                f"{name} requires LightGBM, XGBoost or CatBoost with a logistic loss, "
                "or a model whose fit takes offset; got a "
                f"{type(estimator).__name__} that takes no offset."
            )
        return ["offset"]
    if correction != "auto":
        return [correction]
    is_weighted = has_fit_parameter(estimator, "sample_weight") and (
        is_weighted_linear(estimator)
        or get_library_adapter(estimator).supports_weights(estimator)
    )
    # With weights, an MLP, naive Bayes and GradientBoostingClassifier measure below
    # their own fit on all rows, and stacked above it.
    return ["offset"] * takes_offset + ["weights"] * is_weighted + ["stacking"]


def fit_corrected(
    correction: str | None,
    estimator: Estimator,
    sample: FitInputs,
    offsets: Floats | None,
    population: FitInputs | PopulationSample,
    seed: int | None = None,
) -> Estimator:
    """Fit a clone on `sample`, whose sampling `offsets` are None if it is all rows."""
    if correction == "offset":
        terms = [term for term in (offsets, sample.offset) if term is not None]
        if terms and (adapter := get_offset_adapter(estimator, sample)):
            return fit_with_offsets(adapter, estimator, sample, np.sum(terms, 0), seed)
    if correction == "weights" and offsets is not None:
        weights = compute_weights(sample, offsets, population)
        if isinstance(estimator, MEAN_LOSS_MODELS):
            weights *= sample.n_rows / population.population_size
        X = get_library_adapter(estimator).prepare_weighted_rows(estimator, sample.X)
        sample = sample._replace(X=X, sample_weight=weights)
    return sample.fit(estimator, seed)


def compute_weights(
    sample: FitInputs, offsets: Floats, population: FitInputs | PopulationSample
) -> Floats:
    """Return the row weights divided by the inclusion probabilities.

    The weighted loss is then the Horvitz-Thompson estimate of the loss on all rows, so
    a penalty such as `C` keeps its meaning.
    """
    logits, codes = to_class_logits(offsets), sample.labels.codes
    weights = np.exp(logits.max(axis=0) - logits[codes, np.arange(len(codes))])
    if sample.sample_weight is not None:
        weights *= sample.sample_weight
    totals = population.class_totals
    if not np.isclose(sample.class_totals, totals).any():
        # No class is kept whole, so the offsets give only ratios of probabilities.
        weights *= totals.sum() / weights.sum()
    return weights
