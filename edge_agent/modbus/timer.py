"""A timer for the event loop that is exact to microseconds.

The loop's own timers round to a millisecond, which is half the silence between two frames.
"""

import math
import os
import time


class Timer:
    """A timerfd. `fd` is readable from the time set until the next `set`."""

    def __init__(self) -> None:
        self.fd = os.timerfd_create(time.CLOCK_MONOTONIC, flags=os.TFD_NONBLOCK)
        self.at = math.inf

    def set(self, at: float) -> None:
        self.at = at
        # Relative, because libfaketime shifts an absolute time even on the monotonic clock. Zero disarms it.
        wait_ns = 0 if at == math.inf else max(math.ceil((at - time.monotonic()) * 1e9), 1)
        os.timerfd_settime_ns(self.fd, initial=wait_ns)

    def close(self) -> None:
        os.close(self.fd)
