"""A survey on a socket."""

import ipaddress
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import uvicorn

from druthers.core.errors import DruthersError, InputError
from druthers.survey.routes import make_app
from druthers.survey.survey import Survey


@dataclass(frozen=True)
class Server:
    url: str
    is_private: bool  # to this computer
    ended: threading.Event = field(default_factory=threading.Event)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        plain = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"Cannot listen on {host}, port {port}: {reason}. Choose another --port or --host."
        ) from None
    # asyncio turns off Nagle's delay, of 40 ms a reply, only if the socket names its protocol.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, plain.detach())


@contextmanager
def running(survey: Survey, secret: str, listener: socket.socket) -> Iterator[Server]:
    """Serves from a thread while the block runs, so that a notebook's event loop is no obstacle."""
    config = uvicorn.Config(
        make_app(survey, secret),
        access_log=False,  # paths hold the respondents' tokens
        log_level="warning",  # at a level inherited from the program, it would trace each request
        log_config=None,
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_keep_alive=30,
        timeout_graceful_shutdown=3,
    )
    engine = uvicorn.Server(config)
    host, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(host)
    if address.is_unspecified:
        host = socket.gethostname()
    server = Server(f"http://{f'[{host}]' if ':' in host else host}:{port}/", address.is_loopback)

    def run() -> None:
        try:
            engine.run([listener])
        finally:
            server.ended.set()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        while not engine.started:
            if server.ended.wait(0.01):
                raise DruthersError("The web server did not start. The error above says why.")
        yield server
    finally:
        engine.should_exit = True
        thread.join()
