"""Map work over threads, with the native thread pools limited to one thread.

The matrix products and trees are too small for BLAS or OpenMP to parallelize.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from threading import Lock

from joblib import effective_n_jobs
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

# The BLAS limit is process-wide, so only the holder of this lock sets and restores it.
_blas_lock = Lock()


def _get_pools(user_api: str) -> ThreadpoolController:
    # A scan takes milliseconds, so it is repeated only after an import, which may have
    # loaded another runtime.
    return _scan_pools(user_api, len(sys.modules))


@lru_cache(maxsize=2)
def _scan_pools(user_api: str, module_count: int) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=user_api)


def count_threads(n_jobs: int | None) -> int:
    """Return the number of threads to use.

    With `n_jobs=None` that is the BLAS thread count, which respects the limit that
    joblib sets in the workers of a parallel search.
    """
    if n_jobs is not None:
        return effective_n_jobs(n_jobs)
    libraries = _get_pools("blas").lib_controllers
    return min((library.num_threads for library in libraries), default=1)


@contextmanager
def single_threaded() -> Iterator[None]:
    """Limit BLAS and this thread's OpenMP to one thread, and then restore them."""
    with ExitStack() as limits:
        if _blas_lock.acquire(blocking=False):
            limits.callback(_blas_lock.release)
            limits.enter_context(_get_pools("blas").limit(limits=1))
        limits.enter_context(_get_pools("openmp").limit(limits=1))
        yield


def thread_map[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    n_threads: int,
    title: str = "",
) -> list[Result]:
    """Apply `function` to each item; a `title` enables a progress bar."""
    config = get_config()

    def call(item: Item) -> Result:
        with config_context(**config), single_threaded():
            return function(item)

    def collect(results: Iterator[Result]) -> list[Result]:
        return list(tqdm(results, title, len(items)) if title else results)

    if min(n_threads, len(items)) <= 1:
        return collect(map(function, items))
    # Not joblib: it polls for results every 10 ms, which is as long as the work takes.
    with single_threaded(), ThreadPoolExecutor(n_threads) as pool:
        return collect(pool.map(call, items))
