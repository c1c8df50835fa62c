"""Parameters, threads, text tables and type aliases."""

from imbsample._utils.params import (
    InvalidParameterError,
    NotApplicableError,
    check_cloneable,
    check_param,
    check_sampler,
    clone_with_seed,
    draw_seed,
    explain_clone_errors,
    fit_or_skip_small_sample,
    is_estimator,
    iter_estimators,
    iter_subestimators,
)
from imbsample._utils.pipelines import (
    find_step,
    get_final_step,
    get_steps,
    iter_last_steps,
    replace_final_step,
)
from imbsample._utils.skipping import (
    call_or_skip,
    convert_input_errors,
    delay_in_context,
)
from imbsample._utils.tables import Printable, Section, Table
from imbsample._utils.threads import count_threads, single_threaded, thread_map
from imbsample._utils.types import (
    Data,
    Estimator,
    Floats,
    Integers,
    Label,
    Mask,
    Matrix,
    RandomState,
    Sampler,
    Vector,
)
