"""The sampler, and the driver that runs its passes over any partitions."""

from imbsample._sampler.bernoulli import draw_bernoulli_sample, get_covering_rates
from imbsample._sampler.coverage import Coverage
from imbsample._sampler.driver import draw_sample
from imbsample._sampler.estimator import DiversifiedUnderSampler, compute_pilot_scores
from imbsample._sampler.fitting import fit_in_memory, store_result
from imbsample._sampler.lazy import get_lazy_settings, resolve_lazy_strategy
from imbsample._sampler.memory import resolve_columns
from imbsample._sampler.partitions import (
    AnnotatedBatch,
    AnnotationTask,
    Partitions,
    PopulationCounts,
    RowBatch,
    make_source_changed_error,
)
from imbsample._sampler.refit import refit_pilots
from imbsample._sampler.report import ClusterReport, SamplingReport
from imbsample._sampler.rules import get_selection_rule
from imbsample._sampler.sizing import MAX_ADAPTIVE_SIZE, get_sample_sizes
from imbsample._sampler.stage_fitting import StageCache
