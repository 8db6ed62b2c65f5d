"""Three spawned workers, each with its own context and 256 MiB, alive at the same moment."""
import multiprocessing
import sys
from multiprocessing.synchronize import Barrier


def work(barrier: Barrier) -> None:
    import cupy

    block = cupy.empty(256 << 20, cupy.uint8)
    barrier.wait(timeout=6)
    del block


if __name__ == "__main__":
    spawn = multiprocessing.get_context("spawn")
    barrier = spawn.Barrier(3)
    workers = [spawn.Process(target=work, args=(barrier,)) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))
