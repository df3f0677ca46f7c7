"""Ending a command's processes with the sort, even if the sort is killed outright.

This file also runs as a script. It reads the numbers of process groups, and kills the groups once
its input closes, which the system sees to however the sort ends.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress


class Watchdog:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,  # out of the reach of the terminal's signals
        )

    def watch(self, group: int) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):
            self._process.stdin.write(b"%d\n" % group)

    def close(self) -> None:
        self._process.communicate()


def _signalled(group: int, number: int) -> bool:
    with suppress(OSError):
        os.killpg(group, number)
        return True
    return False


def _watch() -> None:
    groups: list[int] = []
    for line in sys.stdin:
        # One that has ended is forgotten, since a stranger may get its number.
        groups = [group for group in [*groups, int(line)] if _signalled(group, 0)]
    for group in groups:
        _signalled(group, signal.SIGKILL)


if __name__ == "__main__" and sys.platform != "win32":
    _watch()
