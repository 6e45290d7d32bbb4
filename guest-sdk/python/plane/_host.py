"""The bindings of `plane:node`. Outside a sandbox they are absent, but a plugin can still be imported."""

import math
import sys
from datetime import timedelta
from typing import TYPE_CHECKING, NoReturn

__all__ = ["Duration", "Err", "graph", "http", "millis", "report", "runs", "store", "types", "wait"]
__all__ += ["agents", "exec", "mail", "model", "tools"]

if TYPE_CHECKING or sys.platform == "wasi":
    from componentize_py_types import Err  # type: ignore[import-not-found, unused-ignore]
    from wit_world.imports import (  # type: ignore[import-not-found, unused-ignore]
        agents,
        exec,
        graph,
        http,
        mail,
        model,
        report,
        runs,
        store,
        tools,
        types,
        wait,
    )
else:

    class Err(Exception):
        pass

    class _Absent:
        def __getattr__(self, name: str) -> NoReturn:
            raise RuntimeError("this call needs a sandbox: start the node with `plane run` or `plane test`")

    agents = exec = graph = http = mail = model = report = runs = store = tools = types = wait = _Absent()

Duration = float | timedelta
"""Seconds, or a `timedelta`."""


def millis(duration: Duration) -> int:
    """Rounds up, so that no wait is shorter than was asked."""
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    return math.ceil(min(max(round(seconds * 1000, 3), 0), 2**63))
