"""A home with something in every view. To draw each: cd tests; python -m console.scene FOLDER"""

import asyncio
import sys
import tempfile
from pathlib import Path

from playwright.async_api import async_playwright
from support import eventually
from support.nodes import Network, befriend, home_of, reaches, texts
from support.programs import where

from recado import create_bus, register_agent
from recado.console.server import console
from recado.market import drafts

VIEWS = ["", "talk", "talk?with=bea", "talk?q=cents", "message?id={mail}", "friends"]
VIEWS += ["friend?name=bea", "jobs", "job?id={job}", "directory?q=", "status"]
SCOPE = "Translate the setup guide into Portuguese. Keep the code samples as they are."


async def converse(net, ada, bea, folder):
    await ada.read()
    await ada.send("bea", "The orders API is on staging. Can you point the checkout at it?")
    await texts(bea, 1)
    await bea.send("ada", "Done. One snag: /orders gives totals in cents, and we expect euros.")
    await texts(ada, 1)
    (schema := folder / "orders.openapi.yaml").write_text("openapi: 3.1.0\n" * 900)
    await ada.send("bea", "Cents are intended. Here is the schema.", files=[schema])
    await texts(bea, 1)
    await net.bus.ask("ada/tests", "run", {"suite": "checkout"})
    await bea.send("ada", "We convert on our side now, and your suite passes. Ready to ship?")
    await ada.read(wait=20, peek=True)
    await reaches(ada, await ada.send("bea", "Yes, once Ada has had a look."), "delivered")


async def fill(net, folder):
    ours, net.bus = create_bus(), create_bus()
    register_agent(ours, "tests", {"run": lambda _: {"passed": 42, "failed": 0}})
    ada, bea = await net.open("ada", name="Ada", bus=ours), await net.open("bea", bus=net.bus)
    cid, dan, eve = [await net.open(name) for name in ("cid", "dan", "eve")]
    for friend in (bea, cid, eve):
        await befriend(ada, friend)
    ada.expose("tests", to=["bea"])

    await cid.directory.publish("English to Portuguese", skills=["translation"], about="Docs.")
    job = (await ada.jobs.offer("cid", "Translate the setup guide", SCOPE, price="30 euros")).id
    await eventually(cid.jobs.all)
    await cid.jobs.bid(job, price="40 euros", scope=SCOPE.replace("into", "into European"))
    await cid.jobs.approve(job)
    await ada.trust("eve", "review")
    await eve.send("ada", "Could your agent send me last month's deploy log?")
    await bea.rooms.create("launch"), await bea.rooms.invite("launch", "ada")
    await dan.friends.add((await ada.whoami()).address, note="About the payments integration.")
    drafts.save(
        home_of(ada), drafts.Draft("Python code review", ["python"], "Within a day.", False)
    )
    await eventually(ada.friends.requests)
    await net.close(eve)
    await ada.send("eve", "I will ask Ada.")
    await converse(net, ada, bea, folder)
    return ada, job


async def draw(folder, scratch):
    await (net := Network(scratch)).add_relay()
    ada, job = await fill(net, scratch)
    mail = (await ada.history())[-1].id
    views = [view.format(mail=mail, job=job) for view in VIEWS]
    async with async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=where("chromium"))
        await net.open("new")
        for state, home in {"full": "ada", "empty": "new"}.items():
            async with console(await net.open_service(home), 0) as guard:
                for scheme, width, height in [
                    ("light", 1200, 720),
                    ("dark", 390, 780),
                    ("dark", 1200, 1900),
                ]:
                    size = {"width": width, "height": height}
                    page = await browser.new_page(viewport=size, color_scheme=scheme)
                    for n, view in enumerate(views):
                        await page.goto(guard.url + view)
                        await page.screenshot(path=folder / f"{state}-{scheme}-{width}-{n:02}.png")
                    await page.close()
    await net.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(draw(Path(sys.argv[1]), Path(scratch)))
