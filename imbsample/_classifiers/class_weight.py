"""Class weights for any classifier that takes row weights."""

import numpy as np
from sklearn.base import clone

from imbsample._classifiers.base import DelegatingClassifier
from imbsample._classifiers.class_weight_factors import (
    ClassWeight,
    compute_class_factors,
)
from imbsample._fitting import FitInputs, contains_sampler
from imbsample._utils import Estimator, Floats, check_param, get_steps


class ClassWeightClassifier(DelegatingClassifier):
    """Fit a classifier on the product of class weights and `sample_weight`.

    Parameters
    ----------
    estimator : classifier
        Any classifier whose `fit` takes `sample_weight`, or a pipeline that ends in
        one. If the pipeline holds a sampler, the classes are weighted after it.
    class_weight : "balanced", dict or None, default="balanced"
        `"balanced"` gives every class the same total `sample_weight`, and keeps the
        total of all rows; a negligible class of a few rows gets the minority class's
        factor. A dict maps labels to weights; labels left out get 1.
    power : float, default=1.0
        Exponent of the class weights: 0 is no weighting, 1 is full weighting.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone. XGBoost is fitted on the indices of `classes_`.
    class_weight_ : ndarray of shape (n_classes,)
        The factor applied to the rows of each class.
    feature_importances_, coef_ : ndarray
        Those of `estimator_`, if it has them.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had text column names.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from imbsample import ClassWeightClassifier
    >>> X = [[0], [1], [2], [3], [4], [5], [5], [7]]
    >>> y = ["ok"] * 6 + ["fraud"] * 2
    >>> model = ClassWeightClassifier(GaussianNB()).fit(X, y)
    >>> model.class_weight_.round(2)
    array([2.  , 0.67])
    >>> model.predict([[4.7]]).tolist()
    ['fraud']
    """

    def __init__(
        self,
        estimator: Estimator,
        *,
        class_weight: ClassWeight = "balanced",
        power: float = 1.0,
    ) -> None:
        self.estimator = estimator
        self.class_weight = class_weight
        self.power = power

    def _fit(self, data: FitInputs) -> None:
        check_param("power", self.power, number=(0, np.inf))
        factors = compute_class_factors(
            self.class_weight, data.labels, data.class_totals, self.power
        )
        if get_steps(self.estimator) and contains_sampler(self.estimator):
            self.estimator_ = data.fit(self._wrap_last_step(factors))
            self.class_weight_ = self.estimator_[-1].class_weight_
            return
        by_row = factors[data.labels.codes]
        if data.sample_weight is not None:
            by_row *= data.sample_weight
        self.estimator_ = data._replace(sample_weight=by_row).fit(self.estimator)
        self.class_weight_ = factors

    def _wrap_last_step(self, factors: Floats) -> Estimator:
        """Return the pipeline with the class weighting applied after its sampler."""
        pipeline = clone(self.estimator)
        name, last = pipeline.steps[-1]
        weighted = ClassWeightClassifier(last, power=self.power)
        if self.class_weight != "balanced":
            by_label = dict(zip(self.classes_.tolist(), factors, strict=True))
            weighted.set_params(class_weight=by_label, power=1.0)
        return pipeline.set_params(**{name: weighted})
