"""A timer for the event loop that is exact to microseconds.

The loop's own timers round to a millisecond, which is half the silence between two frames.
"""

import ctypes
import math
import os
import time

_ABSOLUTE = 1  # TFD_TIMER_ABSTIME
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
        self._spec[2], self._spec[3] = (0, 0) if at == math.inf else divmod(math.ceil(at * 1e9), 10**9)
        _libc.timerfd_settime(self.fd, _ABSOLUTE, self._spec, None)

    def close(self) -> None:
        os.close(self.fd)
