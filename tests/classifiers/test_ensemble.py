import numpy as np
import pytest
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn.datasets import make_blobs
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from xgboost import XGBClassifier

from imbsample import DiversifiedUnderSampler as Sampler
from imbsample import UnderSampledEnsembleClassifier as Ensemble


def make_data(n_rows, seed, intercept=-4.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    true_proba = expit(intercept + 1.5 * X[:, 0] - X[:, 1])
    return X, (rng.random(n_rows) < true_proba).astype(int), true_proba


X, Y, _ = make_data(6000, 0)
X_TEST, Y_TEST, TRUE_PROBA = make_data(10_000, 1)
TEXT_LABELS = np.array(["ok", "fraud"])[Y]
MODELS = pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        SVC(),
        RandomForestClassifier(20, random_state=0),
        KNeighborsClassifier(15),
        LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1),
        XGBClassifier(n_estimators=10, n_jobs=1),
    ],
    ids=lambda model: type(model).__name__,
)


@MODELS
def test_ensemble_with_each_model(model):
    fitted = Ensemble(model, n_estimators=4, random_state=0).fit(X, TEXT_LABELS)
    assert roc_auc_score(Y_TEST, fitted.predict_proba(X_TEST)[:, 0]) > 0.8
    assert set(fitted.predict(X_TEST[:500])) == {"ok", "fraud"}


@pytest.mark.parametrize(
    "sampler",
    [None, Sampler(sampling_strategy="natural"), RandomUnderSampler(random_state=0)],
    ids=str,
)
def test_members_see_all_minority_rows_and_different_majority_rows(sampler):
    X, y = make_blobs([900, 400, 40], 3, cluster_std=4, random_state=0)
    model = Ensemble(sampler=sampler, n_estimators=6, random_state=0).fit(X, y)
    assert len({tuple(rows) for rows in model.estimators_samples_}) == 6
    assert all((y[rows] == 2).sum() == 40 for rows in model.estimators_samples_)
    threaded = Ensemble(**model.get_params(deep=False) | {"n_jobs": 2}).fit(X, y)
    assert_array_equal(threaded.predict_proba(X), model.predict_proba(X))


def test_an_ensemble_with_no_pilot_ranks_by_the_mean_vote(capsys):
    model = Ensemble(GaussianNB(), n_estimators=5, verbose=True, random_state=0)
    model.set_params(sampler__tilt=0).fit(X, Y)
    assert "5/5" in capsys.readouterr().err
    soft = np.mean([m.predict_proba(X)[:, 1] for m in model.estimators_], axis=0)
    assert_array_equal(model.predict_proba(X)[:, 1].argsort(), soft.argsort())
    assert_array_equal(model.predict(X), soft > 0.5)
    model.set_params(voting="hard").fit(X, Y)
    hard = np.mean([m.predict(X) for m in model.estimators_], axis=0)
    assert_array_equal(model.predict(X), hard > 0.5)
    assert Ensemble(LinearSVC(), n_estimators=2).fit(X, Y).score(X, Y) > 0.7
    with pytest.raises(ValueError, match="voting"):
        Ensemble(voting="loud").fit(X, Y)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"voting": "hard"},
        {"sampler": RandomUnderSampler()},
        {"estimator": LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1)},
    ],
    ids=str,
)
def test_probabilities_are_calibrated_and_predictions_keep_their_recall(params):
    model = Ensemble(random_state=0, **params).fit(X, Y)
    assert model.predict_proba(X_TEST)[:, 1].mean() == pytest.approx(Y.mean(), rel=0.15)
    assert model.predict(X_TEST)[Y_TEST == 1].mean() > 0.5


def test_a_negligible_class_changes_little():
    typo = TEXT_LABELS.copy()
    typo[np.flatnonzero(Y == 0)[0]] = "OK"
    clean, noisy = (Ensemble(random_state=0).fit(X, y) for y in (TEXT_LABELS, typo))
    aucs = [
        roc_auc_score(Y_TEST, m.predict_proba(X_TEST)[:, -2]) for m in (clean, noisy)
    ]
    assert aucs[1] == pytest.approx(aucs[0], abs=0.02)
    assert np.mean(noisy.predict(X_TEST) == "OK") < 0.001


