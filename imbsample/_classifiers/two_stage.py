"""Sample by a pilot, fit the user's model on the sample, and correct for it."""

from typing import Any

from imbsample._calibration import Calibrator, FittedModel, make_preprocessed_splits
from imbsample._classifiers.base import CalibratedImportancesMixin
from imbsample._classifiers.corrected import (
    CorrectedClassifier,
    make_fitted_model,
    make_offset_error,
)
from imbsample._classifiers.fit_cost import get_thread_setting, is_sampling_slower
from imbsample._classifiers.fold_sample import (
    AllRowsRequiredError,
    FoldSample,
    Sample,
    StageCaches,
    keep_all_rows,
    sample_fold,
)
from imbsample._fitting import FitInputs, Preprocessed, Preprocessor, is_linear
from imbsample._offsets import (
    PopulationSample,
    fit_corrected,
    fit_extra_pilots,
    fit_intercept_shifts,
    get_library_adapter,
    list_corrections,
    remove_class_weights,
    sample_validation_sets,
    to_offset,
    weight_validation_sets,
)
from imbsample._sampler import DiversifiedUnderSampler
from imbsample._utils import (
    Estimator,
    Integers,
    NotApplicableError,
    RandomState,
    Sampler,
    draw_seed,
)

STACKING_ROWS = 5000  # per class, on which the slopes are fitted; scoring may be slow


