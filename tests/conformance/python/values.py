"""Schemas and failures."""

from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Any

import plane
from plane import Failure, Field


class Tone(Enum):
    PLAIN = "plain"
    LOUD = "loud"


@plane.node(entry=True)
def greet(
    name: Annotated[str, Field(min_length=1)] = "World",
    times: Annotated[int, Field(ge=1, le=3)] = 1,
    tone: Tone = Tone.PLAIN,
) -> str:
    """Greets someone.

    Args:
        name: Who to greet.
    """
    greeting = " ".join([f"Hello, {name}!"] * times)
    return greeting.upper() if tone is Tone.LOUD else greeting


@dataclass
class Item:
    name: str
    cents: int


@dataclass
class Order:
    items: list[Item]
    note: str | None = None


@dataclass
class Receipt:
    names: list[str]
    cents: int
    note: str | None


@plane.node
def total(order: Order) -> Receipt:
    """Its only parameter is a record, which is thus its whole input."""
    return Receipt([item.name for item in order.items], sum(item.cents for item in order.items), order.note)


@plane.node
def nothing() -> None:
    pass


@plane.node
def relay(node: str, input: Any) -> Any:
    """Calls any node of any plugin."""
    return plane.named(node)(input)


@plane.node
def decline() -> int:
    raise Failure("the card was declined", hint="try another", data={"code": 51})


@plane.node
def crash() -> int:
    raise RuntimeError("out of cheese")  # The crash is on this line.


@plane.node
def repair() -> Any:
    """Hands a child's failure to a second child."""
    try:
        return decline()
    except Failure as failure:
        return explain(failure)


@plane.node
def explain(failure: Failure) -> Any:
    return {"kind": failure.kind, "message": failure.message, "hint": failure.hint, "data": failure.data}
