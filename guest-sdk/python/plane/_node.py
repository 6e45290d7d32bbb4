"""Node types, and the steps that start them."""

import inspect
from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NoReturn, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, overload

from ._child import Child
from ._failure import call_host, invalid, text
from ._hints import is_model, is_record, signature, type_arguments, unwrap
from ._host import Duration, graph, millis, types
from ._values import Decoder, decoder, encode, members_decoder

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Retry:
    """When a failed node is tried again. No retry repeats a write that succeeded.

    Attributes:
        attempts: All attempts, the first included.
        delay: The first pause.
        factor: How many times longer each pause is than the one before.
        max_delay: The longest pause, unless `delay` is longer.
    """

    attempts: int
    delay: Duration = 1
    factor: int = 2
    max_delay: Duration = 60


class Options(TypedDict, total=False):
    label: object
    causes: Iterable[Child[Any]]
    retry: Retry | int
    timeout: Duration
    grants: Iterable[str]
    limits: Mapping[str, object]
    background: bool
    own_run: bool


class HandOver(BaseException):
    """Ends a node in favour of a successor. `except Exception` lets it pass."""

    def __init__(self, step: Any) -> None:
        self.step = step


class Definition:
    """What `@node` was given. Hints are read at first use, when the names in them exist."""

    def __init__(self, function: Callable[..., Any], name: str, entry: bool, commands: tuple[type, ...]) -> None:
        self.function, self.name, self.entry, self.commands = function, name, entry, commands
        self.is_async = inspect.iscoroutinefunction(function)

    @cached_property
    def types(self) -> "Types":
        return Types(self.function)


