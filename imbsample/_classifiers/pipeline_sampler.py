"""Present a sampler that was fitted on transformed rows as one of the caller's rows."""

from typing import Any

from sklearn.base import clone

from imbsample._fitting import Preprocessor
from imbsample._sampler import DiversifiedUnderSampler
from imbsample._utils import Data, Estimator, Floats


class PipelineSampler(DiversifiedUnderSampler):
    """A fitted sampler whose methods take `X` from before a pipeline's transformers."""

    _fitted: DiversifiedUnderSampler
    _preprocessor: Preprocessor

    @classmethod
    def from_fitted(
        cls,
        sampler: DiversifiedUnderSampler,
        preprocessor: Preprocessor,
        owner: Estimator,
    ) -> PipelineSampler:
        """Return `sampler` with the input columns of the classifier `owner`."""
        view = cls()
        view.__dict__.update(vars(sampler), _fitted=sampler, _preprocessor=preprocessor)
        view.features, view.stratify = None, getattr(owner.sampler, "stratify", None)
        view.__dict__.pop("feature_names_in_", None)
        if hasattr(owner, "feature_names_in_"):
            view.feature_names_in_ = owner.feature_names_in_
        view.n_features_in_ = getattr(owner, "n_features_in_", None)
        return view

    def offset(self, X: Data) -> Floats:
        """Return what the sampling added to the log-odds of each row."""
        return self._fitted.offset(self._transform(X))

    def pilot_log_odds(self, X: Data) -> Floats:
        """Return the pilot's own log-odds that each row is not of a majority class."""
        return self._fitted.pilot_log_odds(self._transform(X))

    def embed(self, X: Data) -> Floats:
        """Return the points that represent rows in the clustering."""
        return self._fitted.embed(self._transform(X))

    def _transform(self, X: Data) -> Data:
        return self._preprocessor.transform(X, for_sampler=True).sampler_X

    def __sklearn_clone__(self) -> Any:
        return clone(self._fitted).set_params(features=None, stratify=self.stratify)
