"""Typed configuration.

The host gives dotted keys, with a string as its own text and any other value as JSON.
Invariant: the field's type decides which a value is, so the string "123" stays a string.
"""

import json
from dataclasses import dataclass, field
from typing import Any, Self, dataclass_transform

from . import _schema
from ._failure import Failure
from ._host import Err, store
from ._values import convert, decoder

classes: list[type] = []


@dataclass_transform(field_specifiers=(field,))
class Config:
    """A plugin's settings. A subclass is a dataclass, whose defaults the operator's configuration overrides."""

    def __init_subclass__(cls) -> None:
        classes.append(dataclass(cls))

    @classmethod
    def load(cls) -> Self:
        """Reads the settings."""
        try:
            pairs = store.get_all()
        except Err as error:
            raise Failure(f"reading the configuration: {error.value.value}") from None
        schema = _schema.of_type(cls, strict=False)
        root: dict[str, Any] = {}
        for key, text in pairs:
            *tables, name = key.split(".")
            table, part = root, schema
            for each in tables:
                table, part = table.setdefault(each, {}), _inside(part, each)
            table[name] = _value(text, _inside(part, name))
        try:
            settings: Self = convert(root, decoder(cls), "the configuration")
        except Failure as failure:
            failure.hint = "`plane config` shows each value and where it came from"
            raise
        return settings


def _inside(schema: _schema.Schema, name: str) -> _schema.Schema:
    return dict(schema.get("properties", {}).get(name) or schema.get("additionalProperties") or {})


def _value(text: str, schema: _schema.Schema) -> Any:
    try:
        return text if "string" in schema.get("type", "") else json.loads(text)
    except ValueError:
        return text


def defaults(schema: _schema.Schema) -> Any:
    """An absent setting has no key, since its text could not be told from the string "null"."""
    if "default" in schema:
        return schema["default"]
    found = {name: defaults(part) for name, part in schema.get("properties", {}).items()}
    return {name: value for name, value in found.items() if value is not None} or None
