"""Other people's programs, each driven in the way that its manual shows.

    python3 -m bench.gpu.programs NAME [--own-pool]

Prints the median time for a step, and a checksum of the result. Settings are each program's
defaults, except where its function sets one. Inputs are made up, from a fixed seed.
"""

from __future__ import annotations

import argparse
import functools
import os
import tempfile
import time
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

from bench.gpu.frameworks import print_median, serve


class Loop(NamedTuple):
    steps: int  # in a turn
    step: Callable[[], Any]  # returns its result once the GPU has finished
    on_host: Callable[[Any], Any] = lambda result: result  # makes a buffer of it, untimed


def noise(*shape: int) -> Any:
    import numpy

    return numpy.random.default_rng(shape).random(shape, "f4")


def astra_sirt() -> Loop:
    """The geometry and iterations of ASTRA's sample for reconstruction on a GPU."""
    import astra
    import numpy

    volume = astra.create_vol_geom(256, 256)
    beams = astra.create_proj_geom("parallel", 1.0, 384, numpy.linspace(0, numpy.pi, 180, False))
    projector = astra.create_projector("cuda", beams, volume)
    sinogram, _ = astra.create_sino(noise(256, 256), projector)

    def step() -> Any:
        image = astra.data2d.create("-vol", volume)
        inputs = {"ReconstructionDataId": image, "ProjectionDataId": sinogram}
        algorithm = astra.algorithm.create(astra.astra_dict("SIRT_CUDA") | inputs)
        astra.algorithm.run(algorithm, 150)
        result = astra.data2d.get(image)
        astra.algorithm.delete(algorithm)
        astra.data2d.delete(image)
        return result

    return Loop(1, step)


def xgboost_train() -> Loop:
    import xgboost

    features = noise(200_000, 50)
    labels = features[:, :5].sum(axis=1) > 2.5
    parameters = {"device": "cuda", "objective": "binary:logistic"}

    def step() -> Any:
        data = xgboost.DMatrix(features, label=labels)
        return xgboost.train(parameters, data).predict(data)

    return Loop(1, step)


def numba_host_arrays() -> Loop:
    """Given NumPy's arrays, a kernel call copies each to the device and back."""
    import numpy

    numpy.row_stack = numpy.vstack  # numba-cuda still imports this removed alias
    from numba import cuda

    def add(a: Any, b: Any, out: Any) -> None:
        i = cuda.grid(1)
        if i < out.size:
            out[i] = a[i] + b[i]

    kernel = cuda.jit(add)
    a, b = noise(2, 10_000_000)
    out = numpy.zeros_like(a)

    def step() -> Any:
        kernel.forall(out.size)(a, b, out)
        return out

    return Loop(3, step)


def cupy_affine() -> Loop:
    import cupy
    from cupyx.scipy import ndimage

    image = cupy.asarray(noise(1080, 1920))
    rotation = cupy.asarray([[0.96, -0.28, 290], [0.28, 0.96, -110], [0, 0, 1]], "f4")

    def step() -> Any:
        result = ndimage.affine_transform(image, rotation, order=1, texture_memory=True)
        cupy.cuda.get_current_stream().synchronize()
        return result

    return Loop(50, step, cupy.asnumpy)


def cupy_fft() -> Loop:
    import cupy

    image = noise(4096, 4096)
    return Loop(2, lambda: cupy.asnumpy(cupy.abs(cupy.fft.fft2(cupy.asarray(image)))))


def cupy_managed_kmeans(own_pool: bool = False) -> Loop:
    """CuPy's manual gives both settings for managed memory: with a pool, and without."""
    import cupy

    managed = cupy.cuda.malloc_managed
    cupy.cuda.set_allocator(cupy.cuda.MemoryPool(managed).malloc if own_pool else managed)
    points = cupy.asarray(noise(1_000_000, 2))
    clusters = cupy.arange(2)

    def step() -> Any:
        centres = points[: len(clusters)]
        for _ in range(5):
            nearest = cupy.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
            members = nearest == clusters[:, None]
            sums = cupy.where(members[:, :, None], points, 0).sum(axis=1)
            centres = sums / members.sum(axis=1, dtype="f4")[:, None]
        return centres.get()

    return Loop(1, step)


