"""Files, HTTP, configuration, the environment, time and chance."""

import os
import random
import time
import uuid
from pathlib import Path
from typing import Any

import plane
from plane import Kind, Retry, http

from children import kind_of


@plane.node
def read(path: Path) -> str:
    return path.read_text()


@plane.node
def shout(source: Path, target: Path) -> None:
    """Copies a text file in capitals."""
    target.write_text(source.read_text().upper())


@plane.node
def read_twice(path: Path) -> tuple[str, Kind | None]:
    """Reads a file in a child with the caller's grants, and then in one with none."""
    return read(path), kind_of(lambda: read.options(grants=[])(path))


@plane.node
def get(url: str) -> str:
    """Gives the text of the response, and fails on a status of 400 or above."""
    return http.get(url).text


@plane.node
def post(url: str, body: Any, headers: dict[str, str] | None = None, idempotent: bool = False) -> Any:
    """POSTs `body` as JSON, and gives the status, the header `x-reply` and the JSON of the response."""
    response = http.post(url, json=body, headers=headers or {}, effect="idempotent" if idempotent else "once")
    return {"status": response.status, "reply": response.headers.get("X-Reply"), "body": response.json()}


@plane.node
def persist(url: str) -> str:
    """Tries `get` three times."""
    return get.options(retry=Retry(3, delay=0.001))(url)


class Settings(plane.Config):
    currency: str = "EUR"
    digits: int = 3


@plane.node
def settings() -> Settings:
    return Settings.load()


@plane.node
def variable(name: str) -> str | None:
    return os.environ.get(name)


@plane.node
def chance() -> Any:
    """Something random, the time in milliseconds, and how long a sleep of 20 ms took by that clock."""
    before = time.time_ns() // 1_000_000
    plane.sleep(0.02)
    slept = time.time_ns() // 1_000_000 - before
    return {"random": random.random(), "uuid": uuid.uuid4(), "now": before, "slept": slept}
