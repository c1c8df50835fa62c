"""One split, sampled on both sides, on which any number of models can be scored."""

from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics

from imbsample._classifiers import TwoStageClassifier
from imbsample._data import Labels, take_rows
from imbsample._fitting import (
    FitInputs,
    ModelInputs,
    Params,
    Preprocessor,
    Split,
    get_label_indices,
    take_params,
)
from imbsample._model_selection.cv_results import FoldResult
from imbsample._model_selection.folds import FitCost, FittedCandidate
from imbsample._model_selection.scoring import FoldScorer, MetricSet
from imbsample._model_selection.training_fold import TrainingFold
from imbsample._offsets import sample_validation_rows
from imbsample._scoring import MetricForm
from imbsample._utils import Data, Floats, Integers, Sampler

# Smooth functions of weighted sums over rows or pairs, which a sample can estimate.
ESTIMABLE_METRICS = (
    metrics.accuracy_score,
    metrics.average_precision_score,
    metrics.balanced_accuracy_score,
    metrics.brier_score_loss,
    metrics.cohen_kappa_score,
    metrics.f1_score,
    metrics.fbeta_score,
    metrics.jaccard_score,
    metrics.log_loss,
    metrics.matthews_corrcoef,
    metrics.precision_score,
    metrics.recall_score,
    metrics.roc_auc_score,
)


def is_estimable(scoring: MetricSet) -> bool:
    """Return whether every metric is known to keep its meaning on a weighted sample.

    That a function takes weights proves nothing: precision among the top 100 rows can.
    """
    return all(
        metric.form is MetricForm.BUILTIN
        # `make_scorer` has no public accessor. Without this one, all rows are scored.
        or getattr(metric.function, "_score_func", None) in ESTIMABLE_METRICS
        for metric in scoring.metrics.values()
    )


class ValidationRows(NamedTuple):
    """The rows on which a fold's models are scored."""

    rows: Integers  # indices into the whole data
    inputs: ModelInputs  # after the fold's transformers
    X_test: Data  # the caller's own columns; None if the rows are a sample
    test_codes: Integers
    test_weights: Floats | None
    score_params: Params

    @classmethod
    def from_rows(
        cls, data: FitInputs, rows: Integers, preprocessor: Preprocessor
    ) -> ValidationRows:
        """Return all of `rows`, transformed."""
        weights, offset = (
            None if values is None else values[rows]
            for values in (data.sample_weight, data.offset)
        )
        X = take_rows(data.X, rows)
        inputs = preprocessor.transform(X, for_sampler=True)._replace(offset=offset)
        return cls(rows, inputs, X, data.labels.codes[rows], weights, {})

    def draw_sample(
        self, sampler: Sampler, labels: Labels, seed: int
    ) -> ValidationRows:
        """Return a weighted sample of these rows, or all if that saves little."""
        (X, sampler_X, _), codes = self.inputs, self.test_codes
        # The training rows may lack a class, whose rows are then all kept.
        own = {name: code for code, name in enumerate(sampler.report_.before)}
        own_codes = np.array([own.get(name, -1) for name in labels.classes.tolist()])
        rng = np.random.default_rng([seed, *self.rows[:4].tolist()])
        drawn = sample_validation_rows(
            sampler, sampler_X, own_codes[codes], self.test_weights, rng
        )
        if drawn is None:
            return self
        rows, weights = drawn
        kept = take_rows(X, rows)
        inputs = ModelInputs(
            kept, kept if sampler_X is X else take_rows(sampler_X, rows)
        )
        return ValidationRows(self.rows[rows], inputs, None, codes[rows], weights, {})

    def compute_scores(
        self, model: TwoStageClassifier, scoring: MetricSet
    ) -> dict[str, float]:
        """Return every metric of a fitted `model`, from one prediction."""
        classes = scoring.metric_classes.classes
        proba = np.zeros((len(self.rows), len(classes)))
        columns = get_label_indices(model.classes_, classes)
        proba[:, columns] = model._predict_calibrated(self.inputs)
        outputs = {"predict_proba": proba, "predict": proba.argmax(axis=1)}
        fitted = FittedCandidate(model, [], None, classes, FitCost(0, 0), outputs)
        return FoldScorer(scoring, self, fitted).compute_scores(None)


class SampledFold(NamedTuple):
    """The training sample and the validation rows of one split."""

    training: TrainingFold
    validation: ValidationRows

    @classmethod
    def from_split(
        cls,
        model: TwoStageClassifier,
        data: FitInputs,
        split: Split,
        keep_all_rows: bool,
        is_exact: bool = False,
    ) -> SampledFold:
        """Fit the transformers and the sampler of `model` on the training rows alone.

        Calibration on held-out rows requires `keep_all_rows`. With `is_exact`, the
        validation rows are not sampled.
        """
        training = TrainingFold.from_rows(model, data, split[0]).draw_sample(model)
        if not keep_all_rows:
            training = training.compact()
        validation = ValidationRows.from_rows(data, split[1], training.preprocessor)
        sampler, seed = training.sample.sample.sampler, training.sample.seed
        # The pilot cannot tell which rows the caller's offset ranks high.
        if not (is_exact or sampler is None or data.offset is not None):
            validation = validation.draw_sample(sampler, data.labels, seed)
        return cls(training, validation)

    def use_all_validation_rows(self, data: FitInputs, test: Integers) -> SampledFold:
        """Return this fold with all the validation rows `test`."""
        rows = ValidationRows.from_rows(data, test, self.training.preprocessor)
        return self._replace(validation=rows)

    def replace_params(self, data: FitInputs) -> SampledFold:
        """Return this fold with the fit and score parameters of the whole `data`."""
        row_count = int(data.labels.counts.sum())
        params = take_params(data.score_params, row_count, self.validation.rows)
        return SampledFold(
            self.training.replace_params(data.fit_params, row_count),
            self.validation._replace(score_params=params),
        )

    def evaluate(self, model: TwoStageClassifier, scoring: MetricSet) -> FoldResult:
        """Fit a copy of `model` on the training sample, and score it."""
        start = perf_counter()
        model = self.training.fit(model)
        fit_time = perf_counter() - start
        scores = self.validation.compute_scores(model, scoring)
        return FoldResult(scores, fit_time, perf_counter() - start - fit_time)

    def to_state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return plain values and public classes, for a pickle."""
        inputs = self.validation.inputs._asdict()
        return self.training.to_state(), self.validation._asdict() | {"inputs": inputs}

    @classmethod
    def from_state(cls, state: tuple[dict[str, Any], dict[str, Any]]) -> SampledFold:
        """Invert `to_state`."""
        training, validation = state
        validation = validation | {"inputs": ModelInputs(**validation["inputs"])}
        return cls(TrainingFold.from_state(training), ValidationRows(**validation))
