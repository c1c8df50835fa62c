"""Read a fitted model's output, with its columns in the order of `classes`."""

import numpy as np
from scipy.special import expit
from sklearn.frozen import FrozenEstimator

from imbsample._data import read_labels
from imbsample._utils import (
    Data,
    Estimator,
    Floats,
    Integers,
    convert_input_errors,
    get_final_step,
    get_steps,
)
from imbsample.adapters import CodedClassifier

# The score of a class that was absent in training: below any real score.
_UNSEEN_CLASS_SCORES = {
    "predict_proba": 0.0,
    "predict_log_proba": -np.inf,
    "decision_function": -1e6,
}
PROBABILITY_TOLERANCE = 1e-5  # for rounding in float32


def read_scores(model: Estimator, method: str, X: Data, classes: np.ndarray) -> Floats:
    """Return the output of `method`, of shape (n_rows, n_classes) like `classes`.

    As in scikit-learn, a decision between two classes has shape (n_rows,), and is
    above 0 for `classes[1]`.
    """
    columns = _get_class_columns(model, classes)
    if method == "decision_function":
        check_not_one_vs_one(model, len(columns))
    with convert_input_errors(model):
        output = np.asarray(getattr(model, method)(X))
    if method == "predict_proba":
        output = _check_probabilities(model, output)
    if output.ndim == 1 or (output.shape[1] == 1 and len(columns) == 2):
        margin = output.ravel()
        if len(classes) == 2:
            return margin if columns[-1] == 1 else -margin
        output = np.c_[-margin, margin] / 2
    if output.shape[1] != len(columns):
        raise ValueError(
            f"{method} returned {output.shape[1]} columns for {len(columns)} classes; "
            'expected one per class. For SVC, set decision_function_shape="ovr".'
        )
    if np.array_equal(columns, np.arange(len(classes))):
        return output
    ordered = np.full((len(output), len(classes)), _UNSEEN_CLASS_SCORES[method])
    ordered[:, columns] = output
    return ordered


def read_margins(model: Estimator, X: Data, classes: np.ndarray) -> Floats:
    """Return `decision_function` as (n_classes, n_rows), for two classes too."""
    margin = read_scores(model, "decision_function", X, classes).astype(np.float64).T
    return np.array([-margin, margin]) / 2 if margin.ndim == 1 else margin


def predict_codes(model: Estimator, X: Data, classes: np.ndarray) -> Integers:
    """Return the index in `classes` of each predicted label."""
    with convert_input_errors(model):
        predicted = np.ravel(model.predict(X))
    model_classes = np.asarray(getattr(model, "classes_", classes))
    return _get_class_columns(model, classes)[
        get_label_indices(predicted, model_classes)
    ]


def get_label_indices(y: np.ndarray, classes: np.ndarray) -> Integers:
    """Return the index in `classes`, sorted or not, of each label in `y`."""
    labels = read_labels(y)
    return _find_indices(labels.classes.tolist(), classes.tolist())[labels.codes]


def is_linear(model: Estimator, class_count: int) -> bool:
    """Return whether the fitted model's decision values come from its `coef_`."""
    final = get_final_step(model)
    has_pairs = class_count > 2 and hasattr(final, "decision_function_shape")
    return (
        all(
            hasattr(final, name)
            for name in ("coef_", "intercept_", "decision_function")
        )
        and len(getattr(final, "classes_", ())) == class_count
        and not has_pairs
    )


def check_not_one_vs_one(model: Estimator, n_classes: int) -> None:
    """Reject one-vs-one scores, whose shape is ambiguous for three classes."""
    while n_classes > 2 and model is not None:
        if getattr(model, "decision_function_shape", None) == "ovo":
            raise ValueError(
                'decision_function_shape must be "ovr"; got "ovo", which scores pairs '
                "of classes."
            )
        model = _get_delegate(model)


def orient_margin(margin: Floats, code: int) -> Floats:
    """Return decision values, given a margin that predicts `code` where >= 0."""
    # A decision of exactly 0 would always mean the first class.
    margin = np.where(margin == 0, np.finfo(float).tiny, margin)
    return margin if code == 1 else -margin


def _check_probabilities(model: Estimator, output: Floats) -> Floats:
    """Return the output of `predict_proba` as probabilities, or raise a ValueError."""
    source = model
    while (
        get_steps(source)
        or isinstance(source, FrozenEstimator | CodedClassifier)
        or "best_estimator_" in getattr(source, "__dict__", ())
    ):
        source = _get_delegate(source)
    objective = getattr(source, "objective", None)
    if objective == "binary:logitraw" and output.shape[1] == 2:
        return expit(np.c_[-output[:, 1], output[:, 1]])  # XGBoost returned the margin
    low, high = output.min(initial=1), output.max(initial=0)
    if output.ndim != 2 or max(-low, high - 1) > PROBABILITY_TOLERANCE:
        raise ValueError(
            f"{type(source).__name__}.predict_proba must return one probability in "
            f"[0, 1] per class; got shape {output.shape} with values from {low:.3g} to "
            f"{high:.3g}. Use an objective that returns probabilities, not margins."
        )
    return output


def _get_delegate(model: Estimator) -> Estimator | None:
    """Return the sub-estimator to which `model` delegates its decision values."""
    if steps := get_steps(model):
        return steps[-1][1]
    if isinstance(model, FrozenEstimator):
        return model.estimator
    names = ("best_estimator_", "final_estimator_", "estimator_")
    return next((vars(model)[name] for name in names if name in vars(model)), None)


def _get_class_columns(model: Estimator, classes: np.ndarray) -> Integers:
    """Return the index in `classes` of each of the model's own classes."""
    expected = classes.tolist()
    actual = np.asarray(getattr(model, "classes_", classes)).tolist()
    if actual == expected or (
        set(actual) != set(expected)
        and actual == list(range(len(expected)))  # fitted on codes
    ):
        return np.arange(len(expected))
    return _find_indices(actual, expected)


def _find_indices(labels: list, classes: list) -> Integers:
    # CatBoost returns some labels as strings.
    indices = {str(label): i for i, label in enumerate(classes)}
    indices |= {label: i for i, label in enumerate(classes)}
    found = [indices.get(label, indices.get(str(label))) for label in labels]
    if None in found:
        raise ValueError(
            f"An estimator or sampler must return labels of y, {classes}; got {labels}."
        )
    return np.array(found, dtype=np.intp)
