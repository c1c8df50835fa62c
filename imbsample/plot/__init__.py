"""Plots of fitted estimators and results. Requires the extra `plot`.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "imbsample.plot needs matplotlib. Run pip install matplotlib, or install "
        "imbsample with its extra [plot]."
    ) from error

from imbsample.plot._classifiers import decision_boundaries, threshold_curve
from imbsample.plot._comparison import comparison, sampling_curve
from imbsample.plot._evaluation import evaluation
from imbsample.plot._sampler import class_counts, elbow_curve, embedding, variance_curve

__all__ = [
    "class_counts",
    "comparison",
    "decision_boundaries",
    "elbow_curve",
    "embedding",
    "evaluation",
    "sampling_curve",
    "threshold_curve",
    "variance_curve",
]
