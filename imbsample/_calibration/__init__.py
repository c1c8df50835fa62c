"""Calibrate a model's scores to probabilities on the population's class priors."""

from imbsample._calibration.calibrator import Calibrator, FittedModel
from imbsample._calibration.softmax import (
    INITIAL_SLOPES,
    SLOPE_BOUNDS,
    WeightedScores,
    compute_log_proba,
    compute_score_features,
    fit_softmax,
    to_class_logits,
)
from imbsample._calibration.splits import (
    CalibrationSplits,
    make_calibration_splits,
    make_preprocessed_splits,
)
