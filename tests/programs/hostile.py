"""Takes memory at the times when reading a stack could crash or hang."""

import atexit
import os
import threading
import time

import gpu


def churn(depth):
    """Each call has a stack that has not been seen, and a deep one takes long to read."""
    if depth:
        return churn(depth - 1)
    gpu.use_context()
    while True:
        eval(compile("gpu.free(gpu.allocate(0.01))", f"<{time.perf_counter()}>", "eval"))


class AtShutdown:
    def __del__(self, allocate=gpu.allocate):
        allocate(4)


atexit.register(gpu.allocate, 2)
for depth in (0, 300, 900):
    threading.Thread(target=churn, args=(depth,), daemon=True).start()
gpu.use_context()
gpu.allocate(100)
late = AtShutdown()
for _ in range(20):
    if not os.fork():
        gpu.ctypes.CDLL("libutil.so.1")
        os._exit(0)
    assert os.wait()[1] == 0
atexit.register(gpu.allocate, 2)
