"""The caller's containers: their labels, rows, columns and weights."""

from imbsample._data.arrow import cast_views, replace_view_types
from imbsample._data.columns import (
    ArrayColumns,
    Kind,
    as_floats,
    convert_to_float,
    get_column_reader,
    get_vector_width,
)
from imbsample._data.correlations import compute_class_correlations
from imbsample._data.duplicates import group_duplicate_rows, group_row_pairs
from imbsample._data.frames import (
    ColumnTypes,
    cast_columns,
    convert_to_pandas,
    encode_for_booster,
    infer_booster_types,
    infer_column_types,
    select_columns,
)
from imbsample._data.labels import (
    Labels,
    check_classes,
    compute_contingency_table,
    encode_labels,
    find_minority_class,
    find_negligible_classes,
    find_smallest_class,
    read_labels,
)
from imbsample._data.missing import check_has_values
from imbsample._data.rows import check_in_memory, count_rows, take_rows
from imbsample._data.strata import ExplicitStrata, StratumKey, read_explicit_strata
from imbsample._data.tables import (
    as_table,
    check_columns,
    get_column_indices,
    get_column_names,
    get_feature_names,
    slice_rows,
    take_columns,
)
from imbsample._data.weights import check_weights
