"""No connection outlives its HTTP client."""

import asyncio

import pytest
from aiohttp.client_proto import ResponseHandler

from gateway.runtime.http_client import open_session
from gateway.runtime.tls import client_context
from tests.lab.processes import LOOPBACK
from tests.sources.certificates import ROOT, server_context


async def test_an_abandoned_reply_closes_its_socket_without_waiting_for_the_server(tmp_path):
    accepted = []

    async def answer_in_part(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.transport.pause_reading()  # It will not answer a TLS shutdown.
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n")
        accepted.append(writer)

    server = await asyncio.start_server(answer_in_part, LOOPBACK, 0, ssl=server_context(tmp_path))
    url = f"https://{LOOPBACK}:{server.sockets[0].getsockname()[1]}"
    try:
        async with open_session(url, tls=client_context(ROOT.pem)) as session, session.get(url) as response:
            socket = response.connection.transport.get_extra_info("socket")
        await asyncio.sleep(0)  # asyncio closes a socket in the loop's next turn.
        assert socket.fileno() == -1
    finally:
        server.close()
        for writer in accepted:
            writer.transport.abort()


async def test_a_request_that_is_cancelled_as_its_handshake_ends_closes_its_socket(tmp_path, monkeypatch):
    sockets, connection_made, task = [], ResponseHandler.connection_made, asyncio.current_task()

    def cancel_once_connected(protocol, transport):
        connection_made(protocol, transport)
        sockets.append(transport.get_extra_info("socket"))
        task.cancel()

    monkeypatch.setattr(ResponseHandler, "connection_made", cancel_once_connected)
    tls = server_context(tmp_path)
    async with await asyncio.start_server(lambda _, writer: writer.transport.abort(), LOOPBACK, 0, ssl=tls) as server:
        url = f"https://{LOOPBACK}:{server.sockets[0].getsockname()[1]}"
        async with open_session(url, tls=client_context(ROOT.pem)) as session:
            with pytest.raises(asyncio.CancelledError):
                await session.get(url)
            await asyncio.sleep(0)
            descriptors = [socket.fileno() for socket in sockets]
        await asyncio.sleep(0.1)  # for the server to close its end
    assert descriptors == [-1]
