"""Select strategies and sample sizes by cross-validation."""

from imbsample._model_selection.compare import compare_strategies
from imbsample._model_selection.cross_validation import (
    get_sample_key,
    make_validation_splits,
    read_search_metrics,
)
from imbsample._model_selection.curve import sampling_curve
from imbsample._model_selection.curve_result import SamplingCurve
from imbsample._model_selection.result import StrategyComparison
from imbsample._model_selection.sampled_fold import (
    SampledFold,
    ValidationRows,
    is_estimable,
)
from imbsample._model_selection.sampled_folds import SampledFolds, sample_folds
from imbsample._model_selection.sampled_search import SampledSearchCV
from imbsample._model_selection.search import StrategySearchCV
from imbsample._model_selection.statistics import PairedTest
from imbsample._model_selection.training_fold import TrainingFold
