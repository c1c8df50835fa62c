"""Apply the first-phase filters, and annotate each row that passes them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import numpy as np
from scipy import sparse
from sklearn import config_context

from imbsample._sampler.first_phase import FirstPhaseDesign
from imbsample._sampler.inclusion import select_own_bins
from imbsample._sampler.partitions import AnnotatedBatch, RowAnnotations, RowBatch
from imbsample._sampler.stage_fitting import SCREEN_BIN_WIDTH, FittedStages
from imbsample._utils import Data, Floats, Integers, Mask, single_threaded
from imbsample.stages import Encoded, Grader
from imbsample.stages.encoding import MAX_DENSE_COLUMNS
from imbsample.stages.pilot_scores import quantize_log_odds

# Long enough to amortise the calls to a frame library and scikit-learn's input checks,
# and short enough to balance the threads.
CHUNK_ROWS = 2**16
MIN_CHUNK_ROWS = 2**12
CHUNK_CELLS = 2**19  # bounds the memory of the projection, which copies its input
SCREEN_CHUNK_CELLS = 2**21
CHUNKS_PER_BATCH = 8  # so that the screened rows of a batch fill a chunk
N_AXIS_BINS = 256


def make_chunks(table: Data, max_cells: int = CHUNK_CELLS) -> list[slice]:
    """Return slices of the rows that are encoded at once."""
    return _split_evenly(table.shape[0], _get_chunk_rows(table, max_cells))


def make_batches(table: Data) -> list[slice]:
    """Return an even number of equal slices, so that two threads finish together."""
    limit = CHUNKS_PER_BATCH * _get_chunk_rows(table, CHUNK_CELLS)
    n_rows = table.shape[0]
    return _split_evenly(n_rows, limit, 2 if n_rows > 2 * MIN_CHUNK_ROWS else 1)


def _get_chunk_rows(table: Data, max_cells: int) -> int:
    width = table.shape[1]
    if sparse.issparse(table) and width > MAX_DENSE_COLUMNS:  # it is never densified
        width = 1 + table.nnz // max(table.shape[0], 1)
    return min(CHUNK_ROWS, max(max_cells // width, MIN_CHUNK_ROWS))


def _split_evenly(n_rows: int, limit: int, multiple: int = 1) -> list[slice]:
    count = ceil(n_rows / (limit * multiple)) * multiple
    edges = np.arange(count + 1) * n_rows // max(count, 1)
    return [slice(*pair) for pair in pairwise(edges.tolist())]


@contextmanager
def use_plain_arrays() -> Iterator[None]:
    """Make the stages return arrays, and skip the checks that the encoder ensures."""
    with config_context(transform_output="default", assume_finite=True):
        yield


def compute_pilot_log_odds(
    pilots: dict[int, Grader], encoded: Encoded, first_round: bool = False
) -> Floats:
    """Return each pilot's log-odds for each row, as (n_rows, n_pilots)."""
    log_odds = [pilot.log_odds(encoded, first_round) for pilot in pilots.values()]
    return np.reshape(log_odds, (len(pilots), encoded.numbers.shape[0])).T


def compute_screen_bins(
    pilots: dict[int, Grader], encoded: Encoded, design: FirstPhaseDesign | None
) -> Integers:
    """Return the screening bins as (n_rows, n_pilots); zeros if nothing is screened."""
    if design is None or not design.has_screen:
        return np.zeros((encoded.numbers.shape[0], len(pilots)), np.uint8)
    log_odds = compute_pilot_log_odds(pilots, encoded, first_round=True)
    return quantize_log_odds(log_odds) // SCREEN_BIN_WIDTH


