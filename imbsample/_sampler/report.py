"""What the sampler did, for a terminal or a notebook."""

from dataclasses import dataclass
from textwrap import fill
from typing import NamedTuple

import numpy as np

from imbsample._data import compute_contingency_table, find_minority_class
from imbsample._persistence import Versioned
from imbsample._sampler.driver import SamplingResult
from imbsample._sampler.settings import Settings
from imbsample._utils import Floats, Integers, Label, Printable, Section, Table
from imbsample.stages.kmeans import has_elbow

MAX_PRINTED_CLUSTERS = 50
MAX_PRINTED_POINTS = 24


class ClusterReport(NamedTuple):
    """One cluster of a `SamplingReport`.

    Attributes
    ----------
    label : int
        -1 is noise.
    method : str
        "kept whole", or the steps that selected its rows.
    before, after : dict
        Its rows of each class.

    Examples
    --------
    >>> from imbsample import DiversifiedUnderSampler
    >>> sampler = DiversifiedUnderSampler(n_clusters=1).fit([[0], [1]], ["a", "b"])
    >>> sampler.report_.clusters[0].method
    'kept whole'
    """

    label: int
    method: str
    before: dict[Label, int]
    after: dict[Label, int]


@dataclass(frozen=True, repr=False, eq=False)
class SamplingReport(Versioned, Printable):
    """What a `DiversifiedUnderSampler` did. Print it, or show it in a notebook.

    Attributes
    ----------
    before, after : dict
        Rows of each class.
    rare_class : object
        The label of the minority class.
    clusters : list of ClusterReport
        Each has `label` (-1 is noise), `method`, `before` and `after`.
    n_components, n_clusters : int
        The chosen sizes.
    variance_curve : ndarray
        Share of the variance on each component; empty if the projector has none.
    elbow_curve : ndarray
        Within-cluster mean square for k = 1, 2, ...; empty if k was not searched.
    found_elbow : bool
        False if the search for k reached its limit, or there was none.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from imbsample import DiversifiedUnderSampler
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> DiversifiedUnderSampler().fit(X, y).report_.after
    {0: 212, 1: 212}
    """

    before: dict[Label, int]
    after: dict[Label, int]
    rare_class: Label
    clusters: list[ClusterReport]
    n_components: int
    n_clusters: int
    variance_curve: Floats
    elbow_curve: Floats
    found_elbow: bool = False

    def _make_report(self) -> list[Section]:
        classes = [
            [str(label), f"{count:,}", f"{self.after[label]:,}"]
            for label, count in self.before.items()
        ]
        clusters = []
        for label, method, before, after in self.clusters[:MAX_PRINTED_CLUSTERS]:
            counts = []
            for side in (before, after):
                minority = side[self.rare_class]
                counts += [f"{minority:,}", f"{sum(side.values()) - minority:,}"]
            clusters.append(["noise" if label == -1 else str(label), *counts, method])
        header = [
            "cluster",
            "minority",
            "other",
            "minority kept",
            "other kept",
            "method",
        ]
        at_limit = len(self.elbow_curve) and not self.found_elbow
        parts: list[str | Table] = [
            f"Kept {sum(self.after.values()):,} of {sum(self.before.values()):,} rows; "
            f"components: {self.n_components}, clusters: {self.n_clusters}"
            f"{' (no elbow: the search hit its limit)' if at_limit else ''}.",
            Table(["class", "before", "after"], classes),
            Table(header, clusters),
        ]
        if len(self.clusters) > MAX_PRINTED_CLUSTERS:
            parts.append(
                f"{len(self.clusters) - MAX_PRINTED_CLUSTERS} more are in .clusters."
            )
        for title, curve, style in (
            ("Variance by component", self.variance_curve, ".1%"),
            ("Within-cluster mean square by k", self.elbow_curve, ".3g"),
        ):
            if len(curve):
                points = " ".join(format(v, style) for v in curve[:MAX_PRINTED_POINTS])
                parts.append(
                    f"{title}: {points}{' ...' * (len(curve) > MAX_PRINTED_POINTS)}"
                )
        return [[fill(p, 88)] if isinstance(p, str) else p for p in parts]


def make_report(settings: Settings, result: SamplingResult) -> SamplingReport:
    """Describe the result of the driver."""
    stages, (annotations, before, *_) = result.stages, result.annotated
    labels, names = result.population.classes.tolist(), stages.clustering.names.tolist()
    rows = result.selection.rows
    keys = annotations.clusters[rows], annotations.codes[rows]
    after = compute_contingency_table(keys, before.shape)

    def key_by_label(counts: Integers) -> dict[Label, int]:
        return dict(zip(labels, counts.tolist(), strict=True))

    def describe_method(cluster: int) -> str:
        is_sampled = after[cluster] < before[cluster]
        steps = ["pilot"] if is_sampled[list(stages.pilots)].any() else []
        steps += sorted(result.selection.methods[cluster])
        steps += [settings.pure_sampler] * settings.rule.has_sample_sizes
        return " + ".join(dict.fromkeys(steps)) if is_sampled.any() else "kept whole"

    projector, empty = stages.embedding.projector_, np.zeros(0)
    variance = getattr(projector, "explained_variance_ratio_", empty)
    curve = getattr(stages.clustering.clusterer, "elbow_curve_", empty)
    return SamplingReport(
        before=key_by_label(before.sum(axis=0)),
        after=key_by_label(after.sum(axis=0)),
        rare_class=labels[find_minority_class(result.population.counts)],
        clusters=[
            ClusterReport(
                name,
                describe_method(i),
                key_by_label(before[i]),
                key_by_label(after[i]),
            )
            for i, name in enumerate(names)
        ],
        n_components=stages.minority_points.shape[1],
        n_clusters=sum(name != -1 for name in names),
        variance_curve=getattr(projector, "variance_curve_", variance),
        elbow_curve=curve,
        found_elbow=bool(len(curve)) and has_elbow(curve, settings.elbow_tol),
    )
