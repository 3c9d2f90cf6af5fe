"""cuSPARSE on device arrays that were allocated straight after CuPy's pinned staging buffers."""

import cupy
import cupyx.scipy.sparse
import numpy
import scipy.sparse

ROWS = 200_000

cupy.cuda.set_allocator(None)
host = scipy.sparse.diags([-1.0, 2.5, -1.0], [-1, 0, 1], shape=(ROWS, ROWS), format="csr")
matrix, vector = cupyx.scipy.sparse.csr_matrix(host), cupy.asarray(numpy.ones(ROWS))
for _ in range(200):
    product = matrix @ vector
assert numpy.array_equal(product.get(), host @ numpy.ones(ROWS))
print(product.sum())
