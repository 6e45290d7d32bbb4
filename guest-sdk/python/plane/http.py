"""An HTTP client. The host checks each request against the node's grants and records it.

Invariant: a redirect to another origin carries none of the author's credentials or body.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import IO, Any, Literal, Self, TypedDict, TypeVar, Unpack, overload
from urllib.parse import urlencode, urljoin, urlsplit, urlunsplit

from ._failure import Cancelled, Failure, call_host, invalid, text
from ._host import Duration, millis
from ._host import http as _http
from ._values import decode, decoder, encode

__all__ = ["Headers", "Options", "Response", "delete", "get", "head", "patch", "post", "put", "request"]

T = TypeVar("T")
_Pairs = Mapping[str, Any] | Iterable[tuple[str, Any]]

_MOST_REDIRECTS = 10
# Any other header may be a credential, whatever its name.
_SAFE_FOR_ANY_ORIGIN = ("accept", "accept-language", "range", "user-agent")
# How much of an error's body its failure keeps, and how much of that the message shows.
_KEPT_BYTES = 16 * 1024
_SHOWN_CHARS = 200


class Options(TypedDict, total=False):
    """What each request takes. `request` explains them."""

    params: _Pairs
    headers: Mapping[str, object]
    bearer: str
    json: Any
    form: _Pairs
    body: bytes | str | IO[bytes]
    timeout: Duration
    effect: Literal["repeatable", "idempotent", "once"]
    keys_last: Duration
    check: bool
    follow_redirects: bool


class Headers(Mapping[str, str]):
    """Gives the first header of a name, in any letter case. `pairs` has them all."""

    def __init__(self, pairs: list[tuple[str, str]]) -> None:
        self.pairs = pairs
        self._first = dict(reversed(pairs))

    def __getitem__(self, name: str) -> str:
        return self._first[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._first)

    def __len__(self) -> int:
        return len(self._first)


class Response:
    """A response, whose body is read as it arrives. `url` is where it came from, after any redirects."""

    def __init__(self, url: str, head: Any) -> None:
        self.url = url
        self.status: int = head.status
        self.headers = Headers(head.headers)
        self._body = head.body

    def iter_bytes(self) -> Iterator[bytes]:
        """The rest of the body, in the parts in which it arrives."""
        while self._body and (chunk := call_host(self._body.read)):
            yield chunk

    def iter_lines(self) -> Iterator[str]:
        """The rest of the body as lines of UTF-8, without their ends."""
        line = bytearray()
        for chunk in self.iter_bytes():
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                yield (line + end).removesuffix(b"\r").decode()
                line.clear()
            line += rest
        if line:
            yield line.decode()

    @cached_property
    def content(self) -> bytes:
        return b"".join(self.iter_bytes())

    @property
    def text(self) -> str:
        """The body, in the charset that `Content-Type` names, or else in UTF-8."""
        named = self.headers.get("content-type", "").lower().partition("charset=")[2].split(";")[0].strip(' "')
        try:
            return self.content.decode(named or "utf-8").removeprefix("\ufeff")
        except (LookupError, UnicodeError):
            message = f"the reply from {_shown(self.url)} is not {named or 'UTF-8'}"
            raise invalid(message, "read its bytes with `.content`") from None

    @overload
    def json(self) -> Any: ...
    @overload
    def json(self, kind: type[T]) -> T: ...
    def json(self, kind: Any = Any) -> Any:
        """The body as JSON's own types, or as a `kind`."""
        return decode(self.content, decoder(kind), f"the reply from {_shown(self.url)}")

    def close(self) -> None:
        """Tells the server to stop sending. Dropping the response does too."""
        self._body = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _failure(self, method: str) -> Failure:
        kept = b""
        try:
            for chunk in self.iter_bytes():
                if len(kept := kept + chunk) >= _KEPT_BYTES:
                    break
        except Cancelled:
            raise
        except Failure:
            pass  # The status matters more than a broken body.
        body = kept[:_KEPT_BYTES].decode(errors="replace")
        message = f"{method} {_shown(self.url)} answered {self.status}: {body.strip()[:_SHOWN_CHARS]}"
        return Failure(message.removesuffix(": "), data={"status": self.status, "body": body})


def _shown(url: str) -> str:
    """A query may hold a credential."""
    return url.partition("?")[0]


