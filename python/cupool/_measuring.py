"""Statistics, scopes and trimming."""

from __future__ import annotations

import ctypes
import functools
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, cast, get_args

from . import _binding

Kind = Literal["device", "async", "pinned", "managed", "registered", "mapped", "array", "adopted"]
_Function = TypeVar("_Function", bound=Callable[..., Any])
_TRIM_GRAPHS, _TRIM_HOLES = 0x1, 0x2


class NotPreloadedWarning(RuntimeWarning):
    """The figures are zero, because cupool sees none of this process's allocations."""


@dataclass(frozen=True)
class Usage:
    """Bytes are requested bytes. The peak is since the last reset_peak()."""

    allocs: int
    frees: int
    live_blocks: int
    live_bytes: int
    peak_live_bytes: int


@dataclass(frozen=True)
class Statistics(Usage):
    """For the whole process. The fields are the keys of CUPOOL_STATS."""

    reserved_bytes: int
    peak_reserved_bytes: int
    cached_bytes: int
    parked_bytes: int
    driver_allocs: int
    driver_frees: int
    pool_hits: int
    fences: int
    quiet_frees: int
    parks: int
    waits: int
    bad_frees: int
    wrong_sizes: int
    stale_records: int
    compactions: int
    sleeps: int
    wakes: int
    sleeping_bytes: int
    spilled_bytes: int
    peak_spilled_bytes: int


@dataclass(frozen=True)
class ScopeStatistics:
    """For all the times that a name has been used. The bytes are the most in any of them."""

    count: int
    allocs: int
    peak_live_bytes: int
    peak_growth_bytes: int
    left_bytes: int


def _warn_if_blind() -> None:
    if _binding.is_preloaded() or _binding.read(Usage, "cupool_get_statistics").allocs:
        return
    warnings.warn(
        "cupool is not preloaded and has allocated nothing, so its figures are zero; start the "
        "program with `cupool run -- python ...`, or call cupool.use_in_torch() or use_in_cupy()",
        NotPreloadedWarning,
        stacklevel=3,
    )


def statistics() -> Statistics:
    """The process's figures now. It needs no GPU."""
    _warn_if_blind()
    return _binding.read(Statistics, "cupool_get_statistics")


def usage(kind: Kind = "device") -> Usage:
    """The figures for one kind of memory."""
    kinds = get_args(Kind)
    if kind not in kinds:
        raise ValueError(f"{kind!r} is no kind of memory; the kinds are {', '.join(kinds)}")
    _warn_if_blind()
    return _binding.read(Usage, "cupool_get_usage", kinds.index(kind) + 1)


def reset_peak() -> None:
    """Lowers the peaks of statistics() and usage(). Scopes and `cupool check` keep their own."""
    _binding.call("cupool_reset_peak")


def trim(*, graphs: bool = False, holes: bool = False) -> int:
    """Gives the cache back to the driver, and returns how many bytes that was.

    With `graphs`, no graph captured so far may run again. `holes` also compacts the slabs.
    """
    flags = (_TRIM_GRAPHS if graphs else 0) | (_TRIM_HOLES if holes else 0)
    released = ctypes.c_uint64()
    _binding.call("cupool_trim", flags, ctypes.byref(released))
    return released.value


class Scope:
    """What scope() returns."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError('a scope needs a name, as in @cupool.scope("step")')
        if not name or "\0" in name:
            raise ValueError("a scope's name must not be empty or hold a NUL")
        self.name = name
        self._encoded = name.encode()

    def _mark(self, call: str) -> None:
        try:
            _binding.call(call, self._encoded)
        except _binding.Error as error:
            # Marked code must also run with CUPOOL_DISABLE, and in a forked worker.
            if error.status != _binding.ERROR_DISABLED:
                raise

    def __enter__(self) -> Scope:
        self._mark("cupool_scope_begin")
        return self

    def __exit__(self, *exception: object) -> None:
        self._mark("cupool_scope_end")

    def __call__(self, function: _Function) -> _Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a scope would end before the generator begins; use `with` inside it")

        def measured(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        async def awaited(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return await function(*arguments, **keywords)

        wrapper = awaited if inspect.iscoroutinefunction(function) else measured
        return cast(_Function, functools.wraps(function)(wrapper))

    def statistics(self) -> ScopeStatistics:
        """This name's figures so far, which include a scope that is still open."""
        _warn_if_blind()
        try:
            return _binding.read(ScopeStatistics, "cupool_get_scope", self._encoded)
        except _binding.Error as error:
            if error.status != _binding.ERROR_INVALID_ARGUMENT:
                raise
        return ScopeStatistics(0, 0, 0, 0, 0)  # it has never begun


def scope(name: str) -> Scope:
    """Measures the whole process during a `with` block, or during each call of a function."""
    return Scope(name)
