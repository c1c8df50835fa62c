"""Side-by-side timing, timeouts, and the results directory."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from statistics import median

import pandas as pd

RESULTS_DIRECTORY = Path(__file__).parent / "results"


@contextmanager
def limit_cpu_time(seconds: float) -> Iterator[None]:
    """Raise `TimeoutError` in the block after `seconds` of CPU time (Unix only)."""

    def raise_timeout(*_):
        raise TimeoutError

    signal.signal(signal.SIGPROF, raise_timeout)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def measure_seconds(call: Callable[[], object], repeats: int = 5) -> float:
    """Return the median time after a warm-up. A call over 5 s is timed once."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        if times[0] > 5:
            return times[0]
    return median(times[1:])


def save_results(rows: list[dict], name: str) -> None:
    """Print the rows and write them to `results/NAME.csv`."""
    table = pd.DataFrame(rows)
    table.to_csv(RESULTS_DIRECTORY / f"{name}.csv", index=False, float_format="%.5g")
    print(table.to_string(index=False, float_format="{:.4g}".format))


@cache
def read_results(name: str) -> pd.DataFrame:
    """Return `results/NAME.csv`."""
    return pd.read_csv(RESULTS_DIRECTORY / f"{name}.csv")
