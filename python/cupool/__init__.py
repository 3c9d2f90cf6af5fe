"""Measure a program's GPU memory with cupool, and use cupool as a framework's allocator.

Importing this loads nothing. Under `cupool run` or `cupool check` the figures cover every CUDA
allocation of the process. Otherwise they cover only what use_in_torch() and use_in_cupy() serve.

PYTEST_DONT_REWRITE
"""

from ._binding import Error, is_preloaded
from ._frameworks import FRAMEWORK_POOLS, FrameworkPools, framework_pools, use_in_cupy, use_in_torch
from ._measuring import (
    Kind,
    NotPreloadedWarning,
    Scope,
    ScopeStatistics,
    Statistics,
    Usage,
    reset_peak,
    scope,
    statistics,
    trim,
    usage,
)
from ._paths import command_path, library_path
from ._sleeping import SleepReport, sleep, wake

__all__ = [
    "FRAMEWORK_POOLS",
    "Error",
    "FrameworkPools",
    "Kind",
    "NotPreloadedWarning",
    "Scope",
    "ScopeStatistics",
    "SleepReport",
    "Statistics",
    "Usage",
    "command_path",
    "framework_pools",
    "is_preloaded",
    "library_path",
    "reset_peak",
    "scope",
    "sleep",
    "statistics",
    "trim",
    "usage",
    "use_in_cupy",
    "use_in_torch",
    "wake",
]
