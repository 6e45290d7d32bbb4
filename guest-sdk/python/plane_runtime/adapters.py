"""Fits libraries that expect sockets or system files to a sandbox, as each is imported."""

import ast
import io
import time
from types import SimpleNamespace
from typing import Any

from plane import Failure, http

from . import bundle

# The host frames each request, and keeps its own connections.
_OF_THE_CONNECTION = ("connection", "content-length", "host", "transfer-encoding")

_failed_tasks: list[Any] = []


def raise_unheard() -> None:
    """Raises the first exception that ended a task and that nothing has asked for. Python would only log it."""
    for task in _failed_tasks:
        if task._log_traceback and getattr(task.exception(), "kind", None) != "cancelled":
            task.result()


def _note_if_failed(task: Any) -> None:
    # asyncio clears this once the exception has been asked for.
    if task._log_traceback:
        _failed_tasks.append(task)


def _asyncio(asyncio: Any) -> None:
    class Timers:
        def select(self, timeout: float | None) -> list[object]:
            if timeout is None:
                raise RuntimeError("every task is waiting for another")
            if timeout > 0:
                time.sleep(timeout)
            return []

    class Loop(asyncio.BaseEventLoop):  # type: ignore[misc]
        _selector = Timers()

        def _process_events(self, events: object) -> None:
            pass

        def _write_to_self(self) -> None:
            pass

        def create_task(self, *args: Any, **options: Any) -> Any:
            task = super().create_task(*args, **options)
            task.add_done_callback(_note_if_failed)
            return task

        def run_in_executor(self, executor: object, function: Any, *args: object) -> Any:
            async def run_here() -> Any:
                return function(*args)

            return self.create_task(run_here())

    asyncio.events._get_event_loop_policy()._loop_factory = Loop


class _Body(io.RawIOBase):
    def __init__(self, response: http.Response) -> None:
        self.chunks, self.unread = response.iter_bytes(), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.unread = self.unread or memoryview(next(self.chunks, b""))
        size = min(len(buffer), len(self.unread))
        buffer[:size], self.unread = self.unread[:size], self.unread[size:]
        return size


def _send(method: str, url: str, headers: Any, body: Any, timeout: object, lost: Any) -> http.Response:
    """One exchange. A network error is raised as the library's own `lost`; a refusal stays a `Failure`."""
    options: http.Options = {"check": False, "follow_redirects": False}
    options["headers"] = {name: value for name, value in headers if name.lower() not in _OF_THE_CONNECTION}
    if body is not None:
        options["body"] = body if isinstance(body, bytes | bytearray | str) or hasattr(body, "read") else b"".join(body)
    if isinstance(timeout, int | float):
        options["timeout"] = timeout
    try:
        return http.request(method, url, **options)
    except Failure as failure:
        if failure.kind in ("error", "timeout"):
            raise lost(failure) from failure
        raise


def _reason(status: int) -> str:
    from http.client import responses

    return responses.get(status, "")


def _message(response: http.Response) -> object:
    from http.client import HTTPMessage

    message = HTTPMessage()
    for name, value in response.headers.pairs:
        message[name] = value
    return message


def _urllib(urllib: Any) -> None:
    def open_url(handler: object, request: Any) -> Any:
        method, url = request.get_method(), request.full_url
        response = _send(method, url, request.header_items(), request.data, request.timeout, urllib.URLError)
        opened = urllib.addinfourl(io.BufferedReader(_Body(response)), _message(response), url, response.status)
        opened.msg = opened.reason = _reason(response.status)
        return opened

    # Without `ssl`, the module has no handler of its own for HTTPS.
    urllib.HTTPHandler.http_open = urllib.HTTPHandler.https_open = open_url
    urllib.HTTPHandler.https_request = urllib.HTTPHandler.http_request


def _requests(adapters: Any) -> None:
    def lost(failure: Failure) -> Any:
        return (adapters.ReadTimeout if failure.kind == "timeout" else adapters.ConnectionError)(failure.message)

    def send(adapter: Any, request: Any, timeout: Any = None, **_: object) -> Any:
        from urllib3 import HTTPResponse  # type: ignore[import-not-found, unused-ignore]

        seconds = timeout[-1] if isinstance(timeout, tuple) else timeout
        response = _send(request.method, request.url, request.headers.items(), request.body, seconds, lost)
        raw = HTTPResponse(
            io.BufferedReader(_Body(response)),
            response.headers.pairs,
            response.status,
            reason=_reason(response.status),
            preload_content=False,
            decode_content=False,
            enforce_content_length=False,
        )
        # A session takes its cookies from here.
        raw._original_response = SimpleNamespace(msg=_message(response), isclosed=lambda: False, close=response.close)
        return adapter.build_response(request, raw)

    adapters.HTTPAdapter.send = send


def _requests_session(sessions: Any) -> None:
    # It would look for `~/.netrc` at each request, and be refused.
    sessions.get_netrc_auth = lambda url: None


def _httpx(httpx: Any) -> None:
    class Stream(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, response: http.Response) -> None:
            self.response = response

        def __iter__(self) -> Any:
            return self.response.iter_bytes()

        async def __aiter__(self) -> Any:
            for chunk in self.response.iter_bytes():
                yield chunk

    def lost(failure: Failure) -> Any:
        return (httpx.ReadTimeout if failure.kind == "timeout" else httpx.ConnectError)(failure.message)

    def send(transport: object, request: Any) -> Any:
        seconds = request.extensions.get("timeout", {}).get("read")
        response = _send(request.method, str(request.url), request.headers.items(), request.read(), seconds, lost)
        return httpx.Response(response.status, headers=response.headers.pairs, stream=Stream(response))

    async def send_async(transport: object, request: Any) -> Any:
        await request.aread()
        return send(transport, request)

    # These would set up TLS and a pool of sockets.
    for transport in (httpx.HTTPTransport, httpx.AsyncHTTPTransport):
        transport.__init__ = lambda self, *args, **kwargs: None
        for name in vars(transport).keys() & {"__enter__", "__exit__", "__aenter__", "__aexit__", "close", "aclose"}:
            delattr(transport, name)
    httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request = send, send_async


def install() -> None:
    # At a syntax error, which formatting a traceback often meets, Python opens the file of this name.
    ast.parse.__defaults__ = ("", "exec")
    bundle.after_import |= {
        "asyncio": _asyncio,
        "httpx": _httpx,
        "mimetypes": lambda mimetypes: mimetypes.knownfiles.clear(),
        "requests.adapters": _requests,
        "requests.sessions": _requests_session,
        # urllib3 would open a socket to find out.
        "socket": lambda socket: setattr(socket, "has_ipv6", False),
        "urllib.request": _urllib,
        "zoneinfo": lambda zoneinfo: zoneinfo.reset_tzpath([]),
    }
