"""Balanced sampling by repeated halving, which preserves inclusion probabilities."""

from collections.abc import Sequence

import numpy as np

from imbsample._utils import Floats, Integers
from imbsample.stages.systematic import Strata, draw_systematic_indices

MAX_HALVINGS = 4  # the systematic draw then leaves 1/16 of its variance
MAX_CANDIDATES = 2**13  # bounds the time; a larger sample has little variance to remove
BLOCK_PAIRS = 128  # balanced together; the cost is quadratic in this


def draw_balanced_sample(
    strata: Strata,
    probabilities: Floats,
    values: Floats | Integers,
    rng: np.random.Generator,
    keys: Sequence[Integers] = (),
) -> Integers:
    """Draw a sample whose sums of `values` are close to their expectations.

    A systematic sample of up to 16 times the size, in which rows may repeat, is halved
    until it has the right size. Each halving pairs adjacent rows, and divides the pairs
    into two halves with nearly equal sums. Both halves are equally likely to be kept,
    so the inclusion probabilities are exact. A sample of over 4,096 rows, not counting
    those of probability 1, is only systematic.

    Parameters
    ----------
    strata : Strata
        From `sort_into_strata`.
    probabilities : ndarray of shape (n_strata,)
        The inclusion probability of each row of a stratum.
    values : ndarray of shape (n_rows, n_variables)
        The balancing variables, on a common scale.
    rng : Generator
    keys : sequence of ndarray of shape (n_rows,), default=()
        The leading keys of `sort_into_strata`, such as class and cluster. Each group
        of rows that are equal on the first k keys gets its expected row count, rounded
        up or down. Each value of the first key is balanced separately.

    Returns
    -------
    ndarray
        Ascending row indices.

    Examples
    --------
    >>> import numpy as np
    >>> from imbsample.stages import draw_balanced_sample, sort_into_strata
    >>> rng = np.random.default_rng(0)
    >>> X, strata = rng.normal(size=(1000, 3)), sort_into_strata([np.zeros(1000, int)])
    >>> rows = draw_balanced_sample(strata, np.array([0.1]), X, rng)
    >>> len(rows), bool(np.abs(X[rows].mean(axis=0) - X.mean(axis=0)).max() < 0.05)
    (100, True)
    """
    is_certain = probabilities >= 1
    probabilities = np.where(is_certain, 0, probabilities)
    ratio = MAX_CANDIDATES // max(round(strata.sizes @ probabilities), 1)
    halving_count = min(MAX_HALVINGS, max(ratio, 1).bit_length() - 1)
    indices = draw_systematic_indices(strata, probabilities, rng, 2**halving_count)
    indices, counts = np.unique(indices, return_counts=True)
    rows = strata.order[indices]
    group_ids: list[Integers] = [np.zeros(len(rows), np.intp)]  # for each k, from 0
    for key in keys:
        changes = np.diff(key[rows], prepend=key[rows[:1]]) != 0
        group_ids.append(group_ids[-1] + changes.cumsum())
    candidates, outer_ids = values[rows].astype(np.float32), group_ids[:2][-1]
    for _ in range(halving_count):
        # An even count is halved exactly. An odd one is rounded against its partner's.
        pairs, unpaired = _pair_within_groups(np.flatnonzero(counts % 2), group_ids)
        first, second = pairs[np.argsort(pairs[:, 0])].T
        differences = candidates[first] - candidates[second]
        signs = _minimize_signed_sums(differences, outer_ids[first], rng)
        counts[first] += signs
        counts[second] -= signs
        counts[unpaired] += rng.choice([-1, 1], len(unpaired))
        counts //= 2
    certain_rows = strata.order[np.repeat(is_certain, strata.sizes)]
    return np.sort(np.concatenate([certain_rows, rows[counts > 0]]))


def _pair_within_groups(
    indices: Integers, group_ids: list[Integers]
) -> tuple[Integers, Integers]:
    """Pair adjacent `indices`; return the (n_pairs, 2) pairs, and one index or none.

    The last index of an odd-sized group moves up to the enclosing group. So at most one
    member of any group has a partner outside it, which bounds the group's count.
    """
    paired = []
    for ids in reversed(group_ids):
        sizes = np.bincount(ids[indices])
        leftover = sizes.cumsum()[sizes % 2 == 1] - 1
        paired.append(np.delete(indices, leftover))
        indices = indices[leftover]
    return np.concatenate(paired).reshape(-1, 2), indices


def _minimize_signed_sums(
    vectors: Floats, groups: Integers, rng: np.random.Generator
) -> Integers:
    """Return signs that make the signed sum of `vectors` short in each sorted group.

    This is a local search from random signs. Negating those negates the result, so
    each sign is +1 with probability exactly 1/2.
    """
    if not len(vectors):
        return np.zeros(0, np.intp)
    sizes = np.unique(groups, return_counts=True)[1]
    width = min(BLOCK_PAIRS, -(-len(vectors) // len(sizes)))
    padding = -sizes % width  # zero vectors, so that no block spans two groups
    slots = np.arange(len(vectors)) + np.repeat(padding.cumsum() - padding, sizes)
    blocks = np.zeros((len(vectors) + padding.sum(), vectors.shape[1]), np.float32)
    blocks[slots] = vectors
    blocks = blocks.reshape(-1, width, vectors.shape[1])
    gram = (blocks @ blocks.transpose(0, 2, 1).copy()).reshape(-1, width)
    gram.reshape(len(blocks), -1)[:, :: width + 1] = 0
    signs = rng.choice(np.array([-1, 1], np.float32), len(gram))
    products = gram.reshape(-1, width, width) @ signs.reshape(-1, width, 1)
    products, starts = products.reshape(-1, width), np.arange(0, len(gram), width)
    for _ in range(width):  # in each block, flip the sign that shortens the sum most
        gains = signs * products.ravel()
        best = starts + gains.reshape(-1, width).argmax(axis=1)
        steps = 2 * signs[best] * (gains[best] > 0)
        if not steps.any():
            break
        signs[best] -= steps
        products -= steps[:, None] * gram[best]
    return signs[slots].astype(np.intp)
