"""Remote agents that speak A2A, as far as `--allow-agent` grants them."""

from dataclasses import dataclass
from typing import Any

from ._failure import text as _text
from ._host import agents as _agents
from ._service import reply_of
from ._values import encode


@dataclass(frozen=True)
class Answer:
    """What an agent said.

    Attributes:
        asks: `text` is a question, which a message `after` this one answers.
        text: The text parts, a line each.
        data: The data parts.
        artifacts: As A2A has them.
    """

    asks: bool
    text: str
    data: list[Any]
    artifacts: list[Any]
    task: str | None
    context: str | None


def card(url: str) -> dict[str, Any]:
    """What the agent says of itself."""
    return reply_of(dict[str, Any], _agents.card, _text(url))


def send(url: str, text: str, *, data: Any = None, after: Answer | None = None) -> Answer:
    """Hands over a task, and waits until the agent answers or asks. One that fails it raises a `Failure`.

    Args:
        after: An earlier answer, to go on with its conversation and, if it asked, with its task.
    """
    message = {"url": url, "text": text, "data": data}
    if after:
        message |= {"task": after.task if after.asks else None, "context": after.context}
    return reply_of(Answer, _agents.send, encode(message))
