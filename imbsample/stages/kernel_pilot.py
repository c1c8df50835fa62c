"""The default pilot for small data: kernel logistic regression on a few landmarks."""

from typing import Self

import numpy as np
from scipy.special import expit

from imbsample._utils import Data, Floats, RandomState, Vector, check_param, draw_seed
from imbsample.stages._checks import check_predict_input
from imbsample.stages.pilots import BasePilot
from imbsample.stages.scaling import RelevanceScaler
from imbsample.stages.systematic import sample_by_class

GAMMA = 2.0  # of the RBF kernel, for a mean squared distance of 1 between rows
L2 = 0.03  # for a total weight equal to the size of the smaller class
NEWTON_STEPS = 5
MIN_EXPONENT = -30.0  # subnormal kernel values are slow


class KernelPilot(BasePilot):
    """Logistic regression on the scaled columns and their RBF kernel to sampled rows.

    It is smooth, so it needs fewer minority rows than trees do. Both classes have equal
    weight in the fit, and the scores are log-odds under the priors of `y`.

    Parameters
    ----------
    n_landmarks : int, default=64
        The number of kernel centres. Up to half are rows of the smaller class.
    random_state : int, RandomState or None, default=None
        Seeds the draw of the landmarks.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from imbsample.stages import KernelPilot
    >>> X, y = make_moons((1000, 30), noise=0.1, random_state=0)
    >>> KernelPilot(random_state=0).fit(X, y).score(X, y) > 0.98
    True
    """

    def __init__(
        self, n_landmarks: int = 64, *, random_state: RandomState = None
    ) -> None:
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    def fit(self, X: Data, y: Vector) -> Self:
        """Fit to dense, finite `X` and binary `y`."""
        check_param("n_landmarks", self.n_landmarks, integer=2)
        X, codes, counts = self._check_training_data(X, y)
        self._scaler = RelevanceScaler().set_output(transform="default").fit(X, codes)
        Z, weights = self._scaler.transform(X), 0.5 / counts[codes]
        self._center = weights @ Z
        variance = weights @ np.square(Z - self._center).sum(axis=1)
        self._unit = float(np.sqrt(2 * variance)) or 1.0
        points = (Z - self._center) / self._unit
        smaller = min(int(counts.min()), self.n_landmarks // 2)
        sizes = np.full(2, smaller)
        sizes[counts.argmax()] = self.n_landmarks - smaller
        rng = np.random.default_rng(draw_seed(self.random_state))
        self._landmarks = points[sample_by_class(codes, sizes, rng)]
        features = np.c_[self._compute_kernel(points), points, np.ones(len(points))]
        self._coef = _fit_logistic(features, codes, weights * counts.min())
        self._coef[-1] += np.log(counts[1] / counts[0])
        return self

    def decision_function(self, X: Data) -> Floats:
        """Return the log-odds of the second class."""
        X = check_predict_input(self, X, "_coef", accept_sparse=False)
        # In float64, so that a row's score bin does not depend on its batch.
        points = (self._scaler.transform(X) - self._center) / self._unit
        kernel_coef, linear_coef = np.split(self._coef[:-1], [len(self._landmarks)])
        kernel_term = self._compute_kernel(points) @ kernel_coef
        return kernel_term + points @ linear_coef + self._coef[-1]

    def _compute_kernel(self, points: Floats) -> Floats:
        """Return the RBF kernel, of shape (n_rows, n_landmarks)."""
        landmarks = self._landmarks
        # One product gives -GAMMA * (|x|^2 - 2 x.l + |l|^2).
        left = np.c_[points, np.vecdot(points, points), np.ones(len(points))]
        right = np.c_[
            -2 * landmarks, np.ones(len(landmarks)), np.vecdot(landmarks, landmarks)
        ]
        exponents = left @ (-GAMMA * right.T)
        return np.exp(exponents.clip(MIN_EXPONENT, 0, out=exponents), out=exponents)


def _fit_logistic(features: Floats, targets: Vector, weights: Floats) -> Floats:
    """Return the coefficients of a weighted L2-regularised logistic regression."""
    coef, penalty = np.zeros(features.shape[1]), L2 * np.eye(features.shape[1])
    for _ in range(NEWTON_STEPS):
        probabilities = expit(features @ coef)
        curvatures = weights * probabilities * (1 - probabilities)
        scaled = features * np.sqrt(curvatures)[:, None]
        gradient = (weights * (probabilities - targets)) @ features + L2 * coef
        coef -= np.linalg.solve(scaled.T @ scaled + penalty, gradient)
    return coef
