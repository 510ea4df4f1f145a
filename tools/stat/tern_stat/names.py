"""Looks up the names of hosts, without letting a slow resolver hold up the display."""
from __future__ import annotations

import socket
import threading
import time

from .records import printable
from .summary import Summary

# Only the hosts that head the tables are worth a thread each.
HOSTS_MAX = 64


class Resolver:
    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def _look_up(self, host: str) -> None:
        try:
            self._names[host] = printable(socket.getnameinfo((host, 0), socket.NI_NAMEREQD)[0])
        except (OSError, ValueError):
            pass  # it stays a number

    def name_hosts(self, summary: Summary, timeout: float) -> None:
        threads = []
        for route in summary.routes[:HOSTS_MAX]:
            if route.target not in self._names and route.target not in summary.host_names:
                self._names[route.target] = ""
                threads.append(threading.Thread(target=self._look_up, args=[route.target],
                                                daemon=True))
                threads[-1].start()
        deadline = time.monotonic() + timeout
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
        summary.host_names = {**self._names, **summary.host_names}
