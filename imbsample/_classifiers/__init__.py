"""One module for each public classifier."""

from imbsample._classifiers.base import (
    CalibratedClassifier,
    DelegatingClassifier,
    ImportancesMixin,
    MetaClassifier,
)
from imbsample._classifiers.class_weight import ClassWeightClassifier
from imbsample._classifiers.corrected import CorrectedClassifier, check_offset
from imbsample._classifiers.ensemble import UnderSampledEnsembleClassifier
from imbsample._classifiers.expected_cost import ExpectedCostClassifier
from imbsample._classifiers.fold_sample import (
    AllRowsRequiredError,
    FoldSample,
    Sample,
    StageCaches,
    keep_all_rows,
)
from imbsample._classifiers.one_class import OneClassClassifier
from imbsample._classifiers.resampled import ResampledClassifier
from imbsample._classifiers.sampling_base import SamplingClassifier
from imbsample._classifiers.threshold import ThresholdClassifierCV
from imbsample._classifiers.two_stage import TwoStageClassifier
