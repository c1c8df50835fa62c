"""Metrics, objectives and thresholds, as functions of arrays."""

from imbsample._scoring.metrics import (
    BRIER_SIGNS,
    LABEL_METRICS,
    RANKING_METRICS,
    Counts,
    Ranking,
    alert_rate,
    compute_confusion_counts,
    compute_ranking,
    precision,
    recall,
)
from imbsample._scoring.objectives import (
    Constraints,
    ThresholdObjective,
    make_cost_objective,
    make_fbeta_objective,
    make_metric_objective,
    make_row_objective,
)
from imbsample._scoring.rules import (
    RESPONSE_METHODS,
    DecisionRule,
    HeldOutScores,
    get_response_method,
)
from imbsample._scoring.scorers import (
    MetricClasses,
    MetricForm,
    MetricSpec,
    NeedsScoresError,
    parse_metric,
)
from imbsample._scoring.thresholds import tune_decision_rule
