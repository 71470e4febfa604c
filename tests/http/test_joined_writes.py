import asyncio
from unittest import mock

from gateway.http.joined_writes import JoinedWrites


async def test_small_writes_are_joined_and_none_is_lost_or_overtaken():
    transport = mock.Mock(**{"is_closing.return_value": False})
    joined, large = JoinedWrites(transport), b"x" * 20_000
    for data in (b"a", b"b"):
        joined.write(data)
    await asyncio.sleep(0)
    for data in (b"c", large, b"d"):
        joined.write(data)
    joined.close()
    await asyncio.sleep(0)
    calls = [call for call in transport.mock_calls if call != mock.call.is_closing()]
    assert calls == [*map(mock.call.write, (b"ab", b"c", large, b"d")), mock.call.close()]
