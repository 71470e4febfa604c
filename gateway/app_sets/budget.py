"""Limits the work that templates may do.

Work is counted in steps of about a microsecond, and not timed, so that the machine's load cannot change a result.
"""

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
MAX_STEPS_WITHOUT_WAITING = 5 * MAX_STEPS_ON_LOOP
MAX_FAILED_ROWS = 500


class StepBudget:
    """Counts the steps of one generator's jobs, which must run one at a time.

    A job, such as rendering one row, has some free steps. It takes any more from a reserve that all the jobs share.
    """

    def __init__(self) -> None:
        self.yield_if_due = LoopYielder().yield_if_due
        self._failed_rows = 0
        self._reserve = RESERVE_STEPS
        self._spent = self._allowed = 0
        self._may_move = False

    def raise_if_too_many_failures(self) -> None:
        """Raise once many rows have passed their limit, since even a row that fails takes time."""
        if self._failed_rows >= MAX_FAILED_ROWS:
            raise LimitExceeded(f"the templates loop or expand too much on {MAX_FAILED_ROWS} rows or more")

    def spend(self, steps: int) -> None:
        """Count the steps. Past the job's limit, move the job to a thread if it can be moved, and else raise."""
        self._spent += steps
        if self._spent <= self._allowed:
            return
        self.move_to_thread()
        if self._reserve < MAX_ROW_STEPS and self._spent <= MAX_ROW_STEPS:
            raise self.limit_error(
                "the templates loop or expand too much: the generator's rows have used up their steps"
            )
        raise self.limit_error(f"the template loops or expands past {self._allowed:,} steps")

    def limit_error(self, reason: str) -> LimitExceeded:
        """Count the row as failed, and return the error to raise."""
        self._failed_rows += 1
        return LimitExceeded(reason)

    def grant(self, steps: int) -> None:
        """Give the job more steps, in proportion to its input, unless the reserve is used up."""
        if self._reserve > 0:
            self._spent -= min(steps, MAX_GRANTED_STEPS)

    def move_to_thread(self) -> None:
        """Restart the job in a thread, if `run` began it on the event loop. Call this before long work."""
        if self._may_move:
            raise NeedsThread

    async def run(self, job: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Run the job on the event loop, and again in a thread if it proves long. It must not change its arguments."""
        await self.yield_if_due()
        try:
            return self._attempt(job, arguments, MAX_STEPS_ON_LOOP, may_move=self._reserve > 0)
        except NeedsThread:
            return await asyncio.to_thread(self._attempt, job, arguments, MAX_ROW_STEPS)

    async def run_long(self, job: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Run a job that is known to be long in a thread."""
        return await asyncio.to_thread(self._attempt, job, arguments, MAX_ROW_STEPS)

    def run_now(self, job: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Run the job at once for a caller that cannot await. It gets fewer steps, since it holds the event loop."""
        return self._attempt(job, arguments, MAX_STEPS_WITHOUT_WAITING)

    def _attempt(
        self, job: Callable[[*Arguments], T], arguments: tuple[*Arguments], max_steps: int, may_move: bool = False
    ) -> T:
        free = FREE_STEPS if self._reserve > 0 else FREE_STEPS_ONCE_DRAINED
        self._spent = 0
        self._allowed = min(max_steps, free + self._reserve)
        self._may_move = may_move
        try:
            return job(*arguments)
        except NeedsThread:
            self._spent = 0
            raise
        finally:
            from_reserve = max(0, min(self._spent, self._allowed) - free)
            self._reserve = max(0, self._reserve - from_reserve)
