"""A source running against a server, with its waits shortened."""

import asyncio
import subprocess
from contextlib import asynccontextmanager

from aiohttp import web

from gateway.sources.kubernetes.client import Client, ClusterChoice
from gateway.sources.kubernetes.source import ClusterSource, WatchOptions
from tests.lab.processes import LOOPBACK
from tests.sources.recording import RecordingSink

QUICK = {"probe_interval": 0.2, "discovery_interval": 0.2, "first_retry": 0.05, "longest_retry": 0.3}


@asynccontextmanager
async def running(kubeconfig, sink=None, **options):
    sink = sink or RecordingSink()
    async with Client(ClusterChoice("lab", kubeconfig, "lab")) as client:
        source = ClusterSource(client, sink, WatchOptions(**QUICK | options))
        task = asyncio.create_task(source.run())
        try:
            yield source, sink
            assert not task.done()
        finally:
            task.cancel()
            await asyncio.wait([task])


@asynccontextmanager
async def serving(handle, tls=None):
    runner = web.ServerRunner(web.Server(handle), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, LOOPBACK, 0, ssl_context=tls).start()
    try:
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def make_certificate(folder, name):
    """Write a self-signed certificate for a host name, and return its path and its key's."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-out", certificate, "-keyout", key]
    subprocess.run([*command, "-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"], check=True)
    return certificate, key


def app(name, namespace="argocd", project="default", api_version="argoproj.io/v1alpha1", **metadata):
    metadata = {"name": name, "namespace": namespace, **metadata}
    return {"apiVersion": api_version, "kind": "Application", "metadata": metadata, "spec": {"project": project}}
