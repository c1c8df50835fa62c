"""Correct a model for the sampling: by an offset in its fit, or by stacking."""

from imbsample._offsets.base import to_offset
from imbsample._offsets.corrections import (
    CORRECTIONS,
    fit_corrected,
    is_weighted_linear,
    list_corrections,
)
from imbsample._offsets.early_stopping import weight_validation_sets
from imbsample._offsets.priors import (
    PopulationSample,
    fit_intercept_shifts,
    sample_population,
)
from imbsample._offsets.selection import get_library_adapter, remove_class_weights
from imbsample._offsets.stacking import ExtraPilots, fit_extra_pilots, stack_with_pilot
from imbsample._offsets.validation import sample_validation_sets
from imbsample._offsets.validation_sample import sample_validation_rows
