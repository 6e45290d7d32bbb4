"""The one error type of nodes.

Invariant: a failure from the host or a child keeps its kind, hint, trace and data when it is passed on.
"""

import json
from collections.abc import Callable
from typing import Any, Literal, ParamSpec, TypeVar

from ._host import Err

P = ParamSpec("P")
T = TypeVar("T")

Kind = Literal["error", "panic", "invalid", "refused", "limit", "timeout", "cancelled", "rejected", "diverged"]


class Failure(Exception):
    """Why a node or a call failed. Raise one to fail a node. It can also be a node's input."""

    kind: Kind = "error"

    def __init__(
        self,
        message: str,
        *,
        kind: Kind | None = None,
        hint: str | None = None,
        trace: str | None = None,
        data: Any = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind or self.kind
        self.message = str(message)
        self.hint = hint
        self.trace = trace
        self.data = data

    @property
    def status(self) -> int | None:
        """The HTTP status, if this is a server's answer of 400 or above."""
        return self.data.get("status") if isinstance(self.data, dict) else None


class Refused(Failure):
    """Something was not granted."""

    kind = "refused"


class Timeout(Failure):
    """A child, a request or a person took too long."""

    kind = "timeout"


class Cancelled(Failure):
    """This node, or the child that it waited for, was cancelled."""

    kind = "cancelled"


class Rejected(Failure):
    """A person said no."""

    kind = "rejected"


_CLASSES: dict[str, type[Failure]] = {each.kind: each for each in (Refused, Timeout, Cancelled, Rejected)}


def from_parts(
    kind: Kind, message: str, hint: str | None = None, trace: str | None = None, data: Any = None
) -> Failure:
    return _CLASSES.get(kind, Failure)(message, kind=kind, hint=hint, trace=trace, data=data)


def invalid(message: str, hint: str | None = None) -> Failure:
    return Failure(message, kind="invalid", hint=hint)


def lift(failure: Any) -> Failure:
    """Converts the bindings' record."""
    data = failure.data and json.loads(failure.data)
    return from_parts(failure.kind.name.lower(), failure.message, failure.hint, failure.trace, data)


def call_host(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    try:
        return function(*args, **kwargs)
    except Err as error:
        failure = lift(error.value)
    raise failure


def text(value: object) -> str:
    """The bindings stop the sandbox at anything but a string that UTF-8 can hold."""
    return str(value).encode(errors="backslashreplace").decode()
