"""A cache that is bounded by the size of what it holds, since one schema can be megabytes long."""

from collections import OrderedDict
from collections.abc import Hashable
from threading import Lock
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class BoundedCache(Generic[K, V]):
    """Keeps the entries that were used last."""

    def __init__(self, max_entries: int, max_weight: int) -> None:
        self._max_entries, self._max_weight = max_entries, max_weight
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._weight = 0
        self._lock = Lock()

    def get(self, key: K) -> V | None:
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def keep(self, key: K, value: V, weight: int) -> V:
        with self._lock:
            if weight <= self._max_weight and key not in self._entries:
                self._entries[key] = (value, weight)
                self._weight += weight
                while len(self._entries) > self._max_entries or self._weight > self._max_weight:
                    self._weight -= self._entries.popitem(last=False)[1][1]
        return value
