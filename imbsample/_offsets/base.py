"""The interface between the sampler's offset and one library's models."""

from typing import ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from imbsample._fitting import Params
from imbsample._utils import Data, Estimator, Floats


class OffsetAdapter:
    """Passes an offset to a model; this base serves any `fit` that has `offset`.

    An `intercept` has the shape of one row's offset: () for two classes, else (K,).
    `params` are the model's fit parameters, with no pipeline prefix or routing alias.
    """

    offset_parameter = "offset"
    takes_categories = False  # it reads pandas categories, but neither text nor times
    # The corrections after which `shift_log_odds` calibrates the intercept. With
    # "offset" among them, the model does not fit one of its own.
    shifted_corrections: ClassVar[tuple[str, ...]] = ()
    # The constructor parameters that weight classes, each with its neutral value.
    class_weight_defaults: ClassVar[Params] = {"class_weight": None}

    def supports_offset(
        self, model: Estimator, params: Params, class_count: int
    ) -> bool:
        """Return whether this configuration is known to add an offset to log-odds."""
        return has_fit_parameter(model, self.offset_parameter)

    def supports_weights(self, model: Estimator) -> bool:
        """Return whether `model` is a booster that is known to work with weights."""
        return False

    def find_class_weights(self, model: Estimator) -> list[str]:
        """Return the names of the parameters by which `model` weights its classes."""
        settings = model.get_params(deep=False)
        return [
            name
            for name, default in self.class_weight_defaults.items()
            if settings.get(name) is not None
            and not np.array_equal(settings[name], default)
        ]

    def clone_unweighted(self, model: Estimator, names: list[str]) -> Estimator:
        """Return a clone of `model` without the class weight parameters `names`."""
        return clone(model).set_params(**dict.fromkeys(names))

    def prepare_fit(
        self, model: Estimator, params: Params, intercept: Floats, classes: np.ndarray
    ) -> Params:
        """Configure an unfitted model; return the fit parameters to add or replace."""
        return {}

    def supports_validation_weights(self, model: Estimator, params: Params) -> bool:
        """Return whether every metric of a validation set is known to use weights."""
        return False

    def format_validation_weights(
        self, model: Estimator, params: Params, weights: list[Floats | None]
    ) -> Params:
        """Return the fit parameters that weight each validation set in `params`."""
        raise NotImplementedError

    def prepare_weighted_rows(self, model: Estimator, X: Data) -> Data:
        """Return the features for a fit with inverse-probability weights."""
        return X

    def store_intercept(self, model: Estimator, intercept: Floats) -> None:
        """Make the fitted model predict with the intercept that its offset included."""
        self.shift_log_odds(model, intercept)

    def shift_log_odds(self, model: Estimator, shift: Floats) -> None:
        """Add a constant to the fitted model's log-odds, if the library allows."""


def get_libraries(model: Estimator) -> set[str]:
    """Return the top-level packages that define the class of `model` and its bases."""
    return {base.__module__.partition(".")[0] for base in type(model).__mro__}


def to_offset(logits: Floats) -> Floats:
    """Return one logit per class in the shape of one row's offset."""
    return np.asarray(logits[1] - logits[0]) if len(logits) == 2 else logits


def add_intercept(margins: Floats | None, intercept: Floats, row_count: int) -> Floats:
    """Return `margins` plus `intercept` for each row; None stands for zeros."""
    shape = (row_count, *intercept.shape)
    return intercept + (np.zeros(shape) if margins is None else margins.reshape(shape))
