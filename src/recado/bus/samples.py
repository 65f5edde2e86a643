"""Two small agents that do real work, to try a bus with and to copy from."""

import csv
import io
import statistics
from typing import Any, TypedDict

from recado.bus.agent import Agent
from recado.bus.bus import MessageBus
from recado.bus.errors import ActionError


# The two payloads. A docstring on either would become part of the schema that friends are shown.
class PriceList(TypedDict):
    csv: str


class Products(TypedDict):
    products: list[Any]


class CollectorAgent(Agent):
    """A sample agent whose action `collect_products` reads a price list.

    It takes `{"csv": text}`, returns `{"products": […]}` and emits `products_collected`.
    """

    def __init__(self, bus: MessageBus, id: str = "collector") -> None:
        super().__init__(id, bus, {"collect_products": self.collect_products})

    async def collect_products(self, payload: PriceList) -> Products:
        """Read products from CSV text that has the columns name and price."""
        rows = csv.DictReader(io.StringIO(payload["csv"].removeprefix("\ufeff"), newline=None))
        try:
            rows.fieldnames = [column.strip().lower() for column in rows.fieldnames or ()]
            products = [{"name": r["name"].strip(), "price": float(r["price"])} for r in rows]
        except (csv.Error, AttributeError, KeyError, TypeError, ValueError):
            raise ActionError(
                f"Line {rows.line_num} needs a name and a price, with commas between columns."
            ) from None
        await self.emit("products_collected", {"count": len(products)})
        return {"products": products}


class AnalyzerAgent(Agent):
    """A sample agent whose action `analyze_products` sums up a list of products.

    It takes `{"products": […]}`, returns `count`, `total`, `average`, `cheapest` and `dearest`, and
    emits `products_analyzed`.
    """

    def __init__(self, bus: MessageBus, id: str = "analyzer") -> None:
        super().__init__(id, bus, {"analyze_products": self.analyze_products})

    async def analyze_products(self, payload: Products) -> dict[str, Any]:
        """Count products, and sum up those that have a price."""
        products = payload["products"]
        priced = [p for p in products if isinstance(p, dict) and type(p.get("price")) in _NUMBERS]
        prices = [product["price"] for product in priced]
        await self.emit("products_analyzed", {"count": len(products)})
        return {
            "count": len(products),
            "total": sum(prices),
            "average": statistics.fmean(prices) if prices else None,
            "cheapest": min(priced, key=lambda product: product["price"], default=None),
            "dearest": max(priced, key=lambda product: product["price"], default=None),
        }


_NUMBERS = int, float
