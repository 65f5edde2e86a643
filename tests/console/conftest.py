import json

import pytest
from playwright.async_api import async_playwright
from support.programs import need


@pytest.fixture
async def page():
    """A tab of the system's Chromium, in which no script may fail and no policy be broken."""
    chromium = need("chromium")
    async with async_playwright() as driver:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = await driver.chromium.launch(executable_path=chromium, args=[offline])
        tab, faults = await browser.new_page(), []
        tab.on("pageerror", faults.append)
        tab.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        yield tab
        await browser.close()
        assert faults == []


@pytest.fixture
def url(pair):
    """Of Ada's `recado console`."""
    with pair[0].spawn("console", "--no-open", "--json") as console:
        yield json.loads(console.stdout.readline())["url"]
        console.terminate()
        assert b"Traceback" not in console.communicate(timeout=20)[1]