def test_a_subclass_chooses_its_own_rows():
    class EvenRows(Sampler):
        def fit_resample(self, X, y):
            self.sample_indices_ = np.flatnonzero((y == 1) | (np.arange(len(y)) % 2))
            return X[self.sample_indices_], y[self.sample_indices_]

    model = Ensemble(sampler=EvenRows(), n_estimators=2).fit(X, Y)
    assert_array_equal(
        model.estimators_samples_[1], EvenRows().fit_resample(np.arange(len(Y)), Y)[0]
    )


def test_metadata_for_the_sampler_reaches_it():
    weights = np.arange(len(Y)) % 2
    model = Ensemble(n_estimators=2).fit(X, Y, sampler__sample_weight=weights)
    assert all(weights[rows].all() for rows in model.estimators_samples_)


def test_uniform_sampling_within_strata():
    data = np.c_[X, np.arange(len(Y)) % 3]
    model = Ensemble(sampler=Sampler(tilt=0, stratify=4), random_state=0).fit(data, Y)
    assert model.predict_proba(data)[:, 1].mean() == pytest.approx(Y.mean(), rel=0.4)


def test_members_get_seeds_of_their_own_under_any_name():
    member = LGBMClassifier(n_estimators=2, seed=7, verbose=-1, n_jobs=1)
    members = Ensemble(member, n_estimators=3).fit(X, Y).estimators_
    assert len({m.get_params()["seed"] for m in members}) == 3


def test_max_rows_and_importances():
    model = Ensemble(max_rows=777, n_estimators=2).fit(X, Y)
    assert [len(rows) for rows in model.estimators_samples_] == [777, 777]
    assert not hasattr(model, "feature_importances_")
    assert model.set_params(voting="hard").fit(X, Y).feature_importances_.argmax() == 0


def test_easy_rows_do_not_dominate_the_sample_at_low_prevalence():
    X = np.random.default_rng(0).normal(size=(100_000, 4))
    distance_rank = np.linalg.norm(X - 1, axis=1).argsort().argsort()
    y = distance_rank < 100
    last_samples = np.concatenate(
        Ensemble(random_state=0).fit(X, y).estimators_samples_[-4:]
    )
    # The nearest hundredth of the majority rows.
    assert np.mean(distance_rank[last_samples[~y[last_samples]]] < 1100) > 0.15


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([900, 30], [60, 30]),
        ([900, 250], [350, 250]),
        ([39_750, 250], [450, 250]),
        ([500, 55, 40], [80, 55, 40]),
    ],
)
def test_rows_that_a_default_member_sees(counts, expected):
    X, y = make_blobs(counts, 3, cluster_std=4, random_state=0)
    for rows in Ensemble(random_state=0).fit(X, y).estimators_samples_:
        assert (np.diff(rows) > 0).all()
        assert np.bincount(y[rows]).tolist() == expected


@pytest.mark.parametrize("minority_count", [1, 2, 3])
def test_default_members_learn_from_very_few_minority_rows(minority_count):
    X, y = make_blobs([50, minority_count], centers=[[0, 0], [30, 30]], random_state=0)
    assert_array_equal(Ensemble(random_state=0).fit(X, y).predict(X), y)


def test_the_ensemble_clusters_once():
    class CountingScaler(StandardScaler):
        fit_count = 0

        def fit(self, X, y=None):
            CountingScaler.fit_count += 1
            return super().fit(X)

    booster = LGBMClassifier(n_estimators=2, verbose=-1, n_jobs=1)
    # With this many minority rows, no held-out fold is needed.
    data = make_data(6000, 0, intercept=-3)[:2]
    Ensemble(booster, sampler=Sampler(scaler=CountingScaler())).fit(*data)
    assert CountingScaler.fit_count == 1


def test_a_large_minority_class_is_calibrated_on_one_holdout():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 4))
    truth = expit(-3.5 + 1.5 * X[:, 0])
    y = rng.random(len(X)) < truth
    model = Ensemble(random_state=0).fit(X, y)
    seen = np.unique(np.concatenate(model.estimators_samples_))
    assert 0.9 <= y[seen].sum() / y.sum() < 0.97
    np.testing.assert_array_equal(
        model.sampler_.sample_indices_, model.estimators_samples_[0]
    )
    new = rng.normal(size=X.shape)
    expected, actual = expit(-3.5 + 1.5 * new[:, 0]), model.predict_proba(new)[:, 1]
    for rows in (slice(None), np.argsort(actual)[-4000:]):  # all, and the top decile
        assert actual[rows].mean() == pytest.approx(expected[rows].mean(), rel=0.15)
    model.set_params(cv=3, n_estimators=2).fit(X, y)
    assert y[model.estimators_samples_[0]].sum() == y.sum()
