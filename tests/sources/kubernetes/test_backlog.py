"""A watch that is connected but behind."""

from gateway.sources.kubernetes.backlog import Backlog


def test_only_a_change_that_is_known_to_be_old_means_behind():
    backlog = Backlog(max_seconds=3)
    backlog.note_server_version(100, now=0)
    backlog.note_event(90, is_change=True, now=2)
    backlog.note_event(91, is_change=False, now=50)  # a bookmark's version may lag on an idle server
    backlog.note_event(101, is_change=True, now=60)  # the versions between were of other kinds
    assert not backlog.is_behind


def test_a_steady_lag_stays_behind_until_a_recent_version_is_reached():
    backlog, states = Backlog(max_seconds=3), []
    for now in range(30):  # the server's version is the time, and events take 5 s and later 1 s to arrive
        backlog.note_server_version(now, now=now)
        backlog.note_event(now - (5 if now < 20 else 1), is_change=True, now=now)
        states.append(backlog.is_behind)
    assert states == [False] * 4 + [True] * 16 + [False] * 10
