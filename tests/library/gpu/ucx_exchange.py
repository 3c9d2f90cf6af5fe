"""Two processes pass device buffers through UCX, and allocate each anew.

ucx_exchange.py LIBUCP prints nothing if every message arrives whole. With a size in MiB after that,
all buffers have this size, and it prints the microseconds that a message takes.
"""

import ctypes
import os
import random
import signal
import socket
import sys
import time
from ctypes import byref, c_size_t, c_uint64, c_void_p

MIB = 1 << 20
MESSAGES, BUFFERS, TIME_OUT_S = 80, 4, 60
IN_PROGRESS, LAST_ERROR = 1, -100


def ok(status):
    assert status == 0, f"status {status}"


def parameters(*words):
    """One of UCX's structs. Each begins with a mask of the members that are set."""
    return (c_uint64 * 64)(*words)


class Endpoint:
    def __init__(self, libucp, peer):
        ucp = self.ucp = ctypes.CDLL(libucp, ctypes.RTLD_GLOBAL)
        ucp.ucp_tag_send_nbx.restype = ucp.ucp_tag_recv_nbx.restype = ctypes.c_ssize_t
        for call in ("init_version", "worker_create", "worker_get_address", "ep_create"):
            getattr(ucp, f"ucp_{call}").restype = ctypes.c_int8
        ucp.ucp_request_check_status.restype = ctypes.c_int8
        address, length = c_void_p(), c_size_t()
        self.context, self.worker, self.handle = c_void_p(), c_void_p(), c_void_p()
        with_tags = parameters(1, 1)
        ok(ucp.ucp_init_version(1, 15, with_tags, None, byref(self.context)))
        ok(ucp.ucp_worker_create(self.context, parameters(), byref(self.worker)))
        ok(ucp.ucp_worker_get_address(self.worker, byref(address), byref(length)))
        peer.send(ctypes.string_at(address, length.value))
        theirs = ctypes.create_string_buffer(peer.recv(1 << 16))
        to_them = parameters(1, ctypes.addressof(theirs))
        ok(ucp.ucp_ep_create(self.worker, to_them, byref(self.handle)))

    def complete(self, request):
        if LAST_ERROR <= request <= 0:
            return ok(request)
        while (status := self.ucp.ucp_request_check_status(c_void_p(request))) == IN_PROGRESS:
            self.ucp.ucp_worker_progress(self.worker)
        self.ucp.ucp_request_free(c_void_p(request))
        return ok(status)

    def send(self, block, size, tag):
        self.complete(self.ucp.ucp_tag_send_nbx(self.handle, block, size, tag, parameters()))

    def receive(self, block, size, tag):
        exactly = c_uint64(-1)
        request = self.ucp.ucp_tag_recv_nbx(self.worker, block, size, tag, exactly, parameters())
        self.complete(request)

    def serve_until_both_are_done(self, peer):
        peer.send(b"done")
        peer.setblocking(False)
        while True:
            self.ucp.ucp_worker_progress(self.worker)
            try:
                return peer.recv(4)
            except BlockingIOError:
                pass

    def close(self):
        """Left to its exit handlers, UCX 1.22 complains that the driver has shut down."""
        self.ucp.ucp_worker_destroy(self.worker)
        self.ucp.ucp_cleanup(self.context)


def exchange(is_sender, peer, libucp, fixed_size):
    """Returns the time of a message, once every buffer has been used."""
    signal.alarm(TIME_OUT_S)
    cuda, context = ctypes.CDLL("libcuda.so.1"), c_void_p()
    ok(cuda.cuInit(0))
    ok(cuda.cuDevicePrimaryCtxRetain(byref(context), 0))
    ok(cuda.cuCtxSetCurrent(context))
    endpoint = Endpoint(libucp, peer)
    blocks, dice = [c_uint64() for _ in range(BUFFERS)], random.Random(1)
    copy, times = ctypes.create_string_buffer(max(14 * MIB, fixed_size)), []
    for number in range(1, MESSAGES + 1):
        block, tag = dice.choice(blocks), c_uint64(number)
        size = c_size_t(fixed_size or dice.randrange(2 * MIB, 14 * MIB))
        began = time.perf_counter()
        ok(cuda.cuMemFree_v2(block))
        ok(cuda.cuMemAlloc_v2(byref(block), size))
        ok(cuda.cuMemsetD8_v2(block, number if is_sender else 0, size))
        ok(cuda.cuCtxSynchronize())
        (endpoint.send if is_sender else endpoint.receive)(block, size, tag)
        times.append(time.perf_counter() - began)
        if not is_sender:
            ok(cuda.cuMemcpyDtoH_v2(copy, block, size))
            right = ctypes.string_at(copy, size.value).count(number)
            assert right == size.value, f"message {number} has {size.value - right} wrong bytes"
    endpoint.serve_until_both_are_done(peer)
    endpoint.close()
    later = times[MESSAGES // 2 :]
    return sum(later) / len(later)


def main(libucp, mebibytes="0"):
    ends = socket.socketpair(type=socket.SOCK_SEQPACKET)
    child = os.fork()
    seconds = exchange(bool(child), ends[bool(child)], libucp, int(mebibytes) * MIB)
    if child:
        ok(os.wait()[1])
    elif int(mebibytes):
        print(round(seconds * 1e6))


main(*sys.argv[1:])
