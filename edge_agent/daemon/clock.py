"""Whether the wall clock can be believed."""

import ctypes

_UNSYNCED_ERROR_US = 16_000_000  # where the kernel's bound stands at boot, and where it ends without a time source
_libc = ctypes.CDLL(None)


class _Timex(ctypes.Structure):
    _fields_ = (
        ("modes", ctypes.c_uint),  # zero asks, and sets nothing
        ("offset", ctypes.c_long),
        ("freq", ctypes.c_long),
        ("maxerror", ctypes.c_long),
        ("rest", ctypes.c_char * 256),
    )


def clock_synced() -> bool:
    """By the kernel's bound on the clock's error. Its "synced" flag is no use: chrony sets it only with `rtcsync`."""
    timex = _Timex()
    return _libc.adjtimex(ctypes.pointer(timex)) >= 0 and timex.maxerror < _UNSYNCED_ERROR_US
