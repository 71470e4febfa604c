"""A background job that dies is logged while the gateway runs, and fails the health check."""

import asyncio

import pytest

from gateway.runtime.tasks import BackgroundTasks
from tests.lab.processes import wait_for
from tests.running import serving


async def fail(*_):
    raise RuntimeError("a bug")


@pytest.mark.parametrize(
    "job", ["gateway.subscriptions.change_feed.ChangeFeed.run", "gateway.sources.git.store.GitStore._forget_idle"]
)
def test_a_job_that_dies_is_logged_and_fails_the_health_check(monkeypatch, caplog, job):
    monkeypatch.setattr(job, fail)
    with serving(demo=True) as client:
        wait_for("the failure", lambda: client.http.get("/healthz").status_code == 503, 10)
        assert "background job" in client.http.get("/healthz").text
        assert "a bug" in caplog.text


@pytest.mark.parametrize(
    "job", ["gateway.sources.kubernetes.source.ClusterSource.run", "gateway.ledger.recorder.Recorder.run"]
)
def test_so_is_a_watch_or_a_recorder(kubernetes, monkeypatch, caplog, job):
    monkeypatch.setattr(job, fail)
    with serving(kubeconfig=kubernetes.kubeconfig, wait=False) as client:
        wait_for("the failure", lambda: client.http.get("/healthz").status_code == 503, 60)
        assert "a bug" in caplog.text


async def test_a_job_that_ends_or_is_cancelled_and_shared_work_that_fails_are_no_deaths():
    async with BackgroundTasks() as tasks:
        endless = tasks.start("endless", asyncio.Event().wait())
        await tasks.start("short", asyncio.sleep(0))
        with pytest.raises(RuntimeError):
            await tasks.share(fail())
    assert endless.cancelled()
    assert tasks.dead_jobs == []
