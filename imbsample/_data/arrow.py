"""Replace the Arrow view types, for which pyarrow has few compute kernels."""

from narwhals.stable.v2.dependencies import get_pyarrow

from imbsample._utils import Data


def replace_view_types(data_type: Data, decode_dictionaries: bool = False) -> Data:
    """Return a pyarrow type with large strings and binaries for its nested views."""
    pa = get_pyarrow()

    def convert_field(field: Data) -> Data:
        return field.with_type(replace_view_types(field.type, decode_dictionaries))

    match data_type:
        case pa.DictionaryType():
            value_type = replace_view_types(data_type.value_type)
            if decode_dictionaries:
                return value_type
            return pa.dictionary(data_type.index_type, value_type, data_type.ordered)
        case pa.StructType():
            return pa.struct(map(convert_field, data_type))
        case pa.MapType():
            fields = map(convert_field, (data_type.key_field, data_type.item_field))
            return pa.map_(*fields, keys_sorted=data_type.keys_sorted)
        case pa.ListType():
            return pa.list_(convert_field(data_type.value_field))
        case pa.LargeListType():
            return pa.large_list(convert_field(data_type.value_field))
        case pa.FixedSizeListType():
            return pa.list_(convert_field(data_type.value_field), data_type.list_size)
    if pa.types.is_string_view(data_type):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(data_type) else data_type


def get_arrow_type(data: Data) -> Data:
    """Return the schema or type of a pyarrow container, and None for any other."""
    if (pa := get_pyarrow()) is None:
        return None
    if isinstance(data, pa.Table | pa.RecordBatch):
        return data.schema
    return data.type if isinstance(data, pa.Array | pa.ChunkedArray) else None


def cast_views(data: Data) -> Data:
    """Return a pyarrow container without view types; `data` itself if it has none."""
    if (original := get_arrow_type(data)) is None:
        return data
    pa = get_pyarrow()
    if isinstance(original, pa.Schema):
        target = pa.schema(replace_view_types(pa.struct(original)), original.metadata)
    else:
        target = replace_view_types(original)
    return data if target == original else data.cast(target)
