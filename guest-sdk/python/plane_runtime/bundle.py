"""The files that a plugin carries, and the import of modules from them.

Invariant: an import, a traceback or a read of a carried file makes no call, so it needs no grant and leaves no
mark in the record.
"""

import linecache
import marshal
import os
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source
from types import CodeType, ModuleType
from typing import Any

ROOT = "/.plane"
PROJECT = ROOT + "/project"
PACKAGES = ROOT + "/packages"
STDLIB = "/python"

files: dict[str, Callable[[], bytes]] = {}
directories: dict[str, list[str]] = {}
compiled: dict[str, bytes] = {}
"""Compressed bytecode, by the path of its source."""
after_import: dict[str, Callable[[Any], None]] = {}


def add(path: str, read: Callable[[], bytes]) -> None:
    files[path] = read
    _list(path)


def _list(path: str) -> None:
    parent, _, name = path.rpartition("/")
    if parent not in directories:
        directories[parent] = []
        if parent:
            _list(parent)
    directories[parent].append(name)


def _shown(path: str) -> str:
    """Tracebacks name the author's files as the project's directory does."""
    return path.removeprefix(PROJECT + "/")


def _compile(path: str, source: bytes) -> CodeType:
    return compile(source, _shown(path), "exec", dont_inherit=True)


def pack_code(path: str, source: bytes) -> None:
    try:
        compiled[path] = zlib.compress(marshal.dumps(_compile(path, source)))
    except SyntaxError:
        pass  # Its import reports that, if it is ever imported.


def read_tree(directory: str, skipped: Sequence[str] = ()) -> Iterator[tuple[str, bytes]]:
    """The files in a directory of the build, with paths that start with `/`."""
    for parent, children, names in os.walk(directory):
        children[:] = [child for child in children if child not in skipped]
        for name in sorted(names):
            with open(f"{parent}/{name}", "rb") as file:
                yield f"{parent.removeprefix(directory)}/{name}", file.read()


def carry(directory: str, root: str) -> None:
    """Takes a directory of the build into memory, where it appears as `root`."""
    for path, content in read_tree(directory):
        add(root + path, partial(zlib.decompress, zlib.compress(content)))
        if path.endswith(".py"):
            pack_code(root + path, content)


class Importer:
    """Finds and loads modules, in place of the machinery that reads directories."""

    def find_distributions(self, context: Any = None) -> object:
        from importlib.metadata import DistributionFinder

        return PathFinder.find_distributions(DistributionFinder.Context(name=context and context.name, path=[PACKAGES]))

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        portions = []
        for directory in sys.path if path is None else path:
            stem = os.path.normpath(f"{directory}/{name.rpartition('.')[2]}")
            for file, inside in ((stem + "/__init__.py", [stem]), (stem + ".py", None)):
                if file in compiled or file in files:
                    spec = ModuleSpec(name, self, origin=file)  # type: ignore[arg-type]
                    spec.submodule_search_locations, spec.has_location = inside, True
                    return spec
            if stem in directories:
                portions.append(stem)
        if not portions:
            return None
        namespace = ModuleSpec(name, None)
        namespace.submodule_search_locations = portions
        return namespace

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = str(module.__file__)
        code = marshal.loads(zlib.decompress(compiled[path])) if path in compiled else _compile(path, files[path]())
        exec(code, module.__dict__)
        if module.__name__ in after_import and not path.startswith(PROJECT):
            after_import[module.__name__](module)

    def get_data(self, path: str) -> bytes:
        with open(path, "rb") as file:
            return file.read()

    def get_resource_reader(self, name: str) -> object:
        from importlib.resources.readers import FileReader
        from types import SimpleNamespace

        return FileReader(SimpleNamespace(path=sys.modules[name].__file__))  # type: ignore[arg-type]


def _source_lines(filename: str, module_globals: object = None) -> list[str]:
    read = files.get(filename) or files.get(f"{PROJECT}/{filename}")
    return decode_source(read()).splitlines(keepends=True) if read else []


def take_over_imports() -> None:
    sys.meta_path[sys.meta_path.index(PathFinder)] = Importer()
    sys.path[:] = [PROJECT, PROJECT + "/src", STDLIB, PACKAGES]
    sys.path_importer_cache.clear()
    linecache.clearcache()
    linecache.updatecache = _source_lines
