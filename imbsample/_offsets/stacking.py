"""Stack a model that was fitted without an offset with the sampler's pilot.

Such a model learns the true log-odds plus the offset, so subtracting the offset undoes
the sampling. The offset is constant where the inclusion probability is 1, and a weak
model may not compensate for that, so the pilot's log-odds are a score feature too.
"""

import numpy as np
from sklearn.base import clone

from imbsample._calibration import (
    INITIAL_SLOPES,
    SLOPE_BOUNDS,
    FittedModel,
    compute_score_features,
    to_class_logits,
)
from imbsample._data import find_negligible_classes, take_rows
from imbsample._fitting import FitInputs, ModelInputs
from imbsample._sampler import compute_pilot_scores, fit_in_memory, get_selection_rule
from imbsample._utils import Estimator, Floats, Integers, Sampler

MAX_CLASS_PILOTS = 4  # minority classes that get a pilot of their own
CLASS_PILOT_RATIO = 30  # other rows that it is fitted on, for each row of its class

# Samplers that are fitted only for their pilots. The key None is for one that replaces
# the sampler's own pilots, and a class code for one of that class against the rest.
type ExtraPilots = dict[int | None, Sampler]


def stack_with_pilot(
    model: Estimator, sampler: Sampler | None, pilots: ExtraPilots
) -> FittedModel:
    """Return `model` with two more score features: minus the offset, and the pilot."""
    if sampler is None:
        return FittedModel(model)

    def compute_features(
        model: Estimator, inputs: ModelInputs, classes: np.ndarray
    ) -> Floats:
        features, X = compute_score_features(model, inputs, classes), inputs.sampler_X
        offsets, log_odds, pilot_classes = compute_pilot_scores(sampler, X)
        if None in pilots:
            _, log_odds, pilot_classes = compute_pilot_scores(pilots[None], X)
        added = np.zeros_like(features)
        added[0] = -to_class_logits(offsets)
        added[1, pilot_classes] = -log_odds.T
        for code in pilots.keys() - {None}:
            added[1, code] = pilots[code].pilot_log_odds(X)[:, 0]
        return np.concatenate([features, added])

    slopes = (*INITIAL_SLOPES, 1.0, SLOPE_BOUNDS[0])
    return FittedModel(model, compute_features=compute_features, initial_slopes=slopes)


def fit_extra_pilots(
    sampler: Sampler | None, data: FitInputs, seed: int, train: Integers | None = None
) -> ExtraPilots:
    """Fit the pilots that stacking requires, on the rows `train` (None: all).

    The pilots of `sampler` ignore `sample_weight`, which would bias each segment that
    has other weights. And each separates a majority class from all the others, which
    says little about one of several minority classes.
    """
    _, codes, counts = data.labels
    if sampler is None or not get_selection_rule(sampler).needs_pilot:
        return {}
    if data.sample_weight is None and len(counts) == 2:
        return {}
    rng = np.random.default_rng(seed)
    pilots: ExtraPilots = {}
    rows = np.arange(data.n_rows) if train is None else train

    def fit_pilot(rows: Integers, y: np.ndarray, **params: object) -> Sampler:
        pilot = clone(sampler).set_params(stratify=None, **params)
        fit_in_memory(pilot, take_rows(data.get_sampler_input(), rows), y)
        del pilot.sample_indices_, pilot.sample_weight_
        return pilot

    if (weights := data.population_weights) is not None:
        rows = rows[weights[rows] > 0]
        by_class = [rows[codes[rows] == code] for code in np.unique(codes[rows])]
        if any(np.ptp(weights[own]) for own in by_class):
            rows = np.concatenate([_resample(own, weights, rng) for own in by_class])
            pilots[None] = fit_pilot(rows, data.y[rows])
    if len(counts) > 2:
        # By the counts of all rows, so that each fold selects the same classes.
        is_minority = (4 * counts < counts.max()) & ~find_negligible_classes(counts)
        order = np.argsort(counts, kind="stable")
        for code in order[is_minority[order]][:MAX_CLASS_PILOTS].tolist():
            own, others = rows[codes[rows] == code], rows[codes[rows] != code]
            if 2 <= len(own) < len(others):
                size = min(len(others), CLASS_PILOT_RATIO * len(own))
                used = np.r_[own, rng.choice(others, size, replace=False)]
                strategy = {"sampling_strategy": {0: len(own)}, "max_rows": None}
                pilots[code] = fit_pilot(used, (codes[used] == code) * 1, **strategy)
    return pilots


def _resample(rows: Integers, weights: Floats, rng: np.random.Generator) -> Integers:
    """Return as many of `rows`, sampled systematically in proportion to `weights`."""
    ends = np.cumsum(weights[rows])
    points = (np.arange(len(rows)) + rng.random()) * ends[-1] / len(rows)
    return rows[np.searchsorted(ends[:-1], points)]
