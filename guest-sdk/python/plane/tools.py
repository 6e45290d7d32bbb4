"""The tools of the operator's MCP servers, as far as `--allow-tool` grants them."""

import builtins
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ._failure import Failure, text
from ._host import tools as _tools
from ._service import reply_of
from ._values import convert, decode, decoder, encode

T = TypeVar("T")


@dataclass(frozen=True)
class Tool:
    """`name` is `SERVER/TOOL`."""

    name: str
    description: str
    input_schema: Any
    output_schema: Any
    read_only: bool


@dataclass(frozen=True)
class Output:
    """A tool's result.

    Attributes:
        text: The text parts of `content`, a line each.
        content: As MCP has them.
    """

    text: str
    content: Sequence[Any]
    structured: Any

    def parse(self, result: type[T]) -> T:
        """The structured result, or else the text as JSON."""
        read, given = (decode, self.text) if self.structured is None else (convert, self.structured)
        value: T = read(given, decoder(result), "the tool's result")
        return value


def list(server: str | None = None) -> builtins.list[Tool]:
    """The tools that the node has been granted, of one server or of all."""
    return reply_of(builtins.list[Tool], _tools.granted, None if server is None else text(server))


def call(tool: str, arguments: Mapping[str, Any] | None = None, /, **more: Any) -> Output:
    """Calls `SERVER/TOOL`. If the tool reports an error, that is a `Failure` with its result as the data."""
    result = reply_of(dict[str, Any], _tools.call, text(tool), encode({**(arguments or {}), **more}))
    if result["is_error"]:
        raise Failure(f"the tool `{tool}` failed: {result['text']}", data=result)
    return Output(result["text"], result["content"], result["structured"])
