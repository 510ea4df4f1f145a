"""Turns records into rates and loss: for each endpoint, each peer and each pair of hosts."""
from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from .records import TRAFFIC, Fields, Record, host_of, number, short_address, string

# Below either of these, loss is no finding. One late ack looks like a lost packet for a while.
NOTABLE_LOSS = 0.001
NOTABLE_LOST_PKTS = 5


@dataclass
class Traffic:
    """What happened in the period: the counts, and the same per second where the time is known."""

    counts: Counter[str] = field(default_factory=Counter)
    rates: dict[str, float] = field(default_factory=dict)

    def add(self, other: Traffic) -> None:
        self.counts.update(other.counts)
        for name, rate in other.rates.items():
            self.rates[name] = self.rates.get(name, 0) + rate

    @property
    def lost_pkts(self) -> int:
        return max(self.counts["resent_pkts"] - self.counts["spurious_pkts"], 0)

    @property
    def loss(self) -> float:
        return min(self.lost_pkts / max(self.counts["tx_pkts"], 1), 1)

    @property
    def is_lossy(self) -> bool:
        return self.lost_pkts >= NOTABLE_LOST_PKTS and self.loss >= NOTABLE_LOSS


def traffic_between(before: Fields, after: Fields, seconds: float) -> Traffic:
    if any(number(after, name) < number(before, name) for name in TRAFFIC):
        before = {}  # the peer was forgotten, and has come back
    counts = Counter({name: number(after, name) - number(before, name) for name in TRAFFIC})
    return Traffic(counts, {name: counts[name] / seconds for name in TRAFFIC} if seconds else {})


def waits_of(fields: Fields) -> Counter[str]:
    """How many operations wait for each thing."""
    return Counter({name[len("waiting_"):]: number(fields, name) for name in fields
                    if name.startswith("waiting_") and number(fields, name)})


@dataclass
class Peer:
    owner: Fields
    fields: Fields
    traffic: Traffic
    silent: bool  # operations needed its answer all through the period, and nothing came

    def slowness(self) -> tuple[bool, float, bool, int]:
        return (self.silent, self.traffic.loss if self.traffic.is_lossy else 0,
                self.traffic.counts["tx_pkts"] > 0, number(self.fields, "rtt_ns"))


@dataclass
class Endpoint:
    record: Record
    traffic: Traffic
    peers: list[Peer]
    before: Fields

    def increase(self, name: str) -> int:
        return max(number(self.record.fields, name) - number(self.before, name), 0)

    def waits(self) -> Counter[str]:
        total = waits_of(self.record.fields)
        for peer in self.peers:
            total.update(waits_of(peer.fields))
        return total


@dataclass
class Route:
    """All that one host's endpoints exchange with another's."""

    source: str
    target: str
    traffic: Traffic = field(default_factory=Traffic)
    peers: list[Peer] = field(default_factory=list)

    @property
    def rtt_ns(self) -> int:
        return max(number(peer.fields, "rtt_ns") for peer in self.peers)


def awaits_network(peer: Fields) -> bool:
    return any(waits_of(peer)[what] for what in ("connection", "window", "ack", "payload"))


def endpoint_between(before: Record | None, after: Record) -> Endpoint:
    earlier = before.fields if before else {}
    earlier_peers = before.peers() if before else {}
    seconds = max(number(after.fields, "uptime_ns") - number(earlier, "uptime_ns"), 0) / 1e9
    peers = []
    for address, fields in after.peers().items():
        was = earlier_peers.get(address, {})
        traffic = traffic_between(was, fields, seconds)
        unanswered = traffic.counts["tx_pkts"] > 0 and not traffic.counts["rx_pkts"]
        silent = unanswered and awaits_network(was) and awaits_network(fields)
        peers.append(Peer(after.fields, fields, traffic, silent))
    return Endpoint(after, traffic_between(earlier, after.fields, seconds), peers, earlier)


def process_order(record: Record) -> tuple[int, str, int]:
    return number(record.fields, "rank"), string(record.fields, "host"), number(record.fields, "pid")


class Summary:
    """The period from some records to later ones. An endpoint with no earlier one counts in full."""

    def __init__(self, before: list[Record], after: list[Record], problems: list[str]) -> None:
        earlier = {record.identity(): record for record in before}
        self.problems = problems
        self.endpoints = [endpoint_between(earlier.get(record.identity()), record)
                          for record in sorted(after, key=process_order)]
        self.peers = sorted((peer for endpoint in self.endpoints for peer in endpoint.peers),
                            key=Peer.slowness, reverse=True)
        self.total = Traffic()
        for endpoint in self.endpoints:
            self.total.add(endpoint.traffic)

        routes: dict[tuple[str, str], Route] = {}
        for peer in self.peers:
            ends = host_of(string(peer.owner, "address")), host_of(string(peer.fields, "address"))
            route = routes.setdefault(ends, Route(*ends))
            route.traffic.add(peer.traffic)
            route.peers.append(peer)
        self.routes = list(routes.values())  # in the order of their slowest peers

        self._owners = {string(record.fields, "address"): record.fields for record in after}
        self.host_names = {host_of(address): string(fields, "host")
                           for address, fields in self._owners.items() if "host" in fields}

    def host_label(self, host: str) -> str:
        name = self.host_names.get(host)
        return f"{name} ({host})" if name and name != host else host

    def peer_label(self, address: str) -> str:
        rank = self._owners.get(address, {}).get("rank")
        return short_address(address) + ("" if rank is None else f" (rank {rank})")
