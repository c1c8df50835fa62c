"""Pilot log-odds, their quantization to score bins, and each bin's size measure."""

import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn.utils import get_tags

from imbsample._data import compute_contingency_table
from imbsample._persistence import Versioned
from imbsample._utils import (
    Estimator,
    Floats,
    Integers,
    Mask,
    Matrix,
    convert_input_errors,
)
from imbsample.stages.encoding import Encoded, Encoder
from imbsample.stages.pilots import BoostedPilot, fill_empty_columns

# A score bin is the pilot's log-odds in one byte, too fine to affect a ranking.
N_SCORE_BINS = 256
BINS_PER_LOGIT = 12
BIN_LOG_ODDS = (np.arange(N_SCORE_BINS) + 0.5) / BINS_PER_LOGIT - 15

ENCODING_PRIOR = 2.0  # pseudo-count of each class in the target encoding of a level
ENCODING_FOLDS = 5  # the target encoding of the training rows is cross-fitted
MAX_LOG_ODDS = 20.0  # bounds uncalibrated scores, so they cannot dominate a model's
EPSILON = 1e-4  # pilot probabilities are clipped to [EPSILON, 1 - EPSILON]

# For tilt="auto". Without an offset, a model learns the selection bias as signal.
OVERLAP_QUANTILE = 0.2  # of the other classes' scores; the measure saturates above it
MIN_ROWS_PER_COLUMN = 2  # with fewer rows of other classes, a model needs typical rows
LABEL_NOISE_DISCOUNT = 0.95  # for a row that scores above all rows of the other classes


class Grader(Versioned):
    """A one-vs-rest pilot model that maps rows to log-odds and to score bins.

    The pilot reads the numeric columns unchanged, and a target encoding (the log-odds
    of the row's level) of each text column, for any number of levels.

    Parameters
    ----------
    pilot : classifier
        Unfitted, with `decision_function` or `predict_proba`. It is fitted here.
    encoder : Encoder
        Fitted.
    sample : Encoded
        Rows in random order, from `encoder.read`.
    is_rival : ndarray of bool
        Which of them are of another class.
    rival_share : float
        The prior of the other classes in the population.

    Attributes
    ----------
    pilot : classifier
        The fitted pilot.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from imbsample.stages import BoostedPilot, Encoder, Grader
    >>> X, y = make_moons((900, 100), noise=0.1, random_state=0)
    >>> encoder = Encoder().fit(X)
    >>> grader = Grader(BoostedPilot(), encoder, encoder.read(X), y == 1, 0.1)
    >>> grades = grader.grade(encoder.read(X))
    >>> bool(grades[y == 1].mean() > grades[y == 0].mean())
    True
    """

    def __init__(
        self,
        pilot: Estimator,
        encoder: Encoder,
        sample: Encoded,
        is_rival: Mask,
        rival_share: float,
    ) -> None:
        self.pilot, self._encoder = pilot, encoder
        self._allows_nan = get_tags(pilot).input_tags.allow_nan
        self._shift = float(logit(rival_share) - logit(is_rival.mean()))
        fits = [_fit_target_encoding(levels, is_rival) for levels in sample.levels]
        self._target_encodings = [table for table, _ in fits]
        X = self._make_features(sample, [held_out for _, held_out in fits])
        if X is not sample.numbers and not sparse.issparse(X):
            X = fill_empty_columns(X)
        with convert_input_errors(pilot):
            pilot.fit(X, is_rival.astype(np.intp))

    @property
    def has_several_rounds(self) -> bool:
        """Whether the pilot has a first round that is cheaper than the whole."""
        return isinstance(self.pilot, BoostedPilot) and len(self.pilot.rounds) > 1

    def log_odds(self, rows: Encoded, first_round: bool = False) -> Floats:
        """Return the log-odds of the other classes, under the population's priors.

        With `first_round`, a `BoostedPilot` evaluates only that round.
        """
        pairs = zip(self._target_encodings, rows.levels, strict=True)
        X = self._make_features(rows, [t.take(i, mode="clip") for t, i in pairs])
        if first_round and self.has_several_rounds:
            scores = next(self.pilot.staged_decision_function(X))
        elif hasattr(self.pilot, "decision_function"):
            scores = np.asarray(self.pilot.decision_function(X), float)
        else:
            probabilities = self.pilot.predict_proba(X)[:, 1].astype(float)
            scores = logit(probabilities.clip(EPSILON, 1 - EPSILON))
        if scores.size != X.shape[0]:
            raise ValueError(
                "pilot.decision_function must return one score a row, the log-odds of "
                f"the second class; got shape {scores.shape} for {X.shape[0]} rows."
            )
        return (scores.ravel() + self._shift).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)

    def grade(self, rows: Encoded) -> Integers:
        """Return the score bin of each row: `log_odds` quantized to one byte."""
        return quantize_log_odds(self.log_odds(rows))

    def _make_features(self, rows: Encoded, encodings: list[Floats]) -> Matrix:
        X = rows.numbers if self._allows_nan else self._encoder.filled(rows)
        if sparse.issparse(X):
            return X
        if not (encodings or X.shape[1]):
            return np.zeros((len(X), 1))
        if not encodings and isinstance(self.pilot, BoostedPilot):
            return X
        # Column-major, as the trees read it; a copy, since a pilot may modify it.
        return np.vstack([X.T, *encodings]).T


