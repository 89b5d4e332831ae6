"""A timer for the event loop that is exact to microseconds.

The loop's own timers round to a millisecond, which is half the silence between two frames.
"""

import ctypes
import math
import os
import time

_libc = ctypes.CDLL(None, use_errno=True)


class Timer:
    """A timerfd, which os offers only from Python 3.13. `fd` is readable from the time set until the next `set`."""

    def __init__(self) -> None:
        self.fd: int = _libc.timerfd_create(time.CLOCK_MONOTONIC, os.O_NONBLOCK | os.O_CLOEXEC)
        if self.fd < 0:
            raise OSError(ctypes.get_errno(), "cannot create a timer")
        self.at = math.inf
        self._spec = (ctypes.c_long * 4)()  # the interval, which stays zero, then the expiry

    def set(self, at: float) -> None:
        self.at = at
        # Relative, because libfaketime shifts an absolute time even on the monotonic clock. Zero disarms it.
        wait_ns = 0 if at == math.inf else max(math.ceil((at - time.monotonic()) * 1e9), 1)
        self._spec[2], self._spec[3] = divmod(wait_ns, 10**9)
        _libc.timerfd_settime(self.fd, 0, self._spec, None)

    def close(self) -> None:
        os.close(self.fd)
