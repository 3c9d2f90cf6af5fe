"""Two ranks of CUDA-aware Open MPI send from buffers that they free between messages."""

import ctypes
import sys

import cupy
from mpi4py import MPI

world = MPI.COMM_WORLD
is_cuda_aware = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", lambda: False)
if not is_cuda_aware():
    print("skip: this MPI is not CUDA-aware")
    sys.exit()

cupy.cuda.set_allocator(None)
other = 1 - world.rank
neighbours = []
for turn, count in enumerate([1 << 20, 1 << 20, 3 << 18, 1 << 21, 50_000, 70_000, 100] * 3):
    if turn % 4 == 0:
        neighbours.append(cupy.zeros(300_000))  # moves the next buffers along their slab
    sent = cupy.arange(count) + (2 * turn + world.rank)
    received = cupy.zeros_like(sent)
    cupy.cuda.Device().synchronize()
    world.Sendrecv(sent, other, recvbuf=received, source=other)
    assert (received == cupy.arange(count) + (2 * turn + other)).all(), (turn, count)
    if world.rank == 0:
        print(turn, int(received.sum()))
    del sent, received
assert not any(neighbour.any() for neighbour in neighbours)
