"""Turns values into JSON, and JSON into values of a hinted type."""

import base64
import dataclasses
import json
from collections import abc, deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from typing import Any, Generic, Literal, TypeVar
from uuid import UUID

from ._failure import Failure, from_parts, invalid
from ._hints import Member, NoneType, fields, is_model, is_record, is_union, type_arguments, unwrap

T = TypeVar("T")
Decoder = Callable[[Any], Any]

SEQUENCES: dict[Any, type] = {
    list: list,
    set: set,
    frozenset: frozenset,
    deque: deque,
    abc.Sequence: list,
    abc.Collection: list,
    abc.Iterable: list,
    abc.Set: frozenset,
}
MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)

TEXTS: dict[Any, tuple[dict[str, str], Callable[[str], Any]]] = {
    datetime: ({"format": "date-time"}, datetime.fromisoformat),
    date: ({"format": "date"}, date.fromisoformat),
    time: ({"format": "time"}, time.fromisoformat),
    UUID: ({"format": "uuid"}, UUID),
    # Never a JSON number, which would pass through a float.
    Decimal: ({"pattern": r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"}, Decimal),
    Path: ({}, Path),
    bytes: ({"contentEncoding": "base64"}, lambda text: base64.b64decode(text, validate=True)),
}
"""The types that travel as strings, with their schemas and parsers."""


class Raw(Generic[T]):
    """A `T` as JSON text. It passes from one child to the next without being parsed."""

    def __init__(self, json: str) -> None:
        self.json = json


class Handle(Generic[T]):
    """What a child is in JSON: its id."""

    def __init__(self, id: int, decode: Decoder) -> None:
        self.id = id
        self._decode = decode


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    match value:
        case Enum():
            return value.value
        case date() | time():
            return value.isoformat()
        case Decimal() | UUID() | PurePath():
            return str(value)
        case timedelta():
            return value.total_seconds()
        case bytes() | bytearray():
            return base64.b64encode(value).decode()
        case Failure():
            return {part: getattr(value, part) for part in ("kind", "message", "hint", "trace", "data")}
        case Handle():
            return value.id
        case Raw():
            return json.loads(value.json)
        case abc.Mapping():
            return dict(value)
        case abc.Set():
            # A set's own order differs between builds, and a retry must make the same calls.
            return sorted(value, key=encode)
        case abc.Collection():
            return list(value)
    if is_model(type(value)):
        return value.dict(by_alias=True)
    raise TypeError(f"it holds a `{type(value).__name__}`")


_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)


def encode(value: Any) -> str:
    if type(value) is Raw:
        return value.json
    try:
        text = str(value) if type(value) is int else _encoder.encode(value)
        if not text.isascii():
            text.encode()
    except (TypeError, ValueError) as error:
        hint = "use JSON's own types, dataclasses, enums, dates, decimals, UUIDs, paths and bytes"
        raise invalid(f"the value has no JSON form: {error}", hint) from None
    return text


class _Misfit(ValueError):
    path = ""


def decode(text: str | bytes, decoder: Decoder, what: str) -> Any:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise invalid(f"{what} is not JSON: {error}") from None
    return convert(value, decoder, what)


def convert(value: Any, decoder: Decoder, what: str) -> Any:
    try:
        return decoder(value)
    except (ValueError, ArithmeticError) as error:
        place = f" at `{error.path.lstrip('.')}`" if isinstance(error, _Misfit) and error.path else ""
        raise invalid(f"{what} does not fit its type{place}: {error}") from None


def _expect(value: Any, kind: type, name: str) -> Any:
    if type(value) is not kind:
        raise _Misfit(f"expected {name}, found {json.dumps(value)[:80]}")
    return value


def _at(step: str | int, decoder: Decoder, value: Any) -> Any:
    try:
        return decoder(value)
    except (ValueError, ArithmeticError) as error:
        misfit = error if isinstance(error, _Misfit) else _Misfit(error)
        misfit.path = (f"[{step}]" if isinstance(step, int) else f".{step}") + misfit.path
        raise misfit from None


def _integer(value: Any) -> Any:
    return int(value) if type(value) is float and value.is_integer() else _expect(value, int, "an integer")


def _number(value: Any) -> Any:
    return float(value) if type(value) is int else _expect(value, float, "a number")


def _failure(value: Any) -> Failure:
    members = {name: Member(str, True) for name in ("kind", "message")}
    members |= {"hint": Member(str | None, False), "trace": Member(str | None, False), "data": Member(Any, False)}
    return from_parts(**members_decoder(members)(value))


_decoders: dict[Any, Decoder] = {
    Any: lambda value: value,
    int: _integer,
    float: _number,
    str: lambda value: _expect(value, str, "a string"),
    bool: lambda value: _expect(value, bool, "true or false"),
    NoneType: lambda value: _expect(value, NoneType, "null"),
    timedelta: lambda value: timedelta(seconds=_number(value)),
    Failure: _failure,
}


def decoder(hint: Any) -> Decoder:
    """Raises `TypeError` for a type that cannot pass between nodes."""
    hint, _ = unwrap(hint)
    try:
        return _decoders[hint]
    except TypeError:
        return _make_decoder(hint)  # Something in its `Annotated` has no hash.
    except KeyError:
        # Stands in for a recursive type while its own decoder is being made.
        _decoders[hint] = lambda value: made(value)
    try:
        made = _make_decoder(hint)
    finally:
        del _decoders[hint]
    return _decoders.setdefault(hint, made)


def members_decoder(members: dict[str, Member]) -> Callable[[Any], dict[str, Any]]:
    """Leaves out what is absent, so that Python fills in the defaults."""
    parts = [(name, decoder(member.hint), member.required) for name, member in members.items()]

    def decode_members(value: Any) -> dict[str, Any]:
        _expect(value, dict, "an object")
        decoded = {}
        for name, decode_member, required in parts:
            if name in value:
                decoded[name] = _at(name, decode_member, value[name])
            elif required:
                raise _Misfit(f"`{name}` is missing")
        return decoded

    return decode_members


def _make_decoder(hint: Any) -> Decoder:
    origin, arguments = type_arguments(hint)
    first = arguments[0] if arguments else Any
    if is_union(origin):
        return _union_decoder(arguments)
    if origin is Literal:
        return _choice_decoder(arguments)
    if origin in TEXTS:
        return lambda value: TEXTS[origin][1](_expect(value, str, "a string"))
    if origin in SEQUENCES:
        return _sequence_decoder(SEQUENCES[origin], decoder(first))
    if origin in MAPPINGS:
        return _mapping_decoder(*(arguments or (str, Any)))
    if origin is Raw:
        return lambda value: Raw(encode(value))
    if is_record(origin):
        decode_fields = members_decoder(fields(origin, arguments))
        return lambda value: origin(**decode_fields(value))
    if is_model(origin):
        return lambda value: origin.parse_obj(value)
    if isinstance(origin, type):
        if issubclass(origin, Enum):
            return _choice_decoder(tuple(origin))
        if issubclass(origin, Handle):
            return lambda value: origin(_integer(value), decoder(first))
        if issubclass(origin, tuple):
            return _tuple_decoder(origin, arguments)
    raise TypeError(f"`{getattr(hint, '__name__', hint)}` cannot pass between nodes")


def _choice_decoder(choices: tuple[Any, ...]) -> Decoder:
    by_json = {encode(choice): choice for choice in choices}

    def decode_choice(value: Any) -> Any:
        if (text := encode(value)) not in by_json:
            raise _Misfit(f"expected one of {', '.join(by_json)}, found {text[:80]}")
        return by_json[text]

    return decode_choice


def _sequence_decoder(kind: type, item: Decoder) -> Decoder:
    return lambda value: kind([_at(index, item, each) for index, each in enumerate(_expect(value, list, "an array"))])


def _tuple_decoder(kind: Any, hints: tuple[Any, ...]) -> Decoder:
    if not hints or hints[-1] is ...:
        return _sequence_decoder(tuple, decoder(hints[0] if hints else Any))
    items, make = [decoder(hint) for hint in hints], getattr(kind, "_make", tuple)

    def decode_tuple(value: Any) -> Any:
        if len(_expect(value, list, "an array")) != len(items):
            raise _Misfit(f"expected {len(items)} items, found {len(value)}")
        return make([_at(index, item, value[index]) for index, item in enumerate(items)])

    return decode_tuple


def _mapping_decoder(key_hint: Any, item_hint: Any) -> Decoder:
    key, item = int if unwrap(key_hint)[0] is int else decoder(key_hint), decoder(item_hint)
    return lambda value: {key(name): _at(name, item, each) for name, each in _expect(value, dict, "an object").items()}


def _union_decoder(hints: tuple[Any, ...]) -> Decoder:
    options = []
    for hint in hints:
        origin, _ = type_arguments(unwrap(hint)[0])
        options.append((origin, decoder(hint), set(fields(origin)) if is_record(origin) else set()))

    def decode_union(value: Any) -> Any:
        # Equal unions share a decoder whatever their order, so the value's own type goes first. Of
        # several records, the one that knows most of the keys does.
        keys = value.keys() if type(value) is dict else set()
        errors = []
        for origin, option, _ in sorted(options, key=lambda it: (len(keys - it[2]), it[0] is not type(value))):
            try:
                return option(value)
            except (ValueError, ArithmeticError) as error:
                errors += [error] if origin is not NoneType else []
        raise errors[0] if len(errors) == 1 else _Misfit("; or ".join(map(str, errors)))

    return decode_union