def quantize_log_odds(log_odds: Floats) -> Integers:
    """Return the score bin of each value of `log_odds`."""
    bins = (log_odds - BIN_LOG_ODDS[0]) * BINS_PER_LOGIT + 0.5
    if count := np.isnan(bins).sum():
        raise ValueError(f"pilot returned NaN scores for {count} of {len(bins)} rows.")
    return bins.clip(0, N_SCORE_BINS - 1).astype(np.uint8)


def _fit_target_encoding(levels: Integers, is_other: Mask) -> tuple[Floats, Floats]:
    """Return the log-odds ratio of each level, and the out-of-fold one of each row.

    The table ends in a zero, for levels that are absent from the sample.
    """
    fold = np.arange(len(levels)) % ENCODING_FOLDS
    shape = ENCODING_FOLDS, 2, int(levels.max()) + 2
    counts = compute_contingency_table((fold, is_other, levels), shape).astype(float)
    # Rescale both classes to the size of the smaller one.
    totals = counts.sum(axis=(0, 2))
    counts *= (totals.min() / totals)[:, None]
    overall = np.log(counts.sum(axis=0) + ENCODING_PRIOR)
    out_of_fold = np.log(counts.sum(axis=0) - counts + ENCODING_PRIOR)
    table, by_fold = overall[1] - overall[0], out_of_fold[:, 1] - out_of_fold[:, 0]
    return table.astype(np.float32), by_fold[fold, levels].astype(np.float32)


def lean(
    tilt: float | str,
    rival_grades: Integers,
    rivals_per_column: float,
    *,
    own_grades: Integers | None = None,
    rival_ratio: float = 0.01,
    exponent: float = 0.65,
) -> Floats:
    """Return the size measure of each score bin, for sampling proportional to size.

    Parameters
    ----------
    tilt : float or "auto"
        A number t gives the pilot's odds to the power t, and ignores the other
        parameters. "auto" is for a model that gets no offsets: a negative power of a
        row's rank from the highest score, so the pilot's calibration does not matter.
        It saturates where the classes overlap, and decreases for rows that score above
        most rows of the other classes, which are likely to be label noise.
    rival_grades : ndarray
        The score bins of a uniform sample of the other classes.
    rivals_per_column : float
        The row count of the other classes, divided by the number of features. Below 2,
        it reduces `exponent` in proportion.
    own_grades : ndarray, default=None
        The score bins of a uniform sample of the class. None is one row in each bin.
    rival_ratio : float, default=0.01
        The row count of the other classes, divided by that of the class.
    exponent : float, default=0.65
        The power of the rank is minus this.

    Returns
    -------
    ndarray of shape (256,)
        Positive, and 1 at most.

    Examples
    --------
    >>> from imbsample.stages import lean
    >>> measures = lean(1.0, [200], 50)
    >>> round(float(measures[112] / measures[100]), 3)  # 12 bins are one logit
    2.718
    >>> measures = lean("auto", range(150, 200), 50, own_grades=range(100))
    >>> measures[[0, 50, 99, 120, 175, 255]].round(2)
    array([0.03, 0.05, 0.64, 1.  , 0.52, 0.05])
    """
    if tilt != "auto":
        return np.exp((float(tilt) * (BIN_LOG_ODDS - BIN_LOG_ODDS[-1])).clip(-200))
    own_bins = np.arange(N_SCORE_BINS) if own_grades is None else own_grades
    own, other = (
        np.bincount(bins, minlength=N_SCORE_BINS) / len(bins)
        for bins in (own_bins, rival_grades)
    )
    own_above, other_below = 1 - own.cumsum() + own / 2, other.cumsum() - other / 2
    overlap = own[other_below >= OVERLAP_QUANTILE].sum()
    exponent *= min(1, rivals_per_column / MIN_ROWS_PER_COLUMN)
    measures = (own_above + overlap + rival_ratio / 2) ** -exponent
    measures *= 1 - LABEL_NOISE_DISCOUNT * other_below
    return measures / measures.max()
