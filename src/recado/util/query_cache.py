"""Results of queries, kept until a table that they read is written."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

_READ = re.compile(r"(?:FROM|JOIN)\s+(\w+)")
_MOST = 2000  # results

Query = tuple[str, tuple[object, ...]]


class QueryCache:
    def __init__(self, views: Mapping[str, str]) -> None:
        """`views` gives the table behind each view."""
        self._views = views
        self._results: dict[Query, list[Any]] = {}
        self._by_table: defaultdict[str, set[Query]] = defaultdict(set)
        self.get = self._results.get

    def put(self, query: Query, rows: list[Any]) -> None:
        if len(self._results) >= _MOST:
            self.clear()
        self._results[query] = rows
        for name in _names_read_by(query[0]):
            self._by_table[self._views.get(name, name)].add(query)

    def forget(self, table: str) -> None:
        for query in self._by_table.pop(table, ()):
            self._results.pop(query, None)

    def clear(self) -> None:
        self._results.clear()
        self._by_table.clear()


@lru_cache(maxsize=256)
def _names_read_by(sql: str) -> frozenset[str]:
    return frozenset(_READ.findall(sql))
