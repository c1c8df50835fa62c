import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from imbsample import (
    DiversifiedUnderSampler,
    SamplingCurve,
    TwoStageClassifier,
    sampling_curve,
)
from imbsample._model_selection import curve_folds
from imbsample._sampler import stage_fitting
from imbsample.stages import BoostedPilot

X, Y = make_classification(2400, 8, weights=[0.94], flip_y=0, random_state=0)
NAMES = np.array(["ok", "fraud"])[Y]
BOOSTER = LGBMClassifier(n_estimators=10, num_leaves=4, verbose=-1, n_jobs=1)
FAST_PARAMS = {"sizes": [400], "cv": 2, "random_state": 0}


def make_curve(losses, tolerance=0.01, n_rare=1000, seconds=1.0):
    """Return the result for these losses of the sizes 100, 200... below the largest."""
    scores = 0.8 - np.vstack([losses, np.zeros(len(losses[0]))])
    times = np.ones_like(scores)
    times[-1] = seconds
    return SamplingCurve(
        [100 * (i + 1) for i in range(len(scores))],
        scores={"two-stage": scores, "random": scores},
        fit_times={"two-stage": times, "random": times},
        metric="average_precision",
        greater_is_better=True,
        tolerance=tolerance,
        n_rows=100 * len(scores),
        n_rare=n_rare,
        test_to_train=0.25,
    )


