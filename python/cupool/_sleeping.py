"""Lending the process's GPU memory to others, and taking it back."""

from __future__ import annotations

import ctypes
import dataclasses

from . import _binding


@dataclasses.dataclass(frozen=True)
class SleepReport:
    """What is on the host now, and then what stays on the GPU, by its reason."""

    moved_bytes: int
    exported_bytes: int
    stream_ordered_bytes: int
    array_bytes: int
    managed_bytes: int
    other_bytes: int


class _Report(ctypes.Structure):
    _fields_ = (
        ("obstacle", ctypes.c_char_p),
        ("figures", ctypes.c_uint64 * len(dataclasses.fields(SleepReport))),
    )


def sleep() -> SleepReport:
    """Moves the GPU memory to the host, until a call needs it. CUPOOL_SLEEP must be set.

    It raises Error, with the reason, if the process stays awake.
    """
    report = _Report()
    try:
        _binding.call("cupool_sleep", ctypes.byref(report), ctypes.c_size_t(ctypes.sizeof(report)))
    except _binding.Error as error:
        if error.status != _binding.ERROR_STAYS_AWAKE:
            raise
        reason = f"the process stays awake, because of {report.obstacle.decode()}"
        raise _binding.Error(reason, error.status) from None
    return SleepReport(*report.figures)


def wake() -> None:
    """Brings the memory back now. It raises Error if CUPOOL_WAKE_TIMEOUT passes with no room."""
    _binding.call("cupool_wake")
