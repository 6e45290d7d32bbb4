"""A child that has been started."""

from collections.abc import Generator
from typing import Any, TypeVar

from ._failure import Failure, call_host, lift
from ._host import Err, graph, runs
from ._values import Handle, Raw, decode

T = TypeVar("T")


class Child(Handle[T]):
    """A child whose result is a `T`.

    If nothing waits for it, the node still does before it ends, and fails if the child does. It may be part of
    the input that `next` passes on.
    """

    def wait(self) -> T:
        """Gives the result, or raises the child's failure."""
        return self._parse(self._outcome())

    def wait_raw(self) -> Raw[T]:
        """As `wait`, but leaves the result unparsed."""
        if isinstance(outcome := self._outcome(), Failure):
            raise outcome
        return Raw(outcome)

    def cancel(self) -> None:
        """Cancels the child and its descendants. Does nothing to one that has ended."""
        call_host(graph.cancel, self.id)

    def run_id(self) -> str:
        """The id of the run that a child started with `own_run` stands for."""
        return str(call_host(runs.of_child, self.id))

    def __await__(self) -> Generator[None, None, T]:
        # Other tasks get a turn first, in which to start children of their own.
        yield
        return self.wait()

    def __repr__(self) -> str:
        return f"Child({self.id})"

    def _outcome(self) -> str | Failure:
        """Gives the child's failure, and raises only the caller's own, such as its cancellation."""
        return outcome_of(call_host(graph.join, [self.id], 1)[0])

    def _parse(self, outcome: str | Failure) -> T:
        if isinstance(outcome, Failure):
            raise outcome
        result: T = decode(outcome, self._decode, "the child's result")
        return result

    def _settle(self) -> T | Failure:
        outcome = self._outcome()
        try:
            return self._parse(outcome)
        except Failure as failure:
            return failure


def outcome_of(ended: Any) -> str | Failure:
    return lift(ended.outcome.value) if isinstance(ended.outcome, Err) else ended.outcome.value
