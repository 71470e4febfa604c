"""Subscribers that need more time than there is. Clocks are simulated, so nothing here depends on speed."""

import asyncio
import time
from collections import Counter
from contextlib import ExitStack
from itertools import groupby
from types import SimpleNamespace

import pytest

from gateway.graph.engine import Engine
from gateway.graph.execution.executor import Execution
from gateway.model.kinds import Kind
from gateway.subscriptions import subscriber, work_budget
from gateway.subscriptions.work_budget import WorkBudget
from tests.http.wire import gauge
from tests.subscriptions.objects import app
from tests.subscriptions.stage import brief, staged, subscription

pytestmark = pytest.mark.slow


@pytest.fixture
def clock(monkeypatch):
    """The budget's clock. It moves only when a test adds to `now`."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(work_budget, "perf_counter", lambda: clock.now)
    return clock


class Turns:
    """Counts the turns of the running event loop."""

    def __init__(self):
        self.count = 0
        self._tick()

    def _tick(self):
        self.count += 1
        self.next = asyncio.get_running_loop().call_soon(self._tick)


def test_subscribers_get_a_share_of_each_turn_and_merged_events_while_the_watch_goes_on(tmp_path, monkeypatch, clock):
    subscribers, changes = 30, 60
    rendered, run_event = Counter(), Execution.run_event

    def run_costly_event(self, event):
        clock.now += 0.002
        rendered[turns.count] += 1
        return run_event(self, event)

    async def watch():
        for number in range(changes):
            stage.feed(Kind.APPLICATION).put(*stage.records([app("a", health=f"H{number}")]).popitem())
            await asyncio.sleep(0)

    with staged(tmp_path, [app("a")]) as stage, ExitStack() as stack:
        documents = [subscription(f"health own{number}: name") for number in range(subscribers)]
        streams = [stack.enter_context(stage.client.subscribe(document)) for document in documents]
        for stream in streams:
            stream.snapshot()
        turns = stage.inside(Turns)
        stack.callback(stage.inside, lambda: turns.next.cancel())
        monkeypatch.setattr(Execution, "run_event", run_costly_event)
        asyncio.run_coroutine_threadsafe(watch(), stage.client.loop).result(60)
        heard = [stream.until(lambda event: event["app"]["health"] == f"H{changes - 1}") for stream in streams]
    assert max(rendered.values()) <= 6  # three events fill the budget, which can be renewed once within a turn
    assert 1 < min(map(len, heard)) <= max(map(len, heard)) < changes / 3


async def test_tasks_are_served_in_turn_and_a_cancelled_one_holds_nobody_up(clock):
    budget, order = WorkBudget(), []

    async def work(name):
        for _ in range(3):
            await budget.wait()
            clock.now += 1
            order.append(name)

    tasks = [asyncio.create_task(work(name)) for name in range(200)]
    await asyncio.sleep(0)
    for task in tasks[1:100]:
        task.cancel()
    await asyncio.wait(tasks, timeout=60)
    others = range(100, 200)
    assert order == [0, 0, *others, 0, *others, *others]  # the first task queued again before the others arrived


def test_subscribers_that_are_behind_still_share_replies(tmp_path, monkeypatch, clock):
    subscribers, names = 30, [f"app-{number}" for number in range(40)]
    sent, render = [], Engine._render

    def render_and_note(self, plan, shape, event, *rest):
        clock.now += 0.001  # more than the smallest share, within which several events go out together
        sent.append(event.app_id)
        return render(self, plan, shape, event, *rest)

    with staged(tmp_path, map(app, names)) as stage, ExitStack() as stack:
        streams = [stack.enter_context(stage.client.subscribe(subscription())) for _ in range(subscribers)]
        for stream in streams:
            stream.snapshot()
        monkeypatch.setattr(Engine, "_render", render_and_note)
        stage.relist([app(name, health="Degraded") for name in names])
        for stream in streams:
            stream.until(lambda event: brief(event) == f"MODIFIED {names[-1]}")
    # A reply is kept only briefly, so most subscribers must be sent the same event one after another.
    assert len(list(groupby(sent))) < len(sent) / 5


@pytest.mark.parametrize("fields", ["name", "findings { kind }"])
def test_a_subscriber_that_is_behind_is_told_so_until_it_has_caught_up(tmp_path, monkeypatch, fields):
    def lag_gauges():
        names = ("subscription_backlog", "subscriptions_behind", "subscription_lag_seconds")
        return [gauge(stage.client, name) for name in names]

    with (
        staged(tmp_path, [app("a"), app("b"), app("c")]) as stage,
        stage.client.subscribe(subscription(fields)) as stream,
    ):
        stream.snapshot()
        assert lag_gauges() == [0, 0, 0]
        has_time = asyncio.Event()
        monkeypatch.setattr(stage.changes.budget, "wait", lambda **_: has_time.wait())
        for name in "abc":
            stage.put(app(name, health="Degraded"))
        monkeypatch.setattr(subscriber, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 100))
        backlog, behind, seconds = lag_gauges()
        assert (backlog, behind, seconds >= 100) == (3, 1, True)
        assert stage.client.data('{ gitOpsApp(name: "c") { health stale } }') == {"health": "Degraded", "stale": False}

        stage.inside(has_time.set)
        replies = [stream.message()["payload"] for _ in "abc"]
        assert [brief(reply["data"]["gitOpsAppChanged"]) for reply in replies] == [f"MODIFIED {x}" for x in "abc"]
        assert all(reply["extensions"]["lagSeconds"] >= 100 for reply in replies[:2])
        assert "extensions" not in replies[2]
        assert lag_gauges() == [0, 0, 0]


def test_a_recheck_is_spread_over_turns_of_the_event_loop(tmp_path, clock, monkeypatch):
    check_access = subscriber.Subscriber._access_by_plane
    turn, checks = 0, []

    def slow_check(self, view):
        clock.now += work_budget.SECONDS_PER_TURN
        checks.append(turn)
        return check_access(self, view)

    async def recheck_and_count_turns():
        nonlocal turn
        stage.changes.sources_changed()
        for _ in range(100):
            await asyncio.sleep(0)
            turn += 1

    with staged(tmp_path, [app("a")]) as stage, ExitStack() as streams:
        for _ in range(8):
            streams.enter_context(stage.client.subscribe(subscription())).snapshot()
        monkeypatch.setattr(subscriber.Subscriber, "_access_by_plane", slow_check)
        asyncio.run_coroutine_threadsafe(recheck_and_count_turns(), stage.client.loop).result(60)
    assert len(checks) == 8
    assert max(Counter(checks).values()) <= 2
