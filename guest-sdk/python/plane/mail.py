"""E-mail to those whom `--allow-mail` grants, through the operator's server."""

from collections.abc import Iterable

from ._host import mail as _mail
from ._service import listed, reply_of
from ._values import encode


def send(to: str | Iterable[str], subject: str, text: str) -> str:
    """Sends plain text, and gives the server's receipt."""
    return reply_of(str, _mail.send, encode({"to": listed(to), "subject": subject, "text": text}))
