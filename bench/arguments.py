"""The command line of scripts/bench."""

from __future__ import annotations

import argparse
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from bench import rmm_logs
from bench.judging import ALL, GROUPS
from bench.workloads import TITLES, WITHOUT_GPU, Way


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def extra_way(text: str) -> Way:
    parts = re.fullmatch(r"(\w+)=([^,]*)((?:,\w+=[^,]*)*)", text)
    if not parts:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=[LIBRARY][,VARIABLE=VALUE...]")
    name, library, settings = parts.groups()
    if library and not Path(library).is_file():
        raise argparse.ArgumentTypeError(f"there is no library {library}")
    return Way(
        name,
        name,
        preloaded=True,
        settings=dict(setting.split("=", 1) for setting in settings.split(",")[1:]),
        library=Path(library).resolve() if library else None,
    )


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=description)
    add = parser.add_argument
    add(
        "workloads",
        nargs="*",
        metavar="WORKLOAD",
        help=f"of: {', '.join(ALL)}; a group, of: {', '.join(GROUPS)}; "
        "or a further trace to replay, in RMM's form: FILE.csv[.xz]",
    )
    add("--no-gpu", action="store_true", help="only what needs no GPU; the default without one")
    add("--rounds", type=positive, help="fresh processes for every way (default by workload)")
    add("--turns", type=positive, help="turns in a round (default by workload)")
    add("--json", type=Path, metavar="FILE", help="write all figures here, after each workload")
    add("--ways", type=lambda text: text.split(","), help=f"only these, of: {','.join(TITLES)}")
    add(
        "--also",
        type=extra_way,
        action="append",
        default=[],
        metavar="NAME=[LIBRARY][,VARIABLE=VALUE...]",
        help="one more preloaded way, with another build's libcupool.so or other settings",
    )
    add(
        "--timeout",
        type=positive,
        default=30,
        help="seconds for a turn or a case; a long case gets twice that, and a start 4 times",
    )
    add("--build", type=Path, required=True, help="the build folder; scripts/bench sets it")
    return parser


def check_known(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"there is no {kind} {name!r}; try one of {', '.join(known)}")


def choose_workloads(options: argparse.Namespace) -> None:
    files = [word for word in options.workloads if word.endswith((".csv", ".csv.xz"))]
    words = ["traces" if word in files else word for word in options.workloads]
    check_known("workload", words, (*ALL, *GROUPS))
    named = [name for word in words for name in GROUPS.get(word, [word])]
    if options.no_gpu and (needy := [name for name in named if name not in WITHOUT_GPU]):
        raise ValueError(f"{needy[0]} needs a GPU; these do not: {', '.join(WITHOUT_GPU)}")
    options.workloads = list(dict.fromkeys(named or (WITHOUT_GPU if options.no_gpu else ALL)))
    paths = [*rmm_logs.BUNDLED, *map(Path, files)] if "traces" in options.workloads else []
    options.traces = [rmm_logs.read(path) for path in paths]
    if len({trace.name for trace in options.traces}) < len(paths):
        raise ValueError(f"two traces have one name, among {', '.join(p.name for p in paths)}")


def parse(description: str) -> argparse.Namespace:
    parser = make_parser(description)
    options = parser.parse_intermixed_args()
    try:
        choose_workloads(options)
        check_known("way", options.ways or [], TITLES)
    except ValueError as error:
        parser.error(str(error))
    names = [*TITLES, *(way.name for way in options.also)]
    if len(set(names)) < len(names):
        parser.error(f"each --also needs a name of its own, and none of {', '.join(TITLES)}")
    options.build = options.build.resolve()
    if not (options.build / "shim/libcupool.so").exists():
        parser.error(f"there is no shim/libcupool.so in {options.build}; run scripts/build")
    try:
        if options.json:
            options.json.open("a").close()
    except OSError as error:
        parser.error(f"cannot write {options.json}: {error.strerror}")
    return options
