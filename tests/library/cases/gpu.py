"""The tests in ../gpu: programs on the CUDA runtime or a framework, which need a real GPU."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from cases.case import BARE, Case

SOURCES = Path(__file__).resolve().parents[1] / "gpu"
NOT_OURS = "(?!cupool:|ERROR: ld.so).*"
# For a program that a launcher starts, and whose process id the runner does not know.
BY_RANK = {"CUPOOL_STATS": "rank-%r.json"}


def real(name: str, *command: str, **fields: Any) -> Case:
    return Case(name, run=command, sim=False, optional=True, may_warn=NOT_OURS, **fields)


def python(name: str, script: str, *arguments: str, launcher: str = "", **fields: Any) -> Case:
    command = (*launcher.split(), sys.executable, str(SOURCES / script), *arguments)
    return real(name, *command, time_out_s=120, **fields)


def pytorch(name: str, program: str, allocator: str = "", **fields: Any) -> Case:
    env = {"PYTORCH_CUDA_ALLOC_CONF": allocator, "NCCL_SOCKET_IFNAME": "lo"}
    return python(name, "pytorch.py", program, env=env, modules=("torch",), **fields)


REAL_PROGRAMS = [
    *(
        real(
            f"{runtime}_keeps_work_in_order",
            f"@../gpu/{program}",
            "order",
            expect="allocs==13 parks==4 pool_hits>=10",
            expect_in_auto="fences==8",
        )
        for runtime, program in (
            ("static_runtime", "runtime"),
            ("shared_runtime_with_per_thread_streams", "runtime-shared"),
        )
    ),
    real("runtime_reset_ends_all_blocks", "@../gpu/runtime", "reset", expect="live_blocks==0"),
    real(
        "runtime_prints_from_the_device_at_exit",
        "@../gpu/runtime",
        "print_at_exit",
        prints="hello from the device",
        expect_in_auto="fences==1",
    ),
    real(
        "runtime_managed_variable_is_written_after_a_free",
        "@../gpu/managed_variable",
        expect_in_auto="waits.managed==3",
    ),
    real(
        "compute_sanitizer_still_finds_an_overrun",
        "compute-sanitizer",
        "--show-backtrace=no",
        "@../gpu/runtime",
        "overrun",
        ways=(*BARE, "auto"),
        prints="Invalid __global__ write",
        env=BY_RANK,
        stats_file="rank-0.json",
        expect="pool_hits==0 reserved_bytes==40",
        varies="0x[0-9a-f]+",
    ),
    real(
        "image_pipeline_reads_pitched_blocks_through_textures",
        "@../gpu/images",
        expect="pool_hits>=50 live_blocks==0",
        expect_in_auto="fences==48",
    ),
    pytorch("pytorch_trains_with_its_own_allocator", "train", expect="pool_hits>=1"),
    pytorch(
        "pytorch_trains_with_expandable_segments",
        "train",
        "expandable_segments:True",
        expect="kinds.mapped.frees>=1",
    ),
    pytorch(
        "pytorch_trains_on_the_drivers_pool",
        "train",
        "backend:cudaMallocAsync",
        expect="kinds.async.frees>=100",
    ),
    pytorch("pytorch_replays_a_cuda_graph", "graph", expect_in_auto="waits.graph>=1"),
    pytorch(
        "pytorch_loads_pinned_data_in_forked_workers", "loader", expect="kinds.pinned.allocs>=3"
    ),
    pytorch("pytorch_shares_tensors_with_a_child", "share", writers=2, expect="pool_hits>=3"),
    pytorch("nccl_works_on_pooled_buffers", "nccl", expect="pool_hits>=1"),
    python(
        "cupy_multiplies_sparse_matrices_with_few_waits",
        "cupy_sparse.py",
        modules=("cupy", "scipy"),
        expect_in_auto="fences>=300 waits<=30",
    ),
    python(
        "cupy_runs_cufft_cublas_and_cusolver",
        "cupy_libraries.py",
        modules=("cupy",),
        expect="pool_hits>=30",
    ),
    python(
        "mpi_sends_from_buffers_freed_between_messages",
        "mpi_exchange.py",
        launcher="mpirun -n 2 --oversubscribe --allow-run-as-root --mca opal_cuda_support true"
        " --mca pml ob1 --mca btl self,smcuda",
        modules=("cupy", "mpi4py"),
        env=BY_RANK,
        writers=2,
        stats_file="rank-0.json",
        expect="pool_hits>=60",
        expect_in_auto="waits.shared>=1",
    ),
]
