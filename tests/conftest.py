import os

import numpy as np
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

os.environ.setdefault("MPLBACKEND", "Agg")

if "PYTEST_XDIST_WORKER" in os.environ:
    # The workers fill the cores already; native thread pools would only fight.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    threadpool_limits(1)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")

# random_state=None draws from NumPy's global state. This call covers collection.
np.random.seed(0)  # noqa: NPY002


@pytest.fixture(autouse=True)
def force_sampling(monkeypatch):
    """Sample for boosters too: on test-sized data they would be fitted on all rows."""
    monkeypatch.setattr("imbsample._classifiers.fit_cost.SAMPLING_SECONDS", -np.inf)


@pytest.fixture(autouse=True)
def seed_global_random_state():
    np.random.seed(0)  # noqa: NPY002
