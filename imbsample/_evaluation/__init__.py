"""Metrics of a fitted classifier on one test set, with confidence intervals."""

from imbsample._evaluation.evaluate import evaluate_classifier
from imbsample._evaluation.result import ClassifierEvaluation
