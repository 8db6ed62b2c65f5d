"""Two spawned CuPy workers, each with its own context and 3 GiB, alive at the same moment."""
import multiprocessing
import sys
from multiprocessing.synchronize import Barrier


def work(barrier: Barrier, number: int) -> None:
    import cupy

    blocks = [cupy.full(64 << 20, number + at, cupy.float32) for at in range(12)]
    barrier.wait(timeout=20)
    total = sum(float(block[::4096].sum()) for block in blocks)
    barrier.wait(timeout=20)
    if number == 2:
        print("total", total)


if __name__ == "__main__":
    spawn = multiprocessing.get_context("spawn")
    barrier = spawn.Barrier(2)
    workers = [spawn.Process(target=work, args=(barrier, number)) for number in (1, 2)]
    for worker in workers:
        worker.start()
    # One that has died would leave the other waiting.
    while all(worker.exitcode is None for worker in workers):
        workers[0].join(0.05)
    if any(worker.exitcode for worker in workers):
        barrier.abort()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))
