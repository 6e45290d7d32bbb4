"""The module that the builder imports before it saves the interpreter's memory.

The builder's directory may hold `stdlib.bin`, `packages` and `project`. Without `project` the outcome is an
interpreter, which gets its source from the host. This leaves `stdlib.bin`, and `failure.json` or `live.txt`.
"""

import gc
import marshal
import os
import sysconfig

from plane import Failure
from plane._values import encode

from . import adapters, bundle, files, plugin, watch
from .plugin import Nodes

__all__ = ["Nodes"]

_BUILD = "/1"
_USELESS = ("__pycache__", "curses", "ensurepip", "idlelib", "pydoc_data", "tkinter", "turtledemo", "venv")
# Any other module is imported by each node that needs it.
_PRELOADED = "csv encodings.ascii encodings.latin_1 encodings.utf_8_sig hashlib math string warnings".split()


def _carry_stdlib() -> None:
    saved = f"{_BUILD}/stdlib.bin"
    if os.path.exists(saved):
        with open(saved, "rb") as file:
            while file.peek(1):
                bundle.compiled.update([marshal.load(file)])
        return
    for path, source in bundle.read_tree(bundle.STDLIB, _USELESS):
        if path.endswith(".py"):
            bundle.pack_code(bundle.STDLIB + path, source)
    with open(saved, "wb") as file:
        # One at a time, since the snapshot keeps all memory that was ever used.
        for module in bundle.compiled.items():
            marshal.dump(module, file)


def _leave(name: str, text: str) -> None:
    with open(f"{_BUILD}/{name}", "w") as file:
        file.write(text)


def _import_project() -> None:
    try:
        reason = watch.import_if_constant(plugin.prepare)
    except Failure as failure:
        _leave("failure.json", encode(failure))
        raise
    if reason:
        plugin.forget()
        _leave("live.txt", reason)


_carry_stdlib()
# It looks at the installation, which a node does not have.
sysconfig.get_config_vars()
bundle.carry(f"{_BUILD}/packages", bundle.PACKAGES)
bundle.carry(f"{_BUILD}/project", bundle.PROJECT)
bundle.take_over_imports()
files.install()
adapters.install()
for _name in _PRELOADED:
    __import__(_name)
if bundle.PROJECT in bundle.directories:
    _import_project()
# A collection in a node would otherwise write to every page of the snapshot.
gc.collect()
gc.freeze()
