"""Under-sampling and other strategies for classification with a rare class."""

from imbsample import _migrations  # noqa: F401  (registers the pickle migrations)
from imbsample._classifiers import (
    ClassWeightClassifier,
    ExpectedCostClassifier,
    OneClassClassifier,
    ResampledClassifier,
    ThresholdClassifierCV,
    TwoStageClassifier,
    UnderSampledEnsembleClassifier,
)
from imbsample._evaluation import ClassifierEvaluation, evaluate_classifier
from imbsample._feature_selection import SelectPerClass
from imbsample._model_selection import (
    PairedTest,
    SampledFolds,
    SampledSearchCV,
    SamplingCurve,
    StrategyComparison,
    StrategySearchCV,
    compare_strategies,
    sample_folds,
    sampling_curve,
)
from imbsample._persistence import register_public_classes
from imbsample._sampler import (
    ClusterReport,
    Coverage,
    DiversifiedUnderSampler,
    SamplingReport,
)

__version__ = "0.3.0"

__all__ = [
    "ClassWeightClassifier",
    "ClassifierEvaluation",
    "ClusterReport",
    "Coverage",
    "DiversifiedUnderSampler",
    "ExpectedCostClassifier",
    "OneClassClassifier",
    "PairedTest",
    "ResampledClassifier",
    "SampledFolds",
    "SampledSearchCV",
    "SamplingCurve",
    "SamplingReport",
    "SelectPerClass",
    "StrategyComparison",
    "StrategySearchCV",
    "ThresholdClassifierCV",
    "TwoStageClassifier",
    "UnderSampledEnsembleClassifier",
    "compare_strategies",
    "evaluate_classifier",
    "sample_folds",
    "sampling_curve",
]

register_public_classes(__name__)
