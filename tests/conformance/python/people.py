"""Questions, approvals, commands, reports and other runs."""

import sys
from dataclasses import dataclass
from typing import Annotated, Any

import plane
from plane import Field, Kind, report, runs

from children import kind_of


@dataclass
class Booking:
    seats: Annotated[int, Field(ge=1)]

    def __post_init__(self) -> None:
        if self.seats >= 2**32:
            raise ValueError("too many")


@plane.node
def interview() -> Any:
    booking = {"name": plane.ask("Your name?"), "seats": plane.ask("How many?", Booking).seats}
    return booking | {"approver": plane.approve("book", booking)}


@dataclass
class AddUp:
    """Adds to the count."""

    amount: int

    def __post_init__(self) -> None:
        if self.amount >= 2**63:
            raise ValueError("too much")


@dataclass
class Stop:
    """Ends with the count."""


@plane.node(commands=[AddUp, Stop])
def impatient() -> tuple[Kind | None, Kind | None, bool]:
    """A question, an approval and a wait for a command, each of which runs out of time."""
    asked = kind_of(lambda: plane.ask("Anyone?", timeout=0.01))
    approved = kind_of(lambda: plane.approve("go", {}, timeout=0.01))
    return asked, approved, plane.receive(timeout=0.01) is not None


@plane.node(commands=[AddUp, Stop])
def counter(count: int = 0) -> int:
    """Replies to `add-up` with the new count, and hands its place on after each."""
    message = plane.receive()
    if isinstance(message.command, AddUp):
        message.reply(count + message.command.amount)
        counter.next(count + message.command.amount)
    return count


@plane.node
def count_elsewhere() -> int:
    """Starts `counter` as a run of its own, and sends it 5 and `stop`."""
    child = counter.options(own_run=True).spawn(10)
    runs.notify(child.run_id(), AddUp(5))
    runs.notify(child.run_id(), Stop())
    return child.wait()


@plane.node
def family() -> list[str | None]:
    """This run's id and its parent's, and then the same of a child run."""
    ids = [runs.current(), runs.parent()]
    return ids if runs.parent() else ids + plane.map([None], lambda _: family.step()).own_runs().all()[0]


@plane.node
def speak() -> None:
    print("to stdout ✓")
    print("to stderr", file=sys.stderr)
    report.info("a note")
    report.warn("a warning")
    report.progress(1, 2, "half way")
    report.ui({"version": "1.0", "createSurface": {"surfaceId": "card"}})
