"""Unify the schemas of Parquet files without changing a value."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.dataset as ds

from imbsample._data import replace_view_types

_CAST_ERRORS = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError)


def unify_file_schemas(
    fragments: list[ds.Fragment],
) -> tuple[pa.Schema, dict[str, list[str]]]:
    """Return a schema that holds all files, or raise with the file and the column.

    The second value lists, by path, the all-null columns whose type was ignored.
    """
    null_columns: dict[str, list[str]] = {}
    schemas = [fragment.physical_schema for fragment in fragments]
    schema = first = schemas[0]
    if not all(map(first.equals, schemas)):
        columns: dict[str, list[tuple[ds.Fragment, pa.Field]]] = {}
        for fragment, file_schema in zip(fragments, schemas, strict=True):
            for field in file_schema:
                columns.setdefault(field.name, []).append((fragment, field))
        fields = []
        for name, column in columns.items():
            field, null_paths = _unify_column(column)
            if null_paths or len(column) < len(fragments):
                # pyarrow cannot concatenate the dictionaries that it fills with null.
                field = field.with_type(
                    replace_view_types(field.type, decode_dictionaries=True)
                )
            fields.append(field)
            for path in null_paths:
                null_columns.setdefault(path, []).append(name)
        schema = pa.schema(fields)
        # pandas would cast a promoted column back to the dtype in the metadata.
        if schema.types[: len(first)] == first.types:
            schema = schema.with_metadata(first.metadata or {})
    if len(fragments) > 1:
        schema = pa.schema(map(_widen_dictionary_index, schema), schema.metadata)
    return schema, null_columns


def _unify_column(
    column: list[tuple[ds.Fragment, pa.Field]],
) -> tuple[pa.Field, set[str]]:
    """Return the nullable field for one column, and the files it was not taken from."""
    if len({field.type for _, field in column}) == 1:
        return column[0][1].with_nullable(True), set()
    # Writers guess the type of an all-null column: pandas double, DuckDB int32.
    typed = [pair for pair in column if _has_values(*pair)] or column[:1]
    decode = not all(pa.types.is_dictionary(field.type) for _, field in typed)
    unified = pa.schema([])
    for fragment, field in typed:
        plain = pa.schema([field.with_type(replace_view_types(field.type, decode))])
        try:
            unified = pa.unify_schemas([unified, plain], promote_options="permissive")
        except _CAST_ERRORS as error:
            reason = f"earlier files, such as {typed[0][0].path!r}, are incompatible"
            raise _make_type_error(fragment, field, unified[0].type, reason) from error
    result = unified[0].with_nullable(True)
    for fragment, field in typed:
        if field.type != result.type:
            _check_cast(fragment, field, result)
    return result, {f.path for f, _ in column} - {f.path for f, _ in typed}


def _has_values(fragment: ds.Fragment, field: pa.Field) -> bool:
    batches = fragment.to_batches(columns=[field.name], batch_readahead=0)
    return any(batch.column(0).null_count < len(batch) for batch in batches)


def _check_cast(fragment: ds.Fragment, field: pa.Field, target: pa.Field) -> None:
    """Raise unless each value of one file's column is exact in the `target` type."""
    # pyarrow's safe cast checks every promotion except decimal to floating point.
    target_types = dict(_iterate_leaf_types(target.type))
    for path, leaf in _iterate_leaf_types(field.type):
        target_leaf = target_types.get(path, leaf)
        if pa.types.is_decimal(leaf) and pa.types.is_floating(target_leaf):
            raise _make_type_error(fragment, field, target.type, "decimals would round")
    schema = fragment.physical_schema
    schema = schema.set(schema.get_field_index(field.name), target)
    try:
        for _ in fragment.to_batches(schema, columns=[field.name]):
            pass
    except _CAST_ERRORS as error:
        raise _make_type_error(fragment, field, target.type, str(error)) from error


def _iterate_leaf_types(
    data_type: pa.DataType, path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], pa.DataType]]:
    """Yield each primitive type in `data_type`, with its path of struct fields."""
    if not data_type.num_fields:
        yield path, data_type
    for child in map(data_type.field, range(data_type.num_fields)):
        name = child.name if pa.types.is_struct(data_type) else ""
        yield from _iterate_leaf_types(child.type, (*path, name))


def _widen_dictionary_index(field: pa.Field) -> pa.Field:
    """Use 32-bit indices, since the categories of all files may overflow 8 or 16."""
    old = field.type
    if pa.types.is_dictionary(old) and old.index_type.bit_width < 32:
        return field.with_type(pa.dictionary(pa.int32(), old.value_type, old.ordered))
    return field


def _make_type_error(
    fragment: ds.Fragment, field: pa.Field, target_type: pa.DataType, reason: str
) -> ValueError:
    return ValueError(
        f"Column {field.name!r} has type {field.type} in {fragment.path!r}, and cannot "
        f"be combined without loss with {target_type} from the other files ({reason}). "
        "Rewrite the files with one type, or pass a polars or DuckDB query that casts "
        "the column."
    )
