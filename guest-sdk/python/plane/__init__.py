"""Write plane's nodes as ordinary Python functions. `docs/python-sdk.md` is the manual."""

from . import agents, exec, http, mail, model, report, runs, tools
from ._child import Child
from ._config import Config
from ._failure import Cancelled, Failure, Kind, Refused, Rejected, Timeout
from ._hints import Field
from ._join import AsFinished, Pipeline, all_settled, as_finished, quorum, race
from ._join import all_results as all
from ._join import map_items as map
from ._node import Node, Retry, Step, load, named, node
from ._values import Raw
from ._wait import Message, approve, ask, receive, sleep

__all__ = [
    "AsFinished",
    "Cancelled",
    "Child",
    "Config",
    "Failure",
    "Field",
    "Kind",
    "Message",
    "Node",
    "Pipeline",
    "Raw",
    "Refused",
    "Rejected",
    "Retry",
    "Step",
    "Timeout",
    "agents",
    "all",
    "all_settled",
    "approve",
    "as_finished",
    "ask",
    "exec",
    "http",
    "load",
    "mail",
    "map",
    "model",
    "named",
    "node",
    "quorum",
    "race",
    "receive",
    "report",
    "runs",
    "sleep",
    "tools",
]
