"""The cases that need PyTorch. ../cases.py has their targets, and reads their lines.

python3 -m bench.gpu.torch_cases NAME
"""

from __future__ import annotations

import argparse
import contextlib
import time
from typing import Any

from bench.gpu.frameworks import Pool, transformer
from bench.gpu.torch_sleep import CASES, find_cupool

MIB = 1 << 20
PAST_DECAY_SECONDS = 2.5
TRIM_HOLES = 0x2  # CUPOOL_TRIM_HOLES
STEPS, STEPS_A_COMPACTION = 18, 3


def torch_capacity() -> None:
    """With PyTorch's own allocator, which hands memory back only in empty_cache()."""
    import torch

    def tensor(mebibytes: int) -> Any:
        return torch.empty(mebibytes * MIB, dtype=torch.uint8, device="cuda")

    before = torch.cuda.mem_get_info()[0]
    tensor(3584)
    torch.cuda.empty_cache()
    tensors = [tensor(64)]
    if find_cupool():
        time.sleep(PAST_DECAY_SECONDS)
    print(f"\n@figure used {(before - torch.cuda.mem_get_info()[0]) / MIB}", flush=True)
    tensors.clear()
    torch.cuda.empty_cache()
    with contextlib.suppress(torch.cuda.OutOfMemoryError):
        while True:
            tensors.append(tensor(12))
    print(f"\n@figure fits {len(tensors) * 12}", flush=True)


def torch_compacted() -> None:
    step, cupool = transformer(Pool.NONE), find_cupool()
    checksum = 0.0
    for number in range(1, STEPS + 1):
        checksum += step(number)
        due = number % STEPS_A_COMPACTION == 0
        if cupool and due and (status := cupool.cupool_trim(TRIM_HOLES, None)):
            raise SystemExit(f"cupool_trim gave status {status} after step {number}")
    print(f"\n@checksum {checksum + step(0)!r}", flush=True)


BY_NAME = {case.__name__: case for case in (torch_capacity, torch_compacted, *CASES)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=BY_NAME)
    BY_NAME[parser.parse_args().name]()


if __name__ == "__main__":
    main()
