"""What the calls to models, tools, agents, programs and mail share: JSON in, and JSON out."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from ._failure import call_host
from ._values import decode, decoder

T = TypeVar("T")


def reply_of(reply: type[T], function: Callable[..., Any], *args: str | None) -> T:
    value: T = decode(call_host(function, *args), decoder(reply), "the host's reply")
    return value


def listed(items: Iterable[T]) -> list[T]:
    """A lone string is one item, and not its letters."""
    return [cast(T, items)] if isinstance(items, str) else list(items)
