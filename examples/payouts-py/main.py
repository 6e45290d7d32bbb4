"""Checks a file of payments, asks once, and pays each.

Nothing here deals with crashes. plane records each request before it is sent, and sends none a second time unless
a person says so.
"""

import os
import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import TypeVar

import plane
from plane import Child, Failure

import sheet

T = TypeVar("T")
SYMBOLS = {"EUR": "€", "GBP": "£"} | dict.fromkeys(["USD", "CAD", "AUD", "NZD", "SGD", "HKD", "MXN"], "$")
MOST_LISTED = 10


@dataclass
class Row:
    """As the file has it."""

    line: int
    id: str
    payee: str
    amount: str
    currency: str


@dataclass
class Payment:
    line: int
    id: str
    payee: str
    amount: Decimal
    currency: str


@dataclass
class Summary:
    paid: int
    totals: dict[str, Decimal]


@plane.node(entry=True)
def payouts(file: Path, url: str) -> Summary:
    """Pays every row of a CSV file, if all of them are right and a person approves.

    Args:
        file: A CSV file with the columns id, payee, amount and currency.
        url: Where to POST each payment.
    """
    checks = [check.options(label=row.id, grants=[]).spawn(row) for row in read_rows(file)]
    payments = every(checks, "rows are wrong, so nothing was paid", "correct the file and run it again")
    summary = summarise(payments)
    if not payments:
        return summary

    plane.approve("pay", {"file": file, "url": url, "payments": summary.paid, "totals": summary.totals})

    transfers = [
        pay.options(label=payment.id, causes=[checked]).spawn(payment, url)
        for payment, checked in zip(payments, checks, strict=True)
    ]
    every(transfers, "payments failed", "`plane retry` sends these again, and none that was paid")
    return summary


def every(children: list[Child[T]], went_wrong: str, hint: str) -> list[T]:
    """Lets all children end, so that one failure cuts no other payment short, and names those that failed."""
    outcomes = plane.all_settled(children)
    if failures := [outcome for outcome in outcomes if isinstance(outcome, Failure)]:
        listed = "".join(f"\n{failure}" for failure in failures[:MOST_LISTED])
        message = f"{len(failures)} of {len(outcomes)} {went_wrong}:{listed}"
        raise Failure(message, kind=failures[0].kind, hint=failures[0].hint or hint)
    return [outcome for outcome in outcomes if not isinstance(outcome, Failure)]


def summarise(payments: list[Payment]) -> Summary:
    lines: dict[str, int] = {}
    totals: dict[str, Decimal] = {}
    for payment in payments:
        if (earlier := lines.setdefault(payment.id.lower(), payment.line)) != payment.line:
            raise Failure(f"lines {earlier} and {payment.line} have the same id, {payment.id!r}, so nothing was paid")
        totals[payment.currency] = totals.get(payment.currency, Decimal()) + payment.amount
    return Summary(len(payments), dict(sorted(totals.items())))


@plane.node
def read_rows(file: Path) -> list[Row]:
    """Reads the file."""
    return [Row(line, *cells) for line, cells in sheet.read(file, ["id", "payee", "amount", "currency"])]


@plane.node
def check(row: Row) -> Payment:
    """Checks one row."""
    currency = row.currency.upper()
    try:
        for column, text in [("id", row.id), ("payee", row.payee)]:
            if not text:
                raise ValueError(f"there is no {column}")
            if len(text) > 200 or re.search(r"[\x00-\x1f\x7f-\x9f]", text):
                raise ValueError(f"the {column} is not one short line")
        if not re.fullmatch("[A-Z]{3}", currency):
            raise ValueError("the currency is not a code of three letters, such as EUR")
        if not (amount := sheet.amount(row.amount, SYMBOLS.get(currency, ""))):
            raise ValueError("the amount is zero")
    except ValueError as error:
        raise Failure(f"line {row.line}: {error}") from None
    return Payment(row.line, row.id, row.payee, amount, currency)


@plane.node
def pay(payment: Payment, url: str) -> None:
    """Sends one payment."""
    body = {"id": payment.id, "payee": payment.payee, "amount": payment.amount, "currency": payment.currency}
    headers = {"Idempotency-Key": f"{plane.runs.current()}-{payment.line}"}
    if token := os.environ.get("PAYMENTS_TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    try:
        status = plane.http.post(url, json=body, headers=headers, follow_redirects=False).status
    except Failure as failure:
        failure.message = f"{payment.id}: {failure.message}"
        raise
    if status >= 300:
        raise Failure(f"{payment.id}: the server answered {status}, which is not a payment")
