"""The rows that an engine collects, weighted to represent the whole table.

They are the sample, followed by uniformly drawn rows of each under-sampled class. The
latter show how a model scores the easy rows that it was not fitted on.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imbsample._classifiers import FoldSample, Sample
from imbsample._data import as_table, group_duplicate_rows, group_row_pairs, take_rows
from imbsample._fitting import FitInputs, Preprocessed
from imbsample._sampler import DiversifiedUnderSampler, refit_pilots
from imbsample._utils import Floats, Integers


class CollectedDesign(NamedTuple):
    """How the collected rows were drawn."""

    sample_size: int  # the rows after these are the uniform ones
    probabilities: Floats  # (n_rows,) of inclusion in the sample
    uniform_rates: Floats  # (n_classes,) 0 for a class that is kept whole
    totals: Floats  # (n_classes,) the table's row counts, or sums of weights

    @classmethod
    def from_sampler(
        cls, sampler: DiversifiedUnderSampler, data: FitInputs, totals: Floats
    ) -> CollectedDesign:
        """Describe `data`, which starts with the sample of the fitted `sampler`."""
        report, codes = sampler.report_, data.labels.codes
        counts, sizes = (np.array([*c.values()]) for c in (report.before, report.after))
        offsets, size = sampler.sample_offset_, int(sizes.sum())
        uniform = take_rows(data.get_sampler_input(), np.arange(size, data.n_rows))
        offsets = np.concatenate([offsets, sampler.offset(uniform)])
        if offsets.ndim == 1:  # a log ratio; the minority's probability is a constant
            minority = int(counts.argmin())
            signs = codes.astype(np.intp) - minority
            logs = signs * offsets + np.log(sizes / counts)[minority]
        else:
            logs = offsets[np.arange(len(codes)), codes]
        uniform_rates = np.bincount(codes[size:], minlength=len(counts)) / counts
        return cls(size, np.exp(logs.clip(max=0)), uniform_rates, totals)

    def compute_stratum_weights(self, data: FitInputs) -> Floats:
        """Return 1 for the sample; the uniform rows represent the unsampled ones."""
        is_sampled = np.arange(data.n_rows) < self.sample_size
        remainders = self.totals - _sum_by_class(data, is_sampled * 1.0)
        unsampled = np.where(is_sampled, 0, 1 - self.probabilities)
        return is_sampled + _post_stratify(data, unsampled, remainders.clip(0))

    def compute_pooled_weights(self, data: FitInputs) -> Floats:
        """Return the inverse of each row's expected count in the two draws together.

        The uniform rate bounds the weight of a sampled row of tiny probability.
        """
        expected = self.probabilities + self.uniform_rates[data.labels.codes]
        return _post_stratify(data, 1 / expected, self.totals)


@dataclass(kw_only=True)
class CollectedFold(FoldSample):
    """A sample whose validation folds are subsets of it, since the table is lazy."""

    design: CollectedDesign

    def sample_calibration_fold(self, data: FitInputs, train: Integers) -> Sample:
        """Return the sampled rows in `train`, with pilots fitted to `train` alone."""
        if (key := train.tobytes()) not in self._fold_samples:
            codes, is_sampled = data.labels.codes, train < self.design.sample_size
            uniform = train[
                ~is_sampled | (self.design.uniform_rates == 0)[codes[train]]
            ]
            table = as_table(take_rows(data.get_sampler_input(), uniform))
            rows = train[is_sampled]
            assert self.sample.sampler is not None
            sampler = refit_pilots(self.sample.sampler, table, codes[uniform], rows)
            self._fold_samples[key] = Sample(rows, sampler)
        return self._fold_samples[key]

    def take_rows(self, data: FitInputs, train: Integers) -> CollectedFold:
        """Return the fold of `data.take_rows(train)`, for ascending indices."""
        rows, sampler = self.sample_calibration_fold(data, train)
        assert rows is not None
        assert data.design_weights is not None
        weights = np.zeros(data.n_rows)
        weights[train] = data.design_weights[train]
        design = self.design._replace(
            sample_size=len(rows),
            probabilities=self.design.probabilities[train],
            totals=_sum_by_class(data, weights),
        )
        sample = Sample(np.arange(len(rows)), sampler)
        return CollectedFold(sample, self.seed, None, {}, design=design)

    def prepare_validation(self, prepared: Preprocessed) -> Preprocessed:
        """Weight the rows for held-out scoring, and group those drawn twice."""
        data = prepared.data
        X = data.get_sampler_input()
        groups = group_duplicate_rows(X, data.labels)
        data = data._replace(
            design_weights=self.design.compute_pooled_weights(data),
            split_params={"groups": group_row_pairs(X) if groups is None else groups},
        )
        return prepared._replace(data=data)


def _sum_by_class(data: FitInputs, design_weights: Floats) -> Floats:
    return data._replace(design_weights=design_weights).class_totals


def _post_stratify(data: FitInputs, weights: Floats, totals: Floats) -> Floats:
    sums = _sum_by_class(data, weights)
    factors = np.divide(totals, sums, out=np.zeros(len(sums)), where=sums > 0)
    return weights * factors[data.labels.codes]
