"""Uses each library that `docs/migrating.md` says runs in a node."""

from datetime import datetime
from zoneinfo import ZoneInfo

import attrs
import bs4
import dateutil.parser
import httpx
import jinja2
import plane
import pydantic
import requests
import yaml


@attrs.define
class Pair:
    left: int


class Person(pydantic.BaseModel):
    name: str


@plane.node
def shout(person: Person) -> Person:
    return Person(name=person.name.upper())


@plane.node(entry=True)
async def use_all(url: str) -> dict:
    async with httpx.AsyncClient() as client:
        awaited = await client.post(url, json=3)
    return {
        "requests": requests.post(url, json=1, timeout=60).json(),
        "httpx": [httpx.post(url, json=2, timeout=60).json(), awaited.json()],
        "yaml": yaml.safe_load("a: [1]"),
        "jinja2": jinja2.Template("{{ tag | e }}").render(tag="<b>"),
        "bs4": bs4.BeautifulSoup("<p>x</p>", "html.parser").p.text,
        "dateutil": dateutil.parser.parse("3 May 2021").date(),
        "tzdata": datetime(2021, 7, 1, tzinfo=ZoneInfo("Europe/Oslo")).strftime("%z"),
        "attrs": repr(Pair(1)),
        "pydantic": shout(Person(name="Ada")),
    }
