"""Language models. The host checks the grant, holds the key, streams the text and records the reply."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, Self, TypedDict, TypeVar, Unpack, overload

from . import _schema
from ._failure import Failure
from ._host import model as _model
from ._service import listed, reply_of
from ._values import convert, decoder, encode

T = TypeVar("T")


@dataclass(frozen=True)
class Image:
    media_type: str
    base64: str

    @classmethod
    def of(cls, media_type: str, content: bytes) -> Self:
        """From its bytes. `media_type` is such as `image/png`."""
        return cls(media_type, b64encode(content).decode())


@dataclass(frozen=True)
class ToolCall:
    """A call that the model proposes. `arguments` is a string if it wrote something that is not JSON."""

    id: str
    name: str
    arguments: Any

    def parse(self, arguments: type[T]) -> T:
        parsed: T = convert(self.arguments, decoder(arguments), f"what the model gave `{self.name}`")
        return parsed

    def result(self, value: Any) -> "Message":
        """The message that gives the model this call's result: text, or else a value as JSON."""
        return Message("tool", value if isinstance(value, str) else encode(value), tool_call_id=self.id)

    def error(self, text: object) -> "Message":
        """The message that tells the model why this call failed."""
        return Message("tool", str(text), tool_call_id=self.id, is_error=True)


@dataclass(frozen=True)
class Message:
    """One message of a conversation. It can pass between nodes."""

    role: Literal["system", "user", "assistant", "tool"] = "user"
    text: str = ""
    images: list[Image] = field(default_factory=list)
    tool_calls: list[ToolCall] = field(default_factory=list)
    tool_call_id: str | None = None
    is_error: bool = False
    opaque: Any = None


@dataclass(frozen=True)
class Tool:
    """What a model may propose to call. Calling it is up to the node. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Any

    @classmethod
    def of(cls, name: str, arguments: type) -> Self:
        """A tool whose arguments are a dataclass, and whose description is that class's."""
        parameters = _schema.of_type(arguments, strict=True)
        return cls(name, parameters.get("description", ""), parameters)


@dataclass(frozen=True)
class Usage:
    """`input_tokens` includes those of a cache, and `output_tokens` reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0


@dataclass
class Completion(Generic[T]):
    """A model's reply.

    Attributes:
        message: Ready to be added to the next request's messages.
        value: The final answer, if an `output` was asked for.
        usage: `None` if the provider did not say.
    """

    message: Message
    stop: Literal["end", "tool-calls", "length"]
    provider: str
    model: str
    value: T | None = None
    usage: Usage | None = None


@dataclass(frozen=True)
class Embeddings:
    """`vectors` has one for each text, in order."""

    vectors: list[list[float]]
    provider: str
    model: str
    usage: Usage | None = None


class Options(TypedDict, total=False):
    model: str
    system: str
    tools: Iterable[Tool]
    tool_choice: Literal["auto", "none", "required"] | Tool
    max_tokens: int
    temperature: float
    stop: Sequence[str]


# Made now, it is in the snapshot, and costs no node anything.
decoder(Completion)


@overload
def chat(messages: Iterable[Message | str], **options: Unpack[Options]) -> Completion[None]: ...
@overload
def chat(messages: Iterable[Message | str], output: type[T], **options: Unpack[Options]) -> Completion[T]: ...
def chat(messages: Iterable[Message | str], output: Any = None, **options: Unpack[Options]) -> Completion[Any]:
    """Sends a conversation, in which a string is a user's message. A final answer must fit the type `output`."""
    for unknown in options.keys() - Options.__optional_keys__:
        raise TypeError(f"there is no option `{unknown}`; there are {', '.join(Options.__annotations__)}")
    request: dict[str, Any] = dict(options, tools=list(options.get("tools", ())))
    said = [Message(text=each) if isinstance(each, str) else each for each in listed(messages)]
    request["messages"] = [Message("system", request.pop("system")), *said] if "system" in request else said
    request["stop"] = listed(options.get("stop", ()))
    if isinstance(choice := options.get("tool_choice"), Tool):
        request["tool_choice"] = {"named": choice.name}
    if output is not None:
        request["schema"] = _schema.of_type(output, strict=True)
    reply: Completion[Any] = reply_of(Completion, _model.chat, encode(request))
    if output is not None and reply.stop == "end":
        reply.value = convert(reply.value, decoder(output), "the model's answer")
    return reply


@overload
def prompt(text: str, **options: Unpack[Options]) -> str: ...
@overload
def prompt(text: str, output: type[T], **options: Unpack[Options]) -> T: ...
def prompt(text: str, output: Any = None, **options: Unpack[Options]) -> Any:
    """The model's whole answer, as text or as a value of the type `output`. One that was cut off is a failure."""
    reply = chat([text], output, **options)
    if reply.stop == "length":
        hint = "raise `max_tokens`, or ask for less"
        raise Failure("the model's answer was cut off", kind="limit", hint=hint, data={"text": reply.message.text})
    return reply.message.text if output is None else reply.value


def is_granted(model: str = "default") -> bool:
    """Whether the node may use this model, for code that has another way if not."""
    return not {model, "*"}.isdisjoint(reply_of(list[str], _model.granted))


def embed(texts: Iterable[str], *, model: str = "default") -> Embeddings:
    """A vector for each text."""
    return reply_of(Embeddings, _model.embed, encode({"model": model, "texts": listed(texts)}))
