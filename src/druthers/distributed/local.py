"""Worker processes on this machine, which only their client may use or stop."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from typing import Any

# Even with no dashboard, each process would serve its logs and tasks to anyone, over plain HTTP.
_NO_PAGES = {f"distributed.{node}.http.routes": list[str]() for node in ("scheduler", "worker")}


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """Until the block ends, since Dask cannot be interrupted while it starts or stops."""
    usual, pressed = signal.getsignal(signal.SIGINT), list[int]()
    if usual is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if pressed:
            signal.raise_signal(signal.SIGINT)


@contextmanager
def _children_deaf() -> Iterator[None]:
    """Ctrl-C reaches every process of a terminal, and the workers must outlive it.

    Threads and processes inherit a blocked signal. So a worker is deaf from its first instruction,
    and so is any that Dask's thread starts later in place of a dead one.
    """
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # whose start would unblock the signal
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)


def _ignore_ctrl_c() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def local_client(dask: Any, workers: int) -> Iterator[Any]:
    from dask import config

    stack = ExitStack()
    try:
        with _ctrl_c_deferred(), _children_deaf(), config.set(_NO_PAGES):
            local = dask.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                # Anyone who can connect can run code, and every user can reach a local port.
                security=dask.Security.temporary(),
                dashboard_address=None,
                # Even with no dashboard it would take port 8787, or warn that another has it.
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                # Dask logs tracebacks of what it recovers from. What it cannot, it raises.
                silence_logs=logging.CRITICAL,
            )
            own = stack.enter_context(dask.Client(stack.enter_context(local), set_as_default=False))
            if sys.platform == "win32":  # where no signal can be blocked
                own.run(_ignore_ctrl_c)
            own.forward_logging("druthers")  # it is the workers that compile
        yield own
    finally:
        with _ctrl_c_deferred():
            stack.close()
