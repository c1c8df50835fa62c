"""The sampler's parameters, checked and resolved once."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from imbsample._sampler.rules import SelectionRule, get_selection_rule
from imbsample._utils import Estimator, Sampler, check_param, count_threads, draw_seed
from imbsample.stages.embedding import PROJECTORS, SCALERS
from imbsample.stages.kmeans import check_cluster_params
from imbsample.stages.reduction import check_mixed_params, check_pure_params
from imbsample.stages.sample_sizes import SamplingStrategy, check_strategy


@dataclass(frozen=True)
class Settings:
    """The parameters of `DiversifiedUnderSampler`, with one seed and a thread count."""

    sampling_strategy: SamplingStrategy
    max_rows: int | None
    stratify: Hashable | Sequence[Hashable] | None
    features: Hashable | Sequence[Hashable] | None
    pilot: str | Estimator
    tilt: float | str
    scaler: str | Estimator
    projector: str | Estimator
    min_variance_ratio: float
    clusterer: str | Estimator
    n_clusters: int | str
    max_clusters: int | str
    elbow_tol: float
    mixed_sampler: str | Sampler
    pure_sampler: str
    seed_multiplier: float
    n_neighbors: int
    random_fraction: float
    boundary_share: float | str
    verbose: bool
    seed: int
    threads: int
    rule: SelectionRule = field(init=False)

    @property
    def is_balanced(self) -> bool:
        """Whether the draw is balanced. It is not for a model that gets offsets."""
        return self.pure_sampler == "spread" and self.tilt in ("auto", 0)

    @classmethod
    def from_sampler(cls, sampler: Sampler) -> Settings:
        """Read a sampler. Raise a `ValueError` that names the first bad parameter."""
        n_jobs = sampler.n_jobs
        if not (n_jobs is None or (isinstance(n_jobs, int | np.integer) and n_jobs)):
            raise ValueError(
                f"n_jobs must be None or a nonzero integer; got {n_jobs!r}."
            )
        seed, threads = draw_seed(sampler.random_state), count_threads(sampler.n_jobs)
        names = {item.name for item in fields(cls)} - {"seed", "threads", "rule"}
        given = {name: getattr(sampler, name) for name in names}
        return cls(**given, seed=seed, threads=threads)

    def __post_init__(self) -> None:
        check_strategy(self.sampling_strategy)
        if self.max_rows is not None:
            check_param("max_rows", self.max_rows, integer=1)
        method = (
            "decision_function"
            if hasattr(self.pilot, "decision_function")
            else "predict_proba"
        )
        check_param("pilot", self.pilot, ["auto", "boosted"], method=method)
        check_param("tilt", self.tilt, ["auto"], number=(0, np.inf))
        check_param("scaler", self.scaler, SCALERS, method="transform")
        check_param("projector", self.projector, PROJECTORS, method="transform")
        check_param("min_variance_ratio", self.min_variance_ratio, number=(0, 1))
        check_param("clusterer", self.clusterer, ["kmeans"], method="fit_predict")
        check_cluster_params(self.n_clusters, self.max_clusters, self.elbow_tol)
        check_mixed_params(self.mixed_sampler, self.seed_multiplier, self.n_neighbors)
        check_pure_params(self.pure_sampler, self.random_fraction)
        check_param("boundary_share", self.boundary_share, ["auto"], number=(0, 1))
        if not isinstance(self.verbose, int | np.integer | np.bool_):
            raise ValueError(f"verbose must be True or False; got {self.verbose!r}.")
        object.__setattr__(self, "rule", get_selection_rule(self))
