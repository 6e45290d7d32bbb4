"""Writes the JSON of `describe` from what the author's modules registered."""

import inspect
from typing import Any

from plane import _config, _schema
from plane._failure import Failure, invalid
from plane._hints import documentation, is_model, is_record
from plane._node import Definition, definitions
from plane._values import encode
from plane._wait import command_name

_TYPES = "use JSON's own types, dataclasses, TypedDicts, enums, dates, decimals, UUIDs, paths and bytes"


def _place(node: Definition) -> str:
    code = inspect.unwrap(node.function).__code__
    return f"{code.co_filename}:{code.co_firstlineno}"


def _command(command: type) -> dict[str, Any]:
    if not is_model(command) and not (is_record(command) and not issubclass(command, dict)):
        raise TypeError(f"the command `{getattr(command, '__name__', command)}` is not a dataclass")
    schema = _schema.of_type(command, strict=True)
    return {"name": command_name(command), "description": documentation(command)[0], "input": schema}


def _node(node: Definition) -> dict[str, Any]:
    prose, said = documentation(node.function)
    try:
        types = node.types
        whole = types.whole_input and _schema.of_type(types.whole_input, strict=True)
        return {
            "name": node.name,
            "description": prose,
            "input": whole or _schema.of_parameters(types.parameters, said),
            "output": _schema.of_type(types.result, strict=False),
            "commands": [_command(command) for command in node.commands],
        }
    except (TypeError, NameError, Failure) as error:
        hint = "import that type outside `if TYPE_CHECKING`" if isinstance(error, NameError) else _TYPES
        raise invalid(f"{_place(node)}: the node `{node.name}`: {error}", hint) from None


def _entry(plugin: str) -> str | None:
    marked = [node for node in definitions if node.entry]
    if len(marked) > 1:
        raise invalid(f"{_place(marked[1])}: `{marked[0].name}` is already the entry", "mark only one node")
    likely = [node for node in definitions if len(definitions) == 1 or node.name == plugin.replace("-", "_")]
    return next((node.name for node in marked + likely), None)


def describe(settings: dict[str, Any]) -> str:
    if not definitions:
        hint = "put `@plane.node` on a function, or name another `module` under `[tool.plane]` in pyproject.toml"
        raise invalid(f"the module `{settings['module']}` defines no nodes", hint)
    first: dict[str, Definition] = {}
    for node in definitions:
        if first.setdefault(node.name, node) is not node:
            message = f"{_place(node)}: there is already a node `{node.name}`, at {_place(first[node.name])}"
            raise invalid(message, 'rename one, or give it `@plane.node(name="…")`')
    config: dict[str, Any] = {}
    for each in _config.classes:
        config |= _config.defaults(_schema.of_type(each, strict=False)) or {}
    about = {key: settings[key] for key in ("name", "version", "description", "grants")}
    nodes = [_node(node) for node in definitions]
    return encode(about | {"nodes": nodes, "entry": _entry(settings["name"]), "config": config or None})
