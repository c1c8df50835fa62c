"""What a fitted sampler stores, to compute points, log-odds and offsets of any rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imbsample._data import StratumKey, read_explicit_strata, slice_rows, take_columns
from imbsample._sampler.annotation import (
    compute_pilot_log_odds,
    compute_screen_bins,
    make_chunks,
    use_plain_arrays,
)
from imbsample._sampler.driver import SamplingResult
from imbsample._sampler.inclusion import InclusionModel
from imbsample._sampler.partitions import RowAnnotations
from imbsample._sampler.rules import SelectionRule
from imbsample._utils import Data, Floats, Integers, thread_map
from imbsample.stages import Clustering, Embedding, Encoded, Encoder, Grader
from imbsample.stages.pilot_scores import quantize_log_odds


class NoOffsetError(ValueError, AttributeError):
    """The inclusion probability is not a function of the row."""


class PilotScores(NamedTuple):
    """The output of a fitted sampler for some rows."""

    offsets: Floats  # (n_rows,) or (n_rows, n_classes)
    log_odds: Floats  # (n_rows, n_pilots) that a row is not of the pilot's class
    pilot_classes: list[int]


class SamplerState(NamedTuple):
    """The fitted stages, and the annotations of the sampled rows."""

    encoder: Encoder
    embedding: Embedding
    features: list[int] | None
    stratify: list[int] | None
    stratum_keys: list[StratumKey]
    clustering: Clustering
    pilots: dict[int, Grader]
    inclusion_model: InclusionModel | None
    no_offset_reason: str
    sample_groups: Integers
    sample_score_bins: Integers
    sample_screen_bins: Integers
    zero_weight_bits: NDArray[np.uint8] | None  # a packed mask of the input rows

    @classmethod
    def from_result(
        cls,
        rule: SelectionRule,
        result: SamplingResult,
        columns: dict[str, list[int] | None],
        weights: Floats | None,
    ) -> SamplerState:
        """Keep the part of `result` that does not grow with the population."""
        stages, annotations = result.stages, result.annotated.annotations
        design, rows = result.selection.design, result.selection.rows
        reason = _explain_missing_offset(rule, annotations)
        return cls(
            stages.encoder,
            stages.embedding,
            columns["features"],
            columns["stratify"],
            result.population.stratum_keys,
            stages.clustering,
            stages.pilots,
            None if design is None or reason else design.inclusion_model,
            reason,
            stages.get_groups(annotations)[rows],
            annotations.score_bins[rows],
            annotations.screen_bins[rows],
            None if weights is None or weights.all() else np.packbits(weights == 0),
        )

    def to_state(self) -> dict[str, Any]:
        """Return the fields as plain values and public classes, for a pickle."""
        model = self.inclusion_model
        return self._asdict() | {"inclusion_model": model and model.to_state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> SamplerState:
        """Invert `to_state`."""
        model = state["inclusion_model"]
        return cls(**state)._replace(
            inclusion_model=model and InclusionModel.from_state(model)
        )

    def embed_rows(self, table: Data, threads: int) -> Floats:
        """Return the point of each row of a result of `as_table`."""
        return self._map_chunks(lambda _, rows: self._embed(rows), table, threads)

    def compute_log_odds(self, table: Data, threads: int) -> Floats:
        """Return each pilot's log-odds of each row, as (n_rows, n_pilots)."""
        return self._map_chunks(
            lambda _, rows: compute_pilot_log_odds(self.pilots, rows), table, threads
        )

    def compute_scores(self, table: Data, threads: int) -> PilotScores:
        """Return the offsets and the pilots' log-odds, encoding the rows once."""
        model = self._get_inclusion_model()

        def score_chunk(chunk: Data, encoded: Encoded) -> Floats:
            groups: Integers = np.zeros(chunk.shape[0], np.intp)
            if model.depends_on_group and self.stratify is not None:
                strata = read_explicit_strata(chunk, self.stratify)
                groups = strata.reindex(self.stratum_keys)
            elif model.depends_on_group:
                groups = self.clustering.assign(self._embed(encoded))
            log_odds = compute_pilot_log_odds(self.pilots, encoded)
            screen_bins = compute_screen_bins(self.pilots, encoded, model.first_phase)
            offsets = model.compute_offsets(
                groups, quantize_log_odds(log_odds), screen_bins
            )
            return np.column_stack([log_odds, offsets])

        scores = self._map_chunks(score_chunk, table, threads)
        log_odds, offsets = np.hsplit(scores, [len(self.pilots)])
        offsets = offsets[:, 0] if offsets.shape[1] == 1 else offsets
        return PilotScores(offsets, log_odds, list(self.pilots))

    def compute_sample_offsets(self) -> Floats:
        """Return the offsets of the sampled rows."""
        model = self._get_inclusion_model()
        return model.compute_offsets(
            self.sample_groups, self.sample_score_bins, self.sample_screen_bins
        )

    def _get_inclusion_model(self) -> InclusionModel:
        if self.inclusion_model is None:
            raise NoOffsetError(f"There is no offset: {self.no_offset_reason}")
        return self.inclusion_model

    def _embed(self, encoded: Encoded) -> Floats:
        return self.embedding.transform(self.encoder.expand(encoded))

    def _map_chunks(
        self, function: Callable[[Data, Encoded], Floats], table: Data, threads: int
    ) -> Floats:
        chunks = make_chunks(table)

        def encode_and_call(rows: slice) -> Floats:
            chunk = table if len(chunks) == 1 else slice_rows(table, rows)
            return function(
                chunk, self.encoder.read(take_columns(chunk, self.features))
            )

        with use_plain_arrays():
            return np.concatenate(thread_map(encode_and_call, chunks, threads))


def _explain_missing_offset(rule: SelectionRule, rows: RowAnnotations) -> str:
    """Return why the inclusion probability is no function of the row, if it is not."""
    if not rule.has_offsets:
        return (
            f"with {rule.setting}, whether a row is sampled depends on the other rows. "
            'Use a float or a dict as sampling_strategy, and boundary_share="auto".'
        )
    if rows.weights is not None and rule.is_proportional_to_weight:
        codes, weights = rows.codes[rows.weights > 0], rows.weights[rows.weights > 0]
        one_per_class = np.zeros(int(codes.max()) + 1)
        one_per_class[codes] = weights
        if (weights != one_per_class[codes]).any():
            return (
                "sample_weight varies within a class, and the inclusion probability is "
                "proportional to it. Pass a tilt above 0, such as tilt=1."
            )
    return ""
