"""Whether the wall clock can be believed."""

import ctypes

_TIME_ERROR = 5
_TIMEX_BYTES = 256  # more than struct timex; all zero asks, and sets nothing
_libc = ctypes.CDLL(None)


def clock_synced() -> bool:
    """The kernel's own flag, which every NTP client maintains."""
    return 0 <= _libc.adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES)) < _TIME_ERROR
