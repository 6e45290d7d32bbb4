"""JSON Schemas from type hints. Only a recursive type leaves a `$ref`, so flags and forms can be read off them."""

import json
from datetime import timedelta
from enum import Enum
from typing import Any, Literal, get_args

from ._failure import Failure, Kind
from ._hints import (
    NO_DEFAULT,
    Member,
    NoneType,
    documentation,
    fields,
    is_alias,
    is_model,
    is_record,
    is_union,
    type_arguments,
    unwrap,
)
from ._values import MAPPINGS, SEQUENCES, TEXTS, Handle, Raw, decoder, encode

Schema = dict[str, Any]

_SCALARS: dict[Any, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    NoneType: "null",
    timedelta: "number",
}
# These names are also those of the package `annotated-types`, whose markers thus work too.
_KEYWORDS = {
    "description": "description",
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "pattern": "pattern",
}
_FAILURE = {
    "type": "object",
    "properties": {"kind": {"enum": get_args(Kind)}, "message": {"type": "string"}},
    "required": ["kind", "message"],
}


def of_type(hint: Any, *, strict: bool) -> Schema:
    """A strict schema refuses unknown fields, so that a mistyped one is not passed over for its default."""
    decoder(hint)  # Refuses a type that has no JSON form.
    writer = _Writer(strict)
    return writer.finish(writer.schema(hint))


def of_parameters(members: dict[str, Member], said: dict[str, str]) -> Schema:
    writer = _Writer(strict=True)
    return writer.finish(writer.object(members, said))


class _Writer:
    def __init__(self, strict: bool) -> None:
        self.strict = strict
        self.definitions: dict[str, Schema] = {}
        self.unfinished: list[Any] = []
        self.recursive: list[Any] = []

    def finish(self, schema: Schema) -> Schema:
        return schema | {"$defs": self.definitions} if self.definitions else schema

    def name(self, hint: Any) -> str:
        return f"{hint.__name__}{self.recursive.index(hint) or ''}"

    def schema(self, hint: Any) -> Schema:
        if hint in self.unfinished and (is_alias(hint) or is_record(type_arguments(hint)[0])):
            self.recursive.append(hint)
            return {"$ref": f"#/$defs/{self.name(hint)}"}
        self.unfinished.append(hint)
        inner, notes = unwrap(hint)
        schema = self.schema(inner) if notes else self.bare(inner)
        self.unfinished.pop()
        if hint in self.recursive:
            self.definitions[self.name(hint)] = dict(schema)
        for note in notes:
            schema = schema | _constraints(note, schema)
        return schema

    def object(self, members: dict[str, Member], said: dict[str, str]) -> Schema:
        properties = {}
        for name, member in members.items():
            properties[name] = self.schema(member.hint) | ({"description": said[name]} if name in said else {})
            if member.default is not NO_DEFAULT:
                properties[name]["default"] = json.loads(encode(member.default))
        required = [name for name, member in members.items() if member.required]
        schema: Schema = {"type": "object", "properties": properties} | ({"required": required} if required else {})
        return schema | {"additionalProperties": False} if self.strict else schema

    def bare(self, hint: Any) -> Schema:
        origin, arguments = type_arguments(hint)
        first = arguments[0] if arguments else Any
        if origin is Any:
            return {}
        if origin in _SCALARS:
            return {"type": _SCALARS[origin]}
        if origin in TEXTS:
            return {"type": "string"} | TEXTS[origin][0]
        if origin in SEQUENCES or (origin is tuple and (not arguments or arguments[-1] is ...)):
            return {"type": "array", "items": self.schema(first)}
        if origin in MAPPINGS:
            return {"type": "object", "additionalProperties": self.schema(arguments[1] if arguments else Any)}
        if is_union(origin):
            return _either([self.schema(option) for option in arguments])
        if origin is Literal or issubclass(origin, Enum):
            choices = json.loads(encode(arguments or tuple(origin)))
            kinds = {_SCALARS.get(type(choice)) for choice in choices}
            return ({"type": kinds.pop()} if len(kinds) == 1 and None not in kinds else {}) | {"enum": choices}
        if origin is Raw:
            return self.schema(first)
        if origin is Failure:
            return _FAILURE
        if issubclass(origin, Handle):
            return {"type": "integer"}
        if is_record(origin):
            prose, said = documentation(origin)
            return self.object(fields(origin, arguments), said) | ({"description": prose} if prose else {})
        if is_model(origin):
            schema = dict(origin.schema(ref_template="#/$defs/{model}"))
            self.definitions |= schema.pop("definitions", {})
            return schema
        items = [self.schema(item) for item in arguments]
        return {"type": "array", "prefixItems": items, "minItems": len(items), "maxItems": len(items)}


def _either(options: list[Schema]) -> Schema:
    others = [option for option in options if option != {"type": "null"}]
    if len(others) == 1 and isinstance(others[0].get("type"), str):
        nullable = others[0] | {"type": [others[0]["type"], "null"]}
        return nullable | {"enum": [*nullable["enum"], None]} if "enum" in nullable else nullable
    return {"anyOf": options}


def _constraints(note: Any, schema: Schema) -> Schema:
    if isinstance(note, str):
        return {"description": note}
    kind = schema.get("type", "")
    size = "Items" if "array" in kind else "Properties" if "object" in kind else "Length"
    keywords = _KEYWORDS | {"min_length": f"min{size}", "max_length": f"max{size}"}
    found = {
        keyword: getattr(note, name) for name, keyword in keywords.items() if getattr(note, name, None) is not None
    }
    if "string" in kind and any(keyword.lower().endswith("imum") for keyword in found):
        raise TypeError("the host cannot check bounds on a value that travels as a string, such as a `Decimal`")
    return found
