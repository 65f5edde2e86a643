"""The same pipeline, with the analyzer at a friend's. Only its address changes.

Start `recado relay` first, or set RECADO_RELAY. Both identities are temporary. They share this
process so that there is one thing to run, but all that passes between them goes through the relay.
"""

import asyncio
import tempfile

from pipeline import report

from recado import AnalyzerAgent, CollectorAgent, Node, create_bus


async def main(folder: str) -> None:
    adas_bus, beas_bus = create_bus(), create_bus()
    CollectorAgent(adas_bus)
    AnalyzerAgent(beas_bus)
    async with (
        Node.open(f"{folder}/ada", name="ada", bus=adas_bus) as ada,
        Node.open(f"{folder}/bea", name="bea", bus=beas_bus) as bea,
    ):
        await ada.sync()
        invite = await ada.friends.invite()
        await bea.friends.add(invite.link, name="ada")
        bea.expose("analyzer", to=["ada"])
        await bea.sync()
        await ada.sync()

        await report(adas_bus, "bea/analyzer")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(temporary))
