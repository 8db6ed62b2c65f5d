"""The driver through ctypes, for the Python programs here. Tests install it as a package."""

import ctypes

cuda = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()


def use_context():
    assert not cuda.cuInit(0)
    assert not cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    assert not cuda.cuCtxSetCurrent(context)


def allocate(mib):
    block = ctypes.c_void_p()
    assert not cuda.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(int(mib * 2**20)))
    return block


def free(block):
    assert not cuda.cuMemFree_v2(block)


def tensors(*steps):
    """Takes steps of tensors.c."""
    words = (ctypes.c_char_p * (len(steps) + 1))(*(step.encode() for step in steps))
    assert not ctypes.CDLL("lib/plugin.so").run(words)
