"""Stops a long loop once its memory repeats.

A loop inside one call, such as a pipeline's denoising, is never stopped: what follows it often needs the most. So only
*turns* count: a backward pass, or a line of the user's own that runs again.
"""

from __future__ import annotations

import itertools
import time

from . import stacks, steps

LEAST_TURNS = 5
# A loop repeats if it has brought no new stack and no new peak for so many tensors, or else so many seconds.
REPEATING = (50_000, 15)
# A loop whose peak still rises gets this long.
RISING = (500_000, 90)


class Stretch:
    """The time, tensors and turns since something last happened."""

    def __init__(self) -> None:
        self.began, self.tensors, self.turns = time.monotonic(), 0, 0

    def is_longer_than(self, tensors: int, seconds: int) -> bool:
        return self.turns >= LEAST_TURNS and (self.tensors > tensors or time.monotonic() - self.began > seconds)


def is_a_new_call() -> bool:
    """Whether the user's line has called its package afresh since this was last asked."""
    called = list(
        itertools.takewhile(lambda it: not stacks.is_the_users(it.f_code.co_filename), stacks.python_frames())
    )
    if not called:
        return True
    # Keeping the frame would keep its tensors alive, so it is marked, with a switch that only a debugger reads.
    is_new, called[-1].f_trace_lines = called[-1].f_trace_lines, False
    return is_new


class Loops:
    def __init__(self) -> None:
        self.since_any_news, self.since_a_new_stack = Stretch(), Stretch()
        self.peak = 0
        self.users_lines: set[tuple[tuple[str, int], ...]] = set()
        # For each stack, whether it was the first under its lines of the user's.
        self.starts_a_turn: dict[int, bool] = {}

    def see_tensor(self, stack: int, held: int) -> None:
        """Takes in a new tensor, after which so many bytes are `held`."""
        if stack not in self.starts_a_turn:
            places = ((frame.f_code.co_filename, frame.f_lineno) for frame in stacks.python_frames())
            lines = tuple(place for place in places if stacks.is_the_users(place[0]))
            self.starts_a_turn[stack] = bool(lines) and lines not in self.users_lines
            self.users_lines.add(lines)
            self.since_any_news, self.since_a_new_stack = Stretch(), Stretch()
        if self.starts_a_turn[stack] and is_a_new_call():
            self.see_turn()
        # A list of losses grows by a few bytes in each turn, which is no news.
        if held > self.peak + self.peak // 1000 + (1 << 20):
            self.peak, self.since_any_news = held, Stretch()
        self.since_any_news.tensors += 1
        self.since_a_new_stack.tensors += 1

    def see_turn(self) -> None:
        self.since_any_news.turns += 1
        self.since_a_new_stack.turns += 1
        repeats = self.since_any_news.is_longer_than(*REPEATING)
        if repeats or self.since_a_new_stack.is_longer_than(*RISING):
            steps.note("stopped" if repeats else "stopped_rising", stacks.current())
            steps.stop_the_program(0)
