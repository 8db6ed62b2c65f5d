"""Runs an unchanged PyTorch program with no GPU, and writes down the tensors that it would have on one.

A tensor "on the GPU" is a CPU tensor whose storage has a mark. Large results are not computed: they get the right shape,
and pages that are never touched. So they read as zeros, and are called *made up*.

| file | job |
| --- | --- |
| `start.py`, `imports.py`, `settings.py` | set all this up, as each package is imported |
| `steps.py`, `stacks.py` | write the steps that `src/recording/steps.rs` reads, with who asked for each |
| `memory.py`, `storages.py` | keep the books of the GPU's blocks; mark storages, and make those that take no memory |
| `operations.py`, `kinds.py`, `calls.py` | see each operation, and decide where its result lies and whether to compute it |
| `shapes.py`, `values.py` | give a result that is not computed its shape and its values |
| `host_data.py` | bounds what is really computed of the host's own data |
| `tensors.py`, `device.py`, `streams.py` | answer for the GPU: a tensor's methods, `torch.cuda`, and streams and graphs |
| `choices.py`, `attention.py`, `recurrent.py`, `autocast.py` | take the way that CUDA does, where the CPU takes another |
| `scratch.py`, `overheads.py` | add what operations and CUDA's libraries take for themselves |
| `accumulation.py`, `quantised.py` | count a sum in place, and a quantised model's weights |
| `limits.py`, `lower_bounds.py`, `loops.py` | say when there is no estimate, or only a lower bound |
| `overlay.py`, `checkpoints.py` | keep the program's writes away from the user's files |
"""
