"""The training side of one split, preprocessed and sampled once for many models."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from imbsample._classifiers import (
    FoldSample,
    StageCaches,
    TwoStageClassifier,
    keep_all_rows,
)
from imbsample._data import Labels
from imbsample._fitting import (
    FitInputs,
    Params,
    Preprocessed,
    Preprocessor,
    SplitPipeline,
    take_params,
)
from imbsample._utils import Data, Integers


@dataclass(frozen=True)
class TrainingFold:
    """Training rows after a pipeline's transformers, and their sample.

    Each `model` that is passed to a method must have the same transformers.
    """

    preprocessor: Preprocessor
    is_split: bool  # False if the transformers stay inside the classifier
    data: FitInputs  # transformed; its `fit_params` have the caller's own names
    X: Data  # the same rows, untransformed; None after `compact`
    rows: Integers  # their indices in the whole data
    sample: FoldSample

    @classmethod
    def from_rows(
        cls, model: TwoStageClassifier, data: FitInputs, rows: Integers
    ) -> TrainingFold:
        """Fit the transformers of `model` on `rows`, which are not yet sampled."""
        model, original = copy(model), data.take_rows(rows).drop_zero_weight_classes()
        model.classes_, params = original.labels.classes, dict(original.fit_params)
        pipeline, preprocessor, train, _ = model._preprocess(original)
        is_split = pipeline.classifier is not pipeline.estimator
        train = train._replace(fit_params=params, score_params={})
        return cls(preprocessor, is_split, train, original.X, rows, keep_all_rows(0))

    @property
    def sample_size(self) -> int:
        """The number of rows that a model is fitted on."""
        rows = self.sample.sample.rows
        return self.data.drop_zero_weights().n_rows if rows is None else len(rows)

    def draw_sample(
        self, model: TwoStageClassifier, caches: StageCaches | None = None
    ) -> TrainingFold:
        """Return this fold with the sample that the sampler of `model` draws."""
        model, prepared = self._prepare(model)
        return replace(self, sample=model._sample_fold(prepared, caches))

    def compact(self) -> TrainingFold:
        """Drop the rows that only a calibration on held-out rows would read."""
        if self.sample.sample.rows is None:
            return self
        kept, sample = self.sample.compact(self.data)
        data = self.data._replace(sampler_X=None).take_rows(kept)
        return replace(self, data=data, X=None, rows=self.rows[kept], sample=sample)

    def replace_params(self, params: Params, row_count: int) -> TrainingFold:
        """Return this fold with other fit parameters, given for `row_count` rows."""
        params = take_params(params, row_count, self.rows)
        sample = replace(self.sample, validation_draws=[])
        return replace(self, data=self.data._replace(fit_params=params), sample=sample)

    def fit(self, model: TwoStageClassifier) -> TwoStageClassifier:
        """Return a copy of `model`, fitted on the sample."""
        model, prepared = self._prepare(model)
        model._fit_on_sample(prepared, self.sample)
        return model

    def _prepare(
        self, model: TwoStageClassifier
    ) -> tuple[TwoStageClassifier, Preprocessed]:
        """Return a copy of `model` as its own `_preprocess` would leave it."""
        model, estimator = copy(model), model.estimator
        pipeline = SplitPipeline(estimator, [], "classifier", estimator)
        if self.is_split:
            pipeline = SplitPipeline.split(estimator)
        params = dict(self.data.fit_params)
        original = self.data._replace(X=self.X, fit_params=params)
        model.classes_ = original.labels.classes
        model._check_sampler()
        model._forward_groups(original)
        model._preprocessor = self.preprocessor.to_state()
        params = pipeline.get_classifier_params(self.preprocessor.steps, params)
        data = self.data._replace(fit_params=params)
        return model, Preprocessed(pipeline, self.preprocessor, data, original)

    def to_state(self) -> dict[str, Any]:
        """Return the fields as plain values and public classes, for a pickle."""
        return vars(self) | {
            "preprocessor": self.preprocessor.to_state(),
            "data": store_inputs(self.data),
            "sample": self.sample.to_state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> TrainingFold:
        """Invert `to_state`."""
        fields: dict[str, Any] = {
            "preprocessor": Preprocessor.from_state(state["preprocessor"]),
            "data": load_inputs(state["data"]),
            "sample": FoldSample.from_state(state["sample"]),
        }
        return cls(**state | fields)


def store_inputs(data: FitInputs) -> dict[str, Any]:
    """Return `data` as plain values, without its fit parameters."""
    return data._asdict() | {"labels": tuple(data.labels), "fit_params": {}}


def load_inputs(state: dict[str, Any]) -> FitInputs:
    """Invert `store_inputs`."""
    return FitInputs(**state)._replace(labels=Labels(*state["labels"]))
