"""No connection outlives its HTTP client."""

import asyncio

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
