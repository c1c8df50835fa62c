"""Distinguish a third-party estimator that rejects its input from other errors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from sklearn.utils.parallel import delayed

from imbsample._utils.params import InvalidParameterError, NotApplicableError

_CAN_SKIP = ContextVar("can_skip", default=False)


def call_or_skip[T](function: Callable[..., T], *args: Any) -> T | NotApplicableError:
    """Return the result of `function`, or the `NotApplicableError` that it raised."""
    try:
        return _call(True, function, *args)
    except NotApplicableError as error:
        # A new instance has no traceback, which would keep the fold's data in memory.
        return NotApplicableError(str(error).strip().partition("\n")[0])


@contextmanager
def convert_input_errors(callee: Any) -> Iterator[None]:
    """Within `call_or_skip`, raise the errors of `callee` as `NotApplicableError`.

    This library's estimators are exempt: they convert at their own third-party calls.
    """
    try:
        yield
    except TypeError, InvalidParameterError:  # scikit-learn's is also a TypeError
        raise
    except (ValueError, RuntimeError) as error:
        if not _CAN_SKIP.get() or type(callee).__module__.split(".")[0] == "imbsample":
            raise
        raise NotApplicableError(str(error).strip() or type(error).__name__) from error


def delay_in_context(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `delayed`, but an enclosing `call_or_skip` also applies in the worker."""
    return lambda *args: delayed(_call)(_CAN_SKIP.get(), function, *args)


def _call[T](can_skip: bool, function: Callable[..., T], *args: Any) -> T:
    with _CAN_SKIP.set(can_skip):
        return function(*args)
