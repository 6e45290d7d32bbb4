"""Reads CSV files and amounts as people and spreadsheets save them. What could be read in two ways is an error."""

import csv
import io
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from plane import Failure

_AMOUNT = re.compile(
    r"\+?(?P<whole>\d{1,10}|[1-9]\d{0,2}(?P<group>[,.'’ \u00a0\u202f])\d{3}(?:(?P=group)\d{3}){0,2})"
    r"(?:(?!(?P=group))[.,](?P<cents>\d{1,2}))?",
    re.ASCII,
)


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with its first line."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise Failure(f"line {line}: a quote is never closed, or text follows it") from None


def read(file: Path, columns: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Each row's line, and its cells in the order of `columns`."""
    content = file.read_bytes()
    try:
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeError:
        raise Failure(f"{file} is not UTF-8 text", hint="save it as CSV UTF-8") from None
    text = re.sub(r"\r\n?", "\n", text)
    records = _records(text, max(",;\t|", key=text.lstrip().partition("\n")[0].count))
    header = [name.lower() for name in next(records, (1, [""]))[1]]
    for column in columns:
        if header.count(column) != 1:
            raise Failure(f"{file} must have one column `{column}`", hint=f"give it the header `{','.join(columns)}`")
    width = max(index for index, name in enumerate(header, 1) if name)
    for line, cells in records:
        if any(cells[width:]):
            hint = "put quotes around a value that holds the delimiter"
            raise Failure(f"line {line}: there are more cells than the header's {width}", hint=hint)
        cells += [""] * width
        yield line, [cells[header.index(column)] for column in columns]


def amount(text: str, symbol: str) -> Decimal:
    """Takes `1234.5`, `1,234.50` and `1.234,50`, with or without the currency's `symbol`."""
    found = _AMOUNT.fullmatch(text.removeprefix(symbol).removesuffix(symbol).strip())
    if not found:
        raise ValueError(f"the amount {text!r} is not a number in this currency, above zero and to the cent")
    if re.fullmatch(r"\d+[.,]\d{3}", found[0].removeprefix("+")):
        raise ValueError(f"the amount {text!r} could have thousands or three decimals")
    return Decimal(re.sub(r"\D", "", found["whole"]) + "." + (found["cents"] or "").ljust(2, "0"))
