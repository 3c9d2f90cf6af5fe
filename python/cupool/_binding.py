"""The C API through ctypes. Nothing is loaded before the first call."""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import os
from typing import Any, TypeVar

from ._paths import library_path

ERROR_INVALID_ARGUMENT = 1
ERROR_DRIVER = 6
ERROR_DISABLED = 7
ERROR_STAYS_AWAKE = 9

_Figures = TypeVar("_Figures")


class Error(RuntimeError):
    """A call failed. `status` is its cupool_status."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def is_preloaded() -> bool:
    """Whether cupool sees this process's CUDA calls, as it does under `cupool run`."""
    return hasattr(ctypes.CDLL(None), "cupool_get_api")


@functools.cache
def library() -> ctypes.CDLL:
    """The preloaded copy if there is one, since a second copy would have a pool of its own."""
    opened = ctypes.CDLL(None if is_preloaded() else os.fspath(library_path()))
    opened.cupool_status_text.restype = ctypes.c_char_p
    return opened


def call(name: str, *arguments: Any) -> None:
    """Makes a call that returns a cupool_status."""
    status = getattr(library(), name)(*arguments)
    if status:
        reason = library().cupool_status_text(status).decode()
        if status == ERROR_DRIVER:
            reason += f" (CUDA error {library().cupool_driver_error()})"
        raise Error(f"{name} failed: {reason}", status)


def read(figures: type[_Figures], name: str, *arguments: Any) -> _Figures:
    """Makes a call that fills a struct of uint64_t, whose members are the dataclass's fields."""
    fields = dataclasses.fields(figures)  # type: ignore[arg-type]
    struct = (ctypes.c_uint64 * len(fields))()
    call(name, *arguments, struct, ctypes.c_size_t(ctypes.sizeof(struct)))
    return figures(*struct)
