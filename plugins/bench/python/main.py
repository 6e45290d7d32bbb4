"""Workloads for measuring Python nodes. Invariant: every step is a child node in its own fresh sandbox."""

import plane


@plane.node
def chain(n: int = 1000, start: int = 0) -> int:
    """Runs `n` steps one after another, and gives `start + n`."""
    value = start
    for _ in range(n):
        value = increment(value)
    return value


@plane.node
def fanout(n: int = 1000) -> int:
    """Runs `n` steps in parallel, and gives the sum of 1 to `n`."""
    return sum(plane.all(increment.spawn(value) for value in range(n)))


@plane.node
def increment(value: int) -> int:
    """A step of `chain` and `fanout`."""
    return value + 1
