"""A thread for each flight, however many there are. A few stay on for the next, with their connections."""

import queue
import threading
from collections.abc import Callable

from django.db import connection

KEPT = 8


class Pilots:
    def __init__(self) -> None:
        self._idle: list[queue.SimpleQueue[Callable[[], None]]] = []

    def send(self, flight: Callable[[], None]) -> None:
        """Raises RuntimeError if the system has no more threads to give."""
        try:
            orders = self._idle.pop()
        except IndexError:
            orders = queue.SimpleQueue()
            threading.Thread(target=self._serve, args=[orders], name="flight", daemon=True).start()
        orders.put(flight)

    def _serve(self, orders: queue.SimpleQueue[Callable[[], None]]) -> None:
        while True:
            orders.get()()
            if len(self._idle) >= KEPT:
                return connection.close()
            self._idle.append(orders)
