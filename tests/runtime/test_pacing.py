"""Background work rests only while somebody calls. The clocks are the test's own."""

import asyncio
from types import SimpleNamespace

import pytest

from gateway.runtime import pacing
from gateway.runtime.pacing import Pacer


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0, worked=0.0)

    async def sleep(seconds):
        clock.now += seconds
        await asyncio.sleep(0)

    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: clock.now, process_time=lambda: clock.worked))
    monkeypatch.setattr(pacing, "asyncio", SimpleNamespace(sleep=sleep))
    return clock


async def rest_before_batch(pacer, clock, *, works=1.0, waits=0.0):
    asked_at = clock.now
    async with pacer.turn():
        rested = clock.now - asked_at
        clock.now += works + waits
        clock.worked += works
    return rested


async def test_work_does_not_rest_while_nobody_calls_and_owes_nothing_afterwards(clock):
    pacer = Pacer()
    assert [await rest_before_batch(pacer, clock) for _ in range(3)] == [0, 0, 0]
    with pacer.serving():
        assert await rest_before_batch(pacer, clock) == 0


async def test_all_jobs_together_take_a_third_of_the_time_while_somebody_calls(clock):
    pacer = Pacer()

    async def job():
        for _ in range(50):
            await rest_before_batch(pacer, clock, works=0.5)

    with pacer.serving():
        await asyncio.gather(job(), job(), job())
    assert clock.worked / (clock.now - 100) == pytest.approx(1 / 3, abs=0.02)


async def test_a_rest_ends_soon_after_the_last_call(clock):
    pacer = Pacer()
    with pacer.serving():
        await rest_before_batch(pacer, clock, works=4)
    assert await rest_before_batch(pacer, clock) == pytest.approx(0.5, abs=0.06)


async def test_waiting_for_a_remote_earns_no_rest_and_no_rest_is_long(clock):
    pacer = Pacer()
    with pacer.serving():
        await rest_before_batch(pacer, clock, works=0, waits=30)
        assert await rest_before_batch(pacer, clock, works=60) == 0
        assert await rest_before_batch(pacer, clock) == pytest.approx(10, abs=0.06)


async def test_work_that_must_end_soon_stops_resting(clock):
    pacer = Pacer()
    with pacer.serving():
        await rest_before_batch(pacer, clock, works=4)
        paced_until = clock.now + 1
        async with pacer.turn(paced_until):
            assert clock.now == pytest.approx(paced_until, abs=0.06)


async def test_a_caller_gets_in_between_batches_that_never_wait():
    pacer, called = Pacer(), asyncio.Event()
    asyncio.get_running_loop().call_soon(called.set)
    async with pacer.turn():
        assert called.is_set()
