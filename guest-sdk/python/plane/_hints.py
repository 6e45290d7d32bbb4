"""Reads type hints and docstrings, for both schemas and decoding."""

import dataclasses
import inspect
import re
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, NotRequired, Required, TypeVar, Union, get_args, get_origin

NO_DEFAULT: Any = inspect.Parameter.empty
NoneType = type(None)


@dataclass(frozen=True, kw_only=True)
class Field:
    """Constraints that the host checks: `Annotated[int, plane.Field(ge=1, le=10)]`."""

    description: str | None = None
    ge: float | None = None
    gt: float | None = None
    le: float | None = None
    lt: float | None = None
    min_length: int | None = None
    max_length: int | None = None
    pattern: str | None = None


@dataclass
class Member:
    """A parameter of a function, or a field of a record."""

    hint: Any
    required: bool
    default: Any = NO_DEFAULT


def unwrap(hint: Any) -> tuple[Any, list[Any]]:
    """The type inside any aliases and wrappers, and what `Annotated` said on the way."""
    notes: list[Any] = []
    while True:
        if get_origin(hint) in (Annotated, Required, NotRequired, typing.Final):
            hint, *more = get_args(hint)
            notes[:0] = more
        elif isinstance(hint, typing.NewType):
            hint = hint.__supertype__
        elif is_alias(hint):
            hint = hint.__value__
        elif hint is object or isinstance(hint, TypeVar):
            return Any, notes
        else:
            return NoneType if hint in (None, typing.NoReturn, typing.Never) else hint, notes


def is_alias(hint: Any) -> bool:
    return type(hint).__name__ == "TypeAliasType"


def is_union(origin: Any) -> bool:
    return origin is Union or origin is types.UnionType


def is_model(hint: Any) -> bool:
    """Whether it is a model of pydantic 1."""
    return isinstance(hint, type) and hasattr(hint, "parse_obj") and hasattr(hint, "__fields__")


def is_record(hint: Any) -> bool:
    return isinstance(hint, type) and (dataclasses.is_dataclass(hint) or hasattr(hint, "__required_keys__"))


def type_arguments(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    """`list[int]` as `list` and `(int,)`. A named tuple is its class and its fields' types."""
    if isinstance(hint, type) and issubclass(hint, tuple) and hasattr(hint, "_fields"):
        hints = typing.get_type_hints(hint, include_extras=True)
        return hint, tuple(hints.get(name, Any) for name in hint._fields)
    return get_origin(hint) or hint, get_args(hint)


def fields(record: Any, arguments: tuple[Any, ...] = ()) -> dict[str, Member]:
    """Of a dataclass or a `TypedDict`, which may be generic in `arguments`."""
    given = dict(zip(getattr(record, "__parameters__", ()), arguments, strict=False))

    def filled(hint: Any) -> Any:
        if isinstance(hint, TypeVar):
            return given.get(hint, Any)
        unfilled = getattr(hint, "__parameters__", ()) if get_origin(hint) else ()
        return hint[tuple(map(filled, unfilled))] if unfilled else hint

    hints = {name: filled(hint) for name, hint in typing.get_type_hints(record, include_extras=True).items()}
    if not dataclasses.is_dataclass(record):
        # `__required_keys__` overlooks a `NotRequired` that was written as a string.
        needed = {name for name in record.__required_keys__ if get_origin(hints[name]) is not NotRequired}
        return {name: Member(hint, name in needed) for name, hint in hints.items()}
    members = {}
    for field in filter(lambda field: field.init, dataclasses.fields(record)):
        # A factory is left for the node to call, since it may make an id or read the clock.
        default = NO_DEFAULT if field.default is dataclasses.MISSING else field.default
        required = default is NO_DEFAULT and field.default_factory is dataclasses.MISSING
        members[field.name] = Member(hints[field.name], required, default)
    return members


def signature(function: Callable[..., Any]) -> tuple[dict[str, Member], Any]:
    """The parameters, and the type of the result."""
    hints = typing.get_type_hints(function, include_extras=True)
    members = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"`{parameter}` cannot be passed by name")
        members[name] = Member(hints.get(name, Any), parameter.default is NO_DEFAULT, parameter.default)
    return members, hints.get("return", Any)


def documentation(owner: Any) -> tuple[str | None, dict[str, str]]:
    """A docstring's prose, and what it says of each member in Google's, NumPy's or Sphinx's style."""
    text = inspect.cleandoc(owner.__doc__ or "")
    if text.startswith(f"{getattr(owner, '__name__', '')}("):
        return None, {}  # A dataclass without a docstring is given its signature as one.
    sections = "Args|Arguments|Attributes|Parameters|Returns|Raises|Examples?"
    prose, *rest = re.split(rf"^(?=(?:{sections})(?::$|\n---)|:\w)", text, flags=re.MULTILINE)
    members: dict[str, str] = {}
    for section in rest:
        if re.match(r"\w+\n---", section):
            pattern = r"^()(\w+)(?: ?:.*)?$"
        elif section.startswith(":"):
            pattern = r"^():(?:param|ivar) (?:\S+ )?(\w+):"
        else:
            pattern = r"^( +)(\w+)(?: \(.*?\))?:"
        for _, name, said in re.findall(pattern + r"(.*(?:\n\1 +.+)*)", section, flags=re.MULTILINE):
            members.setdefault(name, " ".join(said.split()))
    return prose.strip() or None, members
