import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from imbsample import DiversifiedUnderSampler as Sampler
from imbsample import ThresholdClassifierCV, compare_strategies, plot, sampling_curve

X, Y = make_blobs([20_000, 200], centers=[[0, 0], [2, 2]], random_state=0)
INVALID_MATHTEXT = r"_$\nonsense{$"  # legends also omit labels that start with "_"
NAMES = np.array(["ok", INVALID_MATHTEXT])[Y]
SAMPLER = Sampler(random_state=0).fit(X, NAMES)


@pytest.fixture
def ax():
    figure, ax = pyplot.subplots()
    yield ax
    figure.canvas.draw()
    pyplot.close("all")


def test_counts_and_curves(ax):
    assert plot.class_counts(SAMPLER, ax=ax) is ax
    assert [bar.get_width() for bar in ax.patches] == [200, 20_000, 200, 200]
    report = SAMPLER.report_
    for plot_curve, curve, selected in (
        (plot.variance_curve, report.variance_curve, report.n_components),
        (plot.elbow_curve, report.elbow_curve, report.n_clusters),
    ):
        line, marker = plot_curve(report).lines
        assert_array_equal(line.get_ydata(), curve)
        assert_allclose(marker.get_xydata(), [[selected, curve[selected - 1]]])


def test_embedding_shows_selected_rows_and_limits_dropped_rows(ax):
    dropped, minority, kept = plot.embedding(SAMPLER, X, NAMES, ax=ax).collections
    rows = SAMPLER.sample_indices_
    assert_allclose(kept.get_offsets(), SAMPLER.embed(X[rows[Y[rows] == 0]]), atol=1e-5)
    assert (len(dropped.get_offsets()), len(minority.get_offsets())) == (3000, 200)


def test_embedding_with_one_column_noise_and_nothing_dropped(ax):
    data, y = X[:60, :1], np.arange(60) % 2
    sampler = Sampler(clusterer=DBSCAN(0.05)).fit(data, y)
    assert plot.embedding(sampler, data, y, ax=ax).get_ylabel() == "cluster"


@pytest.mark.parametrize("params", [{}, {"cost_matrix": [[0, 900], [50, 0]]}])
def test_threshold_curve_is_subsampled_and_keeps_its_maximum(params, ax):
    model = ThresholdClassifierCV(GaussianNB(), **params).fit(X, NAMES)
    plot.threshold_curve(model, ax=ax)
    lines = {line.get_label(): line for a in ax.figure.axes for line in a.lines}
    assert len(lines["recall"].get_xdata()) <= 1000
    assert lines["objective"].get_ydata().max() == pytest.approx(model.best_score_)


def test_small_threshold_is_centred(ax):
    model = ThresholdClassifierCV(GaussianNB()).fit(X, Y)
    plot.threshold_curve(model, ax=ax)
    axes_position = (ax.transData + ax.transAxes.inverted()).transform(
        (model.threshold_, 0)
    )
    assert model.threshold_ < 0.05
    assert 0.3 < axes_position[0] < 0.7


def test_comparison_draws_the_tests(ax):
    strategies = {INVALID_MATHTEXT: Sampler(random_state=0)}
    result = compare_strategies(GaussianNB(), X, Y, strategies=strategies)
    interval, marker, _ = plot.comparison(result, "recall", ax=ax).lines
    test = result.test(INVALID_MATHTEXT, "nothing", "recall")
    assert_allclose(interval.get_xdata(), test.interval)
    assert_allclose(marker.get_xdata(), test.difference)
    assert marker.get_markerfacecolor() != "w"


def test_boundary_has_zero_margin(ax):
    frame = pd.DataFrame(X, columns=[INVALID_MATHTEXT, "b"])
    model = LogisticRegression().fit(frame, NAMES)
    plot.decision_boundaries({INVALID_MATHTEXT: model}, frame, NAMES, ax=ax)
    path = ax.collections[-1].get_paths()[0].vertices
    margins = model.decision_function(pd.DataFrame(path, columns=frame.columns))
    assert np.abs(margins).max() < 0.1
    assert len(ax.get_legend().get_texts()) == 3


def test_boundaries_of_three_classes(ax):
    X, y = make_blobs([200, 50, 20], random_state=0)
    plot.decision_boundaries({"a": GaussianNB().fit(X, y)}, X, y, ax=ax)
    assert len(ax.collections) == 3 + 2


def test_invalid_input_is_rejected(ax):
    fixed = Sampler(n_clusters=2, projector="passthrough").fit(X, Y)
    with pytest.raises(NotFittedError):
        plot.class_counts(Sampler())
    with pytest.raises(ValueError, match="no elbow"):
        plot.elbow_curve(fixed)
    with pytest.raises(ValueError, match="no variance"):
        plot.variance_curve(fixed)
    with pytest.raises(ValueError, match="was fitted on"):
        plot.embedding(fixed, X[:-1], Y[:-1])
    with pytest.raises(ValueError, match="2 columns"):
        plot.decision_boundaries({}, X[:, :1], Y)


@pytest.mark.parametrize(("metric", "loss_sign"), [("roc_auc", -1), ("brier", 1)])
def test_the_sampling_curve_shows_the_scores_and_their_bounds(ax, metric, loss_sign):
    curve = sampling_curve(
        GaussianNB(),
        X[::5],
        NAMES[::5],
        scoring={INVALID_MATHTEXT: metric},
        sizes=[300],
        cv=2,
    )
    assert plot.sampling_curve(curve, ax=ax) is ax
    lines = {line.get_label(): line for line in ax.lines}
    for method, scores in curve.scores.items():
        assert_allclose(lines[method].get_xydata(), np.c_[curve.sizes, scores.mean(1)])
    whisker = ax.collections[0].get_segments()[0][:, 1]
    assert loss_sign * (whisker[1] - whisker[0]) > 0
    assert ax.lines[-1].get_xdata() == [curve.recommended_rows_]
    with pytest.raises(ValueError, match="result of sampling_curve"):
        plot.sampling_curve(SAMPLER)