@pytest.mark.parametrize("model", [BOOSTER, LogisticRegression()])
@pytest.mark.parametrize("cv", [StratifiedKFold(2), TimeSeriesSplit(2)])
def test_scores_match_a_reference_loop(model, cv):
    order = np.argsort(Y, kind="stable")  # held-out folds then have the same labels
    rows = order if isinstance(cv, StratifiedKFold) else np.arange(len(Y))
    data, y = X[rows], Y[rows]
    curve = sampling_curve(model, data, y, sizes=[600, 300], cv=cv, random_state=7)
    assert curve.sizes == [300, 600, 2400]
    for i, (train, test) in enumerate(cv.split(data, y)):
        fits = [
            TwoStageClassifier(model, max_rows=len(train) // k, random_state=7 + i)
            for k in (8, 4)
        ]
        expected = [
            average_precision_score(
                y[test], fit.fit(data[train], y[train]).predict_proba(data[test])[:, 1]
            )
            for fit in [*fits, clone(model)]
        ]
        assert_allclose(curve.scores["two-stage"][:, i], expected)


@pytest.mark.parametrize("model", [BOOSTER, GaussianNB()])
def test_sizes_share_pilots_and_include_their_fit_time(model, monkeypatch):
    fits, fit = [], BoostedPilot.fit
    monkeypatch.setattr(BoostedPilot, "fit", lambda *a: fits.append(1) or fit(*a))
    for module in (stage_fitting, curve_folds):  # a clock that counts pilots
        monkeypatch.setattr(module, "perf_counter", lambda: float(len(fits)))
    sampling_curve(model, X, Y, **FAST_PARAMS)
    n_pilots = len(fits)
    curve = sampling_curve(model, X, Y, **FAST_PARAMS | {"sizes": [400, 600, 800]})
    assert len(fits) == 2 * n_pilots
    assert_allclose(curve.fit_times["two-stage"].sum(1), [*[n_pilots] * 3, 0])
    assert not curve.fit_times["random"].any()


def test_no_fit_exceeds_max_rows_and_random_has_the_same_counts():
    seen = []

    class Spy(GaussianNB):
        def fit(self, X, y):
            seen.append(np.bincount(y).tolist())
            return super().fit(X, y)

    curve = sampling_curve(Spy(), X, Y, max_rows=800, tolerance=1, cv=2, random_state=0)
    assert curve.sizes == [100, 200, 400, 800]
    assert max(map(sum, seen)) == 400
    assert seen.count([328, 72]) == 4  # two methods on two folds
    assert "of 800 rows" in curve.summary() or "with 800 rows" in curve.summary()
    assert curve.recommended_rows_ == 100
    with pytest.raises(NotFittedError):
        curve.recommended_estimator_.predict(X)
    assert curve.recommended_estimator_.fit(X, Y).n_rows_fit_ == 100


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("routing", [False, True])
def test_raw_frames_text_labels_groups_and_weights(library, routing):
    groups, seen = np.arange(len(Y)) // 6, []
    frame = library.DataFrame(
        {"x": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b"), "group": groups}
    )
    weights = (np.arange(len(Y)) % 4).astype(float)

    class Spy(GaussianNB):  # stacked, so that it scores only held-out rows
        def fit(self, X, y, sample_weight=None):
            assert sample_weight.min() == 1
            self.groups_ = set(X[:, -1])
            return super().fit(X[:, :-1], y, sample_weight)

        def predict_proba(self, X):
            seen.append(self.groups_ & set(X[:, -1]))
            return super().predict_proba(X[:, :-1])

    encoder = FunctionTransformer(lambda X: np.c_[X["x"], X["kind"] == "a", X["group"]])
    with config_context(enable_metadata_routing=routing):
        curve = sampling_curve(
            make_pipeline(encoder, Spy()),
            frame,
            NAMES,
            groups=groups,
            params={"sample_weight": weights},
            **FAST_PARAMS,
        )
    assert curve.sizes == [400, 1800]
    assert seen
    assert not any(seen)


def test_scores_are_invariant_to_labels_containers_and_n_jobs():
    expected = sampling_curve(SVC(), X, 1 - Y, **FAST_PARAMS).to_frame(True)["score"]
    actual = sampling_curve(SVC(), pd.DataFrame(X), NAMES, n_jobs=2, **FAST_PARAMS)
    assert_allclose(actual.to_frame(True)["score"], expected)
    actual = sampling_curve(BOOSTER, sparse.csr_array(X), NAMES, **FAST_PARAMS)
    assert actual.scores["two-stage"].min() > 3 * Y.mean()


def test_three_classes_and_a_loss_as_the_metric():
    data, y = make_classification(
        1500, n_informative=4, n_classes=3, weights=[0.8, 0.15], random_state=0
    )
    curve = sampling_curve(GaussianNB(), data, y, scoring="brier", **FAST_PARAMS)
    scores = curve.scores["random"]
    assert_allclose(curve.losses("random"), scores - scores[-1])
    assert curve.losses("random")[0].min() > 0  # its probabilities are not corrected


def test_the_bound_is_the_corrected_one_sided_t_bound():
    losses = np.array([0.001, 0.004, -0.002, 0.003, 0.0])
    error = losses.std(ddof=1) * np.sqrt(1 / 5 + 0.25)
    bound = losses.mean() + stats.t.ppf(0.95, 4) * error
    curve = make_curve([losses], seconds=7)
    assert_allclose(curve.loss_bounds(), [bound, 0])
    assert curve.summary() == (
        f"Keep 100 of 200 rows: average precision within {bound:.2g} of all rows "
        "(95%), fitting 7.0x faster. A random sample of that size is also within 0.01."
    )
    assert curve.to_frame(backend="polars")["speed_up"].to_list() == [7, 1, 7, 1]
    assert "2.0x slower" in make_curve([losses], seconds=0.5).summary()


def test_the_summary_mentions_a_random_sample_only_if_it_is_as_good():
    curve = make_curve([np.array([0.001, 0.002, 0, 0.001, 0])])
    assert "A random sample" in curve.summary()
    curve.scores["random"] = curve.scores["random"] - [[0.05], [0]]
    assert "A random sample" not in curve.summary()


def test_the_sampler_is_used_and_recommended():
    params = FAST_PARAMS | {"tolerance": 9}
    sampler = DiversifiedUnderSampler(tilt=0)
    default = sampling_curve(BOOSTER, X, Y, **params)
    curve = sampling_curve(BOOSTER, X, Y, sampler=sampler, **params)
    assert curve.recommended_estimator_.sampler.tilt == 0
    assert (curve.scores["two-stage"][0] != default.scores["two-stage"][0]).all()
    with pytest.raises(ValueError, match="the curve sets each size"):
        sampling_curve(BOOSTER, X, Y, sampler=sampler.set_params(sampling_strategy=0.5))


def test_fixed_sequence_test_stops_at_the_first_failure():
    good = np.array([0.001, 0.002, 0, 0.001, 0])
    curve = make_curve([good, good + 0.02, good])
    assert (curve.recommended_rows_, curve.rows_for(0.05)) == (300, 100)
    assert "within 0.01 of all rows" in curve.summary()
    curve = make_curve([good, good + 0.02])
    assert (curve.recommended_rows_, curve.is_shown_) == (300, False)
    assert "cannot show" in curve.summary()


def test_insufficient_evidence_recommends_the_largest_size():
    assert not make_curve([np.zeros(5)], n_rare=20).is_shown_
    assert make_curve([np.zeros(5)], n_rare=2000).is_shown_
    split = [(np.arange(1200), np.arange(1200, 2400))]
    curve = sampling_curve(BOOSTER, X, Y, tolerance=1, **FAST_PARAMS | {"cv": split})
    assert "one split is too few" in repr(curve)
    assert curve.recommended_estimator_.get_params() == BOOSTER.get_params()


def test_small_dataset_and_html_escaping():
    y = np.arange(30) % 10 == 0
    curve = sampling_curve(GaussianNB(), X[:30], y, scoring={"<b>": "roc_auc"})
    assert curve.recommended_rows_ == 30
    assert "<b>" not in curve._repr_html_()


def test_familywise_error_rate_is_five_percent():
    # The worst case: each of six sizes loses just more than the tolerance.
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(600, 6, 1)) * np.sqrt(0.2)  # folds correlate by 1 / 5
    losses = 0.0101 + 0.01 * (shared + rng.normal(size=(600, 6, 5)) * np.sqrt(0.8))
    curves = [make_curve(run) for run in losses]
    assert 0.025 < np.mean([curve.is_shown_ for curve in curves]) < 0.075
    assert np.mean([min(c.loss_bounds()[:-1]) <= 0.01 for c in curves]) > 0.2


def test_the_bound_covers_the_loss_on_new_data():
    def simulate(n_rows):
        data = rng.normal(size=(n_rows, 6))
        return data, rng.random(n_rows) < expit(data.sum(axis=1) - 4)

    rng, bounds, losses = np.random.default_rng(0), [], []
    X_new, y_new = simulate(20_000)
    booster = clone(BOOSTER).set_params(learning_rate=0.5)  # converges with an offset
    for seed in range(12):
        data, y = simulate(1200)
        curve = sampling_curve(
            booster, data, y, tolerance=9, sizes=[80], cv=3, random_state=seed
        )
        full, sampled = (
            average_precision_score(y_new, m.fit(data, y).predict_proba(X_new)[:, 1])
            for m in (clone(booster), curve.recommended_estimator_)
        )
        bounds.append(curve.loss_bounds()[0])
        losses.append(full - sampled)
    assert np.mean(losses) > 0.02
    assert np.sum(np.array(bounds) < np.mean(losses)) <= 2  # 98% likely at a true 5%


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerance": -1}, "tolerance must be"),
        ({"max_rows": 0.5}, "max_rows must be"),
        ({"sizes": 100}, "list of row counts"),
        ({"sizes": [0.1]}, "Each of sizes"),
        ({"sizes": [9000]}, "must include a size below"),
        ({"scoring": ["f1", "recall"]}, "a single metric"),
        ({"scoring": "brier"}, "one number for each fit"),
        ({"groups": Y}, "No split of cv has the minority class"),
        (
            {"estimator": make_sampling_pipeline(RandomUnderSampler(), SVC())},
            "must not contain a sampler",
        ),
    ],
)
def test_invalid_input_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        sampling_curve(**{"estimator": SVC(), "X": X, "y": Y} | FAST_PARAMS | options)
