"""Derive the sampler of a validation fold from one whose source cannot be reread."""

from copy import copy

import numpy as np
from sklearn.base import clone

from imbsample._data import take_columns, take_rows
from imbsample._sampler.annotation import use_plain_arrays
from imbsample._sampler.estimator import DiversifiedUnderSampler
from imbsample._sampler.settings import Settings
from imbsample._sampler.stage_fitting import _get_pilot_sizes
from imbsample._utils import Data, Integers, single_threaded
from imbsample.stages import Grader, sample_by_class


def refit_pilots(
    sampler: DiversifiedUnderSampler, table: Data, codes: Integers, rows: Integers
) -> DiversifiedUnderSampler:
    """Return a copy of a fitted `sampler`, with new pilots and its sampled `rows` only.

    `table` holds uniformly drawn training rows of each class, so the copy's offsets
    and log-odds of the fold's other rows are out of sample.
    """
    settings, state = Settings.from_sampler(sampler), sampler._get_state()
    counts = np.array(list(sampler.report_.before.values()))
    table, rng = (
        take_columns(table, state.features),
        np.random.default_rng(settings.seed),
    )
    pilots = {}
    for code, fitted in state.pilots.items():
        sizes = _get_pilot_sizes(settings, counts, code, table.shape[1])
        used = sample_by_class(codes, sizes, rng)
        with single_threaded(), use_plain_arrays():
            pilots[code] = Grader(
                clone(fitted.pilot),
                state.encoder,
                state.encoder.read(take_rows(table, used)),
                codes[used] != code,
                1 - counts[code] / counts.sum(),
            )
    result = copy(sampler)
    result._state = state._replace(
        pilots=pilots,
        sample_groups=state.sample_groups[rows],
        sample_score_bins=state.sample_score_bins[rows],
        sample_screen_bins=state.sample_screen_bins[rows],
    ).to_state()
    return result
