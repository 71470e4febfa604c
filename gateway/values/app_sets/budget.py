"""How much work templates may do. It is counted in steps of about a microsecond, so load cannot change a verdict."""

import asyncio
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from gateway.errors import LimitExceeded
from gateway.runtime.threads import NeedsThread
from gateway.runtime.yielding import LoopYielder

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

FREE_STEPS = 1_000  # for each row; several times what a long real template takes
FREE_STEPS_ONCE_DRAINED = 100
RESERVE_STEPS = 400_000  # shared by the rows that need more
MAX_ROW_STEPS = 250_000
MAX_STEPS_ON_LOOP = 10_000
MAX_GRANTED_STEPS = 20_000
MAX_REFUSALS = 500


class StepBudget:
    """One generator's allowance. Its jobs run one at a time."""

    def __init__(self) -> None:
        self.yield_if_due = LoopYielder().yield_if_due
        self._refusals = 0
        self._reserve = RESERVE_STEPS
        self._spent = self._allowed = 0
        self._may_move = False

    def raise_if_too_many_failures(self) -> None:
        """Even being refused takes time, so the rows that are left are given up together."""
        if self._refusals >= MAX_REFUSALS:
            raise LimitExceeded(f"the templates loop or expand too much on {MAX_REFUSALS} rows or more")

    def spend(self, steps: int) -> None:
        self._spent += steps
        if self._spent <= self._allowed:
            return
        self.move_to_thread()
        if self._reserve < MAX_ROW_STEPS and self._spent <= MAX_ROW_STEPS:
            raise self.refusal("the templates loop or expand too much: the generator's rows have used up their steps")
        raise self.refusal(f"the template loops or expands past {self._allowed:,} steps")

    def refusal(self, reason: str) -> LimitExceeded:
        self._refusals += 1
        return LimitExceeded(reason)

    def grant(self, steps: int) -> None:
        """Let this job do work in proportion to its input, unless the reserve has been abused."""
        if self._reserve > 0:
            self._spent -= min(steps, MAX_GRANTED_STEPS)

    def move_to_thread(self) -> None:
        """Call before long work. A job that `run` began on the event loop starts again in a thread."""
        if self._may_move:
            raise NeedsThread

    async def run(self, job: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """`job` may be started twice, so it must leave its arguments as they were."""
        await self.yield_if_due()
        try:
            return self._attempt(job, arguments, MAX_STEPS_ON_LOOP, may_move=self._reserve > 0)
        except NeedsThread:
            return await asyncio.to_thread(self._attempt, job, arguments, MAX_ROW_STEPS)

    async def run_long(self, job: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        return await asyncio.to_thread(self._attempt, job, arguments, MAX_ROW_STEPS)

    def run_now(self, job: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """For a caller that cannot wait, and so gets fewer steps."""
        return self._attempt(job, arguments, 5 * MAX_STEPS_ON_LOOP)

    def _attempt(
        self, job: Callable[[*Arguments], T], arguments: tuple[*Arguments], most: int, may_move: bool = False
    ) -> T:
        free = FREE_STEPS if self._reserve > 0 else FREE_STEPS_ONCE_DRAINED
        self._spent, self._allowed, self._may_move = 0, min(most, free + self._reserve), may_move
        try:
            return job(*arguments)
        except NeedsThread:
            self._spent = 0
            raise
        finally:
            self._reserve = max(0, self._reserve - max(0, min(self._spent, self._allowed) - free))
