"""Convert Dask collections to lists of delayed partitions, and back."""

import re
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask import config, delayed
from dask.dataframe.dispatch import concat, make_meta
from dask.delayed import Delayed
from scipy import sparse

from imbsample._utils import Data, Floats, Vector

# Plain unions, since `isinstance` rejects a `type` alias.
Frame = dd.DataFrame | dd.Series
Collection = da.Array | Frame

# The tasks that send rows to other partitions: by disk, by tasks, and between workers.
SHUFFLE = re.compile(r"zpartd-|split-\w*shuffle-|(shuffle|hash-join)-transfer-")
ALIGNMENT_HINT = (
    'Pass one frame and the name of its label, as fit_resample(sampler, table, "target"'
    "); or call .persist() on the frame, or write it to Parquet, first."
)


class PairedBlocks(NamedTuple):
    """Partitions, each of which computes to its `X` and its `y`."""

    blocks: list[Delayed]
    divisions: tuple | None = None
    is_shuffled: bool = False  # if so, the rows have no stable order


def make_table_pairs(table: Data, target: Hashable) -> PairedBlocks:
    """Return the partitions of a frame, each paired with its label column."""
    return _split_frame(_map_frames(_pair_with_label, table, target, table))


def check_pair(X: Data, y: Vector) -> None:
    """Reject an `X` or `y` that is not a Dask collection."""
    for name, data in (("X", X), ("y", y)):
        if not isinstance(data, Collection):
            raise ValueError(
                f"{name} must be a Dask array or frame; got {type(data).__name__}. "
                "For data in memory, call sampler.fit_resample(X, y)."
            )
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D (samples, features); got {X.ndim}-D.")


def align_labels(X: Collection, y: Collection) -> Collection:
    """Return `y` with the partitioning of `X`."""
    are_arrays = isinstance(X, da.Array) and isinstance(y, da.Array)
    if are_arrays and X.shape[0] == y.shape[0]:  # false for unknown (NaN) lengths
        y = y.rechunk({0: X.chunks[0]})
    counts = (d.npartitions if isinstance(d, Frame) else d.numblocks[0] for d in (X, y))
    _check_partition_counts(*counts)
    return y


def make_pairs(X: Collection | None, y: Collection) -> PairedBlocks:
    """Return the partitions of `y`, each paired with that of `X` or with None."""
    if X is None:
        return PairedBlocks([delayed(_make_pair)(None, b) for b in _split_blocks(y)])
    if isinstance(X, Frame) and isinstance(y, Frame):
        # Dask's optimiser may give each of the two a shuffle of its own, and the labels
        # would no longer belong to the rows.
        is_shuffled = bool(_find_shuffles(X) or _find_shuffles(y))
        return _split_frame(_map_frames(_make_pair, X, y, X), optimize=not is_shuffled)
    if (shuffles := _find_shuffles(X)) != _find_shuffles(y):
        raise ValueError(
            "X and y each come from a shuffle or a merge of their own, so their rows "
            f"need not be in the same order. {ALIGNMENT_HINT}"
        )
    X_blocks, y_blocks = _split_blocks(X), _split_blocks(y)
    _check_partition_counts(len(X_blocks), len(y_blocks))
    blocks = list(map(delayed(_make_pair), X_blocks, y_blocks, strict=True))
    return PairedBlocks(blocks, None, bool(shuffles))


def _check_partition_counts(n_X: int, n_y: int) -> None:
    if n_X != n_y:
        raise ValueError(
            f"X has {n_X} partitions and y has {n_y}. They need the same rows in the "
            "same partitions: take both from one collection."
        )


def _make_pair(X: Data, y: Vector) -> tuple[Data, Vector]:
    return X, y


def _pair_with_label(table: Data, target: Hashable) -> tuple[Data, Vector]:
    return table, table[target]


def _map_frames(function: Callable, frame: Frame, other: object, like: Frame) -> Frame:
    meta = make_meta(like)
    return dd.map_partitions(function, frame, other, meta=meta, enforce_metadata=False)


def _split_frame(frame: Frame, optimize: bool = True) -> PairedBlocks:
    if optimize:
        # Tuning would merge the Parquet partitions of narrow columns only.
        with config.set({"optimization.tune.active": False}):
            frame = frame.optimize()
    blocks = frame.to_delayed(optimize_graph=False)
    divisions = frame.divisions if frame.known_divisions else None
    return PairedBlocks(blocks, divisions, bool(_find_shuffles(blocks[0])))


def _split_blocks(data: Collection) -> list[Delayed]:
    if not isinstance(data, da.Array):
        return _split_frame(data).blocks
    if data.ndim == 2 and data.numblocks[1] > 1:
        data = data.rechunk({1: -1})
    return data.to_delayed().ravel().tolist()


def _find_shuffles(data: Collection | Delayed) -> set[str]:
    """Return the names of the shuffles that computing `data` would run."""
    names = {key[0] if isinstance(key, tuple) else key for key in data.__dask_graph__()}
    return set(filter(SHUFFLE.match, map(str, names)))


def concat_blocks(parts: list[Data]) -> Data:
    """Concatenate computed blocks; frames may differ in their categories."""
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else concat(parts)


def as_array(parts: Sequence[Delayed], lengths: list[int], like: Data) -> da.Array:
    """Join delayed blocks of rows in an array with the columns and type of `like`."""
    meta = da.utils.meta_from_array(like)
    return da.concatenate([
        da.from_delayed(part, (n, *like.shape[1:]), meta=meta)
        for part, n in zip(parts, lengths, strict=True)
    ])  # fmt: skip


def as_frame(parts: Sequence[Delayed], meta: Data, divisions: tuple | None) -> Frame:
    """Join delayed partitions in a frame or a series."""
    with config.set({"dataframe.convert-string": False}):  # or objects turn into text
        return dd.from_delayed(parts, meta, divisions, verify_meta=False)


def assemble_result(
    X: Collection,
    y: Collection,
    samples: list[Delayed],
    lengths: list[int],
    divisions: tuple | None,
) -> tuple[Collection, Collection, Collection]:
    """Return `X`, `y` and the weights, from partitions that hold all three."""
    X_parts, y_parts = [part.X for part in samples], [part.y for part in samples]
    weights = [part.columns["weight"] for part in samples]

    def rebuild(data: Collection, parts: list[Delayed]) -> Collection:
        if isinstance(data, da.Array):
            return as_array(parts, lengths, data)
        return as_frame(parts, make_meta(data), divisions)

    if not (isinstance(X, dd.DataFrame) and isinstance(y, dd.Series)):
        weight = as_array(weights, lengths, np.ones(0))
        return rebuild(X, X_parts), rebuild(y, y_parts), weight
    # Columns of one frame recombine without alignment, which a repeated index breaks.
    joined = list(map(delayed(_join_columns), X_parts, y_parts, weights, strict=True))
    meta = _join_columns(make_meta(X), make_meta(y), np.ones(0))
    frame = as_frame(joined, meta, divisions)
    features = _map_frames(_select_features, frame, X.columns, X)
    return features, frame["y"].rename(y.name), frame["weight"].rename("sample_weight")


def _join_columns(X: Data, y: Vector, weights: Floats) -> Data:
    numbered = X.set_axis([str(j) for j in range(X.shape[1])], axis=1)
    return numbered.assign(y=y.array, weight=weights)


def _select_features(joined: Data, columns: Sequence[Hashable]) -> Data:
    return joined.iloc[:, :-2].set_axis(columns, axis=1)
