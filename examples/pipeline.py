"""Two agents in one process: one reads a price list, and the other sums it up."""

import asyncio

from recado import AnalyzerAgent, CollectorAgent, MessageBus, create_bus

PRICES = "name,price\nkettle,30\nteapot,18.5\ncup,4\n"


async def report(bus: MessageBus, analyzer: str) -> None:
    products = await bus.ask("collector", "collect_products", {"csv": PRICES})
    summary = await bus.ask(analyzer, "analyze_products", products, timeout=10)
    print(f"{summary['count']} products, {summary['total']} in all")
    print(f"cheapest: {summary['cheapest']['name']}")


async def main() -> None:
    bus = create_bus()
    CollectorAgent(bus)
    AnalyzerAgent(bus)
    await report(bus, "analyzer")


if __name__ == "__main__":
    asyncio.run(main())
