"""A scripted model server on 127.0.0.1 that records every request."""

import asyncio
import json
import resource
import socket
import threading
import time
from collections.abc import Callable, Mapping
from typing import Self, cast

from . import dialects
from .messages import Json, Reply, Request


class ModelServer:
    """Answers each model call with `reply(request)`, from a thread of its own.

    `reply` runs on the server's event loop, one call at a time: it needs no locks and must
    not block (use `Reply.delay`). If it raises, the client gets a 400 and the exception is
    raised again when the `with` block ends. Any other request gets the JSON that `other`
    returns, or a 404 for None. Model calls past `max_calls` get a 400, which ends a runaway loop.
    """

    def __init__(
        self,
        reply: Callable[[Request], Reply],
        other: Callable[[Request], Json | None] = lambda _: None,
        max_calls: int = 20_000,
    ) -> None:
        self.requests: list[Request] = []
        self.peak_concurrency = 0  # most model calls open at one moment
        self.port = 0
        self._reply = reply
        self._other = other
        self._calls_left = max_calls
        self._open_calls = 0
        self._failure: Exception | None = None
        self._connections: set[_Connection] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    @property
    def url(self) -> str:
        """The origin, without `/v1`."""
        return f"http://127.0.0.1:{self.port}"

    @property
    def model_calls(self) -> list[Request]:
        return [request for request in self.requests if request.dialect]

    def __enter__(self) -> Self:
        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
        listen = self._loop.create_server(lambda: _Connection(self), "127.0.0.1", 0, backlog=4096)
        self._listener = self._loop.run_until_complete(listen)
        self.port = self._listener.sockets[0].getsockname()[1]
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self._failure:
            raise self._failure

    async def _shut_down(self) -> None:
        self._listener.close()
        for connection in list(self._connections):
            connection.transport.abort()
        pending = asyncio.all_tasks() - {asyncio.current_task()}
        for task in pending:
            task.cancel()
        await asyncio.gather(*pending, return_exceptions=True)

    async def _answer(self, request: Request, transport: asyncio.Transport) -> None:
        is_call = request.dialect is not None
        self._open_calls += is_call
        self.peak_concurrency = max(self.peak_concurrency, self._open_calls)
        try:
            reply, pieces = self._prepare(request)
            if reply.delay:
                await asyncio.sleep(request.arrived + reply.delay - time.monotonic())
            for piece in pieces[:-1] if reply.pace else []:
                if transport.is_closing():
                    return
                transport.write(piece)
                await asyncio.sleep(reply.pace)
            if transport.is_closing():
                return
            rest = pieces[-1] if reply.pace else b"".join(pieces)
            request.answered = time.monotonic()  # before the write, which may hand the CPU to the client
            transport.write(rest)
            if reply.cut or request.headers.get("connection", "").lower() == "close":
                transport.close()
        finally:
            self._open_calls -= is_call

    def _prepare(self, request: Request) -> tuple[Reply, list[bytes]]:
        try:
            if request.dialect is None:
                body = self._other(request)
                return Reply(), [_json_response(404 if body is None else 200, body or {}, {}, request.method)]
            self._calls_left -= 1
            request.reply = self._reply(request) if self._calls_left >= 0 else Reply(status=400)
            return request.reply, _render(request, request.reply)
        except Exception as failure:  # noqa: BLE001 - raised again when the server closes
            self._failure = self._failure or failure
            return Reply(), [_json_response(400, dialects.error_body(400), {})]
        finally:
            request.drop_parsed()


class _Connection(asyncio.Protocol):
    """Just enough HTTP/1.1: keep-alive, and bodies that are sized or chunked."""

    def __init__(self, server: ModelServer) -> None:
        self._server = server
        self._buffer = bytearray()
        self._answering: asyncio.Task[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._server._connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._server._connections.discard(self)
        if self._answering:
            self._answering.cancel()

    def data_received(self, data: bytes) -> None:
        arrived = time.monotonic()
        self._buffer += data
        try:
            request = self._take_request(arrived)
        except ValueError:
            self.transport.abort()
            return
        if request:
            self._server.requests.append(request)
            self._answering = asyncio.create_task(self._server._answer(request, self.transport))

    def _take_request(self, arrived: float) -> Request | None:
        head_end = self._buffer.find(b"\r\n\r\n")
        if head_end < 0:
            return None
        first, *lines = self._buffer[:head_end].decode("latin-1").split("\r\n")
        method, path, _ = first.split(" ")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        found = _find_body(self._buffer, head_end + 4, headers)
        if found is None:
            return None
        body, end = found
        del self._buffer[:end]
        return Request(method, path, headers, body, dialects.detect(method, path), arrived)


def _find_body(buffer: bytearray, at: int, headers: Mapping[str, str]) -> tuple[bytes, int] | None:
    """The body that starts at `at` and the offset of its end, once all of it has arrived."""
    if headers.get("transfer-encoding") != "chunked":
        end = at + int(headers.get("content-length", 0))
        return (bytes(buffer[at:end]), end) if end <= len(buffer) else None
    body = bytearray()
    while (line_end := buffer.find(b"\r\n", at)) >= 0:
        size = int(buffer[at:line_end].partition(b";")[0], 16)
        at = line_end + 2 + size + 2
        if at > len(buffer):
            break
        if size == 0:
            return bytes(body), at
        body += buffer[line_end + 2 : at - 2]
    return None


def _render(request: Request, reply: Reply) -> list[bytes]:
    if reply.status != 200:
        return [_json_response(reply.status, dialects.error_body(reply.status), reply.headers)]
    if not request.json.get("stream"):
        response = _json_response(200, dialects.whole_body(request, reply), reply.headers)
        return [response[:-10] if reply.cut else response]
    head = _head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked", **reply.headers})
    pieces = [head, *(b"%x\r\n%b\r\n" % (len(event), event) for event in dialects.stream_events(request, reply))]
    if not reply.cut:
        pieces[-1] += b"0\r\n\r\n"
    return pieces


def _json_response(status: int, body: Json, headers: Mapping[str, str], method: str = "POST") -> bytes:
    payload = json.dumps(body).encode()
    head = _head(status, {"content-type": "application/json", "content-length": str(len(payload)), **headers})
    return head if method == "HEAD" else head + payload


def _head(status: int, headers: Mapping[str, str]) -> bytes:
    lines = [f"HTTP/1.1 {status} {'OK' if status == 200 else 'Error'}", *(f"{k}: {v}" for k, v in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode()
