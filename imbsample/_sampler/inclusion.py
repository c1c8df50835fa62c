"""Inclusion probabilities and offsets, as functions of class, group and score bin.

A group is an explicit stratum with `stratify`, and otherwise a cluster. Each class
keeps at least one row of each of its groups.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from imbsample._sampler.first_phase import FirstPhaseDesign
from imbsample._utils import Floats, Integers


def select_own_bins(
    pilot_classes: Sequence[int], codes: Integers, score_bins: Integers
) -> Integers:
    """Return each row's bin by the pilot of its own class; 0 if that has none."""
    own_bins = np.zeros(len(codes), np.uint8)
    for column, code in enumerate(pilot_classes):
        own_bins += score_bins[:, column] * (codes == code)
    return own_bins


class InclusionModel(NamedTuple):
    """The inclusion probability of any row, for each class that it could have."""

    pilot_classes: list[int]  # the class that each pilot scores
    size_measures: Floats  # (n_classes, N_SCORE_BINS)
    rates: Floats  # (n_classes, n_groups + 1); the last is for an unknown stratum
    first_phase: FirstPhaseDesign | None

    def to_state(self) -> dict[str, Any]:
        """Return the fields as plain values, for a pickle."""
        first_phase = self.first_phase and self.first_phase._asdict()
        return self._asdict() | {"first_phase": first_phase}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> InclusionModel:
        """Invert `to_state`."""
        first_phase = state["first_phase"] and FirstPhaseDesign(**state["first_phase"])
        return cls(**state)._replace(first_phase=first_phase)

    def compute_offsets(
        self, groups: Integers, score_bins: Integers, screen_bins: Integers
    ) -> Floats:
        """Return what sampling adds to the log-odds of rows with these annotations.

        That is the log inclusion probability of each class, (n_rows, n_classes). With
        two classes it is (n_rows,): that of the second minus that of the first.
        """
        logs = np.empty((len(self.size_measures), len(groups)))
        for code, out in enumerate(logs):
            bins: Integers | int = 0
            screen: Integers | int = 0
            if code in self.pilot_classes:
                column = self.pilot_classes.index(code)
                bins, screen = score_bins[:, column], screen_bins[:, column]
            cap: Floats | int = 1
            if self.first_phase is not None:
                cap = self.first_phase.compute_probabilities(code, groups, screen, bins)
            probabilities = self.rates[code, groups] * self.size_measures[code, bins]
            np.log(np.minimum(probabilities, cap).clip(1e-300), out=out)
        return logs[1] - logs[0] if len(logs) == 2 else logs.T

    @property
    def depends_on_group(self) -> bool:
        """Whether a row's group matters: only if some group is very small."""
        tables = [
            self.rates,
            *([self.first_phase.by_group] if self.first_phase else []),
        ]
        return any((table != table[:, -1:]).any() for table in tables)
