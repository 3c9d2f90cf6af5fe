"""Checks of the built library: library.py CHECK LIBRARY CUDA_H."""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

from calls import ROOT, call_of, hooked_symbols

GLIBC = {"libc.so.6", "libdl.so.2", "libpthread.so.0", "ld-linux-x86-64.so.2"}
LINKER_HOOKS = ("dlsym", "dlvsym", "dlopen", "dlmopen", "dlclose", "__gmon_start__")


def objdump(option: str, library: str) -> str:
    return subprocess.check_output(["objdump", option, library], text=True)


def library_needs_only_glibc_2_28(library: str, _: str) -> set[str]:
    headers = objdump("-p", library)
    needed = set(re.findall(r"NEEDED\s+(\S+)", headers))
    versions = re.findall(r"GLIBC_(\S+)", headers)
    assert "libc.so.6" in needed and versions
    too_new = {v for v in versions if not re.fullmatch(r"2\.(1?\d|2[0-8])(\.\d+)?", v)}
    return (needed - GLIBC - {"ld-linux-aarch64.so.1"}) | too_new


def library_exports_only_its_hooks_and_its_versioned_api(library: str, _: str) -> set[str]:
    defined = r"^\w+ .{7} \.\S+\s+\w+\s+(\S+)\s+(\w+)$"
    symbols = re.findall(defined, objdump("-T", library), re.MULTILINE)
    header = (ROOT / "include/cupool.h").read_text()
    api = re.findall(r"^(?!static|typedef)\w[\w *]*\b(cupool_\w+)\(", header, re.MULTILINE)
    assert "cupool_alloc" in api
    hooks = (*hooked_symbols(), *LINKER_HOOKS, "__asan_default_options")
    expected = {f"{name}@Base" for name in hooks}
    later = ("cupool_journal_", "cupool_sleep", "cupool_wake")
    expected |= {f"{name}@CUPOOL_0.{2 if name.startswith(later) else 1}" for name in api}
    return expected ^ {f"{name}@{version}" for version, name in symbols}


def every_version_of_a_hooked_call_is_hooked(_: str, header: str) -> set[str]:
    command = ["cc", "-E", "-D__CUDA_API_VERSION_INTERNAL", header]
    declared = set(re.findall(r"\b(cu[A-Z]\w+)\(", subprocess.check_output(command, text=True)))
    hooked = hooked_symbols()
    calls = {call_of(symbol) for symbol in hooked}
    assert "cuMemFreeAsync_ptsz" in declared
    # A first version is left out only if it is one of the 32-bit calls that CUDA 3.2 replaced.
    typedefs = Path(header).with_name("cudaTypedefs.h").read_text()
    replaced = set(re.findall(r"PFN_(\w+)_v3020\)", typedefs))
    return {
        symbol
        for symbol in declared - set(hooked)
        if call_of(symbol) in calls and not (symbol in replaced and f"{symbol}_v2" in hooked)
    }


if __name__ == "__main__":
    offenders = globals()[sys.argv[1]](*sys.argv[2:])
    sys.exit(f"not so: {', '.join(sorted(offenders))}" if offenders else 0)
