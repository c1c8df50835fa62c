"""The pickle format: its version, its migration registry and stable class paths."""

import copyreg
import sys
from collections.abc import Callable
from functools import partial
from inspect import signature
from pkgutil import resolve_name
from typing import Any

from sklearn.base import BaseEstimator

# Increase this, and add a module to `_migrations`, when stored state changes.
STATE_VERSION = 3
VERSION_KEY = "_imbsample_state_version"

type State = dict[str, Any]
type Migration = Callable[[State], None]

_MIGRATIONS: dict[tuple[type, int], Migration] = {}


class Versioned:
    """Base of each public class that users pickle. List it before other bases."""

    def __getstate__(self) -> State:
        return {**super().__getstate__(), VERSION_KEY: STATE_VERSION}  # type: ignore[dict-item]

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        version = state.pop(VERSION_KEY, 1)  # format 1 stored no version
        if version > STATE_VERSION:
            raise ValueError(
                f"This {type(self).__name__} has pickle format {version}, and this "
                f"release reads formats up to {STATE_VERSION}. Upgrade imbsample."
            )
        if version < STATE_VERSION:
            _migrate_state(type(self), state, version)
        # scikit-learn's estimators define `__setstate__`; `object` does not.
        getattr(super(), "__setstate__", self.__dict__.update)(state)


def register_migration(cls: type, version: int) -> Callable[[Migration], Migration]:
    """Register a function that converts a state of `cls` from format `version`.

    It edits the state, fitted or not, in place, and leaves format `version + 1`.
    """
    return lambda migration: _MIGRATIONS.setdefault((cls, version), migration)


def _migrate_state(cls: type, state: State, version: int) -> None:
    for source_version in range(version, STATE_VERSION):
        for base in cls.__mro__:  # a user's subclass needs the steps of its bases
            if migration := _MIGRATIONS.get((base, source_version)):
                migration(state)
    for base in cls.__mro__:
        if issubclass(base, BaseEstimator):  # parameters added since that format
            for name, parameter in signature(base).parameters.items():
                if parameter.default is not parameter.empty:
                    state.setdefault(name, parameter.default)


def register_public_classes(module_name: str) -> None:
    """Make pickles refer to the classes in a module's `__all__` through that module.

    Private modules can then move. Rewriting `__module__` would have the same effect,
    but it breaks `inspect.getsource`.
    """
    module = sys.modules[module_name]
    for name in module.__all__:
        if isinstance(cls := getattr(module, name), type):
            copyreg.pickle(cls, partial(_reduce_instance, f"{module_name}:{name}"))


def create_instance(path: str, *fields: Any) -> Any:
    """Return an uninitialised instance of a public class, or a named tuple.

    Pickles name this function, so its own path is part of the format.
    """
    cls = resolve_name(path)
    return cls.__new__(cls, *fields)


def _reduce_instance(path: str, instance: Any) -> Any:
    if isinstance(instance, tuple):
        return create_instance, (path, *instance)
    return create_instance, (path,), instance.__getstate__()
