"""Tells people what a node is doing. `print` and `logging` are recorded too."""

from typing import Any

from ._failure import text as _text
from ._host import report as _report
from ._values import encode as _encode


def debug(text: object) -> None:
    _report.log(_report.Level.DEBUG, _text(text))


def info(text: object) -> None:
    _report.log(_report.Level.INFO, _text(text))


def warn(text: object) -> None:
    _report.log(_report.Level.WARN, _text(text))


def error(text: object) -> None:
    _report.log(_report.Level.ERROR, _text(text))


def progress(done: int, total: int | None = None, text: object = "") -> None:
    """Shown to whoever is following the run, and not recorded."""
    _report.progress(max(int(done), 0), None if total is None else max(int(total), 0), _text(text))


def ui(message: Any) -> None:
    """A structured message for a front end."""
    _report.ui(_encode(message))
