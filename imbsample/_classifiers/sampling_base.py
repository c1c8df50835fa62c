"""Base classes of the classifiers that resample."""

from typing import Any

from imbsample._classifiers.base import CalibratedClassifier, MetaClassifier
from imbsample._classifiers.pipeline_sampler import PipelineSampler
from imbsample._fitting import (
    FitInputs,
    Preprocessed,
    Preprocessor,
    check_not_one_vs_one,
    check_not_precomputed,
    preprocess,
)
from imbsample._sampler import DiversifiedUnderSampler, get_selection_rule
from imbsample._utils import (
    Estimator,
    Sampler,
    check_param,
    check_sampler,
    clone_with_seed,
)
from imbsample.stages.sample_sizes import SamplingStrategy

OFFSET_TILT = 1.0  # local case-control sampling: in proportion to the pilot's odds


class SamplingClassifier(MetaClassifier):
    """A wrapper with a `sampler` parameter, where None is a default one."""

    sampler: Sampler
    _sampler: Sampler  # fitted on the output of `_preprocessor`
    _preprocessor: dict[str, Any]  # from `Preprocessor.to_state`

    @property
    def sampler_(self) -> Sampler:
        """The fitted sampler."""
        sampler, preprocessor = (
            self._sampler,
            Preprocessor.from_state(self._preprocessor),
        )
        if (
            isinstance(sampler, DiversifiedUnderSampler)
            and preprocessor.changes_sampler_input
        ):
            return PipelineSampler.from_fitted(sampler, preprocessor, self)
        return sampler

    def _preprocess(self, data: FitInputs, seed: int | None = None) -> Preprocessed:
        """Fit the estimator's transformers on all rows; `seed` replaces their seeds."""
        sampler, estimator = self._check_sampler(), self._get_estimator()
        self._forward_groups(data)
        if seed is not None:
            estimator = clone_with_seed(estimator, seed, overwrite=True)
        prepared = preprocess(estimator, data, sampler)
        self._preprocessor = prepared.preprocessor.to_state()
        return prepared

    def _make_default_sampler(self) -> Sampler:
        """Return a new sampler, with the settings that `sampler=None` stands for."""
        raise NotImplementedError

    def _make_default_estimators(self) -> dict[str, Estimator]:
        return {"sampler": self._make_default_sampler()}

    def _get_consumers(self) -> dict[str, Any]:
        sampler = self._make_default_sampler() if self.sampler is None else self.sampler
        return super()._get_consumers() | {"sampler": sampler}

    def _make_sampler(self, seed: int) -> Sampler:
        """Check the model and the sampler, and return a seeded clone of the latter."""
        return clone_with_seed(self._check_sampler(), seed)

    def _check_sampler(self) -> Sampler:
        model = self._get_estimator()
        check_not_precomputed(model)
        if not hasattr(model, "predict_proba"):
            check_not_one_vs_one(model, len(self.classes_))
        sampler = self._get_consumers()["sampler"]
        check_sampler("sampler", sampler)
        return sampler


class PilotedClassifier(CalibratedClassifier, SamplingClassifier):
    """A wrapper that samples by a pilot's odds, and corrects for that."""

    _is_prior_corrected = True

    max_rows: int | None

    def _make_sampler(self, seed: int) -> Sampler:
        sampler = super()._make_sampler(seed)
        if self.max_rows is not None:
            check_param("max_rows", self.max_rows, integer=1)
            if not isinstance(sampler, DiversifiedUnderSampler):
                raise ValueError(
                    "max_rows requires a DiversifiedUnderSampler. Set the "
                    f"sampling_strategy of {type(sampler).__name__} instead."
                )
            sampler.set_params(max_rows=self.max_rows)
        return sampler

    @staticmethod
    def _set_default_size(sampler: Sampler, strategy: SamplingStrategy) -> None:
        """Replace an "auto" `sampling_strategy`, unless `max_rows` is set."""
        if not isinstance(sampler, DiversifiedUnderSampler) or sampler.max_rows:
            return
        if sampler.sampling_strategy == "auto":
            sampler.set_params(sampling_strategy=strategy)

    @staticmethod
    def _configure_for_offsets(sampler: Sampler) -> bool:
        """Resolve `pilot` and `tilt`; return whether `sampler` has offsets."""
        if not isinstance(sampler, DiversifiedUnderSampler):
            return False
        rule = get_selection_rule(sampler)
        if rule.needs_pilot and sampler.pilot == "auto":
            sampler.set_params(pilot="boosted")
        if rule.needs_pilot and sampler.tilt == "auto":
            sampler.set_params(tilt=OFFSET_TILT)
        return rule.has_offsets
