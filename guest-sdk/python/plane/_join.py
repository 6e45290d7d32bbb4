"""Waits for several children.

Invariant: the host reports each child's end once, to whoever asks first, so an end that one `_Watch` hears on
behalf of another is kept for it.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from typing import Any, Generic, TypeVar

from ._child import Child, outcome_of
from ._failure import Failure, call_host, invalid
from ._host import graph
from ._node import Step

T = TypeVar("T")
U = TypeVar("U")


def _successes(ids: list[int], need: int) -> dict[int, str]:
    """In the order of their ending."""
    if not 0 <= need <= len(ids):
        raise invalid(f"{need} of {len(ids)} children cannot succeed")
    results: dict[int, str] = {}
    first_failure = None
    for ended in call_host(graph.join, ids, need):
        if isinstance(outcome := outcome_of(ended), str):
            results[ended.node] = outcome
        else:
            first_failure = first_failure or outcome
    if first_failure and len(results) < need:
        raise first_failure
    return results


def all_results(children: Iterable[Child[T]]) -> list[T]:
    """Every result, in the order of `children`. The first failure cancels the rest and is raised."""
    children = list(children)
    results = _successes([child.id for child in children], len(children))
    return [child._parse(results[child.id]) for child in children]


def all_settled(children: Iterable[Child[T]]) -> list[T | Failure]:
    """Lets every child finish, and gives each one's result or failure in the order of `children`."""
    return [child._settle() for child in list(children)]


def quorum(need: int, children: Iterable[Child[T]]) -> list[T]:
    """The first `need` results. It cancels the rest, and raises the first failure once too few are left."""
    by_id = {child.id: child for child in children}
    return [by_id[id]._parse(result) for id, result in islice(_successes(list(by_id), need).items(), need)]


def race(children: Iterable[Child[T]]) -> T:
    """The first result. It cancels the rest, and fails only if every child does."""
    return quorum(1, children)[0]


_turns = count()
_watchers: dict[int, "_Watch[Any]"] = {}
_unclaimed: dict[int, int] = {}
"""The turn at which each child ended that nobody was watching."""


class _Watch(Generic[U]):
    """A set of children, each with a tag, that are taken as they end."""

    def __init__(self) -> None:
        self.members: dict[int, tuple[Child[Any], U]] = {}
        self.ended: list[tuple[int, int]] = []

    def add(self, child: Child[Any], tag: U) -> None:
        self.members[child.id] = child, tag
        if child.id in _unclaimed:
            heapq.heappush(self.ended, (_unclaimed.pop(child.id), child.id))
        else:
            _watchers[child.id] = self

    def take(self) -> tuple[Child[Any], U]:
        while not self.ended:
            id = call_host(graph.next_ended)
            if id is None:
                # The rest were reported before they came here.
                self.ended = [(next(_turns), id) for id in self.members]
            elif id in _watchers:
                heapq.heappush(_watchers.pop(id).ended, (next(_turns), id))
            else:
                _unclaimed[id] = next(_turns)
        return self.members.pop(heapq.heappop(self.ended)[1])

    def cancel_rest(self) -> None:
        """A join, unlike a bare cancellation, also takes the failures of those that have ended."""
        ids, self.members, self.ended = list(self.members), {}, []
        if ids:
            _successes(ids, 0)


class AsFinished(Iterator[tuple[int, T | Failure]]):
    """See `as_finished`."""

    def __init__(self) -> None:
        self._watch: _Watch[int] = _Watch()
        self._positions = count()

    def add(self, child: Child[T]) -> None:
        """Adds a child, at the next position."""
        self._watch.add(child, next(self._positions))

    def cancel_rest(self) -> None:
        """Cancels the children that have not been taken."""
        self._watch.cancel_rest()

    def __next__(self) -> tuple[int, T | Failure]:
        if not self._watch.members:
            raise StopIteration
        child, position = self._watch.take()
        return position, child._settle()


def as_finished(children: Iterable[Child[T]]) -> AsFinished[T]:
    """Gives each child's position among `children` and its result or failure, as soon as it ends."""
    finishing: AsFinished[T] = AsFinished()
    for child in children:
        finishing.add(child)
    return finishing


class Pipeline(Generic[T]):
    """Takes items through stages. It does nothing until `all` or `all_settled`.

    An item enters its next stage as soon as it leaves one, and that node's cause is the item's previous node.
    """

    def __init__(
        self, items: Iterable[Any], stages: list[Callable[[Any], Step[Any]]], at_most: int | None, own_runs: bool
    ) -> None:
        self._items, self._stages, self._at_most, self._own_runs = items, stages, at_most, own_runs

    def then(self, step: Callable[[T], Step[U]]) -> "Pipeline[U]":
        """Adds a stage, which takes each item's result from the one before."""
        return Pipeline(self._items, [*self._stages, step], self._at_most, self._own_runs)

    def own_runs(self) -> "Pipeline[T]":
        """Runs every step as a child run, so that the workers of a fleet share them."""
        return Pipeline(self._items, self._stages, self._at_most, own_runs=True)

    def all(self) -> list[T]:
        """Every item's result, in order. The first failure cancels the rest and is raised."""
        return self._run(settle=False)

    def all_settled(self) -> list[T | Failure]:
        """Lets every item finish, and gives each one's result or failure, in order."""
        return self._run(settle=True)

    def _run(self, settle: bool) -> list[Any]:
        watch: _Watch[tuple[int, int]] = _Watch()
        items = iter(self._items)
        results: list[Any] = []
        try:
            while True:
                for item in islice(items, None if self._at_most is None else self._at_most - len(watch.members)):
                    watch.add(self._step(0, item).spawn(), (len(results), 1))
                    results.append(None)
                if not watch.members:
                    return results
                child, (position, stage) = watch.take()
                outcome = child._outcome()
                try:
                    result = child._parse(outcome)
                    step = self._step(stage, result) if stage < len(self._stages) else None
                except Failure as failure:
                    if not settle:
                        raise
                    result, step = failure, None
                if step:
                    step._record.causes.append(child.id)
                    watch.add(step.spawn(), (position, stage + 1))
                else:
                    results[position] = result
        finally:
            watch.cancel_rest()

    def _step(self, stage: int, item: Any) -> Step[Any]:
        step = self._stages[stage](item)
        if not isinstance(step, Step):
            raise TypeError(f"a stage must give `some_node.step(…)`, and this one gave a `{type(step).__name__}`")
        step._record.own_run |= self._own_runs
        return step


def map_items(items: Iterable[U], step: Callable[[U], Step[T]], *, at_most: int | None = None) -> Pipeline[T]:
    """Runs one step for each item in parallel, on `at_most` items at a time: `plane.map(rows, check.step).all()`."""
    return Pipeline(items, [step], None if at_most is None else max(at_most, 1), own_runs=False)
