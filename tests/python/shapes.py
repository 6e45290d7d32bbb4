"""Values of every supported type."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeVar
from uuid import UUID

import plane

T = TypeVar("T")


class Level(IntEnum):
    LOW = 1
    HIGH = 2


class Point(NamedTuple):
    x: float
    y: float


class Tags(TypedDict):
    owner: str
    size: NotRequired[int]


@dataclass
class Tree:
    name: str
    children: list["Tree"] = field(default_factory=list)


@dataclass
class Box(Generic[T]):
    items: list[T]


@dataclass
class Card:
    number: str


@dataclass
class Transfer:
    number: str
    bank: str


@dataclass
class Everything:
    """One of each.

    :param day: When it
        happens.
    """

    day: date
    moment: datetime
    span: timedelta
    amount: Decimal
    id: UUID
    path: Path
    blob: bytes
    level: Level
    mode: Literal["a", "b"] | None
    point: Point
    tags: Tags
    tree: Tree
    box: Box[date]
    ways: list[Card | Transfer]
    by_year: dict[int, Decimal]
    unique: Annotated[set[str], plane.Field(max_length=3)]
    number: float | int


@plane.node
def echo(value: Everything) -> Everything:
    return value


@plane.node
def through_a_child(value: Everything) -> tuple[Everything, str]:
    echoed = echo(value)
    assert echoed == value
    parts = [echoed.amount, echoed.level, echoed.point, echoed.tree.children[0], echoed.box.items[0], *echoed.ways]
    return echoed, " ".join(type(part).__name__ for part in [*parts, echoed.number, *echoed.by_year])


@plane.node
def same(value: Any) -> Any:
    return value


@plane.node
def expect_boxes(value: Any) -> str:
    return repr(plane.named("same", Box[int])(value=value))


@plane.node
def unfit(what: Literal["nan", "object", "surrogate", "type"]) -> int:
    return {"nan": float("nan"), "object": object(), "surrogate": "\ud800", "type": "text"}[what]


@plane.node
def pass_on(children: list[plane.Child[int]] | None = None) -> list[int]:
    """Hands unfinished children to its successor, and an unparsed result to a child."""
    if children is None:
        pass_on.next([same.spawn(1), same.spawn(same.spawn(2).wait_raw())])
    return sorted(result for _, result in plane.as_finished(children))


@plane.node
def load_and_greet(wasm: Path) -> str:
    return plane.named(f"{plane.load(wasm.read_bytes())}/greet")(name="Python")


@plane.node
def invert(number: int) -> float:
    return 1 / number


@plane.node
def settle(numbers: list[int]) -> list[float | str]:
    outcomes = plane.map(numbers, same.step, at_most=2).then(invert.step).all_settled()
    return [outcome.kind if isinstance(outcome, plane.Failure) else outcome for outcome in outcomes]
