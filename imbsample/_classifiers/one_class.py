"""A novelty detector that acts as a binary classifier."""

import numpy as np
from sklearn.base import is_outlier_detector
from sklearn.ensemble import IsolationForest
from sklearn.utils import Tags

from imbsample._classifiers.base import MetaClassifier
from imbsample._fitting import (
    FitInputs,
    check_not_precomputed,
    fit_clone,
    get_positive_code,
    orient_margin,
)
from imbsample._utils import (
    Data,
    Estimator,
    Floats,
    Label,
    RandomState,
    clone_with_seed,
    draw_seed,
)


class OneClassClassifier(MetaClassifier):
    """Learn what one class looks like, and give all other rows the other label.

    Parameters
    ----------
    detector : novelty detector, default=None
        An estimator, or a pipeline, whose `decision_function` is negative for
        outliers. The default is an `IsolationForest`.
    learn_label : label, default=None
        The class to learn; by default the majority class. `y` must hold two classes,
        and one row of the other is enough.
    random_state : int or RandomState, default=None
        Seeds the detector, wherever it has no seed of its own.

    Attributes
    ----------
    estimator_ : novelty detector
        The detector, fitted on the rows of `learn_label_`.
    learn_label_ : label
        The class that was learned.
    classes_ : ndarray of shape (2,)
        The labels, sorted.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had text column names.

    Examples
    --------
    >>> import numpy as np
    >>> from imbsample import OneClassClassifier
    >>> X = np.r_[np.random.default_rng(0).normal(size=(99, 2)), [[6, 6]]]
    >>> y = ["ok"] * 99 + ["fault"]
    >>> model = OneClassClassifier(random_state=0).fit(X, y)
    >>> model.predict([[0, 0], [-7, 7]]).tolist()
    ['ok', 'fault']
    """

    def __init__(
        self,
        detector: Estimator = None,
        *,
        learn_label: Label = None,
        random_state: RandomState = None,
    ) -> None:
        self.detector = detector
        self.learn_label = learn_label
        self.random_state = random_state

    def _get_estimator(self) -> Estimator:
        return IsolationForest() if self.detector is None else self.detector

    def _make_default_estimators(self) -> dict[str, Estimator]:
        return {"detector": IsolationForest()}

    def _fit(self, data: FitInputs) -> None:
        detector = self._make_detector()
        labels = data.labels
        if len(labels.classes) > 2:
            raise ValueError(
                f"Only binary classification is supported; y has {len(labels.classes)} "
                "classes. Merge all but the one to learn into a single label."
            )
        self._learned_code = 1 - labels.minority
        if self.learn_label is not None:
            self._learned_code = get_positive_code(
                labels, self.learn_label, "learn_label"
            )
        inliers = data.take_rows(np.flatnonzero(labels.codes == self._learned_code))
        weights = inliers.sample_weight
        if weights is not None and not weights.any():
            raise ValueError(
                "Every row of the class to learn has weight zero. Set sample_weight."
            )
        self.estimator_ = fit_clone(
            detector, inliers.X, None, weights, inliers.fit_params
        )
        self.learn_label_ = labels.classes.tolist()[self._learned_code]

    def _make_detector(self) -> Estimator:
        detector = self._get_estimator()
        if not (
            is_outlier_detector(detector) and hasattr(detector, "decision_function")
        ):
            raise ValueError(
                f"{type(detector).__name__} cannot score new rows as outliers. Use a "
                "novelty detector, such as IsolationForest, OneClassSVM or "
                "LocalOutlierFactor(novelty=True)."
            )
        check_not_precomputed(detector)
        return clone_with_seed(detector, draw_seed(self.random_state))

    def decision_function(self, X: Data) -> Floats:
        """Return the detector's scores, signed so that above 0 is `classes_[1]`."""
        self._check_predict_input(X, "estimator_")
        normality = np.asarray(self.estimator_.decision_function(X), dtype=float)
        return orient_margin(normality, self._learned_code)

    def predict(self, X: Data) -> np.ndarray:
        """Return `learn_label_` for inliers, and the other label for outliers."""
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(np.intp)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.poor_score = True
        return tags
