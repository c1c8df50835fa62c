"""Combine the outputs of an ensemble's members."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from joblib import effective_n_jobs
from scipy.special import softmax
from sklearn.utils.parallel import Parallel

from imbsample._calibration import compute_log_proba
from imbsample._data import count_rows
from imbsample._fitting import (
    ModelInputs,
    copy_if_in_place,
    is_linear,
    predict_codes,
    read_margins,
    read_scores,
)
from imbsample._utils import Data, Estimator, Floats, delay_in_context

MIN_PARALLEL_ROWS = 1000  # fewer are predicted faster than threads start


class Vote(NamedTuple):
    """The members' mean vote, as a classifier."""

    models: list[Estimator]
    classes_: np.ndarray
    method: str  # what is averaged: "hard" predictions, "soft" ones or "logits"
    n_jobs: int | None

    def predict_proba(self, X: Data) -> Floats:
        """Return each class's fraction of the vote, as (n_rows, n_classes)."""
        votes = (self._compute_vote(model, X) for model in self.models)
        if effective_n_jobs(self.n_jobs) > 1 and count_rows(X) > MIN_PARALLEL_ROWS:
            parallel = Parallel(self.n_jobs, prefer="threads", return_as="generator")
            compute_vote = delay_in_context(self._compute_vote)
            votes = parallel(compute_vote(model, X) for model in self.models)
        mean = reduce(np.add, votes) / len(self.models)
        return softmax(mean, axis=1) if self.method == "logits" else mean

    def _compute_vote(self, model: Estimator, X: Data) -> Floats:
        X, classes = copy_if_in_place(X, model), self.classes_
        has_proba = hasattr(model, "predict_proba")
        if self.method == "logits":
            if has_proba and not is_linear(model, len(classes)):
                return compute_log_proba(model, ModelInputs(X), classes)[0].T
            return read_margins(model, X, classes).T
        if self.method == "soft" and has_proba:
            return read_scores(model, "predict_proba", X, classes).astype(float)
        if self.method == "soft" and hasattr(model, "decision_function"):
            return softmax(read_margins(model, X, classes), axis=0).T
        return np.eye(len(classes))[predict_codes(model, X, classes)]
