"""Four CuPy arrays of random length, up to the given MiB: a need that varies, behind a pool that has no replay."""
import random
import sys

import cupy

batch = int(sys.argv[1])
weights = cupy.ones(100 << 18, dtype=cupy.float32)
total = 0.0
for _ in range(4):
    n = int(batch * random.uniform(0.2, 1.0) * (1 << 18)) + 1
    x = cupy.ones(n, dtype=cupy.float32)
    y = x * 2
    total += float(y[:1].sum())
    del x, y
print("WHOLE", total)
