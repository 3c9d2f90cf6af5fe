"""Reads shim/driver/calls.h."""

from __future__ import annotations

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def hooked_symbols() -> dict[str, str]:
    """Each intercepted symbol, with the name of its hook."""
    table = (ROOT / "shim/driver/calls.h").read_text()
    symbols = {}
    for form, name, hook in re.findall(r"^(ONE|PTSZ|PTDS)\((\w+), (\w+)\)", table, re.MULTILINE):
        symbols[name] = hook
        if form != "ONE":
            symbols[f"{name}_{form.lower()}"] = hook
    return symbols


def call_of(symbol: str) -> str:
    """The name without its version and stream suffixes."""
    return symbol.split("_")[0]
