"""A TCP proxy on loopback, for breaking the network between the gateway and a real server."""

import asyncio
import contextlib
import threading

from tests.lab.processes import LOOPBACK


class Proxy:
    """`with Proxy(kubernetes.port) as proxy`, then `kubernetes.write_kubeconfig(name, user, proxy.url)`.

    It runs in a thread of its own, and each method has taken effect when it returns.
    """

    def __init__(self, port):
        self._target = port
        self._mode = "pass"
        self._links = {}  # the task of each connection, and its transports
        self._silenced = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._server = self._run(asyncio.start_server(self._serve, LOOPBACK, 0))
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"https://{LOOPBACK}:{self.port}"
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._server.close)
        self.refuse()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def cut(self):
        """Break every open connection. New ones are treated as before."""
        self._run(self._change(self._mode, cut=True))

    def refuse(self):
        """Break every open connection, and each new one until `restore`."""
        self._run(self._change("refuse", cut=True))

    def silence(self):
        """Every open connection stays open and never carries another byte. New ones are treated as before."""
        self._run(self._change(self._mode, silence=True))

    def black_hole(self):
        """Silence every open connection, and each new one until `restore`."""
        self._run(self._change("silence", silence=True))

    def restore(self):
        """New connections work. Silenced ones stay silent, as behind a firewall that lost them; `cut` ends them."""
        self._run(self._change("pass"))

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    async def _change(self, mode, *, cut=False, silence=False):
        self._mode = mode
        if silence:
            self._silenced.update(self._links)
        if cut:
            for transports in self._links.values():
                for transport in transports:
                    transport.abort()
            await asyncio.gather(*self._links)

    async def _serve(self, reader, writer):
        link = asyncio.current_task()
        transports = self._links[link] = [writer.transport]
        if self._mode == "silence":
            self._silenced.add(link)
        try:
            if self._mode != "refuse":
                far_reader, far_writer = await asyncio.open_connection(LOOPBACK, self._target)
                transports.append(far_writer.transport)
                back = asyncio.create_task(self._pump(link, far_reader, writer))
                await self._pump(link, reader, far_writer)
                far_writer.transport.abort()
                await back
        except OSError:
            pass  # the server is down, which the client learns from the broken connection
        finally:
            writer.transport.abort()
            del self._links[link]
            self._silenced.discard(link)

    async def _pump(self, link, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(2**16):
                if link not in self._silenced:
                    writer.write(data)
                    await writer.drain()
        if link not in self._silenced:
            writer.close()
