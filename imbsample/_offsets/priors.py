"""Compare a corrected model's mean probabilities with the class priors."""

from typing import NamedTuple

import numpy as np

from imbsample._calibration import WeightedScores, compute_log_proba, fit_softmax
from imbsample._data import find_negligible_classes
from imbsample._fitting import FitInputs
from imbsample._utils import Estimator, Floats, Integers
from imbsample.stages import sample_by_class

# The rows on which the mean is estimated: from each class of the sample, and from all
# the other rows. Those have small probabilities, so few are sufficient.
SAMPLED_ROWS, OTHER_ROWS = 2000, 3000
# A class's mean probability may differ from its prior by this factor before the
# intercept is calibrated, after allowing for this many standard errors. Boosters with
# only five trees reach about 1.8.
MAX_MEAN_RATIO = 2.5
STANDARD_ERRORS = 2.0
MAX_FINAL_RATIO = 1.25  # for a model whose intercept is not calibrated


class PopulationSample(NamedTuple):
    """A few weighted rows that represent a training set, and its class sizes."""

    rows: Integers
    weights: Floats
    class_counts: Integers
    class_totals: Floats

    @property
    def population_size(self) -> int:
        """The number of rows in the training set."""
        return int(self.class_counts.sum())


def fit_intercept_shifts(
    model: Estimator, data: FitInputs, population: PopulationSample, is_shifted: bool
) -> Floats | None:
    """Return the shift of each class's logit that makes its mean equal to its prior.

    `population.rows` index `data`. Return None if an intercept cannot explain the
    difference: the model has then ignored its correction, or has not converged. The
    limit is tighter if the caller will not apply the shifts.
    """
    (classes, codes, _), rows = data.labels, population.rows
    features = compute_log_proba(model, data.take_model_inputs(rows), classes)
    scores = WeightedScores(features, codes[rows], population.weights)
    terms = np.exp(scores.features[0]) * scores.weights  # (n_classes, n_rows)
    expected, observed = terms.sum(axis=1), population.class_totals
    tolerance = STANDARD_ERRORS * np.linalg.norm(terms, axis=1)
    ratio = MAX_MEAN_RATIO if is_shifted else MAX_FINAL_RATIO
    is_far = (expected - tolerance > observed * ratio) | (
        expected + tolerance < observed / ratio
    )
    if is_far[~find_negligible_classes(population.class_counts)].any():
        return None
    return fit_softmax(scores, (1.0,), fit_slopes=False)[1]


def sample_population(data: FitInputs, sample: Integers, seed: int) -> PopulationSample:
    """Draw a few rows of two strata: the training `sample`, and the other rows."""
    sample = np.sort(sample)
    rng = np.random.default_rng(seed).spawn(1)[0]
    classes, codes, _ = data.labels
    counts = np.bincount(codes[sample], minlength=len(classes))
    sizes = counts.clip(max=SAMPLED_ROWS)
    inside = sample[sample_by_class(codes[sample], sizes, rng)]
    other_count = data.n_rows - len(sample)
    ranks = np.sort(
        rng.choice(other_count, min(other_count, OTHER_ROWS), replace=False)
    )
    outside = ranks + np.searchsorted(sample - np.arange(len(sample)), ranks, "right")
    rows = np.r_[inside, outside]
    weights = np.full(len(rows), other_count / max(len(outside), 1))
    weights[: len(inside)] = (counts / sizes.clip(1))[codes[inside]]
    weights = WeightedScores.post_stratify(np.empty(0), data, rows, weights).weights
    return PopulationSample(rows, weights, data.labels.counts, data.class_totals)
