"""What every request passes through: limits on size and rate, and the security headers."""

import time
from collections import OrderedDict
from collections.abc import Callable

from starlette.datastructures import MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from druthers.survey.replies import BODY_BYTES

_MOST_KEYS = 100_000
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Rate:
    """A token bucket for each key. It is used on the event loop alone, so it needs no lock."""

    def __init__(
        self, burst: int, per_second: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._burst, self._per_second, self._clock = burst, per_second, clock
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def allows(self, key: str) -> bool:
        now = self._clock()
        left, then = self._buckets.pop(key, (self._burst, now))
        left = min(self._burst, left + (now - then) * self._per_second)
        self._buckets[key] = (left - 1 if left >= 1 else left, now)
        if len(self._buckets) > _MOST_KEYS:
            self._buckets.popitem(last=False)  # the longest idle
        return left >= 1


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        # A whole lecture hall may share one address.
        self._by_address = Rate(burst=20_000, per_second=500)
        self._newcomers = Rate(burst=1000, per_second=2)
        self._by_token = Rate(burst=200, per_second=20)

    def _allows(self, scope: Scope) -> bool:
        address = (scope.get("client") or [""])[0]
        if not self._by_address.allows(address):
            return False
        match scope["path"].split("/"):
            case ["", "api", "respondents"]:
                return self._newcomers.allows(address)
            case ["", "api", "respondents", token, *_]:
                return self._by_token.allows(token[:64])
        return True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        async def refuse(status: int, detail: str, headers: dict[str, str]) -> None:
            await JSONResponse({"detail": detail}, status, headers)(
                scope, receive, send_with_headers
            )

        if not self._allows(scope):
            return await refuse(429, "Too many requests. Wait a moment.", {"Retry-After": "1"})
        body, more = b"", True
        while more:  # counted as it comes, since a length need not be declared
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            body, more = body + message.get("body", b""), message.get("more_body", False)
            if len(body) > BODY_BYTES:
                return await refuse(
                    413, f"The body is over {BODY_BYTES} bytes.", {"Connection": "close"}
                )
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send_with_headers)