class Types:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.parameters, self.result = signature(function)
        self.names = tuple(self.parameters)
        self.decode_result = decoder(self.result)
        self.decode_arguments = members_decoder(self.parameters)
        self.whole_input = None
        """The type of the only parameter, if that is a record and thus the whole input."""
        if len(self.names) == 1:
            hint = self.parameters[self.names[0]].hint
            origin, _ = type_arguments(unwrap(hint)[0])
            if is_record(origin) or is_model(origin):
                self.whole_input, whole = hint, decoder(hint)
                self.decode_arguments = lambda value: {self.names[0]: whole(value)}

    def encode_input(self, node: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        """The host checks the names and the values."""
        given = dict(zip(self.names, args, strict=False), **kwargs)
        if len(given) != len(args) + len(kwargs):
            raise TypeError(f"{node}({', '.join(self.names)}) got too many arguments, or one twice")
        if self.whole_input and len(given) == 1 and self.names[0] in given:
            return encode(given[self.names[0]])
        return "{" + ",".join([f'"{name}":{encode(value)}' for name, value in given.items()]) + "}"


definitions: list[Definition] = []


class Step(Generic[T]):
    """A node with its arguments and options, which has not been started."""

    def __init__(self, name: str, input: str, options: Options, decode: Decoder) -> None:
        self._decode = decode
        self._record = types.Step(name, input, None, [], None, None, None, [], False, False)
        if options:
            _apply(options, self._record)

    def spawn(self) -> Child[T]:
        """Starts the child and goes on."""
        return Child(call_host(graph.spawn, self._record), self._decode)


def _whole_number(name: str, value: Any) -> int:
    if not 0 <= value < 2**32 or value != int(value):
        raise invalid(f"a retry's `{name}` must be a whole number, not {value!r}")
    return int(value)


def _apply(options: Options, step: Any) -> None:
    if (label := options.get("label")) is not None:
        step.label = text(label)
    if (retry := options.get("retry")) is not None:
        retry = retry if isinstance(retry, Retry) else Retry(retry)
        delay, longest = millis(retry.delay), millis(retry.max_delay)
        attempts, factor = _whole_number("attempts", retry.attempts), _whole_number("factor", retry.factor)
        step.retry = types.RetryPolicy(attempts, delay, factor, max(delay, longest))
    if (timeout := options.get("timeout")) is not None:
        step.timeout_ms = millis(timeout)
    if (grants := options.get("grants")) is not None:
        step.grants = [text(grant) for grant in grants]
    step.causes = [child.id for child in options.get("causes", ())]
    step.limits = [text(f"{name}={amount}") for name, amount in options.get("limits", {}).items()]
    step.background, step.own_run = bool(options.get("background")), bool(options.get("own_run"))


class Node(Generic[P, T]):
    """A node type. Calling it runs a child in a sandbox of its own, and waits for the result."""

    def __init__(self, name: str, definition: Definition | None, result: Any, options: Options) -> None:
        self.name, self._definition, self._result, self._options = name, definition, result, options
        if definition:
            self.__doc__, self.__wrapped__ = definition.function.__doc__, definition.function

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.step(*args, **kwargs).spawn().wait()

    def spawn(self, /, *args: P.args, **kwargs: P.kwargs) -> Child[T]:
        """Starts a child and goes on."""
        return self.step(*args, **kwargs).spawn()

    def next(self, /, *args: P.args, **kwargs: P.kwargs) -> NoReturn:
        """Ends the calling node, and hands its place, mailbox and unfinished children to this one.

        The successor's record is empty, so an endless loop written this way never gets slower to resume.
        """
        raise HandOver(self.step(*args, **kwargs)._record)

    def step(self, /, *args: P.args, **kwargs: P.kwargs) -> Step[T]:
        """Describes a child without starting it, for `plane.map`."""
        if self._definition:
            own = self._definition.types
            return Step(self.name, own.encode_input(self.name, args, kwargs), self._options, own.decode_result)
        if len(args) + bool(kwargs) > 1:
            raise TypeError(f"`{self.name}` takes its whole input as one argument, or its parameters by name")
        return Step(self.name, encode(args[0] if args else kwargs), self._options, decoder(self._result))

    def options(self, **options: Unpack[Options]) -> "Node[P, T]":
        """The same node, with options for each step that starts it.

        Args:
            label: Tells the node from its siblings in views.
            causes: The children that led to it. By default, those whose results were taken since the last start.
            retry: A policy, or a number of attempts.
            timeout: Wall-clock time for each attempt.
            grants: Keeps only these of the caller's, such as `read=PATH`, `net=HOST`, `secret=NAME` and `model=NAME`.
            limits: Lowers limits, as `--max-NAME AMOUNT` would: `{"memory": "64MiB"}`.
            background: Has it cancelled, rather than awaited, when the caller returns.
            own_run: Runs it as a linked child run with a log of its own.
        """
        for unknown in options.keys() - Options.__optional_keys__:
            raise TypeError(f"there is no option `{unknown}`; there are {', '.join(Options.__annotations__)}")
        return Node(self.name, self._definition, self._result, self._options | options)


@overload
def named(name: str) -> Node[..., Any]: ...
@overload
def named(name: str, result: type[T]) -> Node[..., T]: ...
def named(name: str, result: Any = Any) -> Node[..., Any]:
    """A node by its name: `plugin/node`, or `node` in this plugin.

    Call it with its parameters by name, or with its whole input as one argument.
    """
    return Node(text(name), None, result, {})


def load(plugin: str | bytes) -> str:
    """Adds an installed pack, or the bytes of a `.wasm`, to the run. Gives the `NAME` for `named("NAME/node")`."""
    given = graph.Loadable_Installed(text(plugin)) if isinstance(plugin, str) else graph.Loadable_Bytes(bytes(plugin))
    return str(call_host(graph.load, given))


class _Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, T]], /) -> Node[P, T]: ...
    @overload
    def __call__(self, function: Callable[P, T], /) -> Node[P, T]: ...


@overload
def node(function: Callable[P, Coroutine[Any, Any, T]], /) -> Node[P, T]: ...
@overload
def node(function: Callable[P, T], /) -> Node[P, T]: ...
@overload
def node(*, name: str | None = None, entry: bool = False, commands: Iterable[type] = ()) -> _Decorator: ...
def node(
    function: Any = None, /, *, name: str | None = None, entry: bool = False, commands: Iterable[type] = ()
) -> Any:
    """Makes a function a node. Its type hints and docstring give its schemas.

    Args:
        name: Another name than the function's.
        entry: Whether `plane run` starts it when no node is named.
        commands: The dataclasses that it takes with `plane.receive`.
    """

    def define(function: Callable[..., Any]) -> Node[..., Any]:
        definition = Definition(function, name or function.__name__, entry, tuple(commands))
        definitions.append(definition)
        return Node(definition.name, definition, Any, {})

    return define(function) if function else define
