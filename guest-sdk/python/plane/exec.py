"""Native programs that `--allow-exec` grants. No shell reads the arguments."""

import os
from base64 import b64decode
from dataclasses import dataclass
from typing import Any

from ._failure import Failure
from ._host import Duration, millis
from ._host import exec as _exec
from ._service import reply_of
from ._values import encode

_SHOWN_BYTES = 2000

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Reads:
    """An argument that is a path to read. It is checked against the file grants, and the program gets the real one."""

    path: AnyPath


@dataclass(frozen=True)
class Writes:
    """As `Reads`, for a path to write."""

    path: AnyPath


@dataclass(frozen=True)
class Finished:
    """`status` is as a shell gives it."""

    status: int
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        """The standard output, which must be UTF-8."""
        return self.stdout.decode()


def _argument(given: str | Reads | Writes) -> dict[str, str]:
    if isinstance(given, Reads | Writes):
        return {"read" if isinstance(given, Reads) else "write": os.fspath(given.path)}
    return {"text": given}


def _bytes(given: Any) -> bytes:
    return given.encode() if isinstance(given, str) else b64decode(given["base64"])


def run(
    program: str,
    *args: str | Reads | Writes,
    cwd: AnyPath | None = None,
    stdin: str | bytes = "",
    timeout: Duration | None = None,
    check: bool = True,
) -> Finished:
    """Runs a program, named as it was granted, and waits for it to end.

    Args:
        cwd: A granted directory to start in.
        check: Whether a status other than 0 is a `Failure`, with `{"exit": N}` as its data.
    """
    request = {
        "program": program,
        "args": [_argument(each) for each in args],
        "cwd": None if cwd is None else os.fspath(cwd),
        "stdin": stdin if isinstance(stdin, str) else {"base64": stdin},
        "timeout_ms": None if timeout is None else millis(timeout),
    }
    reply = reply_of(dict[str, Any], _exec.run, encode(request))
    finished = Finished(reply["status"], _bytes(reply["stdout"]), _bytes(reply["stderr"]))
    if check and finished.status != 0:
        said = finished.stderr[-_SHOWN_BYTES:].decode(errors="replace").strip()
        raise Failure(f"`{program}` exited with {finished.status}: {said}".rstrip(": "), data={"exit": finished.status})
    return finished
