"""The checked arguments of a fit, and fitting a clone on them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils import check_consistent_length

from imbsample._data import Labels, check_in_memory, check_weights, take_rows
from imbsample._fitting.pipelines import (
    SplitPipeline,
    copy_if_in_place,
    find_validation_keys,
)
from imbsample._fitting.routing import (
    Params,
    RoutedParams,
    get_requested_params,
    take_params,
)
from imbsample._fitting.targets import add_label_adapters, remove_label_adapter
from imbsample._fitting.weights import is_routing_enabled, prepare_for_weights
from imbsample._utils import (
    Data,
    Estimator,
    Floats,
    Integers,
    clone_with_seed,
    convert_input_errors,
    get_steps,
)

# scikit-learn sorts fixed-width text faster than objects; long text would waste memory.
_MAX_FIXED_WIDTH = 16


class ModelInputs(NamedTuple):
    """The arguments of one prediction."""

    X: Data
    sampler_X: Data = None  # the same rows as the pilot reads them, if it is required
    offset: Floats | None = None


class FitInputs(NamedTuple):
    """The checked arguments of one call to `fit`."""

    X: Data  # the caller's own container, unless it could not be indexed
    labels: Labels
    sample_weight: Floats | None
    fit_params: Params
    split_params: Params
    sampler_params: Params
    score_params: Params
    sampler_X: Data = None  # what a sampler reads, if that is not `X`
    offset: Floats | None = None  # the caller's own
    design_weights: Floats | None = (
        None  # the rows of a lazy table that each stands for
    )

    @classmethod
    def from_routed(cls, X: Data, labels: Labels, routed: RoutedParams) -> FitInputs:
        """Validate the weights and the groups, and combine all arguments."""
        for value in (routed.sample_weight, *routed.splitter.values()):
            check_in_memory(value)
        check_consistent_length(labels.codes, routed.splitter.get("groups"))
        weights = check_weights(routed.sample_weight, len(labels.codes))
        return cls(X, labels, weights, *routed[1:])

    @property
    def y(self) -> np.ndarray:
        """The caller's labels, as an array."""
        classes = self.labels.classes
        if all(type(name) is str and len(name) <= _MAX_FIXED_WIDTH for name in classes):
            classes = classes.astype(str)
        return classes[self.labels.codes]

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.labels.codes)

    @property
    def class_totals(self) -> np.ndarray:
        """The total weight of each class."""
        if (weights := self.population_weights) is None:
            return self.labels.counts
        return np.bincount(self.labels.codes, weights, len(self.labels.classes))

    @property
    def population_weights(self) -> Floats | None:
        """The product of the row weights and the design weights, if there are any."""
        own, design = self.sample_weight, self.design_weights
        return own if design is None else design if own is None else own * design

    @property
    def population_size(self) -> float:
        """The number of rows that these rows represent."""
        design = self.design_weights
        return self.n_rows if design is None else float(design.sum())

    def take_rows(self, rows: Integers, X: Data = None) -> FitInputs:
        """Return the arguments for some rows. Pass their `X` if already selected."""
        weights = self.sample_weight
        return FitInputs(
            take_rows(self.X, rows) if X is None else X,
            replace_codes(self.labels, self.labels.codes[rows]),
            None if weights is None else weights[rows],
            take_params(self.fit_params, self.n_rows, rows),
            take_params(self.split_params, self.n_rows, rows),
            take_params(self.sampler_params, self.n_rows, rows),
            take_params(self.score_params, self.n_rows, rows),
            None if self.sampler_X is None else take_rows(self.sampler_X, rows),
            None if self.offset is None else self.offset[rows],
            None if self.design_weights is None else self.design_weights[rows],
        )

    def get_sampler_input(self) -> Data:
        """Return the rows as a sampler reads them."""
        return self.X if self.sampler_X is None else self.sampler_X

    def take_model_inputs(self, rows: Integers) -> ModelInputs:
        """Return the arguments that predict some rows."""
        part = self._replace(fit_params={}, split_params={}).take_rows(rows)
        return ModelInputs(part.X, part.get_sampler_input(), part.offset)

    def drop_zero_weights(self) -> FitInputs:
        """Return the arguments for the rows whose weight is above zero."""
        if self.sample_weight is None or self.sample_weight.all():
            return self
        return self.take_rows(np.flatnonzero(self.sample_weight))

    def drop_zero_weight_classes(self) -> FitInputs:
        """Return the arguments without the classes whose total weight is zero.

        Their rows stay, so that row indices remain valid. They are relabelled as the
        largest class, which leaves the minority class the same.
        """
        has_weight, labels = self.class_totals > 0, self.labels
        if not 2 <= has_weight.sum() < len(has_weight):
            return self
        largest = labels.counts[has_weight].argmax()
        codes = np.where(has_weight, has_weight.cumsum() - 1, largest)[labels.codes]
        return self._replace(
            labels=Labels(labels.classes[has_weight], codes, np.bincount(codes))
        )

    def get_scorer_params(self, scorer: Any, rows: Integers) -> Params:
        """Return the metadata that `scorer` requested, and any weights, at `rows`."""
        requested = get_requested_params(scorer, "score", self.score_params)
        params = take_params(requested, self.n_rows, rows)
        if self.sample_weight is not None:
            params["sample_weight"] = self.sample_weight[rows]
        return params

    def preprocess(
        self, pipeline: SplitPipeline, select_params: bool = True
    ) -> tuple[list[Estimator], FitInputs]:
        """Fit the transformers; return them, and the arguments for the classifier.

        With routing and no `select_params`, all fit parameters keep the caller's names.
        """
        if pipeline.classifier is pipeline.estimator:
            return [], self
        X, params, steps = self.X, self.fit_params, []
        if pipeline.steps:
            y = self.y
            model = add_label_adapters(clone(pipeline.make_preprocessor()), y)
            weights = self.sample_weight if is_routing_enabled() else None
            offered = {} if weights is None else {"sample_weight": weights}
            own = pipeline.get_preprocessor_params(params | offered)
            with convert_input_errors(model):
                X = model.fit_transform(copy_if_in_place(X, model), y, **own)
            steps = [step for _, step in model.steps[:-1]]
        params = pipeline.get_classifier_params(steps, params, select_params)
        return steps, self._replace(X=X, fit_params=params)

    def fit(self, estimator: Estimator, seed: int | None = None) -> Estimator:
        """Return a clone of `estimator`, fitted on these rows.

        Read its output with `read_scores` and `predict_codes`: it may lack a class, or
        identify classes by index. A `seed` replaces every seed in it.
        """
        if get_steps(estimator) and find_validation_keys(estimator, self.fit_params):
            # `Pipeline.fit` would pass the validation rows on untransformed.
            if seed is not None:
                estimator = clone_with_seed(estimator, seed, True)
            if (pipeline := SplitPipeline.split(estimator)).steps:
                steps, data = self.preprocess(pipeline)
                return pipeline.join(steps, data.fit(pipeline.classifier))
        X, weights = copy_if_in_place(self.X, estimator), self.sample_weight
        model = fit_clone(estimator, X, self.y, weights, self.fit_params, seed)
        has_all_classes = self.labels.counts.all()
        return remove_label_adapter(model, estimator) if has_all_classes else model


def replace_codes(labels: Labels, codes: Integers) -> Labels:
    """Return `labels` with other `codes`; a class may then have no rows."""
    counts = np.bincount(codes, minlength=len(labels.classes))
    return Labels(labels.classes, codes, counts)


def fit_clone(
    estimator: Estimator,
    X: Data,
    y: np.ndarray | None,
    sample_weight: Floats | None = None,
    params: Mapping[str, Any] | None = None,
    seed: int | None = None,
) -> Estimator:
    """Fit a clone of `estimator`. Raise if weights cannot reach its final step."""
    model = clone(estimator) if seed is None else clone_with_seed(estimator, seed, True)
    params = dict(params or {})
    # With nothing to route, estimators that do not support routing work too.
    is_routed = is_routing_enabled() and bool(params)
    if sample_weight is not None:
        name, is_routed = prepare_for_weights(model, bool(params))
        params[name] = sample_weight
    if y is not None:
        model = add_label_adapters(model, y)
    with config_context(enable_metadata_routing=is_routed), convert_input_errors(model):
        model.fit(X, y, **params)
    return model
