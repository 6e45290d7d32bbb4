"""Waits for time, people and commands. A waiting node costs no thread and survives restarts."""

import re
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from . import _schema, report
from ._failure import Failure, call_host, text
from ._host import Duration, millis, wait
from ._values import decode, decoder, encode

T = TypeVar("T")

commands: list[type] = []
"""Those that the running node declares."""


def command_name(command: type) -> str:
    """`AddUp` is `add-up`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|_", "-", command.__name__).lower()


def _deadline(timeout: Duration | None) -> int | None:
    return None if timeout is None else millis(timeout)


def sleep(duration: Duration) -> None:
    """As `time.sleep`, but raises `Cancelled` if the node is cancelled meanwhile."""
    call_host(wait.sleep, millis(duration))


@overload
def ask(prompt: str, *, timeout: Duration | None = None) -> str: ...
@overload
def ask(prompt: str, form: type[T], *, timeout: Duration | None = None) -> T: ...
def ask(prompt: str, form: Any = str, *, timeout: Duration | None = None) -> Any:
    """Asks a person for text, or for a value of the type `form`. Raises `Rejected` or `Timeout`."""
    schema = None if form is str else encode(_schema.of_type(form, strict=True))
    question = text(prompt)
    while True:
        answer = call_host(wait.ask, question, schema, _deadline(timeout))
        try:
            return decode(answer, decoder(form), "The last answer")
        except Failure as misfit:
            # A schema cannot say all that a type demands, and a slip of the hand must not end the node.
            if misfit.kind != "invalid":
                raise
            question = text(f"{prompt}\n{misfit.message}")


def approve(action: str, params: Any, *, timeout: Duration | None = None) -> str:
    """Asks a person to approve `action` with exactly `params`, and gives their name. Raises `Rejected` or `Timeout`."""
    return str(call_host(wait.approve, text(action), encode(params), _deadline(timeout)))


@dataclass(frozen=True)
class Message:
    """A command that has been received, as an instance of one of the node's `commands`."""

    command: Any
    _id: int

    def reply(self, body: Any) -> None:
        """Answers whoever sent the command. They stop waiting at the node's next `receive`."""
        call_host(wait.reply, self._id, encode(body))


@overload
def receive() -> Message: ...
@overload
def receive(*, timeout: Duration | None) -> Message | None: ...
def receive(*, timeout: Duration | None = None) -> Message | None:
    """Waits for the next of the node's commands, or gives `None` when the time runs out."""
    if not commands:
        raise TypeError("this node takes no commands: list them with `@plane.node(commands=[…])`")
    while (message := call_host(wait.receive, _deadline(timeout))) is not None:
        command = {command_name(each): each for each in commands}[message.name]
        try:
            return Message(decode(message.body, decoder(command), "the command"), message.id)
        except Failure as misfit:
            # A sender's mistake that the schema lets through must not end the node.
            if misfit.kind != "invalid":
                raise
            report.warn(misfit.message)
            Message(None, message.id).reply({"error": misfit.message})
    return None
