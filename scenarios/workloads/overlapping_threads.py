"""Four threads each hold 512 MiB for a moment, at random times. With `worst`, all hold it at once."""
import os
import random
import sys
import threading
import time

import torch

weights = torch.ones(512 << 20, dtype=torch.uint8, device="cuda")
weights.add_(1)


def serve() -> None:
    for _ in range(3):
        time.sleep(0 if "worst" in sys.argv else random.uniform(0, 0.3))
        scratch = weights + 1
        time.sleep(0.05)
        del scratch


threads = [threading.Thread(target=serve) for _ in range(4)]
threading.excepthook = lambda failure: os._exit(1)
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
torch.cuda.synchronize()
print("WHOLE")
