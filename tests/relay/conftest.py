import aiohttp
import pytest
from support.client import Client

from recado.protocol import frames


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


@pytest.fixture
async def connect(http):
    async def open_socket(relay, **how):
        return Client(await http.ws_connect(relay.url + frames.PATH, max_msg_size=0, **how))

    return open_socket


@pytest.fixture
def scene(net, connect):
    async def start(quotas=None, **options):
        relay = await net.add_relay(quotas, **options)
        return relay, await (await connect(relay)).settle(relay), await connect(relay)

    return start
