"""cupy_arrays.py [async]: sixteen arrays of 256 MiB and a matrix product, from CuPy's pool or the driver's stream-ordered one."""
import sys

import cupy
import numpy

if sys.argv[1:] == ["async"]:
    cupy.cuda.set_allocator(cupy.cuda.malloc_async)
arrays = [cupy.arange(64 << 20, dtype=cupy.float32) for _ in range(16)]
last = arrays[-1]
last[:1024] = cupy.asarray(numpy.ones(1024, numpy.float32))
last[1024:2048].set(numpy.full(1024, 2, numpy.float32))
square = last[: 1 << 20].reshape(1024, 1024)
print("sums", sum(float(array[::4096].sum()) for array in arrays), float((square @ square).max()), last[:2048].get().sum())
