"""The workloads, and the ways in which each is run."""

from __future__ import annotations

import importlib.util
import os
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from bench.results import direct
from bench.rounds import Plan
from bench.turns import Entry

ROOT = Path(__file__).resolve().parents[1]
FRAMEWORKS = ROOT / "bench/gpu/frameworks.py"
FETCHED = ROOT / ".deps/programs"


def python_path(*first: Path) -> dict[str, str]:
    """The setting with which a child's Python finds these folders, and the project."""
    folders = [*map(str, first), str(ROOT), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, folders))}


@dataclass(frozen=True)
class Way:
    name: str
    title: str
    preloaded: bool = False
    arguments: tuple[str, ...] = ()
    settings: dict[str, str] = field(default_factory=dict)
    opened: bool = False  # the program opens the library itself
    # In place of the workload's program, and of this build's library.
    program: str = ""
    library: Path | None = None
    if_not_built: str = "its program is not built; that needs nvcc"

    def library_in(self, build: Path) -> Path | None:
        used = self.preloaded or self.opened
        return (self.library or build / "shim/libcupool.so") if used else None


BARE = Way("bare", "bare driver")
# The control: what this differs by from the first bare process is noise.
BARE_AGAIN = Way("bare_again", "bare driver again")
AUTO = Way("auto", "cupool", preloaded=True)
WAIT = Way("wait", "cupool, wait", preloaded=True, settings={"CUPOOL_FREE": "wait"})
SITES = Way("sites", "cupool, call sites", preloaded=True, settings={"CUPOOL_SITES": "1"})
# Only small blocks share a slab, and an empty one goes at once, so its peak is the bare driver's.
UNCACHED = Way(
    "uncached",
    "cupool, no cache",
    preloaded=True,
    settings={"CUPOOL_COMPACT": "0", "CUPOOL_MAX_CACHED": "0", "CUPOOL_FREE": "wait"},
)
# Its files last until the runner exits.
TRACE_FOLDER = tempfile.TemporaryDirectory(prefix="cupool-bench-")
TRACED = Way(
    "traced", "cupool, tracing", True, settings={"CUPOOL_TRACE": f"{TRACE_FOLDER.name}/%p"}
)
STACKS = Way("stacks", "cupool, Python stacks", True, settings=SITES.settings | TRACED.settings)
API = Way("api", "cupool, C API", True, ("api",))
API_OPENED = Way("api_opened", "cupool, C API, dlopen", arguments=("api_opened",), opened=True)
PLUGIN = Way("plugin", "cupool, plug-in", True, ("--plug-in",))
PLUGIN_OPENED = Way(
    "plugin_opened", "cupool, plug-in, dlopen", arguments=PLUGIN.arguments, opened=True
)
OWN = Way("own", "own pool", arguments=("--own-pool",))
# What this differs by is the noise in which the preload's cost to a pool's owner is judged.
OWN_AGAIN = Way("own_again", "own pool again", arguments=OWN.arguments)
OWN_PRELOADED = Way("own_preloaded", "own pool, preloaded", True, OWN.arguments)
OWN_AWAKE = Way(
    "own_awake", "own pool, ready to sleep", True, OWN.arguments, {"CUPOOL_SLEEP": "1h"}
)
OWN_HISTORY = Way("own_history", "own pool, history", arguments=(*OWN.arguments, "--history"))
EXPANDABLE = Way(
    "expandable",
    "own pool, expandable",
    arguments=OWN.arguments,
    settings={"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
)
ASYNC = Way("async", "driver's pool", arguments=("async",))
ASYNC_TUNED = Way("async_tuned", "driver's pool, tuned", arguments=("async_tuned",))
CUB = Way("cub", "CUB, tuned", arguments=("cub",))
RMM = Way(
    "rmm",
    "RMM's pool",
    program="mixed_pairs_rmm",
    if_not_built="its program is not built; that needs nvcc 13 and scripts/fetch-rmm",
)
FEWER = Way("fewer", "cupool, a tenth of the blocks", True, ("fewer",))

BASIC = (BARE, AUTO, WAIT)
CONTROLLED = (BARE, BARE_AGAIN, AUTO)
POOLS = (*BASIC, API, API_OPENED, ASYNC, ASYNC_TUNED, CUB, RMM)
FRAMEWORK = (*BASIC, OWN, OWN_AGAIN, OWN_PRELOADED)
PYTORCH = (
    *BASIC,
    PLUGIN,
    PLUGIN_OPENED,
    OWN,
    OWN_AGAIN,
    OWN_PRELOADED,
    OWN_AWAKE,
    EXPANDABLE,
    UNCACHED,
)


@dataclass(frozen=True)
class Workload:
    name: str
    section: str  # the table that shows it
    ways: tuple[Way, ...]
    plan: Plan
    program: str = ""  # compiled; if there is none, it is in frameworks.py and needs the module
    module: str = ""
    arguments: tuple[str, ...] = ()

    def entry(self, way: Way, build: Path) -> Entry | str:
        """How to start the way, or why this machine cannot."""
        if self.program:
            folder = "host" if self.section == "host" else "gpu"
            program = build / "bench" / folder / (way.program or self.program)
            if not program.exists():
                return way.if_not_built
            command = [str(program)]
        elif importlib.util.find_spec(self.module):
            command = [sys.executable, str(FRAMEWORKS), self.name]
        else:
            return f"Python has no {self.module}"
        command += [*self.arguments, *way.arguments]
        return Entry(way.name, command, way.library_in(build), way.settings, way.preloaded)


@dataclass(frozen=True)
class ThirdParty(Workload):
    """A loop in gpu/programs.py around a program that we did not write."""

    section: str = "third_party"
    ways: tuple[Way, ...] = CONTROLLED
    # Its threads are left on all the CPUs, as a user would leave them.
    plan: Plan = Plan(1, 6, threaded=True, whole=True)
    title: str = ""
    needs: tuple[str, ...] = ("numpy",)  # beside its own module
    fetched: bool = False  # by scripts/fetch-programs
    allocates: bool = True  # or copies, in its loop

    def entry(self, way: Way, build: Path) -> Entry | str:
        folder = FETCHED / self.module
        found = [folder] if (folder / self.module).is_dir() else []
        for module in self.needs if found else (self.module, *self.needs):
            if not importlib.util.find_spec(module):
                fetchable = self.fetched and module == self.module
                return f"Python has no {module}" + (
                    "; run scripts/fetch-programs" if fetchable else ""
                )
        command = [sys.executable, "-m", "bench.gpu.programs", self.name, *way.arguments]
        settings = way.settings | python_path(*found)
        return Entry(way.name, command, way.library_in(build), settings, way.preloaded)


THIRD_PARTY = (
    ThirdParty(
        "astra_sirt", title="ASTRA tomography", module="astra", needs=("scipy",), fetched=True
    ),
    ThirdParty(
        "xgboost_train", title="XGBoost training", module="xgboost", needs=("scipy",), fetched=True
    ),
    ThirdParty("numba_host_arrays", title="Numba kernel on host arrays", module="numba"),
    ThirdParty("cupy_affine", title="CuPy rotation through a texture", module="cupy"),
    ThirdParty("cupy_fft", title="CuPy FFT of a host image", module="cupy"),
    ThirdParty(
        "cupy_managed_kmeans",
        ways=(*CONTROLLED, OWN),
        title="CuPy k-means, unpooled managed memory",
        module="cupy",
    ),
    ThirdParty("jax_platform", title="JAX training, `platform` allocator", module="jax"),
    ThirdParty(
        "safetensors_load",
        title="safetensors, loading a model",
        module="safetensors",
        needs=("numpy", "torch"),
    ),
    ThirdParty(
        "torchvision_classify", title="torchvision ResNet-50 inference", module="torchvision"
    ),
    ThirdParty(
        "transformers_generate",
        title="transformers `generate`",
        module="transformers",
        needs=("torch",),
        allocates=False,
    ),
)

SLOW = ("bare",)
SLOW_POOLS = (*SLOW, "async")
TRAINING = Plan(3, 4, together=3, rough=(*SLOW, "wait", "expandable", "sites", "uncached"))

# These take about five minutes. Rounds go to the workloads that are near their targets.
WORKLOADS = {
    workload.name: workload
    for workload in (
        *THIRD_PARTY,
        Workload(
            "thrust_pipeline",
            "programs",
            (*BASIC, SITES, UNCACHED),
            Plan(8, 3, rough=("sites", "uncached")),
            "thrust_pipeline",
        ),
        Workload(
            "camera_threads",
            "programs",
            BASIC,
            Plan(8, 4, rough=SLOW, threaded=True),
            "camera_threads",
        ),
        Workload(
            "camera_threads_pinned",
            "programs",
            BASIC,
            Plan(6, 2, rough=SLOW, threaded=True),
            "camera_threads",
            arguments=("pinned",),
        ),
        Workload("many_streams", "programs", BASIC, Plan(8, 2, rough=SLOW), "many_streams"),
        Workload(
            "numba_arrays", "programs", BASIC, Plan(3, 3, together=3, rough=SLOW), module="numba"
        ),
        Workload(
            "cupy_stencil",
            "frameworks",
            (*FRAMEWORK, UNCACHED),
            Plan(6, 5, together=3, rough=(*SLOW, "uncached")),
            module="cupy",
        ),
        Workload(
            "jax_eager",
            "frameworks",
            FRAMEWORK,
            Plan(2, 4, together=2, threaded=True),
            module="jax",
        ),
        Workload(
            "resnet",
            "frameworks",
            (*PYTORCH, SITES, STACKS, OWN_HISTORY),
            TRAINING,
            module="torchvision",
        ),
        Workload("transformer", "frameworks", PYTORCH, TRAINING, module="torch"),
        Workload("mixed_pairs", "mixed", POOLS, Plan(7, 2, rough=SLOW_POOLS), "mixed_pairs"),
        Workload(
            "mixed_pairs_threads",
            "mixed",
            POOLS,
            Plan(5, 2, rough=SLOW_POOLS, threaded=True),
            "mixed_pairs",
            arguments=("threads",),
        ),
        Workload(
            "async_pairs", "async", (*BASIC, ASYNC_TUNED), Plan(12, 2, rough=SLOW), "async_pairs"
        ),
        Workload("pairs", "pairs", BASIC, Plan(6, 2, rough=SLOW), "pairs"),
        Workload("kinds", "kinds", CONTROLLED, Plan(5, 2), "kinds"),
        Workload("launches", "launches", (AUTO, WAIT), Plan(4, 4), "launches"),
        Workload("own_time", "host", (AUTO, WAIT, TRACED), Plan(4, 2), "own_time"),
        Workload("launch_hook", "host", BASIC, Plan(3, 2), "own_time", arguments=("launches",)),
        Workload("live_blocks", "host", (AUTO, FEWER), Plan(1, 8), "live_blocks"),
    )
}
# In the order in which they are shown.
TITLES = {
    way.name: way.title
    for way in (*CONTROLLED, *PYTORCH, *POOLS, FEWER, SITES, TRACED, STACKS, OWN_HISTORY)
}
DIRECT_TITLES = {direct("auto"): "direct", direct("wait"): "direct, beside wait"}

# These run over the do-nothing driver. The first three take no turns.
COUNTED = ("traces", "host_memory", "long_trace")
WITHOUT_GPU = (*COUNTED, *(name for name, each in WORKLOADS.items() if each.section == "host"))