def _url_encode(pairs: _Pairs) -> str:
    items = pairs.items() if isinstance(pairs, Mapping) else pairs
    present = [(name, str(value).lower() if type(value) is bool else value) for name, value in items]
    return urlencode([pair for pair in present if pair[1] is not None], doseq=True)


def _with_query(url: str, params: _Pairs) -> str:
    parts = urlsplit(url)
    query = "&".join(filter(None, [parts.query, _url_encode(params)]))
    return urlunsplit(parts._replace(query=query, fragment=""))


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")


def _headers_and_body(options: Options) -> tuple[dict[str, str], bytes]:
    for unknown in options.keys() - Options.__optional_keys__:
        raise TypeError(f"a request has no option `{unknown}`; there are {', '.join(Options.__annotations__)}")
    if len(options.keys() & {"json", "form", "body"}) > 1:
        raise TypeError("a request takes only one of `json`, `form` and `body`")
    headers = {text(name).lower(): text(value) for name, value in options.get("headers", {}).items()}
    if "bearer" in options:
        headers["authorization"] = text(f"Bearer {options['bearer']}")
    if "keys_last" in options:
        headers["plane-effect"] = f"idempotent; keys-last={millis(options['keys_last']) // 1000}s"
    elif "effect" in options:
        headers["plane-effect"] = text(options["effect"])
    body = options.get("body", b"")
    if "json" in options:
        headers.setdefault("content-type", "application/json")
        body = encode(options["json"])
    elif "form" in options:
        headers.setdefault("content-type", "application/x-www-form-urlencoded")
        body = _url_encode(options["form"])
    whole = body.read() if hasattr(body, "read") else body
    return headers, whole.encode() if isinstance(whole, str) else bytes(memoryview(whole))


def request(method: str, url: str, **options: Unpack[Options]) -> Response:
    """Sends a request and waits for the head of its response.

    Args:
        params: Added to the query.
        headers: Set on the request.
        bearer: A token for `Authorization`.
        json: A body, as JSON.
        form: A body, URL-encoded.
        body: A body, as it is.
        timeout: The longest wait for a connection, for the reply, and for each further part of its body.
        effect: What the host may do if the result is lost, where the method's default is wrong.
        keys_last: Declares it idempotent for as long as the server remembers its `Idempotency-Key`.
        check: Unless false, a status of 400 or above raises a `Failure`, whose `status` gives it.
        follow_redirects: If false, a redirect is given as the response.
    """
    method, url = text(method).upper(), _with_query(text(url), options.get("params", ()))
    headers, body = _headers_and_body(options)
    timeout = None if (given := options.get("timeout")) is None else millis(given)
    for _ in range(_MOST_REDIRECTS + 1):
        response = Response(url, call_host(_http.send, _http.Request(method, url, [*headers.items()], body, timeout)))
        status, location = response.status, response.headers.get("location")
        if status >= 400 and options.get("check", True):
            raise response._failure(method)
        if status not in (301, 302, 303, 307, 308) or location is None or not options.get("follow_redirects", True):
            return response
        response.close()
        target = _with_query(urljoin(url, location), ())
        if (status <= 303 and method == "POST") or (status == 303 and method != "HEAD"):
            of_the_write = ("content-", "idempotency-key", "plane-effect")
            headers = {name: value for name, value in headers.items() if not name.startswith(of_the_write)}
            method, body = "GET", b""
        if _origin(target) != _origin(url):
            if body or method not in ("GET", "HEAD"):
                message = f"{method} {_shown(url)} was redirected to {_shown(target)}, where it was not sent again"
                raise Failure(message, hint="if that address is right, send the request there")
            headers = {name: value for name, value in headers.items() if name in _SAFE_FOR_ANY_ORIGIN}
        url = target
    raise Failure(f"{method} {_shown(url)}: more than {_MOST_REDIRECTS} redirects")


def get(url: str, **options: Unpack[Options]) -> Response:
    return request("GET", url, **options)


def head(url: str, **options: Unpack[Options]) -> Response:
    return request("HEAD", url, **options)


def post(url: str, **options: Unpack[Options]) -> Response:
    return request("POST", url, **options)


def put(url: str, **options: Unpack[Options]) -> Response:
    return request("PUT", url, **options)


def patch(url: str, **options: Unpack[Options]) -> Response:
    return request("PATCH", url, **options)


def delete(url: str, **options: Unpack[Options]) -> Response:
    return request("DELETE", url, **options)
