"""Open Parquet files, directories and glob patterns as one pyarrow dataset."""

import os
import re
from collections.abc import Iterable, Sequence
from glob import glob
from pathlib import PurePath
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow import fs

from imbsample._utils import thread_map
from imbsample.stream._schemas import unify_file_schemas

type PathArgument = str | os.PathLike[str]
type HiveKeys = dict[str, str | None]

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
GLOB_CHARACTER = re.compile(r"[*?[]")
CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")  # "007" and "+7" are text


def open_parquet(table: PathArgument | Sequence[PathArgument]) -> ds.Dataset:
    """Return a dataset with every column of every file, and the hive keys."""
    filesystem, keys_by_file = _list_files(table)
    file_format = ds.ParquetFileFormat()
    key_types = _infer_key_types(keys_by_file.values())

    def open_file(path: str, keys: HiveKeys) -> ds.Fragment:
        try:
            expression = _build_partition_expression(keys, key_types)
            fragment = file_format.make_fragment(path, filesystem, expression)
            fragment.ensure_complete_metadata()  # cached for all later passes
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise ValueError(f"Cannot read {path!r} as Parquet: {error}") from error
        return fragment

    fragments = thread_map(
        lambda item: open_file(*item), list(keys_by_file.items()), pa.io_thread_count()
    )
    # A file without rows often has placeholder column types.
    fragments = [f for f in fragments if f.metadata.num_rows] or fragments[:1]

    # polars also stores each key as a column, which has the exact type and values.
    stored_types = {
        name: schema.field(name).type
        for schema in (fragment.physical_schema for fragment in fragments)
        for name in key_types
        if name in schema.names
    }
    key_types |= stored_types

    def reopen_file(
        fragment: ds.Fragment, null_names: Sequence[str] = ()
    ) -> ds.Fragment:
        keys, names = keys_by_file[fragment.path], fragment.physical_schema.names
        constants = {name: keys[name] for name in keys if name not in names}
        return open_file(fragment.path, constants | dict.fromkeys(null_names))

    if stored_types:
        fragments = thread_map(reopen_file, fragments, pa.io_thread_count())
    schema, null_columns = unify_file_schemas(fragments)
    # A column that is declared null, like a null key, is not cast by the scanner.
    fragments = [
        reopen_file(f, null_columns[f.path]) if f.path in null_columns else f
        for f in fragments
    ]
    for name, key_type in key_types.items():
        if name not in stored_types:
            schema = schema.append(pa.field(name, key_type))
    return ds.FileSystemDataset(fragments, schema, file_format, filesystem)


def _list_files(
    table: PathArgument | Sequence[PathArgument],
) -> tuple[fs.FileSystem, dict[str, HiveKeys]]:
    """Return the filesystem, and each data file once, with its hive keys."""
    is_single = isinstance(table, str | os.PathLike)
    arguments = [table] if isinstance(table, str | os.PathLike) else table
    filesystem, keys_by_file = None, {}
    for argument in (os.fspath(item) for item in arguments):
        current, path = _resolve_path(argument)
        if filesystem is not None and current != filesystem:
            raise ValueError(
                f"The paths in table must be on one filesystem; got {argument!r} and "
                f"{arguments[0]!r}."
            )
        filesystem, entry = current, current.get_file_info(path)
        # The directories above a single dataset directory are not its partitions.
        is_root = is_single and entry.type == fs.FileType.Directory
        for file in _find_data_files(filesystem, entry, argument):
            if file.size == 0:
                raise ValueError(
                    f"The file {file.path!r} is empty (0 bytes), so it is not Parquet. "
                    "Write it again or delete it."
                )
            key_path = file.path.removeprefix(path) if is_root else file.path
            keys_by_file[file.path] = _parse_hive_keys(key_path)
    return filesystem, keys_by_file


def _resolve_path(argument: str) -> tuple[fs.FileSystem, str]:
    if "://" in argument or argument.startswith("file:/"):
        return fs.FileSystem.from_uri(argument)
    path = PurePath(os.path.abspath(os.path.expanduser(argument)))
    return fs.LocalFileSystem(), path.as_posix()


def _find_data_files(
    filesystem: fs.FileSystem, entry: fs.FileInfo, argument: str
) -> list[fs.FileInfo]:
    """Return the sorted data files of one file, directory or glob pattern."""
    if entry.is_file:
        return [entry]
    root, matches = entry.path, [entry]
    if entry.type == fs.FileType.NotFound:
        wildcard = GLOB_CHARACTER.search(root)
        if not (wildcard and isinstance(filesystem, fs.LocalFileSystem)):
            raise FileNotFoundError(f"The path {argument!r} in table does not exist.")
        paths = [PurePath(path).as_posix() for path in glob(root, recursive=True)]
        if not paths:
            raise FileNotFoundError(f"The glob {argument!r} in table matches no file.")
        root = root[: wildcard.start()].rpartition("/")[0]
        matches = filesystem.get_file_info(paths)
    files = [match for match in matches if match.is_file]
    for match in matches:
        if match.type == fs.FileType.Directory:
            selector = fs.FileSelector(match.path, recursive=True)
            files += [f for f in filesystem.get_file_info(selector) if f.is_file]
    files = [file for file in files if not _is_hidden(file.path.removeprefix(root))]
    if not files:
        raise ValueError(
            f"{argument!r} has no Parquet files: it is empty, or each name in it "
            'starts with "." or "_". Pass the directory that holds the data.'
        )
    return sorted(files, key=lambda file: file.path)


def _is_hidden(relative_path: str) -> bool:
    """Return whether a path is writer metadata, such as `_SUCCESS` or `.part.crc`."""
    return any(
        name.startswith(".") or (name.startswith("_") and "=" not in name)
        for name in relative_path.split("/")
    )


def _parse_hive_keys(path: str) -> HiveKeys:
    pairs = (name.split("=", 1) for name in path.split("/")[:-1] if "=" in name)
    return {unquote(k): None if v == HIVE_NULL else unquote(v) for k, v in pairs}


def _infer_key_types(file_keys: Iterable[HiveKeys]) -> dict[str, pa.DataType]:
    """Return an integer type for each key that converts without loss, else string."""
    values_by_name: dict[str, set[str | None]] = {}
    for keys in file_keys:
        for name, value in keys.items():
            values_by_name.setdefault(name, set()).add(value)
    key_types = dict.fromkeys(values_by_name, pa.string())
    for name, values in values_by_name.items():
        texts = [value for value in values if value is not None]
        if texts and all(map(CANONICAL_INTEGER.fullmatch, texts)):
            bit_count = max(max(n, ~n) for n in map(int, texts)).bit_length()
            if bit_count < 64:
                key_types[name] = pa.int32() if bit_count < 32 else pa.int64()
    return key_types


def _build_partition_expression(
    keys: HiveKeys, key_types: dict[str, pa.DataType]
) -> ds.Expression | None:
    expression = None
    for name, value in keys.items():
        if value is None:
            term = ds.field(name).is_null()
        else:
            term = ds.field(name) == pa.scalar(value).cast(key_types[name])
        expression = term if expression is None else expression & term
    return expression
