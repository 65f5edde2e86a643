"""Opening a conversation in the console, in Chromium, with 100,000 messages of history."""

import asyncio
import json
import shutil
import statistics
import subprocess
import sys
import time
from os import environ

import uvloop
from playwright.sync_api import sync_playwright
from staging import befriend, relay_process

from recado import Node

HISTORY = 100_000


async def converse(folder: str, relay: str) -> None:
    async with (
        Node.open(f"{folder}/a", name="a", relay=relay) as a,
        Node.open(f"{folder}/b", name="b", relay=relay) as b,
    ):
        await befriend(a, b)
        for _ in range(HISTORY // 1000):
            for sender, reader, to in ((a, b, "b"), (b, a, "a")):
                await asyncio.gather(*(sender.send(to, "word " * 51) for _ in range(500)))
                while (await reader.read(limit=500, wait=5)).remaining:
                    pass


def open_it(url: str) -> None:
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        times = []
        for _ in range(21):
            page.goto(url)
            time.sleep(0.3)
            page.goto(f"{url}talk?with=b")
            assert page.locator(".message").count() == 50
            times.append(page.evaluate("performance.getEntriesByType('navigation')[0].duration"))
    median = statistics.median(times)
    print(f"A conversation of {HISTORY:,} opens in {median:.0f} ms (highest {max(times):.0f})")


if __name__ == "__main__":
    with relay_process() as (folder, relay, _):
        uvloop.run(converse(folder, relay))
        command = [sys.executable, "-m", "recado", "console", "--no-open", "--json"]
        home = environ | {"RECADO_HOME": f"{folder}/a"}
        with subprocess.Popen(command, env=home, stdout=subprocess.PIPE) as console:
            try:
                open_it(json.loads(console.stdout.readline())["url"])
            finally:
                console.terminate()
