"""The plugin's two exports.

Invariant: a node sees the author's modules as if it had just imported them, whether it has or a snapshot did.
"""

import atexit
import json
import sys
from functools import partial
from typing import Any

from plane import _config, _wait
from plane._failure import Failure, invalid
from plane._host import report, types
from plane._node import Definition, HandOver, definitions
from plane._values import decode, encode
from wit_world.imports import source

from . import adapters, bundle, faults, files
from .describe import describe

_SETTINGS = bundle.PROJECT + "/.plane.json"
_AT_IMPORT = "module-level code also runs with no grants, when plane reads the plugin; move any work into a node"

_nodes: dict[str, Definition] = {}
_description: list[str] = []


def _load() -> dict[str, Any]:
    """Imports the author's modules, and gives what the builder says of them."""
    if _SETTINGS not in bundle.files:
        for path in source.paths():
            bundle.add(f"{bundle.PROJECT}/{path}", partial(source.read, path))  # type: ignore[arg-type]
    settings: dict[str, Any] = json.loads(bundle.files[_SETTINGS]())
    if settings["module"] in sys.modules:
        raise invalid(f"`{settings['module']}` is the name of a module that plane itself uses", "rename yours")
    __import__(settings["module"])
    _nodes.update((node.name, node) for node in definitions)
    return settings


def prepare() -> None:
    """Does all that comes before a node's own code. Raises only a `Failure` that the author can act on."""
    try:
        _description.append(describe(_load()))
    except BaseException as error:
        if isinstance(error, Failure) and error.kind == "invalid" and error.hint:
            raise
        hint = faults.hint(error) or ("fix that line" if isinstance(error, SyntaxError) else _AT_IMPORT)
        raise Failure(faults.summary(error), kind="invalid", hint=hint, trace=faults.trace(error)) from None


def forget() -> None:
    for registry in (_nodes, _description, definitions, _config.classes):
        registry.clear()


def _run(name: str, input: str) -> str:
    if not _nodes:
        _load()
    node = _nodes[name]
    _wait.commands += node.commands
    result = node.function(**decode(input, node.types.decode_arguments, "the input"))
    if node.is_async:
        import asyncio

        result = asyncio.run(result)
    return encode(result)


class Nodes:
    def describe(self) -> str:
        try:
            if not _description:
                prepare()
        except Failure as failure:
            report.abort(faults.lower(failure))
        return _description[0]

    def run(self, node_type: str, input: str) -> types.Outcome:
        outcome: types.Outcome
        try:
            try:
                outcome = types.Outcome_Done(_run(node_type, input))
            except HandOver as hand_over:
                outcome = types.Outcome_Next(hand_over.step)
            finally:
                atexit._run_exitfuncs()
                files.flush()
            adapters.raise_unheard()
            return outcome
        except BaseException as error:
            return types.Outcome_Failed(faults.lower(faults.failure_of(error)))
