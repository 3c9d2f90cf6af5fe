"""The cases of sleeping and spilling that need PyTorch. torch_cases.py runs them."""

from __future__ import annotations

import ctypes
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.gpu.frameworks import Pool, transformer

MIB = 1 << 20
IDLE_SECONDS = 2.0
SLEEPS, SETTLING_SLEEPS = 200, 20
LONGEST_SEQUENCE = 13  # the number of the transformer's step that has it
NEED_OVER_ROOM = 1.25

# Takes all of the device but so many bytes, and keeps that until its input ends.
BALLAST = """
import ctypes, sys
driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
free, total, block = (ctypes.c_size_t() for _ in range(3))
driver.cuInit(0)
driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
driver.cuCtxSetCurrent(context)
driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
size = ctypes.c_size_t(free.value - int(sys.argv[1]))
print(driver.cuMemAlloc_v2(ctypes.byref(block), size), flush=True)
sys.stdin.read()
"""


def find_cupool() -> ctypes.CDLL | None:
    library = os.environ.get("BENCH_LIBRARY")
    return ctypes.CDLL(library) if library else None


def show(name: str, value: float) -> None:
    print(f"\n@figure {name} {value}", flush=True)


def used_on_the_device() -> int:
    """As other processes see it."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.check_output(query).split()[0]) * MIB


def used_on_the_host() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def generator(tokens: int, **shape: int) -> Callable[[], list[int]]:
    """GPT-2, with random weights."""
    import torch
    import transformers

    torch.manual_seed(0)
    with torch.device("cuda"):
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**shape)).eval()
    prompt = torch.arange(100, 132, device="cuda")[None]
    settings = {"attention_mask": torch.ones_like(prompt), "max_new_tokens": tokens}
    return lambda: list(model.generate(prompt, pad_token_id=0, **settings)[0].tolist())


def sleeping_server() -> None:
    """It is left idle, but for a gauge that asks ten times a second."""
    import torch

    generate = generator(10, n_embd=1280, n_layer=36, n_head=20)
    answer = generate()
    allocated = torch.cuda.memory_reserved()
    generate()
    before = used_on_the_device()
    for _ in range(round(IDLE_SECONDS * 10) * 2):
        time.sleep(0.1)
        torch.cuda.mem_get_info()
    show("allocated", allocated / MIB)
    show("returned", 100 * (before - used_on_the_device()) / allocated)
    if generate() != answer:
        raise SystemExit("the answer has changed during the sleep")


def sleeping_server_expandable() -> None:
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    sleeping_server()


def graphed_training() -> Callable[[], float]:
    """Each call replays a captured step."""
    import torch

    layers = (torch.nn.Linear(1024, 4096), torch.nn.GELU(), torch.nn.Linear(4096, 1024))
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    batch = torch.randn(256, 1024, device="cuda")

    def step() -> Any:
        optimizer.zero_grad()
        loss = (model(batch.clone()) - batch).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step()

    def replay(kept: Any = step) -> float:
        graph.replay()
        return float(loss.item())

    return replay


def many_sleeps() -> None:
    """Growth is from the twentieth sleep to the last, and is measured while asleep."""
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    generate, cupool = generator(2, n_layer=2), find_cupool()
    train = graphed_training()
    checksum, levels = 0.0, []
    for number in range(1, SLEEPS + 1):
        checksum += train() if number % 2 else sum(generate())
        if cupool and (status := cupool.cupool_sleep(None, 0)):
            raise SystemExit(f"cupool_sleep gave status {status} at number {number}")
        if number in (SETTLING_SLEEPS, SLEEPS):
            levels.append((used_on_the_host(), used_on_the_device()))
    show("host", (levels[1][0] - levels[0][0]) / MIB)
    show("device", (levels[1][1] - levels[0][1]) / MIB)
    print(f"\n@checksum {checksum + train()!r}", flush=True)


def spilled_training() -> None:
    """The bare driver has all the room that it needs."""
    step, cupool = transformer(Pool.OWN), find_cupool()
    import torch

    checksum = step(LONGEST_SEQUENCE) + step(LONGEST_SEQUENCE)
    need = torch.cuda.max_memory_allocated()
    torch.cuda.empty_cache()
    room = round(need / NEED_OVER_ROOM) - torch.cuda.memory_reserved() if cupool else 16 * need
    if cupool:
        cupool.cupool_trim(0, None)
    plain = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    words = [sys.executable, "-c", BALLAST, str(room)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=plain) as other:
        assert other.stdout
        if other.stdout.readline().strip() != b"0":
            raise SystemExit("the other process could not take the rest of the device")
        times = []
        for _ in range(6):
            began = time.perf_counter()
            checksum += step(LONGEST_SEQUENCE)
            times.append(time.perf_counter() - began)
    show("need", need / MIB)
    show("step", statistics.median(times) * 1000)
    print(f"\n@checksum {checksum!r}", flush=True)


CASES = (sleeping_server, sleeping_server_expandable, many_sleeps, spilled_training)
