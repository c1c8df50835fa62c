"""Libraries that the extra `test` installs only on Python versions with a build."""

import sys

import pytest

HAS_BUILDS = sys.version_info < (3, 15)
requires_catboost = pytest.mark.skipif(not HAS_BUILDS, reason="no CatBoost build")
requires_onnxruntime = pytest.mark.skipif(
    not HAS_BUILDS, reason="no ONNX Runtime build"
)
