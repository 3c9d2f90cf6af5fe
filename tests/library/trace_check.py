"""Replays a client's trace, and holds the result against the run's own statistics."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

# All that must agree if calls have overlapped, since the trace does not say how they interleaved.
IN_ANY_ORDER = ("allocs", "frees", "live_bytes", "peak_live_bytes", "kinds", "scopes")


def unlike_the_run(build: Path, folder: Path, files: dict[str, str]) -> Iterator[str]:
    command = build / "cli/cupool"
    for name, stats_text in files.items():
        pid = name.removeprefix("stats-").removesuffix(".json")
        has_allocated = pid.isdecimal() and json.loads(stats_text)["allocs"]
        if has_allocated and not (folder / f"{pid}.trace").exists():
            yield f"process {pid} has left no trace"
    settings = {name: text for name, text in os.environ.items() if not name.startswith("CUPOOL_")}
    for trace in folder.glob("*.trace") if command.exists() else ():
        words = [str(command), "replay", "--json", str(trace)]
        done = subprocess.run(words, capture_output=True, text=True, env=settings)
        text = files.get(f"stats-{trace.stem}.json")
        if done.returncode:
            yield f"its trace does not replay: {done.stderr}"
        elif text:
            stats, replayed = json.loads(text), json.loads(done.stdout)
            stats.pop("time", None)
            stats.pop("staged", None)
            replayed["failed_allocs"] += replayed["recorded_failures"]
            for key in stats if replayed["exact"] else IN_ANY_ORDER:
                if stats[key] != replayed[key]:
                    yield f"its replay has {key} {replayed[key]}, not {stats[key]}"
