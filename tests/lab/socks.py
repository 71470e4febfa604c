"""A SOCKS5 proxy on loopback that leads every connection to one local port, whatever host it is asked for."""

import asyncio
import contextlib

from tests.lab.processes import LOOPBACK


@contextlib.asynccontextmanager
async def socks_proxy(port, user=b"ann", password=b"p@ss"):
    """Yield the proxy's URL, and the list of host names that it has been asked for."""
    asked, links = [], set()

    async def pump(reader, writer):
        while data := await reader.read(2**16):
            writer.write(data)
        writer.close()

    async def serve(reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        links.add(asyncio.current_task())
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            await reader.readexactly(1)
            await counted()
            writer.write(b"\5\2")  # asks for a user and password
            await reader.readexactly(1)
            if (await counted(), await counted()) != (user, password):
                writer.write(b"\1\1")
                return
            writer.write(b"\1\0")
            assert await reader.readexactly(4) == b"\5\1\0\3"  # CONNECT to a name, which the client has not resolved
            asked.append((await counted()).decode())
            await reader.readexactly(2)
            far_reader, far_writer = await asyncio.open_connection(LOOPBACK, port)
            writer.write(b"\5\0\0\1" + bytes(6))
            with contextlib.closing(far_writer):
                await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    async with await asyncio.start_server(serve, LOOPBACK, 0) as server:
        try:
            yield f"socks5://ann:p%40ss@{LOOPBACK}:{server.sockets[0].getsockname()[1]}", asked
        finally:
            for link in links:
                link.cancel()
            await asyncio.gather(*links)