def jax_platform() -> Loop:
    """The network and batch of JAX's tutorial on training a simple neural network."""
    os.environ["XLA_PYTHON_CLIENT_ALLOCATOR"] = "platform"
    # Autotuning picks kernels by their times, so that two bare runs round differently.
    os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"
    import jax
    import numpy

    widths = (784, 512, 512, 10)
    start = [((noise(m, n) - 0.5) / 50, noise(n) / 50) for m, n in zip(widths, widths[1:])]
    layers = jax.device_put(start)
    images = noise(128, widths[0])
    labels = numpy.eye(10, dtype="f4")[numpy.arange(128) % 10]

    def loss(layers: Any, x: Any, labels: Any) -> Any:
        for weights, bias in layers[:-1]:
            x = jax.nn.relu(x @ weights + bias)
        weights, bias = layers[-1]
        return -(jax.nn.log_softmax(x @ weights + bias) * labels).mean()

    def descend(layers: Any, x: Any, labels: Any) -> Any:
        return jax.tree.map(lambda a, b: a - 0.01 * b, layers, jax.grad(loss)(layers, x, labels))

    update = jax.jit(descend)

    def step() -> Any:
        nonlocal layers
        for _ in range(20):
            layers = update(layers, images, labels)
        return jax.block_until_ready(layers)

    return Loop(2, step, lambda layers: numpy.asarray(layers[0][0]))


def safetensors_load() -> Loop:
    """The file has the matrices of GPT-2's smallest model, in half precision: 236 MiB."""
    import safetensors.torch
    import torch

    shapes = [(50257, 768), *[(768, 2304), (768, 768), (768, 3072), (3072, 768)] * 12]
    torch.manual_seed(0)
    sides = ((torch.rand(m, 1).half(), torch.rand(n).half()) for m, n in shapes)
    tensors = {f"{i}": column * row for i, (column, row) in enumerate(sides)}
    folder = tempfile.TemporaryDirectory()  # it lasts as long as step() does
    safetensors.torch.save_file(tensors, f"{folder.name}/model")

    def step() -> Any:
        model = safetensors.torch.load_file(f"{folder.name}/model", device="cuda")
        torch.cuda.synchronize()
        return model

    def on_host(model: Any) -> Any:
        sums = [model[name].view(torch.int16).sum(dim=1) for name in sorted(model)]
        return torch.cat(sums).cpu().numpy()

    return Loop(1, step, on_host)


def torchvision_classify() -> Loop:
    import torch
    import torchvision

    torch.manual_seed(0)
    model = torchvision.models.resnet50().eval().to("cuda")
    batch = torch.from_numpy(noise(64, 3, 224, 224))

    def step() -> Any:
        with torch.no_grad():
            return model(batch.to("cuda")).cpu().numpy()

    return Loop(4, step)


def transformers_generate() -> Loop:
    import torch
    import transformers

    torch.manual_seed(0)
    with torch.device("cuda"):
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).eval()
    prompt = torch.arange(100, 132, device="cuda")[None]
    mask = torch.ones_like(prompt)

    def step() -> Any:
        return model.generate(prompt, attention_mask=mask, max_new_tokens=20).cpu().numpy()

    return Loop(1, step)


LOOPS: tuple[Callable[[], Loop], ...] = (
    astra_sirt,
    xgboost_train,
    numba_host_arrays,
    cupy_affine,
    cupy_fft,
    cupy_managed_kmeans,
    jax_platform,
    safetensors_load,
    torchvision_classify,
    transformers_generate,
)


def take_turn(loop: Loop) -> tuple[float, str]:
    began = time.perf_counter()
    for _ in range(loop.steps):
        result = loop.step()
    microseconds = (time.perf_counter() - began) * 1e6 / loop.steps
    return microseconds, f"{zlib.crc32(loop.on_host(result).tobytes()):08x}"


def main() -> None:
    starts = {start.__name__: start for start in LOOPS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=starts)
    parser.add_argument("--own-pool", action="store_true", help="use CuPy's managed pool")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    start = starts[options.name]
    if options.own_pool and start is not cupy_managed_kmeans:
        parser.error("--own-pool is only for cupy_managed_kmeans")
    loop = cupy_managed_kmeans(own_pool=True) if options.own_pool else start()
    loop.step()  # seconds of loading and compiling, which all the ways can do at once
    run = serve if options.serve else print_median
    run(options.name, functools.partial(take_turn, loop))


if __name__ == "__main__":
    main()
