"""The true minimum: the least free memory with which a program passes while the rest of the card is held."""

import re
import subprocess
from collections.abc import Callable

STEP = 2
FARTHEST_STRIDE = 1024


def passes(minvram: str, command: list[str], cap: int, whole_job: str = "") -> bool:
    """`whole_job` is a pattern that the program prints only when it has done all its work on the GPU."""
    trial = [minvram, "run", "--method", "ballast", "--timeout", "2m", "--cap", f"{cap}MiB", "--"]
    done = subprocess.run(trial + command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        raise RuntimeError(done.stderr)
    return done.returncode == 0 and bool(re.search(whole_job, done.stdout + done.stderr))


def true_minimum(minvram: str, command: list[str], guess: int, whole_job: str = "") -> int | None:
    return lowest_pass(lambda cap: passes(minvram, command, cap, whole_job), guess)


def lowest_pass(passes_at: Callable[[int], bool], guess: int) -> int | None:
    """Stride away from the guess until the result changes, then bisect."""
    guess_passes = passes_at(guess)
    near, stride = guess, STEP
    while passes_at(far := max(STEP, near + (-stride if guess_passes else stride))) == guess_passes:
        near, stride = far, 2 * stride
        if stride > FARTHEST_STRIDE:
            return None
    low, high = sorted((near, far))
    while high - low > STEP:
        middle = (low + high) // (2 * STEP) * STEP
        low, high = (low, middle) if passes_at(middle) else (middle, high)
    return high
