"""The standard library, in a sandbox."""

import importlib
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import plane

from shapes import same

PROMPTS = {path.name: path.read_text() for path in (Path(__file__).resolve().parent / "prompts").glob("*.txt")}
LEFT_OPEN = []


@plane.node
def lazy_imports() -> list[Any]:
    import logging
    import sqlite3
    import statistics
    import tempfile
    import xml.etree.ElementTree as xml

    logging.warning("from logging")
    with tempfile.TemporaryDirectory() as directory:
        (Path(directory) / "note").write_text("é", encoding="cp1252")
        written = (Path(directory) / "note").read_bytes().hex()
    return [
        datetime.strptime("3 May 2021", "%d %B %Y").date(),
        sqlite3.connect(":memory:").execute("select 6 * 7").fetchone()[0],
        statistics.median([1, 5, 9]),
        xml.fromstring("<a b='c'/>").get("b"),
        written,
    ]


@plane.node
def missing_modules() -> list[str]:
    missing = []
    for name in sorted(sys.stdlib_module_names - {"antigravity", "this"}):
        try:
            if not name.startswith("_"):
                importlib.import_module(name)
        except ImportError:
            missing.append(name)
    return missing


@plane.node
def evaluate(expression: str) -> Any:
    return eval(expression)


@plane.node
def leave_open(path: str) -> None:
    LEFT_OPEN.append(open(path, "w"))
    LEFT_OPEN[0].write("kept")


@plane.node
async def gather() -> list[Any]:
    import asyncio

    async def later(value: int) -> Any:
        await asyncio.sleep(0.01)
        return await same.spawn(value)

    return [*await asyncio.gather(later(1), later(2)), await asyncio.to_thread(abs, -3)]


@plane.node
async def leave_task(how: str) -> str:
    import asyncio

    child = evaluate.spawn("__import__('time').sleep(3600)" if how == "cancelled" else "1 / 0")

    async def wait() -> None:
        await child

    task = asyncio.create_task(wait())
    if how == "cancelled":
        child.cancel()
    await asyncio.sleep(0.01)
    if how == "heard":
        await asyncio.gather(task, return_exceptions=True)
    return how


@plane.node
def with_urllib(url: str) -> list[Any]:
    import urllib.error
    import urllib.request

    with urllib.request.urlopen(f"{url}/moved", b"a=1") as response:
        found = [response.status, response.headers["X-Reply"], response.read().decode()]
    try:
        urllib.request.urlopen(f"{url}/missing")
    except urllib.error.HTTPError as error:
        found += [error.code, error.read().decode()]
    return found


@plane.node
def lines(url: str, method: str = "GET", body: str = "") -> list[str]:
    params = {"q": "a b&c", "on": True, "off": None}
    headers = {"X-Key": "private", "Accept": "text/plain"}
    return list(plane.http.request(method, url, params=params, headers=headers, bearer="t", body=body).iter_lines())