class TwoStageClassifier(CalibratedImportancesMixin, CorrectedClassifier):
    """Fit a classifier on an informative sample, with the quality of all rows.

    A small pilot model finds the majority rows that resemble minority rows, and the
    sampler keeps mostly those. The model is then corrected for each row's inclusion
    probability, so that its probabilities are calibrated.

    The transformers of a pipeline are fitted on all rows, and the sampler reads only
    their output.

    The model's class weighting (`class_weight`, `scale_pos_weight` and the like) is
    removed from its clone, because the sampling replaces it.

    Parameters
    ----------
    estimator : classifier
        It needs `predict_proba` or `decision_function`.
    sampler : DiversifiedUnderSampler, default=None
        Here its "auto" settings mean `pilot="boosted"`, `tilt=1`, the model's thread
        count, and `sampling_strategy="adaptive"` ("ample" for stacking): 4 majority
        rows per minority row, or 2,000 to 15,000 if that is more. Data below that size
        is fitted whole. If `sampler`, `correction` and `max_rows` have their defaults,
        so is data on which sampling would not shorten a booster's fit.
    correction : {"auto", "offset", "weights", "stacking"}, default="auto"
        - "offset": fit with the log inclusion probabilities as an offset. "auto" uses
          it for LightGBM, XGBoost, CatBoost and any model whose `fit` takes `offset`.
        - "weights": fit with inverse-probability weights. "auto" uses them for linear
          models, `HistGradientBoostingClassifier` and other booster configurations.
        - "stacking": fit with neither, and combine the model's scores, the offset and
          the pilot's log-odds on held-out rows. The pilot is then part of the
          predictor. "auto" uses it for all other models.

        "auto" moves on to the next of these if the mean probability after the fit is
        far from the class prior.
    max_rows : int, default=None
        Fit on just this many rows, if there are so many. With a `sampling_strategy`
        other than "auto", it is an upper bound.
    cv : "auto", int, splitter or iterable of splits, default="auto"
        The held-out rows for stacking, or for a model with no `predict_proba`. "auto"
        fits on as few of 3 folds as hold 100 minority rows. Pass a splitter for rows in
        time order. Otherwise the model is fitted once.
    random_state : int, RandomState or None, default=None
        Seeds the folds, and a sampler that has no seed of its own.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone.
    sampler_ : DiversifiedUnderSampler
        The fitted sampler, without `labels_`. Its input was the rows with any weight.
        It is None if the data was fitted whole.
    correction_ : {"offset", "weights", "stacking"}
        The correction that was used. It has no effect on data that was fitted whole.
    coef_, intercept_, feature_importances_ : ndarray
        Those of the model, if it has them and the pilot is not part of the predictor.
    stands_alone_ : bool
        Whether `estimator_.predict_proba` is this classifier's own.
    n_rows_fit_ : int
        How many rows `estimator_` was fitted on.
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if `X` has text column names.

    References
    ----------
    Fithian and Hastie (2014), "Local case-control sampling". Wang, Zhang and Wang
    (2021), "Nonuniform negative sampling and log odds correction with rare events
    data".

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.svm import SVC
    >>> from imbsample import TwoStageClassifier
    >>> X, y = make_classification(20_000, weights=[0.98], flip_y=0, random_state=0)
    >>> model = TwoStageClassifier(SVC(), random_state=0).fit(X, y)
    >>> model.n_rows_fit_, round(float(model.predict_proba(X)[:, 1].mean()), 2)
    (2400, 0.02)
    """

    def __init__(
        self,
        estimator: Estimator,
        sampler: DiversifiedUnderSampler | None = None,
        *,
        correction: str = "auto",
        max_rows: int | None = None,
        cv: Any = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.sampler = sampler
        self.correction = correction
        self.max_rows = max_rows
        self.cv = cv
        self.random_state = random_state

    def _fit(self, data: FitInputs) -> None:
        prepared = self._preprocess(data)
        model = prepared.pipeline.classifier
        settings = self.sampler, self.max_rows, self.correction
        if settings == (None, None, "auto") and is_sampling_slower(
            model, prepared.data
        ):
            fold = keep_all_rows(draw_seed(self.random_state))
        else:
            fold = self._sample_fold(prepared)
        self._fit_on_sample(prepared, fold)

    def _sample_fold(
        self, prepared: Preprocessed, caches: StageCaches | None = None
    ) -> FoldSample:
        """Do all that does not depend on the classifier's parameters."""
        seed = draw_seed(self.random_state)
        sampler = prepared.adapt_sampler(self._resolve_sampler(prepared, seed))
        return sample_fold(sampler, prepared.data, seed, caches)

    def _resolve_sampler(self, prepared: Preprocessed, seed: int) -> Sampler:
        """Return a clone of the sampler, with its "auto" settings resolved."""
        sampler = self._make_sampler(seed)
        self._configure_for_linear_model(sampler, prepared)
        if not self._configure_for_offsets(sampler):
            raise ValueError(
                "sampler must be a DiversifiedUnderSampler that has offsets, so not "
                f'"natural" and with no boundary_share; got {self.sampler!r}. Use '
                "ResampledClassifier."
            )
        model = prepared.pipeline.classifier
        # A stacked model is slow for each row, and the pilot makes up for a small size.
        first, *_ = list_corrections(self.correction, model, prepared.data)
        self._set_default_size(sampler, "ample" if first == "stacking" else "adaptive")
        if sampler.n_jobs is None:
            sampler.set_params(n_jobs=get_thread_setting(model))
        return sampler

    def _fit_on_sample(self, prepared: Preprocessed, fold: FoldSample) -> None:
        """Fit, correct and calibrate the classifier on a result of `_sample_fold`."""
        estimator, data = remove_class_weights(
            prepared.pipeline.classifier, prepared.data
        )
        sample, seed = fold.sample, fold.seed
        for correction in list_corrections(self.correction, estimator, data):
            sampler = sample.sampler if correction == "stacking" else None
            is_calibrated = sampler is not None or not hasattr(
                estimator, "predict_proba"
            )
            if is_calibrated and fold.is_compact:
                raise AllRowsRequiredError
            inputs = data
            if sampler is None:
                inputs = weight_validation_sets(
                    prepared, data, sample.sampler, seed, fold.validation_draws
                )
            inputs = sample_validation_sets(prepared, inputs, sampler, seed)
            model = _fit_model(correction, estimator, inputs, sample, fold.population)
            if self._match_priors(model, correction, data, fold):
                break
        else:
            raise make_offset_error(estimator)
        self._extra_pilots = fit_extra_pilots(sampler, data, seed)
        self.estimator_, self.correction_ = prepared.assemble(model), correction
        self._sampler, calibrator = sample.sampler, Calibrator()
        self.n_rows_fit_ = (
            data.drop_zero_weights().n_rows if sample.rows is None else len(sample.rows)
        )
        if sampler is not None or not hasattr(model, "predict_proba"):
            final = make_fitted_model(model, correction, sampler, self._extra_pilots)
            if sampler is None and is_linear(model, len(self.classes_)):
                final = final.use_margins()

            def fit_fold(train: Integers) -> FittedModel:
                own = fold.sample_calibration_fold(data, train)
                model = _fit_model(correction, estimator, inputs, own, train=train)
                if sampler is None:
                    return final._replace(model=model)
                pilots = fit_extra_pilots(own.sampler, data, seed, train)
                return make_fitted_model(model, correction, own.sampler, pilots)

            scored = fold.prepare_validation(prepared)
            splits = make_preprocessed_splits(scored, self.cv, seed)
            calibrator = Calibrator.fit(
                final, fit_fold, scored.data, splits, seed, STACKING_ROWS
            )
        self._calibrator = calibrator.to_state()
        self.stands_alone_ = calibrator.slopes is None

    def _match_priors(
        self, model: Estimator, correction: str, data: FitInputs, fold: FoldSample
    ) -> bool:
        """Calibrate a booster's intercept; return False if the correction failed."""
        rows, has_proba = fold.sample.rows, hasattr(model, "predict_proba")
        if rows is None or correction == "stacking" or not has_proba:
            return True
        adapter = get_library_adapter(model)
        is_shifted = correction in adapter.shifted_corrections
        shifts = fit_intercept_shifts(
            model, data, fold.get_population(data), is_shifted
        )
        if shifts is not None and is_shifted:
            # Trees see few of the easy rows, and overestimate their probabilities.
            adapter.shift_log_odds(model, to_offset(shifts))
        return shifts is not None or self.correction == "weights"

    def _make_default_sampler(self) -> DiversifiedUnderSampler:
        # Condensing changes no inclusion probability, and would only cost time.
        return DiversifiedUnderSampler(mixed_sampler="random")

    def _get_fitted_model(self) -> FittedModel:
        model = Preprocessor.from_state(self._preprocessor).get_classifier(
            self.estimator_
        )
        fitted = make_fitted_model(
            model, self.correction_, self._sampler, self._extra_pilots
        )
        slopes = self._calibrator["slopes"]
        return (
            fitted.use_margins() if slopes is not None and len(slopes) == 1 else fitted
        )

    def _get_predictor(self) -> Estimator:
        self._check_model_alone()
        return self.estimator_


def _fit_model(
    correction: str,
    estimator: Estimator,
    data: FitInputs,
    sample: Sample,
    population: PopulationSample | FitInputs | None = None,
    train: Integers | None = None,
) -> Estimator:
    """Fit on `sample`, which was drawn from the rows `train` of `data` (None: all)."""
    offsets = None if sample.sampler is None else sample.sampler.sample_offset_
    if train is not None and correction == "weights":
        population = data.take_rows(train)
    model = fit_corrected(
        correction, estimator, sample.take_from(data), offsets, population or data
    )
    if not (hasattr(model, "predict_proba") or hasattr(model, "decision_function")):
        raise NotApplicableError(
            "estimator must have predict_proba or decision_function; got "
            f"{type(model).__name__}, which gives no scores."
        )
    return model
