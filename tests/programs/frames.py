"""Takes memory from each kind of frame. A comment says how many MiB its line keeps, and in which function."""

import asyncio
import multiprocessing
import sys
import threading

import gpu


def in_a_thread():
    gpu.use_context()
    gpu.allocate(20)  # 20 in_a_thread


def generator():
    yield gpu.allocate(30)  # 30 generator
    yield gpu.allocate(40)  # 40 generator


async def coroutine():
    await asyncio.sleep(0)
    gpu.allocate(50)  # 50 coroutine


def recurse(depth):
    if depth:
        return recurse(depth - 1)
    return gpu.allocate(60)  # 60 recurse


class Größe:
    def __init__(self, mib):
        self.block = gpu.allocate(mib)  # 70 __init__

    def 大きさ(self):
        gpu.allocate(80)  # 80 大きさ


def warmed_up():
    """The interpreter rewrites code that has run often."""
    for round in range(3000):
        if round == 2999:
            gpu.allocate(90)  # 90 warmed_up
        elif round % 30 == 0:
            gpu.free(Größe(2).block)


def worker(has_allocated, may_end):
    gpu.use_context()
    gpu.allocate(100)  # 100 worker
    has_allocated.set()
    may_end.wait()


forking = multiprocessing.get_context("fork")
events = forking.Event(), forking.Event()
child = forking.Process(target=worker, args=events)
child.start()
events[0].wait()

gpu.use_context()
gpu.allocate(10)  # 10 <module>
thread = threading.Thread(target=in_a_thread)
thread.start()
thread.join()
list(generator())
asyncio.run(coroutine())
sys.setrecursionlimit(10_000)
recurse(5000)
warmed_up()
Größe(70).大きさ()
events[1].set()
child.join()
