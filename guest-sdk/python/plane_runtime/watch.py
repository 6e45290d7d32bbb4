"""Notices module-level code whose outcome a snapshot would freeze."""

import os
import random
import sys
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

from . import bundle

_CLOCK = {"time", "monotonic", "perf_counter", "process_time", "clock_gettime", "localtime", "gmtime", "ctime"}
_CLOCK |= {f"{name}_ns" for name in _CLOCK} | {"asctime", "strftime", "sleep"}
_OUTSIDE = {"stat", "lstat", "listdir", "scandir", "open", "access", "mkdir", "getcwd", "chdir"}
_ENVIRONMENT = {type(os.environ).__getitem__.__code__, type(os.environ).__iter__.__code__}


class _Noticed(BaseException):
    pass


def _need(function: Any, caller: FrameType) -> str | None:
    """What a built-in function takes from outside, if anything."""
    name, owner = function.__name__, function.__self__
    module = owner.__name__ if type(owner) is ModuleType else None
    if (module == "time" and name in _CLOCK) or (isinstance(owner, type) and name in ("now", "utcnow", "today")):
        return "reads the clock"
    if isinstance(owner, random.Random):
        is_shared = owner is random.random.__self__  # type: ignore[attr-defined]
        is_unseeded = name == "seed" and caller.f_locals.get("a") is None
        return "uses random numbers" if is_shared or is_unseeded else None
    if module == "posix" and name in ("urandom", "getrandom"):
        return "uses random numbers"
    if module in ("posix", "_io") and name in _OUTSIDE:
        return "uses files"
    return "calls the host" if module == "componentize_py_runtime" else None


def _blame(frame: FrameType | None) -> FrameType | None:
    """The innermost frame of the author or a dependency, unless the standard library is setting itself up."""
    while frame:
        if str(frame.f_globals.get("__file__")).startswith(bundle.ROOT):
            return frame
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__":
            if str(frame.f_globals.get("__file__")).startswith(bundle.STDLIB):
                return None
        frame = frame.f_back
    return None


def import_if_constant(load: Callable[[], object]) -> str | None:
    """Runs `load`. At the first line that depends on the outside, it undoes the imports and names that line."""
    reasons: list[str] = []

    def observe(frame: FrameType, event: str, argument: Any) -> None:
        reads_environment = event == "call" and frame.f_code in _ENVIRONMENT
        need = "reads the environment" if reads_environment else event == "c_call" and _need(argument, frame)
        if not need or not (blamed := _blame(frame)):
            return
        file = blamed.f_code.co_filename
        # Libraries look for their own debugging switches, which a node is not granted.
        if not (reads_environment and file.startswith(bundle.PACKAGES)):
            reasons.append(f"{file.removeprefix(bundle.PACKAGES + '/')}:{blamed.f_lineno} {need}")
            raise _Noticed

    before = set(sys.modules)
    sys.setprofile(observe)
    try:
        load()
    except BaseException:
        if not reasons:
            raise
    finally:
        sys.setprofile(None)
    if not reasons:
        return None
    for name in sys.modules.keys() - before:
        del sys.modules[name]
        package, _, member = name.rpartition(".")
        if package in before:
            vars(sys.modules[package]).pop(member, None)
    return reasons[0]