@dataclass(frozen=True)
class RowAnnotator:
    """The task of the annotation pass. It is picklable and deterministic."""

    stages: FittedStages
    pool_fractions: Floats  # (n_classes,) of the rows go to `mixed_sampler`
    first_phase: FirstPhaseDesign | None  # None keeps every row
    seed: int

    def __call__(self, batch: RowBatch, key: int) -> AnnotatedBatch:
        """Annotate a non-empty batch. `key` identifies it, and seeds its draw."""
        n_classes, design = len(self.pool_fractions), self.first_phase
        class_counts = np.bincount(batch.codes, minlength=n_classes)
        rng = np.random.default_rng([self.seed, key])
        with single_threaded(), use_plain_arrays():
            if design is None or not design.has_screen:
                rows: Integers = np.arange(len(batch.codes))
                uniforms = self._draw_uniforms(batch.codes, rng)
                shape = len(rows), len(self.stages.pilots)
                screen_bins: Integers = np.zeros(shape, np.uint8)
            else:
                rows, uniforms, screen_bins = self._screen_rows(design, batch, rng)
                batch = batch.take_rows(rows)
            # The pool is a fraction of the rows before screening.
            screened_counts = np.bincount(batch.codes, minlength=n_classes).clip(1)
            pool_fractions = self.pool_fractions * class_counts / screened_counts
            parts = [
                self._annotate_chunk(
                    batch.take_rows(chunk),
                    uniforms[chunk],
                    screen_bins[chunk],
                    pool_fractions,
                )
                for chunk in make_chunks(batch.table)
            ]
        masks, annotations = zip(*parts, strict=True)
        return AnnotatedBatch(
            None if design is None else rows[np.concatenate(masks)],
            RowAnnotations.concatenate(annotations),
            class_counts,
        )

    def _draw_uniforms(self, codes: Integers, rng: np.random.Generator) -> Floats:
        """Return uniform numbers for rows that have passed the Bernoulli filter."""
        if self.first_phase is None:
            return np.zeros(len(codes), np.float32)
        uniforms, rates = rng.random(len(codes)), self.first_phase.bernoulli_rates
        return uniforms if (rates == 1).all() else uniforms * rates[codes]

    def _get_known_groups(self, batch: RowBatch) -> Integers | int:
        return batch.explicit_strata if self.stages.is_stratified else 0

    def _screen_rows(
        self, design: FirstPhaseDesign, batch: RowBatch, rng: np.random.Generator
    ) -> tuple[np.ndarray, ...]:
        """Return the indices, uniform numbers and bins of the rows that pass."""
        pilots, parts = self.stages.pilots, []
        for chunk in make_chunks(batch.table, SCREEN_CHUNK_CELLS):
            part = batch.take_rows(chunk)
            bins = compute_screen_bins(
                pilots, self.stages.encoder.read(part.table), design
            )
            probabilities = design.compute_probabilities(
                part.codes,
                self._get_known_groups(part),
                select_own_bins(list(pilots), part.codes, bins),
            )
            uniforms = self._draw_uniforms(part.codes, rng)
            passed = uniforms < probabilities
            passed[0] = True  # so that no chunk is empty; the last filter decides again
            rows = np.flatnonzero(passed)
            parts.append((chunk.start + rows, uniforms[rows], bins[rows]))
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def _annotate_chunk(
        self,
        batch: RowBatch,
        uniforms: Floats,
        screen_bins: Integers,
        pool_fractions: Floats,
    ) -> tuple[Mask, RowAnnotations]:
        """Return a mask of the rows that pass all filters, and their annotations."""
        stages, (table, codes, strata, weights) = self.stages, batch
        encoded, pilot_classes = stages.encoder.read(table), list(stages.pilots)
        score_bins = quantize_log_odds(compute_pilot_log_odds(stages.pilots, encoded))
        in_pool = (self.pool_fractions >= 1)[codes]
        for column, code in enumerate(pilot_classes):
            if pool_fractions[code] > 0:  # the rows with the highest score bins
                own = np.flatnonzero(codes == code)
                descending = np.argsort(score_bins[own, column], kind="stable")[::-1]
                size = ceil(pool_fractions[code] * len(own))
                in_pool[own.take(descending[:size])] = True
        passed = np.ones(len(codes), bool)
        if self.first_phase is not None:
            passed = uniforms < self.first_phase.compute_probabilities(
                codes,
                self._get_known_groups(batch),
                select_own_bins(pilot_classes, codes, screen_bins),
                select_own_bins(pilot_classes, codes, score_bins),
            )
        rows = slice(None) if passed.all() else np.flatnonzero(passed)
        Z, clusters = stages.minority_points[:0], stages.minority_clusters[:0]
        if passed.any():
            Z = stages.embedding.transform(stages.encoder.expand(encoded.at(rows)))
            clusters = stages.clustering.assign(Z)
        return passed, RowAnnotations(
            codes[rows],
            strata[rows],
            None if weights is None else weights[rows],
            clusters.astype(np.min_scalar_type(len(stages.clustering.names))),
            quantize_axes(Z, stages.axis_range),
            score_bins[rows],
            screen_bins[rows],
            in_pool[rows],
            Z[in_pool[rows]],
        )


def quantize_axes(Z: Floats, axis_range: Floats) -> Integers:
    """Return the leading components within `axis_range` as bytes, on a common scale."""
    low, high = axis_range.astype(Z.dtype)
    scale = (N_AXIS_BINS - 1) / max(float((high - low).max()), 1e-30)
    bins = Z[:, : len(low)] - low
    bins *= scale
    return bins.clip(0, N_AXIS_BINS - 1, out=bins).astype(np.uint8)
