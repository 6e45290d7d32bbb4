"""Other runs. A step with `own_run` starts one."""

from . import _failure, _values, _wait
from ._host import runs as _runs


def current() -> str:
    """The id of this run."""
    return str(_runs.current())


def parent() -> str | None:
    """The id of the run that started this one, if one did."""
    run: str | None = _runs.parent()
    return run


def notify(run: str, command: object) -> None:
    """Sends a command to a linked run, or to one of the same plugin, and waits until a node there has received it."""
    _failure.call_host(_runs.notify, _failure.text(run), _wait.command_name(type(command)), _values.encode(command))
