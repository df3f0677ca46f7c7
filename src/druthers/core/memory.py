"""Handing freed memory back to the system, between the stages of a large job."""

import ctypes
import sys

import pyarrow as pa


def release_unused() -> None:
    """Arrow and the GNU C library keep what is freed, and the next stage would come on top."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
