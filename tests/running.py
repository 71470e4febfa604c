"""A gateway to test over real sockets: in a thread of this process, or as the real command."""

import asyncio
import json
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import closing, contextmanager
from unittest import mock

import httpx
from click.testing import CliRunner
from websockets.sync.client import connect

from gateway.cli import main as cli
from gateway.cli import startup
from gateway.http.sockets import listen
from gateway.settings import load_settings
from gateway.startup.planes import open_planes
from gateway.startup.server import open_server
from tests.lab.processes import wait_for

COMMAND = (sys.executable, "-m", "gateway")


class Subscription:
    def __init__(self, socket):
        self.socket = socket

    def message(self, seconds=60):
        return json.loads(self.socket.recv(seconds))

    def event(self, seconds=60):
        """The next event's value, which must have come without errors."""
        message = self.message(seconds)
        assert message["type"] == "next", message
        assert "errors" not in message["payload"], message
        return message["payload"]["data"]["gitOpsAppChanged"]

    def until(self, wanted, most=10_000):
        """The events up to and including the first that is `wanted`."""
        events = [self.event()]
        while not wanted(events[-1]):
            assert len(events) < most
            events.append(self.event())
        return events

    def snapshot(self):
        return self.until(lambda event: event["type"] == "SNAPSHOT_END")[:-1]


class Client:
    def __init__(self, url):
        self.url = url
        self.socket_url = f"{url.replace('http', 'ws', 1)}/graphql"
        self.http = httpx.Client(base_url=url, timeout=120, trust_env=False)

    def is_ready(self):
        return self.http.get("/readyz").status_code == 200

    def post(self, document, token=None, **variables):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return self.http.post("/graphql", json={"query": document, "variables": variables}, headers=headers)

    def reply(self, document, token=None, **variables):
        return self.post(document, token, **variables).json()

    def data(self, document, token=None, **variables):
        """The value of the document's one root field, which must have come without errors."""
        reply = self.reply(document, token, **variables)
        assert "errors" not in reply, reply["errors"]
        (value,) = reply["data"].values()
        return value

    def error(self, document, token=None, **variables):
        """The code and message of the reply's one error."""
        (error,) = self.reply(document, token, **variables)["errors"]
        return error["extensions"]["code"], error["message"]

    def socket(self, **options):
        return connect(self.socket_url, **{"subprotocols": ["graphql-transport-ws"], "proxy": None} | options)

    @contextmanager
    def subscribe(self, document, token=None, **variables):
        with self.socket(max_queue=None) as socket:
            socket.send(json.dumps({"type": "connection_init", "payload": {"token": token}}))
            assert json.loads(socket.recv(60)) == {"type": "connection_ack"}
            payload = {"query": document, "variables": variables}
            socket.send(json.dumps({"type": "subscribe", "id": "1", "payload": payload}))
            yield Subscription(socket)


@contextmanager
def serving(*, wait=True, **settings):
    """A gateway in a thread. Settings go by their Python names. `client.gateway` is its inside."""
    started = Future()

    async def serve():
        try:
            chosen = load_settings({"port": 0, "preload_values": False} | settings)
            with listen(chosen.host, chosen.port, callers_chosen=chosen.auth_mode_is_set) as listener:
                async with open_planes(chosen) as planes, open_server(chosen, planes, listener) as server:
                    started.set_result((server, asyncio.get_running_loop()))
                    await server.run()
        except Exception as error:
            started.set_exception(error)

    thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
    thread.start()
    server, loop = started.result(60)
    client = Client(server.url)
    client.gateway, client.loop = server.gateway, loop
    try:
        if wait:
            wait_for("the gateway", client.is_ready)
        yield client
    finally:
        client.http.close()
        loop.call_soon_threadsafe(server.server.stop)
        thread.join(60)


@contextmanager
def serving_command(*arguments, log, command=COMMAND, wait=True, **popen):
    """`gitops-gateway serve`, logging to the file `log`. `client.process` is the process."""
    words = [*command, "serve", "--port=0", *map(str, arguments)]
    with log.open("ab") as errors, subprocess.Popen(words, stdout=subprocess.PIPE, stderr=errors, **popen) as process:
        try:
            announced = process.stdout.readline().decode()
            assert announced.startswith("GraphiQL: "), log.read_text()
            client = Client(announced.split()[1].removesuffix("/graphql"))
            client.process = process
            if wait:
                wait_for("the gateway", client.is_ready, 600)
            with closing(client.http):
                yield client
        finally:
            process.terminate()
            try:
                process.wait(40)
            finally:
                process.kill()


def run_command(*words, **options):
    """A command in this process, leaving its logging and garbage collector as they are. Gives click's Result."""
    with mock.patch.object(startup, "configure_logs"), mock.patch.object(startup, "tune_process"):
        return CliRunner().invoke(cli.main, list(map(str, words)), catch_exceptions=False, **options)
