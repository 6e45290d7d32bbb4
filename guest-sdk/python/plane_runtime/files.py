"""Lets `open`, `os` and `pathlib` see the carried files, and flushes the files that a node leaves open."""

import builtins
import errno
import io
import os
import stat
import weakref
from collections.abc import Callable, Iterator
from functools import wraps
from typing import IO, Any, Self

from . import bundle

_opened: "weakref.WeakKeyDictionary[IO[Any], None]" = weakref.WeakKeyDictionary()
_real_open = io.open


def carried_path(path: object) -> str | None:
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    return os.path.normpath(name) if isinstance(name, str) and name.startswith(bundle.ROOT) else None


def _missing(path: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "The plugin does not carry this file", path)


def _open_granted(*args: Any, **kwargs: Any) -> Any:
    file = _real_open(*args, **kwargs)
    if file.writable():
        _opened[file] = None
    return file


def flush() -> None:
    """Python would do this as it exits, which an instance never does."""
    if _opened:
        for file in list(_opened):
            try:
                is_open = not file.closed
            except ValueError:
                continue  # Its buffer was detached.
            if is_open:
                file.flush()


def _open(
    path: str,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
) -> IO[Any]:
    if set(mode) - set("rbt"):
        raise OSError(errno.EROFS, "The plugin's own files cannot be changed", path)
    if path not in bundle.files:
        raise _missing(path)
    content = io.BytesIO(bundle.files[path]())
    return content if "b" in mode else io.TextIOWrapper(content, encoding, errors, newline)


def _stat(path: str, **_: object) -> os.stat_result:
    if path in bundle.files:
        mode, size = stat.S_IFREG | 0o444, len(bundle.files[path]())
    elif path in bundle.directories:
        mode, size = stat.S_IFDIR | 0o555, 0
    else:
        raise _missing(path)
    return os.stat_result((mode, hash(path), 0, 1, 0, 0, size, 0, 0, 0))


def _listdir(path: str) -> list[str]:
    if path not in bundle.directories:
        raise _missing(path)
    return sorted(bundle.directories[path])


class _Entry:
    def __init__(self, directory: str, name: str) -> None:
        self.name, self.path = name, f"{directory}/{name}"

    def __fspath__(self) -> str:
        return self.path

    def is_dir(self, **_: object) -> bool:
        return self.path in bundle.directories

    def is_file(self, **_: object) -> bool:
        return self.path in bundle.files

    def is_symlink(self) -> bool:
        return False


class _Scan(Iterator[_Entry]):
    def __init__(self, path: str) -> None:
        self.entries = iter([_Entry(path, name) for name in _listdir(path)])

    def __next__(self) -> _Entry:
        return next(self.entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


class _Either:
    """Not a function, so that like the built-in one it does not become a method in a class that holds it."""

    def __init__(self, carried: Callable[..., Any], granted: Callable[..., Any]) -> None:
        self.carried, self.granted = carried, granted

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        path = carried_path(args[0]) if args else None
        return self.granted(*args, **kwargs) if path is None else self.carried(path, *args[1:], **kwargs)


def install() -> None:
    builtins.open = io.open = wraps(_real_open)(_Either(_open, _open_granted))
    replacements: dict[str, Any] = {"stat": _stat, "lstat": _stat, "listdir": _listdir, "scandir": _Scan}
    for name, carried in replacements.items():
        real = getattr(os, name)
        setattr(os, name, wraps(real)(_Either(carried, real)))
