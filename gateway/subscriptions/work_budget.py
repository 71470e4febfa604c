"""Limits the time that all subscribers together take in one turn of the event loop.

Without a limit, one change wakes every subscriber in the same turn, and the watches and queries wait for them all.
Subscribers do not use LoopYielder, because every other long job would then queue behind each of them.
"""

import asyncio
import heapq
from itertools import count
from time import perf_counter
from typing import NamedTuple

SECONDS_PER_TURN = 0.005
_MIN_SHARE_SECONDS = 0.0005  # about ten events, which then share one wake-up and one write
# Waking a task takes time even if it has to wait again, so a turn wakes only a few more than the last had time for.
_SPARE_WAKE_UPS, _MAX_WAKE_UPS_PER_TURN = 4, 64


class _Waiter(NamedTuple):
    position: int
    wake_up: asyncio.Future[None]


class WorkBudget:
    """Await `wait` before each short step of work. Tasks that have to wait are served in the order of their arrival."""

    def __init__(self) -> None:
        self._deadline: float | None = None  # None until this turn's first step
        self._current_task: object = None  # the task that took this turn's latest step
        self._current_task_since = 0.0
        self._queue: list[_Waiter] = []  # a heap
        self._positions = count()
        self._waiting = 0  # the tasks in the queue, and those that were woken and have not run yet
        self._served = 0  # the tasks that took steps in this turn
        self._turn_end_scheduled = False

    async def wait(self, *, equal_share: bool = False) -> None:
        """Return when there is time for a step. A task may take further steps until this turn's time is used up.

        With `equal_share`, it stops once it has had as much of the turn as each waiting task could have.
        """
        task = asyncio.current_task()
        may_continue = task is self._current_task and not (equal_share and self._has_had_its_share())
        if may_continue and self._has_time():
            return
        if self._waiting or not self._has_time():
            await self._wait_in_queue()
        self._served += 1
        self._current_task = task
        self._current_task_since = perf_counter()

    def _has_had_its_share(self) -> bool:
        share = max(SECONDS_PER_TURN / (self._waiting + 1), _MIN_SHARE_SECONDS)
        return perf_counter() - self._current_task_since > share

    async def _wait_in_queue(self) -> None:
        position = next(self._positions)
        self._waiting += 1
        try:
            while True:
                wake_up = asyncio.get_running_loop().create_future()
                heapq.heappush(self._queue, _Waiter(position, wake_up))
                self._schedule_turn_end()
                await wake_up
                if self._has_time():
                    return
        finally:
            self._waiting -= 1

    def _has_time(self) -> bool:
        """Tell whether this turn has time left. The first call in a turn starts the clock, and always succeeds."""
        if self._deadline is None:
            self._deadline = perf_counter() + SECONDS_PER_TURN
            self._schedule_turn_end()
            return True
        return perf_counter() < self._deadline

    def _schedule_turn_end(self) -> None:
        if not self._turn_end_scheduled:
            self._turn_end_scheduled = True
            asyncio.get_running_loop().call_soon(self._end_turn)

    def _end_turn(self) -> None:
        had_time_left = self._deadline is None or perf_counter() < self._deadline
        wake_ups = _MAX_WAKE_UPS_PER_TURN if had_time_left else self._served + _SPARE_WAKE_UPS
        self._turn_end_scheduled = False
        self._deadline = None
        self._current_task = None
        self._served = 0
        for _ in range(min(len(self._queue), wake_ups, _MAX_WAKE_UPS_PER_TURN)):
            waiter = heapq.heappop(self._queue)
            if not waiter.wake_up.cancelled():
                waiter.wake_up.set_result(None)
        if self._waiting:
            self._schedule_turn_end()
