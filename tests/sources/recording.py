"""A sink that remembers what it was told."""

import asyncio
import time

from gateway.model.kinds import FeedState


class RecordingFeed:
    def __init__(self):
        self.records = {}
        self.states = [FeedState.LOADING]  # without repeats
        self.reason = None
        self.lists, self.puts, self.counts = [], [], []

    @property
    def state(self):
        return self.states[-1]

    @property
    def names(self):
        return sorted(name for _, name in self.records)

    def replace(self, records):
        self.records = dict(records)
        self.lists.append(self.names)

    def put(self, key, record):
        self.puts.append((key[1], record))
        if record is None:
            self.records.pop(key, None)
        else:
            self.records[key] = record

    def report(self, state, reason=None):
        self.reason = reason
        if state is not self.state:
            self.states.append(state)

    def progress(self, loaded):
        self.counts.append(loaded)


class RecordingSink:
    name = "lab"

    def __init__(self):
        self.feeds = {}

    def feed(self, kind, scope):
        assert (kind, scope) not in self.feeds
        return self.feeds.setdefault((kind, scope), RecordingFeed())

    @property
    def states(self):
        return {feed.state for feed in self.feeds.values()}


async def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.01)
