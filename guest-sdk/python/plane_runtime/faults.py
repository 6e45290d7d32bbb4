"""Turns exceptions into failures, with tracebacks that hold the author's frames and none of the SDK's."""

import traceback
from typing import Any, get_args

from plane._failure import Failure, Kind, text
from plane._host import types
from plane._values import encode

from . import bundle, files

_OWN = (__file__.removesuffix("plane_runtime/faults.py"), "/world/", "<frozen importlib", "/python/importlib/__init__")
_ABSENT = {
    "ssl": "a node has no sockets; use `plane.http`, for which the host speaks TLS",
    "_ssl": "a node has no sockets; use `plane.http`, for which the host speaks TLS",
    "_ctypes": "a node cannot load native code",
    "_bz2": "a node has `zlib` and `gzip`, but not `bz2`",
    "_lzma": "a node has `zlib` and `gzip`, but not `lzma`",
    "_zstd": "a node has `zlib` and `gzip`, but not `zstd`",
    "_multiprocessing": "a node has one thread; run work in parallel as children, with `spawn` or `plane.map`",
}
_DEPEND = "list the package that has it under `dependencies` in pyproject.toml"


def trace(error: BaseException) -> str:
    whole = traceback.TracebackException.from_exception(error)
    pending = [whole]
    while pending:
        part = pending.pop()
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(_OWN)]
        pending += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    return "".join(whole.format()).rstrip()


def hint(error: BaseException) -> str | None:
    """What to do about an error that comes of running in a sandbox."""
    if isinstance(error, ModuleNotFoundError):
        return _ABSENT.get(error.name or "", _DEPEND)
    if isinstance(error, FileNotFoundError) and (path := files.carried_path(error.filename)):
        name = encode(path.removeprefix(bundle.PROJECT + "/"))
        return f"to carry it in the plugin, put `include = [{name}]` under `[tool.plane]` in pyproject.toml"
    if type(error).__name__ == "ZoneInfoNotFoundError":
        return "time zones come from the package `tzdata`: list it under `dependencies` in pyproject.toml"
    if isinstance(error, RuntimeError) and "start new thread" in str(error):
        return _ABSENT["_multiprocessing"]
    return None


def summary(error: BaseException) -> str:
    if isinstance(error, Failure):
        return error.message
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
    return traceback.format_exception_only(error)[0].strip()


def failure_of(error: BaseException) -> Failure:
    if isinstance(error, Failure):
        error.trace = error.trace or trace(error)
        return error
    kind: Kind = "refused" if isinstance(error, PermissionError) else "panic"
    return Failure(summary(error), kind=kind, hint=hint(error), trace=trace(error))


def lower(failure: Failure) -> Any:
    """Converts to the bindings' record, whatever the author put in it."""
    try:
        data = None if failure.data is None else encode(failure.data)
    except Failure:
        data = encode(text(repr(failure.data)))
    kind = types.FailureKind[failure.kind.upper() if failure.kind in get_args(Kind) else "ERROR"]
    hint, trace = (None if part is None else text(part) for part in (failure.hint, failure.trace))
    return types.Failure(kind, text(failure.message), hint, trace, data)
