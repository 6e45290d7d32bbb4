"""Calls, joins and the options of a step."""

from collections.abc import Callable
from dataclasses import dataclass

import plane
from plane import Failure, Kind


@plane.node
def add(a: int, b: int) -> int:
    return a + b


@plane.node
def chain(n: int) -> int:
    """Adds 1 to `n`, a child each."""
    total = 0
    for term in range(1, n + 1):
        total = add(total, term)
    return total


@dataclass
class Job:
    """Work for a child.

    Attributes:
        waits: Whether it first asks "job VALUE?", so that a test decides when it ends.
    """

    value: int
    waits: bool = False
    fails: bool = False


@plane.node
def work(job: Job) -> int:
    if job.waits:
        plane.ask(f"job {job.value}?")
    if job.fails:
        raise Failure(f"job {job.value} failed")
    return job.value


ENDLESS = Job(0, waits=True)


def value_or_message(outcome: int | Failure) -> int | str:
    return outcome.message if isinstance(outcome, Failure) else outcome


def kind_of(attempt: Callable[[], object]) -> Kind | None:
    try:
        attempt()
    except Failure as failure:
        return failure.kind
    return None


@plane.node
def join_all(jobs: list[Job]) -> list[int]:
    return plane.all(map(work.spawn, jobs))


@plane.node
def join_settled(jobs: list[Job]) -> list[int | str]:
    """Each job's value, or the message of its failure."""
    return [value_or_message(outcome) for outcome in plane.all_settled(map(work.spawn, jobs))]


@plane.node
def join_race(jobs: list[Job]) -> int:
    return plane.race(map(work.spawn, jobs))


@plane.node
def join_quorum(need: int, jobs: list[Job]) -> list[int]:
    return plane.quorum(need, map(work.spawn, jobs))


@plane.node
def join_as_finished(jobs: list[Job]) -> list[int | str]:
    """As `join_settled`, in the order of their ending."""
    return [value_or_message(outcome) for _, outcome in plane.as_finished(map(work.spawn, jobs))]


@plane.node
def pipeline(jobs: list[Job]) -> list[int]:
    """Does each job and then doubles its value. Both nodes have that value as their label."""
    worked = plane.map(jobs, lambda job: work.options(label=job.value).step(job))
    return worked.then(lambda value: add.options(label=value).step(value, value)).all()


@plane.node
def name_a_cause() -> int:
    """Its last child names the first as its cause, although it took the second's result since."""
    first = add.spawn(1, 1)
    a, b = first.wait(), add(2, 2)
    return add.options(causes=[first])(a, b)


@plane.node
def countdown(n: int) -> str:
    if n > 0:
        countdown.next(n - 1)
    return "lift-off"


@plane.node
def leave_in_background() -> str:
    work.options(background=True).spawn(ENDLESS)
    return "left"


@plane.node
def time_out() -> Kind | None:
    return kind_of(lambda: work.options(timeout=0.05)(ENDLESS))


@plane.node
def cancel_child() -> Kind | None:
    child = work.spawn(ENDLESS)
    child.cancel()
    return kind_of(child.wait)


@plane.node
def over_limit() -> Kind | None:
    """Runs `chain` with room for too few nodes."""
    return kind_of(lambda: chain.options(limits={"nodes": 2})(5))
