"""Takes 1 GiB briefly from a plugin that is loaded with RTLD_DEEPBIND, the way Julia loads libraries. Needs cc."""
import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

PLUGIN = """
#include <stddef.h>
typedef unsigned long long Block;
int cuInit(unsigned), cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *);
int cuMemAlloc_v2(Block *, size_t), cuMemFree_v2(Block);

int work(size_t bytes) {
    void *context;
    Block block;
    return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)
        || cuMemAlloc_v2(&block, bytes) || cuMemFree_v2(block);
}
"""

# The plugin must depend on the driver, or its calls would go to a preloaded library anyway.
# The linker may not search where the loader does, so it is given the loader's own find.
ctypes.CDLL("libcuda.so.1")
driver = next(word for word in Path("/proc/self/maps").read_text().split() if "/libcuda.so" in word)
with tempfile.TemporaryDirectory() as folder:
    source, library = Path(folder, "plugin.c"), Path(folder, "plugin.so")
    source.write_text(PLUGIN)
    subprocess.run(["cc", "-shared", "-fPIC", "-o", str(library), str(source), driver], check=True)
    plugin = ctypes.CDLL(str(library), os.RTLD_DEEPBIND)
raise SystemExit(plugin.work(ctypes.c_size_t(1 << 30)))
