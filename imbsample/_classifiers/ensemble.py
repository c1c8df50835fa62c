"""A voting ensemble whose members are fitted on different samples."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.parallel import Parallel
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from imbsample._calibration import (
    CalibrationSplits,
    Calibrator,
    FittedModel,
    make_preprocessed_splits,
)
from imbsample._classifiers.base import CalibratedImportancesMixin
from imbsample._classifiers.corrected import (
    CorrectedClassifier,
    make_fitted_model,
    make_offset_error,
)
from imbsample._classifiers.fold_sample import (
    iter_samples,
    make_fold_sampler,
    resolve_sample_sizes,
    supports_draws,
)
from imbsample._classifiers.vote import Vote
from imbsample._data import Labels, find_negligible_classes, take_rows
from imbsample._fitting import FitInputs, Preprocessed, Preprocessor, resample
from imbsample._offsets import (
    fit_corrected,
    fit_extra_pilots,
    fit_intercept_shifts,
    list_corrections,
    remove_class_weights,
    sample_population,
    sample_validation_sets,
)
from imbsample._sampler import DiversifiedUnderSampler, get_selection_rule
from imbsample._utils import (
    Data,
    Estimator,
    Floats,
    Integers,
    Label,
    RandomState,
    Sampler,
    Vector,
    check_param,
    clone_with_seed,
    delay_in_context,
    draw_seed,
    get_final_step,
)

EXTRA_ROWS = 100  # beyond 1:1, majority rows cost time and add little,
EXTRA_FRACTION = 0.005  # unless they are this small a fraction of the data
CALIBRATION_ROWS = 3000  # per class; every member has to score them
# With fewer minority rows, corrected members overfit them so much that the intercept
# must be calibrated on held-out rows.
SMALL_MINORITY_COUNT = 300


class _Members(NamedTuple):
    models: list[Estimator]
    rows: list[Integers | None]
    mean_row_count: float


class UnderSampledEnsembleClassifier(CalibratedImportancesMixin, CorrectedClassifier):
    """An ensemble whose members see all minority rows and different majority rows.

    One pilot scores the rows, and each member gets a new sample that favours the hard
    ones. The members are corrected for that as in `TwoStageClassifier`, so the
    probabilities are calibrated. They share the transformers of a pipeline, which are
    fitted on all rows.

    Parameters
    ----------
    estimator : classifier, default=None
        The member. Each gets a seed of its own. None is a decision tree with
        `criterion="entropy", min_samples_leaf=3, max_features=0.5`.
    n_estimators : int, default=10
        The number of members.
    sampler : sampler, default=None
        None is a `DiversifiedUnderSampler`. Here its "auto" settings mean
        `pilot="boosted"`, `tilt=1`, and a majority row per minority row, plus 100 or
        0.5% of all rows if that is more, and twice as many at most. A sampler that is
        of another kind, or has its own `fit_resample`, is refitted for each member.
    correction : {"auto", "offset", "weights", "stacking"}, default="auto"
        As in `TwoStageClassifier`. With an offset or weights, the members' log-odds are
        averaged, and prediction needs no pilot. "auto" applies none with hard voting,
        with a sampler that has no offsets, or with one that samples uniformly.
    voting : {"soft", "hard"}, default="soft"
        Average the probabilities, or count the predictions. For members without
        `predict_proba`, "soft" averages the softmax of `decision_function`. "hard"
        uses no offsets, and so leaves the sampler's pilot and tilt as they are.
    max_rows : int, default=None
        The rows of each member, as in `TwoStageClassifier`.
    cv : "auto", int, splitter or iterable of splits, default="auto"
        The held-out rows for the calibration, as in `TwoStageClassifier`. With an
        offset or weights, they are needed only below 300 minority rows. With stacking
        and the default sample, from 1,500 minority rows "auto" fits only one ensemble,
        and holds out 3% to 10% of the rows from it.
    n_jobs : int or None, default=None
        Threads that fit the members, and predict.
    random_state : int, RandomState or None, default=None
        An integer gives the same ensemble for any `n_jobs`.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    estimators_ : list of classifiers
        The members.
    estimators_samples_ : list of ndarray
        The indices of each member's rows; None where the sampler makes new rows.
    sampler_ : DiversifiedUnderSampler or None
        The fitted sampler, if there is a correction.
    correction_ : {"offset", "weights", "stacking"} or None
        The correction that was used.
    feature_importances_ : ndarray
        The members' mean, unless the pilot is part of the predictor.
    coef_, intercept_ : ndarray
        Those of the calibrated log-odds, for linear members with an offset or weights.
    n_rows_fit_ : float
        The rows of an average member.
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if `X` has text column names.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from imbsample import UnderSampledEnsembleClassifier
    >>> X, y = make_classification(2000, weights=[0.95], flip_y=0, random_state=0)
    >>> model = UnderSampledEnsembleClassifier(random_state=0).fit(X, y)
    >>> len(model.estimators_), len(model.estimators_samples_[0])
    (10, 300)
    """

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        n_estimators: int = 10,
        sampler: Sampler = None,
        correction: str = "auto",
        voting: str = "soft",
        max_rows: int | None = None,
        cv: Any = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.sampler = sampler
        self.correction = correction
        self.voting = voting
        self.max_rows = max_rows
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, data: FitInputs) -> None:
        check_param("n_estimators", self.n_estimators, integer=1)
        check_param("voting", self.voting, ["soft", "hard"])
        seed = draw_seed(self.random_state)
        prepared = self._preprocess(data, seed)
        sampler = prepared.adapt_sampler(self._make_sampler(seed))
        self._set_default_size(
            sampler, _get_default_sizes(data.drop_zero_weights().labels)
        )
        corrections = self._list_corrections(sampler, prepared)
        # One holdout saves the second ensemble that stacking would fit on a fold.
        allow_holdout = list(corrections) == ["stacking"] and all(
            value is None for value in (self.sampler, self.max_rows, data.sample_weight)
        )
        get_splits = cache(
            partial(make_preprocessed_splits, prepared, self.cv, seed, allow_holdout)
        )
        is_training = None
        if allow_holdout and get_splits().is_single_holdout:
            is_training = np.bincount(get_splits().splits[0][0], minlength=data.n_rows)
        samples = self._draw_samples(sampler, prepared.data, is_training)
        for correction in corrections:
            args = correction, prepared, sampler, samples, get_splits, seed
            if self._fit_corrected(*args):
                break
        else:
            raise make_offset_error(prepared.pipeline.classifier)
        # A negligible class's tiny prior must not make it the prediction everywhere.
        totals = data.class_totals
        is_negligible = find_negligible_classes(data.labels.counts) | (totals == 0)
        self._class_totals = np.where(is_negligible, totals.max(), totals)

    def predict(self, X: Data, offset: Vector = None) -> np.ndarray:
        """Return the most probable class under equal priors, for a high recall."""
        self._check_predict_input(X, "estimators_")
        if self.correction_ is None and offset is None:  # the samples were balanced
            vote = self._get_fitted_model().model
            scores = vote.predict_proba(self._make_model_inputs(X).X)
        else:
            scores = self.predict_proba(X, offset) / self._class_totals
        return self.classes_[scores.argmax(axis=1)]

    def _get_predictor_attribute(self, name: str) -> Floats:
        check_is_fitted(self, "estimators_")
        self._check_model_alone()
        models = (get_final_step(model, "transform") for model in self.estimators_)
        return np.mean([getattr(model, name) for model in models], axis=0)

    def _get_estimator(self) -> Estimator:
        if self.estimator is not None:
            return self.estimator
        return self._make_default_estimators()["estimator"]

    def _make_default_estimators(self) -> dict[str, Estimator]:
        # Pure leaves would give a few members only a few distinct scores.
        tree = DecisionTreeClassifier(
            criterion="entropy", min_samples_leaf=3, max_features=0.5
        )
        return super()._make_default_estimators() | {"estimator": tree}

    def _make_default_sampler(self) -> DiversifiedUnderSampler:
        # The vote averages out sampling variance, so use the fast options.
        return DiversifiedUnderSampler(n_clusters=4, mixed_sampler="random")

    def _make_vote(self, models: list[Estimator], correction: str | None) -> Vote:
        method = "logits" if correction in ("offset", "weights") else self.voting
        return Vote(models, self.classes_, method, self.n_jobs)

    def _get_fitted_model(self) -> FittedModel:
        preprocessor = Preprocessor.from_state(self._preprocessor)
        models = [preprocessor.get_classifier(model) for model in self.estimators_]
        vote = self._make_vote(models, self.correction_)
        return make_fitted_model(
            vote, self.correction_, self._sampler, self._extra_pilots
        )

    def _list_corrections(
        self, sampler: Sampler, prepared: Preprocessed
    ) -> Sequence[str | None]:
        """Configure `sampler`, and return the corrections to try; None is for none."""
        data = prepared.data
        is_required = self.correction != "auto" or data.offset is not None
        is_possible = self.voting == "soft" and supports_draws(sampler, data)
        if is_possible:
            self._configure_for_linear_model(sampler, prepared)
        if is_possible and self._configure_for_offsets(sampler):
            is_uniform = (
                not get_selection_rule(sampler).needs_pilot and sampler.stratify is None
            )
            if is_required or not is_uniform:
                estimator, data = remove_class_weights(
                    prepared.pipeline.classifier, data
                )
                return list_corrections(self.correction, estimator, data)
        if is_required:
            name = (
                f"correction={self.correction!r}" if data.offset is None else "offset"
            )
            raise ValueError(
                f'{name} requires voting="soft" and a DiversifiedUnderSampler that has '
                f"offsets; got voting={self.voting!r} and sampler={self.sampler!r}."
            )
        return [None]

    def _draw_samples(
        self, sampler: Sampler, data: FitInputs, is_training: Integers | None = None
    ) -> list[Integers]:
        """Fit `sampler`, and return each member's rows; none if each must refit it."""
        if not supports_draws(sampler, data):
            return []
        samples = iter_samples(sampler, data, None, self.n_estimators, is_training)
        return list(islice(samples, self.n_estimators))

    def _fit_corrected(
        self,
        correction: str | None,
        prepared: Preprocessed,
        sampler: Sampler,
        samples: list[Integers],
        get_splits: Callable[[], CalibrationSplits],
        seed: int,
    ) -> bool:
        """Fit and calibrate the members; return False if the correction has failed."""
        estimator, data = prepared.pipeline.classifier, prepared.data
        minority_count = int(data.labels.counts[data.labels.minority])
        is_direct, is_stacked = (
            correction in ("offset", "weights"),
            correction == "stacking",
        )
        if is_direct:
            estimator, data = remove_class_weights(estimator, data)
        data = sample_validation_sets(
            prepared, data, sampler if is_stacked else None, seed
        )
        members = self._fit_members(
            correction, estimator, data, sampler, samples, seed, self.verbose
        )
        pilots = {}
        if is_stacked:
            splits = get_splits()
            rows = splits.splits[0][0] if splits.is_single_holdout else None
            pilots = fit_extra_pilots(sampler, data, seed, rows)
        vote = self._make_vote(members.models, correction)
        calibrator = None
        if is_direct and hasattr(members.models[0], "predict_proba"):
            population = sample_population(data, samples[0], seed)
            shifts = fit_intercept_shifts(vote, data, population, is_shifted=True)
            if shifts is None and self.correction != "weights":
                return False
            # A slope would also scale the caller's offset.
            if shifts is not None and (
                minority_count >= SMALL_MINORITY_COUNT or data.offset is not None
            ):
                calibrator = Calibrator(np.ones(1), shifts)

        def fit_fold(train: Integers) -> FittedModel:
            part = data.take_rows(train)
            own = make_fold_sampler(resolve_sample_sizes(sampler, data), part, data)
            samples = self._draw_samples(own, part)
            models = self._fit_members(
                correction, estimator, part, own, samples, seed
            ).models
            pilots = fit_extra_pilots(own, data, seed, train) if is_stacked else {}
            return make_fitted_model(
                self._make_vote(models, correction), correction, own, pilots
            )

        if calibrator is None:
            final = make_fitted_model(vote, correction, sampler, pilots)
            calibrator = Calibrator.fit(
                final, fit_fold, data, get_splits(), seed, CALIBRATION_ROWS
            )
        self.estimators_ = [prepared.assemble(model) for model in members.models]
        self.estimators_samples_, self.n_rows_fit_ = members[1:]
        self._sampler, self.correction_ = correction and sampler, correction
        self._extra_pilots, self._calibrator = pilots, calibrator.to_state()
        return True

    def _fit_members(
        self,
        correction: str | None,
        estimator: Estimator,
        data: FitInputs,
        sampler: Sampler,
        samples: list[Integers],
        seed: int,
        verbose: bool = False,
    ) -> _Members:
        rng = np.random.default_rng(seed)
        seeds = [draw_seed(rng) for _ in range(self.n_estimators)]
        if self.estimator is None:  # with larger leaves it could not split at all
            size = min(
                estimator.min_samples_leaf, data.labels.counts[data.labels.minority]
            )
            estimator = clone(estimator).set_params(min_samples_leaf=int(size))
        if correction in ("offset", "weights"):  # the samples overlap: score rows once
            union = np.unique(np.concatenate(samples))
            union_offsets = sampler.offset(take_rows(data.get_sampler_input(), union))

        def fit_member(index: int) -> tuple[Estimator, Integers | None, int]:
            offsets = None
            rows: Integers | None
            if samples:
                kept, rows = data.take_rows(samples[index]), samples[index]
            else:
                own = clone_with_seed(sampler, seeds[index], overwrite=True)
                kept, _, rows = resample(own, data)
            if correction in ("offset", "weights"):
                offsets = union_offsets[np.searchsorted(union, samples[index])]
            model = fit_corrected(
                correction, estimator, kept, offsets, data, seeds[index]
            )
            return model, rows, kept.n_rows

        parallel = Parallel(self.n_jobs, prefer="threads", return_as="generator")
        jobs = parallel(map(delay_in_context(fit_member), range(len(seeds))))
        progress = tqdm(jobs, "Fitting members", len(seeds), disable=not verbose)
        models, rows, sizes = map(list, zip(*progress, strict=True))
        return _Members(models, rows, float(np.mean(sizes)))


def _get_default_sizes(labels: Labels) -> dict[Label, int]:
    """Return the largest sample size of each class for one member."""
    count = int(labels.counts[labels.minority])
    extra = min(count, max(EXTRA_ROWS, int(EXTRA_FRACTION * len(labels.codes))))
    return dict.fromkeys(labels.classes[labels.counts > 0].tolist(), count + extra)
